/* Makes, changes and frees sessions. */
#include "session.h"

#include "base/error.h"
#include "base/system.h"

#include <math.h>
#include <string.h>

int32_t loopcd_check_sessions(loopcd_session *const *sessions, size_t n_sessions, char *error) {
    if (!sessions || n_sessions == 0)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "no session is given");
    size_t n = 0;
    for (; n < n_sessions && sessions[n] && !sessions[n]->listed &&
           sessions[n]->model == sessions[0]->model;
         n++)
        sessions[n]->listed = true;
    for (size_t i = 0; i < n; i++)
        sessions[i]->listed = false;
    if (n == n_sessions)
        return LOOPCD_OK;
    return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "session %zu %s", n,
                       !sessions[n]                               ? "is NULL"
                       : sessions[n]->model == sessions[0]->model ? "is listed twice"
                                                                  : "belongs to another model");
}

int32_t loopcd_check_tokens(const loopcd_model *model, const int32_t *tokens, size_t n_tokens,
                            char *error) {
    if (!tokens && n_tokens > 0)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "tokens is NULL");
    const size_t n_vocab = model->network.shape.n_vocab;
    for (size_t i = 0; i < n_tokens; i++)
        if (tokens[i] < 0 || (size_t)tokens[i] >= n_vocab)
            return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                               "token %d at index %zu is out of range; the vocabulary is 0 to %zu",
                               (int)tokens[i], i, n_vocab - 1);
    return LOOPCD_OK;
}

int32_t loopcd_check_context(const loopcd_session *session, size_t n_tokens, char *error) {
    const size_t context = loopcd_setting(&session->settings, LOOPCD_OPTION_CONTEXT);
    const size_t length = session->pipeline.tree.length;
    if (n_tokens <= context - length)
        return LOOPCD_OK;
    return LOOPCD_FAIL(error, LOOPCD_CONTEXT_FULL,
                       "the context is full: it holds %zu tokens, has %zu, and was given %zu more",
                       context, length, n_tokens);
}

void loopcd_session_rewind(loopcd_session *session, size_t length) {
    loopcd_tree_truncate(&session->pipeline.tree, length);
    session->leader = NULL;
}

void loopcd_session_end_generation(loopcd_session *session) {
    loopcd_session_rewind(session, session->pipeline.tree.length);
    session->generating = false;
    session->reply.n_pieces = session->reply.n_collected = 0;
    session->reply.stop = LOOPCD_STOP_NONE;
    session->reply.status = LOOPCD_OK;
}

int32_t loopcd_session_append(loopcd_session *session, const int32_t *tokens, size_t n_tokens,
                              char *error) {
    loopcd_tree *tree = &session->pipeline.tree;
    /* The tokens may be part of this very history, which making room can move. */
    const uintptr_t offset = (uintptr_t)tokens - (uintptr_t)tree->tokens;
    const bool own = offset < loopcd_block_size(tree->tokens);
    if (!loopcd_tree_make_room(tree, tree->length + n_tokens))
        return LOOPCD_NO_MEMORY(error, "the history");
    loopcd_session_rewind(session, tree->length);
    if (n_tokens > 0)
        memmove(tree->tokens + tree->length, own ? tree->tokens + offset / sizeof *tokens : tokens,
                n_tokens * sizeof *tokens);
    tree->length += n_tokens;
    return LOOPCD_OK;
}

typedef struct {
    loopcd_session *session;
    double from, to;
} round_progress;

static int32_t lead_round(void *argument) {
    const round_progress *span = argument;
    loopcd_session *session = span->session;
    const loopcd_options *options = session->options;
    for (bool ended = false; !ended;) {
        ended = loopcd_round_run(&session->round, &session->settings.team, INFINITY) ==
                LOOPCD_ROUND_ENDED;
        const double done =
            ended ? span->to
                  : span->from + (span->to - span->from) * loopcd_round_progress(&session->round);
        if (options->progress.report && options->progress.report(options->progress.user, done))
            return LOOPCD_CANCELLED;
    }
    return LOOPCD_OK;
}

int32_t loopcd_session_run_round(loopcd_session *session, double from, double to, char *error) {
    loopcd_round_start(&session->round, LOOPCD_MAX_LOOPS);
    if (loopcd_team_gather(&session->settings.team, lead_round,
                           &(round_progress){session, from, to}))
        return LOOPCD_FAIL(error, LOOPCD_CANCELLED, "cancelled");
    return LOOPCD_OK;
}

/* Makes a session with `first` over `below`, and `second` over those. */
static int32_t make_session(const loopcd_model *model, const loopcd_options *below,
                            const loopcd_options *first, const loopcd_options *second,
                            const loopcd_plan *plan, const loopcd_allocator *allocator,
                            loopcd_session **out, char *error) {
    loopcd_session *session = loopcd_alloc_zeroed(allocator, 1, sizeof *session);
    if (!session)
        return LOOPCD_NO_MEMORY(error, "the session");
    session->model = model;
    session->allocator = *allocator;
    int32_t status = loopcd_options_merge(below, first, allocator, &session->made_with, error);
    if (status == LOOPCD_OK)
        status = loopcd_settings_make(model, session->made_with, second, plan, allocator,
                                      &session->options, &session->settings, error);
    if (status != LOOPCD_OK) {
        loopcd_session_free(session);
        return status;
    }
    loopcd_tree_init(&session->pipeline.tree, &model->network, &session->settings.plan, allocator);
    session->pipeline.decoder = &session->settings.decoder;
    *out = session;
    return LOOPCD_OK;
}

int32_t loopcd_session_new(const loopcd_model *model, const loopcd_options *options,
                           loopcd_session **out, char *error) {
    if (out)
        *out = NULL;
    if (!model || !out)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "%s is NULL", model ? "out" : "model");
    if (!model->loaded)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "an inspected model has no weights to run");
    const loopcd_allocator *allocator =
        options && options->allocator.alloc ? &options->allocator : &model->arena.allocator;
    return make_session(model, model->options, options, NULL, NULL, allocator, out, error);
}

int32_t loopcd_session_copy(const loopcd_session *session, loopcd_session **out, char *error) {
    if (out)
        *out = NULL;
    if (!session || !out)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "%s is NULL", session ? "out" : "session");
    loopcd_session *copy;
    LOOPCD_TRY(make_session(session->model, NULL, session->made_with, session->options,
                            &session->settings.plan, &session->allocator, &copy, error));
    if (!loopcd_tree_copy(&copy->pipeline.tree, &session->pipeline.tree)) {
        loopcd_session_free(copy);
        return LOOPCD_NO_MEMORY(error, "the copy's cache");
    }
    copy->pipeline.record = session->pipeline.record;
    copy->costs = session->costs;
    *out = copy;
    return LOOPCD_OK;
}

void loopcd_session_free(loopcd_session *session) {
    if (!session)
        return;
    const loopcd_allocator allocator = session->allocator;
    loopcd_tree_free(&session->pipeline.tree);
    loopcd_reply_free(&session->reply, &allocator);
    loopcd_release(&allocator, session->round.memory);
    loopcd_release(&allocator, session->members);
    loopcd_options_free(session->options);
    loopcd_options_free(session->made_with);
    loopcd_release(&allocator, session);
}

int32_t loopcd_session_configure(loopcd_session *session, const loopcd_options *options,
                                 char *error) {
    LOOPCD_TRY(loopcd_check_sessions(&session, 1, error));
    loopcd_options *merged;
    loopcd_settings settings;
    LOOPCD_TRY(loopcd_settings_make(session->model, session->made_with, options,
                                    &session->settings.plan, &session->allocator, &merged,
                                    &settings, error));
    const size_t context = loopcd_setting(&settings, LOOPCD_OPTION_CONTEXT);
    if (context < session->pipeline.tree.length) {
        loopcd_options_free(merged);
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                           "option context is %zu, but the history has %zu tokens", context,
                           session->pipeline.tree.length);
    }
    loopcd_session_end_generation(session);
    loopcd_options_free(session->options);
    session->options = merged;
    session->settings = settings;
    return LOOPCD_OK;
}

int32_t loopcd_session_truncate(loopcd_session *session, size_t n_tokens, char *error) {
    LOOPCD_TRY(loopcd_check_sessions(&session, 1, error));
    if (n_tokens > session->pipeline.tree.length)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "cannot keep %zu tokens of a history of %zu",
                           n_tokens, session->pipeline.tree.length);
    loopcd_session_end_generation(session);
    loopcd_session_rewind(session, n_tokens);
    return LOOPCD_OK;
}

size_t loopcd_session_history(const loopcd_session *session, const int32_t **tokens) {
    if (tokens)
        *tokens = session ? session->pipeline.tree.tokens : NULL;
    return session ? session->pipeline.tree.length : 0;
}

loopcd_room loopcd_session_room(const loopcd_model *model, const loopcd_settings *settings,
                                size_t n_prompt_rows, size_t n_nodes) {
    const loopcd_network *network = &model->network;
    const size_t scratch = loopcd_padded(loopcd_draw_scratch(network->shape.n_vocab));
    /* Guesses come and go, and each growth costs a fresh block. */
    if (settings->decoder.guesses)
        n_nodes = loopcd_round_up(n_nodes, LOOPCD_MAX_NODES / 3);
    return (loopcd_room){
        .n_rows = n_prompt_rows + n_nodes,
        .row_bytes = n_prompt_rows * loopcd_row_bytes(&settings->plan, &network->shape),
        .n_floats = n_nodes * loopcd_node_floats(network) +
                    (n_nodes ? settings->team.n_workers * scratch : 0),
    };
}

static loopcd_room reserved_room(const loopcd_model *model, const loopcd_settings *settings,
                                 size_t n_tokens) {
    return loopcd_session_room(model, settings, loopcd_min(n_tokens, LOOPCD_ROUND_ROWS),
                               settings->decoder.guesses ? LOOPCD_MAX_NODES : 1);
}

size_t loopcd_session_bytes(const loopcd_model *model, const loopcd_settings *settings,
                            size_t n_tokens) {
    loopcd_tree tree;
    loopcd_tree_init(&tree, &model->network, &settings->plan, &model->arena.allocator);
    return sizeof(loopcd_session) + 2 * sizeof(loopcd_options) +
           loopcd_tree_bytes(&tree, n_tokens, settings->decoder.guesses) +
           loopcd_round_bytes(&model->network, reserved_room(model, settings, n_tokens)) +
           loopcd_reply_bytes(model, settings, n_tokens);
}

int32_t loopcd_session_reserve(loopcd_session *session, size_t n_tokens, char *error) {
    LOOPCD_TRY(loopcd_check_sessions(&session, 1, error));
    const loopcd_model *model = session->model;
    const loopcd_settings *settings = &session->settings;
    const loopcd_allocator *allocator = &session->allocator;
    loopcd_tree *tree = &session->pipeline.tree;
    LOOPCD_TRY(
        loopcd_check_context(session, loopcd_max(n_tokens, tree->length) - tree->length, error));

    /* The system would grant the pages one by one, since each costs nothing until it is touched. */
    const size_t bytes = loopcd_session_bytes(model, settings, n_tokens);
    const size_t held = tree->branches[0].n_pages * tree->pool.page_bytes;
    const bool fits =
        allocator->alloc || bytes - loopcd_min(held, bytes) <= loopcd_memory_available();
    session->leader = NULL;
    if (fits &&
        loopcd_round_reset(&session->round, &model->network, allocator,
                           reserved_room(model, settings, n_tokens)) &&
        loopcd_grow(allocator, &session->members, 1, sizeof(loopcd_session *)) &&
        loopcd_reply_reserve(&session->reply, model, settings, allocator, n_tokens) &&
        loopcd_tree_reserve(tree, n_tokens, settings->decoder.guesses))
        return LOOPCD_OK;
    return LOOPCD_FAIL(error, LOOPCD_OUT_OF_MEMORY, "out of memory: %zu tokens need %zu MB",
                       n_tokens, loopcd_ceil_div(bytes, 1000000));
}
