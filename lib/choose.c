/* Guides and samples a host's logits, as generation would. */
#include "session.h"

#include "base/error.h"

#include <math.h>
#include <string.h>

/* It lies in the round's floats, so a round that was under way starts again. */
static bool take_scratch(loopcd_session *session, size_t n_floats) {
    session->leader = NULL;
    return loopcd_round_reset(&session->round, &session->model->network, &session->allocator,
                              (loopcd_room){.n_floats = n_floats});
}

typedef struct {
    loopcd_session *session;
    const float *z_1, *z_R;
    size_t n_rows, n_best;
    float *guided;
    double *log_totals;
    int32_t *best;
    loopcd_counter n_not_finite;
} guiding;

static void guide_tile(void *argument, size_t row, size_t worker) {
    guiding *job = argument;
    const loopcd_scans *scans = job->session->model->network.scans;
    const size_t n_vocab = loopcd_model_vocab_size(job->session->model), at = row * n_vocab;
    float *guided = job->session->round.floats + worker * loopcd_padded(n_vocab);
    const double log_total =
        loopcd_apply_and_total(scans, &job->session->settings.decoder.rule, guided,
                               job->z_1 ? job->z_1 + at : NULL, job->z_R + at, n_vocab);
    if (!isfinite(log_total)) {
        loopcd_counter_add(&job->n_not_finite, 1);
        return;
    }
    if (job->guided)
        memcpy(job->guided + at, guided, n_vocab * sizeof *guided);
    if (job->log_totals)
        job->log_totals[row] = log_total;
    loopcd_candidate top[LOOPCD_MAX_ALTERNATIVES];
    const size_t n_top = loopcd_top(scans, guided, n_vocab, top, job->n_best);
    for (size_t i = 0; i < job->n_best; i++)
        job->best[row * job->n_best + i] = i < n_top ? top[i].token : -1;
}

static int32_t guide_rows(void *argument) {
    guiding *job = argument;
    loopcd_parallel_for(&job->session->settings.team, guide_tile, job, job->n_rows);
    return loopcd_counter_get(&job->n_not_finite) > 0 ? LOOPCD_NOT_FINITE : LOOPCD_OK;
}

static int32_t fail_not_finite(char *error) {
    return LOOPCD_FAIL(error, LOOPCD_NOT_FINITE,
                       "the logits hold NaN or +infinity, or are all masked");
}

int32_t loopcd_guide(loopcd_session *session, const float *z_1, const float *z_R, size_t n_rows,
                     float *guided, double *log_totals, int32_t *best, size_t n_best, char *error) {
    LOOPCD_TRY(loopcd_check_sessions(&session, 1, error));
    loopcd_team *team = &session->settings.team;
    if (!z_R || (!z_1 && session->settings.decoder.rule.omega != 0))
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "%s is NULL", z_R ? "z_1" : "z_R");
    if (n_best > (best ? LOOPCD_MAX_ALTERNATIVES : 0))
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                           "n_best is %zu; expected at most %d, or 0 if best is NULL", n_best,
                           LOOPCD_MAX_ALTERNATIVES);
    if (!take_scratch(session,
                      team->n_workers * loopcd_padded(loopcd_model_vocab_size(session->model))))
        return LOOPCD_NO_MEMORY(error, "guiding");
    guiding job = {.session = session, .z_1 = z_1, .z_R = z_R, .n_rows = n_rows, .n_best = n_best};
    job.guided = guided;
    job.log_totals = log_totals;
    job.best = best;
    const int32_t status =
        n_rows > 1 ? loopcd_team_gather(team, guide_rows, &job) : guide_rows(&job);
    return status == LOOPCD_OK ? LOOPCD_OK : fail_not_finite(error);
}

int32_t loopcd_sample(loopcd_session *session, const float *logits, int32_t *token, char *error) {
    LOOPCD_TRY(loopcd_check_sessions(&session, 1, error));
    if (!logits || !token)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "%s is NULL", logits ? "token" : "logits");
    const loopcd_network *network = &session->model->network;
    if (!take_scratch(session, loopcd_draw_scratch(network->shape.n_vocab)))
        return LOOPCD_NO_MEMORY(error, "sampling");
    loopcd_candidate winner;
    if (!loopcd_draw(network->scans, &session->settings.decoder.sampler, logits,
                     network->shape.n_vocab, session->pipeline.tree.length, session->round.floats,
                     &winner, 1))
        return fail_not_finite(error);
    *token = winner.token;
    return LOOPCD_OK;
}
