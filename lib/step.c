/* Appends tokens and gives their logits and states. */
#include "session.h"

#include "base/error.h"

#include <math.h>
#include <string.h>

/* Output j of wanted row i lies at [i * n_outputs + j] in its buffers, counted in vectors. */
typedef struct {
    loopcd_session *const *sessions;
    size_t n_sessions;
    const size_t *n_out;
    float *z_1, *z_R; /* of a step */
    const int32_t *loops;
    size_t n_loops;
    float *states, *logits; /* of a tap */
} step_call;

static size_t tapped_stream(const loopcd_plan *plan, int32_t loop) {
    return loopcd_plan_stream(plan, (loopcd_tap_point){(uint16_t)loop, 0});
}

static void aim_outputs(const step_call *call, const loopcd_session *session, loopcd_row *row,
                        size_t index) {
    const size_t n_vocab = session->model->network.shape.n_vocab;
    if (call->z_R)
        row->logits[0] = call->z_R + index * n_vocab;
    if (call->z_1)
        row->logits[session->settings.decoder.reference] = call->z_1 + index * n_vocab;
    for (size_t i = 0; call->logits && i < call->n_loops; i++)
        row->logits[tapped_stream(row->plan, call->loops[i])] =
            call->logits + (index * call->n_loops + i) * n_vocab;
    row->keep_state = call->states != NULL;
}

static int32_t finish_outputs(const step_call *call, const loopcd_row *row, size_t index,
                              char *error) {
    const loopcd_network *network = &call->sessions[0]->model->network;
    const size_t width = network->shape.width;
    bool finite = loopcd_row_is_finite(row, network);
    for (size_t i = 0; call->states && i < call->n_loops; i++) {
        const float *state = loopcd_row_state(row, tapped_stream(row->plan, call->loops[i]), width);
        memcpy(call->states + (index * call->n_loops + i) * width, state, width * sizeof *state);
        finite &= isfinite(network->kernels->floats->peak(state, width)) != 0;
    }
    if (!finite)
        return LOOPCD_FAIL(error, LOOPCD_NOT_FINITE,
                           "the output at position %zu is not finite; check the model's weights",
                           row->position);
    return LOOPCD_OK;
}

/* Where the rows of a call have got to. */
typedef struct {
    size_t session, n_outputs;
} step_cursor;

static int32_t step_round(const step_call *call, step_cursor *cursor, size_t n_rows, double from,
                          double to, char *error) {
    loopcd_session *leader = call->sessions[0];
    loopcd_round *round = &leader->round;
    size_t outputs[LOOPCD_ROUND_ROWS] = {0};
    while (round->n_rows < n_rows) {
        loopcd_session *session = call->sessions[cursor->session];
        loopcd_tree *tree = &session->pipeline.tree;
        const size_t end = loopcd_min(tree->length, tree->n_cached + n_rows - round->n_rows);
        if (!loopcd_cache_prepare(tree->branches, &tree->pool, tree->n_cached, end))
            return LOOPCD_NO_MEMORY(error, "the cache");
        /* Counted as cached at once: a failure rolls every session back. */
        for (; tree->n_cached < end; tree->n_cached++) {
            const bool wanted = tree->length - tree->n_cached <= call->n_out[cursor->session];
            outputs[round->n_rows] = wanted ? cursor->n_outputs : SIZE_MAX;
            loopcd_row *row = loopcd_round_add_new(round, &tree->plan, tree->branches, 1,
                                                   tree->tokens[tree->n_cached], tree->n_cached);
            if (wanted)
                aim_outputs(call, session, row, cursor->n_outputs++);
        }
        cursor->session += end == tree->length;
    }
    LOOPCD_TRY(loopcd_session_run_round(leader, from, to, error));
    for (size_t i = 0; i < round->n_rows; i++)
        if (outputs[i] != SIZE_MAX)
            LOOPCD_TRY(finish_outputs(call, round->rows[i], outputs[i], error));
    return LOOPCD_OK;
}

/* Runs every token of the sessions' histories that is not cached. */
static int32_t run_histories(const step_call *call, char *error) {
    loopcd_session *leader = call->sessions[0];
    const loopcd_network *network = &leader->model->network;
    size_t total = 0, row_bytes = 0;
    for (size_t i = 0; i < call->n_sessions; i++) {
        const loopcd_tree *tree = &call->sessions[i]->pipeline.tree;
        call->sessions[i]->n_prompt_rows = tree->length - tree->n_cached;
        total += tree->length - tree->n_cached;
        row_bytes = loopcd_max(row_bytes, loopcd_row_bytes(&tree->plan, &network->shape));
    }
    step_cursor cursor = {0, 0};
    int32_t status = LOOPCD_OK;
    for (size_t done = 0, n; status == LOOPCD_OK && done < total; done += n) {
        n = loopcd_round_size(total - done);
        status = loopcd_round_reset(&leader->round, network, &leader->allocator,
                                    (loopcd_room){.n_rows = n, .row_bytes = n * row_bytes})
                     ? step_round(call, &cursor, n, (double)done / (double)total,
                                  (double)(done + n) / (double)total, error)
                     : LOOPCD_NO_MEMORY(error, "a pass");
    }
    for (size_t i = 0; status != LOOPCD_OK && i < call->n_sessions; i++) {
        loopcd_tree *tree = &call->sessions[i]->pipeline.tree;
        tree->n_cached = tree->length - call->sessions[i]->n_prompt_rows;
    }
    return status;
}

int32_t loopcd_session_catch_up(loopcd_session *session, size_t end, char *error) {
    loopcd_tree *tree = &session->pipeline.tree;
    const size_t length = tree->length, n_out = 0;
    loopcd_session_rewind(session, length);
    tree->length = loopcd_max(end, tree->n_cached);
    const int32_t status =
        run_histories(&(step_call){.sessions = &session, .n_sessions = 1, .n_out = &n_out}, error);
    tree->length = length;
    return status;
}

/* Checks the tokens, and counts the rows that are wanted. */
static int32_t check_step(const step_call *call, const int32_t *tokens, const size_t *n_tokens,
                          size_t *n_wanted, char *error) {
    LOOPCD_TRY(loopcd_check_sessions(call->sessions, call->n_sessions, error));
    if (!n_tokens || !call->n_out)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "n_tokens or n_out is NULL");
    size_t total = *n_wanted = 0;
    for (size_t i = 0; i < call->n_sessions; i++) {
        if (call->n_out[i] > n_tokens[i])
            return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                               "n_out is %zu, but only %zu tokens are given", call->n_out[i],
                               n_tokens[i]);
        LOOPCD_TRY(loopcd_check_context(call->sessions[i], n_tokens[i], error));
        total += n_tokens[i];
        *n_wanted += call->n_out[i];
    }
    return loopcd_check_tokens(call->sessions[0]->model, tokens, total, error);
}

static int32_t check_capacity(const char *name, size_t capacity, size_t n_vectors, size_t width,
                              char *error) {
    if (capacity / width >= n_vectors)
        return LOOPCD_OK;
    return LOOPCD_FAIL(error, LOOPCD_BUFFER_TOO_SMALL,
                       "%s is %zu floats; expected room for %zu vectors of %zu", name, capacity,
                       n_vectors, width);
}

static int32_t run_step(const step_call *call, const int32_t *tokens, const size_t *n_tokens,
                        char *error) {
    int32_t status = LOOPCD_OK;
    size_t n_appended = 0;
    for (size_t at = 0; status == LOOPCD_OK && n_appended < call->n_sessions;) {
        status = loopcd_session_append(call->sessions[n_appended], tokens ? tokens + at : NULL,
                                       n_tokens[n_appended], error);
        if (status == LOOPCD_OK)
            at += n_tokens[n_appended++];
    }
    if (status == LOOPCD_OK)
        status = run_histories(call, error);
    for (size_t i = 0; i < n_appended; i++) {
        loopcd_session *session = call->sessions[i];
        if (status == LOOPCD_OK)
            loopcd_session_end_generation(session);
        else
            loopcd_session_rewind(session, session->pipeline.tree.length - n_tokens[i]);
    }
    return status;
}

int32_t loopcd_step_many(loopcd_session *const *sessions, size_t n_sessions, const int32_t *tokens,
                         const size_t *n_tokens, const size_t *n_out, float *z_1, float *z_R,
                         size_t capacity, char *error) {
    const step_call call = {
        .sessions = sessions, .n_sessions = n_sessions, .n_out = n_out, .z_1 = z_1, .z_R = z_R};
    size_t n_wanted;
    LOOPCD_TRY(check_step(&call, tokens, n_tokens, &n_wanted, error));
    for (size_t i = 0; z_1 && i < n_sessions; i++)
        if (!sessions[i]->settings.decoder.reference)
            return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                               "z_1 must be NULL: with guidance off or hidden there is only z_R");
    if (n_wanted > 0 && (!z_R || z_R == z_1))
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "z_R is %s", z_R ? "also z_1" : "NULL");
    LOOPCD_TRY(check_capacity("capacity", capacity, n_wanted,
                              sessions[0]->model->network.shape.n_vocab, error));
    return run_step(&call, tokens, n_tokens, error);
}

int32_t loopcd_step(loopcd_session *session, const int32_t *tokens, size_t n_tokens, size_t n_out,
                    float *z_1, float *z_R, size_t capacity, char *error) {
    return loopcd_step_many(&session, 1, tokens, &n_tokens, &n_out, z_1, z_R, capacity, error);
}

static int32_t check_loops(const loopcd_plan *plan, const int32_t *loops, size_t n_loops,
                           char *error) {
    if (!loops || n_loops == 0)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "no loop is given");
    for (size_t i = 0; i < n_loops; i++) {
        if (loops[i] < 1 || (size_t)loops[i] > plan->loops)
            return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                               "loop %d is out of range; expected 1 to %zu", (int)loops[i],
                               plan->loops);
        if (tapped_stream(plan, loops[i]) == SIZE_MAX)
            return LOOPCD_FAIL(
                error, LOOPCD_BAD_ARGUMENT,
                "loop %d has no read-out in this session; name it in the option taps",
                (int)loops[i]);
        for (size_t j = 0; j < i; j++)
            if (loops[j] == loops[i])
                return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "loop %d is listed twice",
                                   (int)loops[i]);
    }
    return LOOPCD_OK;
}

int32_t loopcd_tap(loopcd_session *session, const int32_t *tokens, size_t n_tokens, size_t n_out,
                   const int32_t *loops, size_t n_loops, float *states, size_t states_capacity,
                   float *logits, size_t logits_capacity, char *error) {
    const step_call call = {.sessions = &session,
                            .n_sessions = 1,
                            .n_out = &n_out,
                            .loops = loops,
                            .n_loops = n_loops,
                            .states = states,
                            .logits = logits};
    size_t n_wanted;
    LOOPCD_TRY(check_step(&call, tokens, &n_tokens, &n_wanted, error));
    LOOPCD_TRY(check_loops(&session->settings.plan, loops, n_loops, error));
    const loopcd_shape *shape = &session->model->network.shape;
    if (states)
        LOOPCD_TRY(check_capacity("states_capacity", states_capacity, n_out * n_loops, shape->width,
                                  error));
    if (logits)
        LOOPCD_TRY(check_capacity("logits_capacity", logits_capacity, n_out * n_loops,
                                  shape->n_vocab, error));
    return run_step(&call, tokens, &n_tokens, error);
}
