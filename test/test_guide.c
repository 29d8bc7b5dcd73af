/* loopcd_guide against the pure functions and plain arithmetic. */
#include "support.h"

enum { N_ROWS = 7, N_BEST = 20 };

static float z_1[N_ROWS * VOCAB], z_R[N_ROWS * VOCAB], guided[N_ROWS * VOCAB];
static double log_totals[N_ROWS];
static int32_t best[N_ROWS][N_BEST];

static void step_rows(loopcd_session *session) {
    int32_t tokens[N_ROWS];
    random_tokens(5, tokens, N_ROWS);
    OK(loopcd_step(session, tokens, N_ROWS, N_ROWS, has_z_1(session) ? z_1 : NULL, z_R, COUNT(z_R),
                   message));
}

/* Returns how many of the best were masked. */
static size_t check_row(const loopcd_session *session, size_t row, const char *how) {
    float wanted[VOCAB];
    size_t n_masked = 0;
    guide_as(session, z_1 + row * VOCAB, z_R + row * VOCAB, wanted);
    CHECKF(same_bits(guided + row * VOCAB, wanted, VOCAB), "%s, row %zu", how, row);
    const int32_t first = likeliest(wanted, VOCAB);
    CHECK(fabs(wanted[first] - log_totals[row] - log_softmax_at(wanted, VOCAB, first)) < 1e-5);
    for (size_t i = 0; i < N_BEST; i++) {
        const int32_t token = likeliest(wanted, VOCAB);
        n_masked += isinf(wanted[token]) != 0;
        CHECKF(best[row][i] == (isinf(wanted[token]) ? -1 : token), "%s, row %zu", how, row);
        wanted[token] = -INFINITY;
    }
    return n_masked;
}

static void it_follows_the_sessions_options(void) {
    static const char *const settings[] = {"guidance=off",
                                           "guidance=off alpha=0.9",
                                           "guidance=hidden",
                                           "guidance=fixed omega=-1",
                                           "guidance=adaptive alpha=0.5",
                                           "guidance=adaptive contrast=orthogonal threads=1"};
    loopcd_model *model = fixture_open(HUGINN, "");
    size_t n_masked = 0;
    for (size_t i = 0; i < COUNT(settings); i++) {
        loopcd_session *session = SESSION(model, "%s", settings[i]);
        const float *early = has_z_1(session) ? z_1 : NULL;
        step_rows(session);
        OK(loopcd_guide(session, early, z_R, N_ROWS, guided, log_totals, best[0], N_BEST, message));
        for (size_t row = 0; row < N_ROWS; row++)
            n_masked += check_row(session, row, settings[i]);
        float *in_place = i % 2 ? z_1 : z_R;
        OK(loopcd_guide(session, early, z_R, N_ROWS, in_place, NULL, NULL, 0, message));
        CHECKF(same_bits(in_place, guided, COUNT(guided)), "%s", settings[i]);
        loopcd_session_free(session);
    }
    CHECK(n_masked > 0);
    loopcd_model_free(model);
}

static void bad_calls_are_refused_and_change_nothing(void) {
    loopcd_model *model = fixture_open(OURO, "");
    loopcd_session *session = session_with(model, NULL);
    step_rows(session);
    OK(loopcd_guide(session, z_1, z_R, 0, NULL, NULL, NULL, 0, message));
    GIVES(loopcd_guide(session, NULL, z_R, 1, guided, NULL, NULL, 0, message), LOOPCD_BAD_ARGUMENT,
          "z_1");
    GIVES(loopcd_guide(session, z_1, NULL, 1, guided, NULL, NULL, 0, message), LOOPCD_BAD_ARGUMENT,
          "z_R");
    GIVES(loopcd_guide(session, z_1, z_R, 1, NULL, NULL, NULL, 1, message), LOOPCD_BAD_ARGUMENT,
          "n_best");
    GIVES(loopcd_guide(session, z_1, z_R, 1, NULL, NULL, best[0], N_BEST + 1, message),
          LOOPCD_BAD_ARGUMENT, "20");
    z_1[COUNT(z_1) - 1] = NAN;
    GIVES(loopcd_guide(session, z_1, z_R, N_ROWS, guided, NULL, NULL, 0, message),
          LOOPCD_NOT_FINITE, "NaN");
    CHECK(goes_on_like_new(session, model, ""));
    loopcd_session_free(session);
    loopcd_model_free(model);
}

int main(void) {
    RUN(it_follows_the_sessions_options);
    RUN(bad_calls_are_refused_and_change_nothing);
    return check_finish();
}
