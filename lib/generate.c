/* Generation as one resumable primitive: begin, advance and collect. */
#include "session.h"

#include "base/error.h"
#include "base/system.h"

#include <math.h>

static void stop_generating(loopcd_session *session) {
    session->generating = false;
    loopcd_session_rewind(session, session->pipeline.tree.length);
}

/* The message is already in the reply. */
static void fail_generation(loopcd_session *session, int32_t status) {
    session->reply.status = status;
    session->reply.stop = status == LOOPCD_CANCELLED ? LOOPCD_STOP_CANCELLED : LOOPCD_STOP_FAILED;
    stop_generating(session);
}

/* Why a history of `length` may not grow, with `n_new` of its tokens generated. */
static int32_t limit_reached(const loopcd_settings *settings, size_t length, size_t n_new) {
    return n_new >= loopcd_setting(settings, LOOPCD_OPTION_MAX_TOKENS) ? LOOPCD_STOP_LENGTH
           : length >= loopcd_setting(settings, LOOPCD_OPTION_CONTEXT) ? LOOPCD_STOP_CONTEXT
                                                                       : LOOPCD_STOP_NONE;
}

int32_t loopcd_begin(loopcd_session *session, const int32_t *prompt, size_t n_prompt, char *error) {
    LOOPCD_TRY(loopcd_check_sessions(&session, 1, error));
    LOOPCD_TRY(loopcd_check_context(session, n_prompt, error));
    LOOPCD_TRY(loopcd_check_tokens(session->model, prompt, n_prompt, error));
    const loopcd_settings *settings = &session->settings;
    loopcd_pipeline *pipeline = &session->pipeline;
    loopcd_tree *tree = &pipeline->tree;
    if (tree->length + n_prompt == 0)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "the prompt and the history are both empty");
    if (settings->values[LOOPCD_OPTION_STOP].set && !session->model->tokenizer)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                           "option stop needs a tokenizer, and the model has none");
    LOOPCD_TRY(loopcd_session_append(session, prompt, n_prompt, error));

    /* The last token is the pipeline's root, so it runs again if it has run. */
    tree->n_cached = loopcd_min(tree->n_cached, tree->length - 1);
    session->n_unread = tree->length - tree->n_cached;
    const size_t room = loopcd_setting(settings, LOOPCD_OPTION_CONTEXT) - tree->length;
    pipeline->most_length =
        tree->length + loopcd_min(room, loopcd_setting(settings, LOOPCD_OPTION_MAX_TOKENS));
    pipeline->tally = (loopcd_tally){0};
    loopcd_reply_begin(&session->reply, session->model, tree->tokens, tree->length);
    session->reply.stop = limit_reached(settings, tree->length, 0);
    session->generating = session->reply.stop == LOOPCD_STOP_NONE;
    return LOOPCD_OK;
}

/* The sessions of a call. The first leads: its round, threads and costs serve them all. */
typedef struct {
    loopcd_session *const *sessions;
    size_t n_sessions;
    double deadline;
    char *error;
    bool has_news;
    bool guide, draw;
} advancing;

#define EACH_GENERATING(session, call)                                                             \
    for (loopcd_session *const *at_ = (call)->sessions, *session;                                  \
         at_ < (call)->sessions + (call)->n_sessions; at_++)                                       \
        if ((session = *at_)->generating)

static size_t prompt_left(const loopcd_session *session) {
    return session->pipeline.tree.length - 1 - session->pipeline.tree.n_cached;
}

/* A prompt needs every loop, so with one in the round nobody guesses. */
static loopcd_pace choose_round_pace(const advancing *call, size_t n_prompt_rows) {
    const loopcd_session *leader = call->sessions[0];
    loopcd_demand demand = {0};
    bool guesses = false;
    EACH_GENERATING (session, call) {
        loopcd_demand_add(&demand, &session->pipeline.tree, &session->pipeline.record,
                          session->settings.decoder.guesses);
        guesses |= session->settings.decoder.guesses;
    }
    if (n_prompt_rows > 0 || !guesses)
        return (loopcd_pace){LOOPCD_MAX_LOOPS, INFINITY, INFINITY};
    return loopcd_choose_pace(&leader->costs, &leader->model->network, &demand);
}

/* Readies the cache for up to `most` rows of the prompt, and the tree if the prompt then ends. */
static bool ready_session(loopcd_session *session, size_t most, loopcd_pace pace) {
    loopcd_tree *tree = &session->pipeline.tree;
    const size_t left = prompt_left(session);
    session->n_prompt_rows = loopcd_min(left, most);
    if (left > 0) /* a root from a dropped round would be deeper than the rows before it */
        loopcd_session_rewind(session, tree->length);
    return loopcd_cache_prepare(tree->branches, &tree->pool, tree->n_cached,
                                tree->n_cached + session->n_prompt_rows) &&
           (session->n_prompt_rows < left || loopcd_pipeline_grow(&session->pipeline, pace));
}

static int32_t start_round(advancing *call, char *error) {
    loopcd_session *leader = call->sessions[0];
    const loopcd_network *network = &leader->model->network;
    size_t n_prompt_rows = 0, n_nodes = 0, row_bytes = 0;
    EACH_GENERATING (session, call)
        n_prompt_rows += prompt_left(session);
    const loopcd_pace pace = choose_round_pace(call, n_prompt_rows);

    size_t left = n_prompt_rows = loopcd_round_size(n_prompt_rows);
    EACH_GENERATING (session, call) {
        if (!ready_session(session, left, pace)) {
            fail_generation(session, LOOPCD_NO_MEMORY(session->reply.message, "the cache"));
            call->has_news = true;
            continue;
        }
        left -= session->n_prompt_rows;
        n_nodes += session->pipeline.tree.n_nodes;
        row_bytes +=
            session->n_prompt_rows * loopcd_row_bytes(&session->settings.plan, &network->shape);
    }

    loopcd_room room =
        loopcd_session_room(leader->model, &leader->settings, n_prompt_rows, n_nodes);
    room.row_bytes = row_bytes;
    leader->leader = NULL;
    if (!loopcd_grow(&leader->allocator, &leader->members, call->n_sessions,
                     sizeof(loopcd_session *)) ||
        !loopcd_round_reset(&leader->round, network, &leader->allocator, room))
        return LOOPCD_NO_MEMORY(error, "a pass");

    /* Each worker's scratch for drawing comes first. */
    float *floats = leader->round.floats + room.n_floats - n_nodes * loopcd_node_floats(network);
    EACH_GENERATING (session, call) {
        loopcd_tree *tree = &session->pipeline.tree;
        for (size_t at = tree->n_cached; at < tree->n_cached + session->n_prompt_rows; at++)
            loopcd_round_add_new(&leader->round, &tree->plan, tree->branches, 1, tree->tokens[at],
                                 at);
        floats = loopcd_pipeline_enrol(&session->pipeline, &leader->round, pace.stride, floats);
    }
    loopcd_round_start(&leader->round, pace.stride);
    leader->n_members = call->n_sessions;
    for (size_t i = 0; i < call->n_sessions; i++) {
        leader->members[i] = call->sessions[i];
        call->sessions[i]->leader = leader;
    }
    return LOOPCD_OK;
}

static bool round_can_resume(const advancing *call) {
    const loopcd_session *leader = call->sessions[0];
    bool same = leader->n_members == call->n_sessions;
    for (size_t i = 0; same && i < call->n_sessions; i++)
        same = leader->members[i] == call->sessions[i] && call->sessions[i]->leader == leader;
    return same;
}

static void report_progress(advancing *call, double done) {
    EACH_GENERATING (session, call) {
        const loopcd_options *options = session->options;
        const double left = (double)prompt_left(session) - done * (double)session->n_prompt_rows;
        if (options->progress.report &&
            options->progress.report(options->progress.user,
                                     1 - left / (double)session->n_unread)) {
            fail_generation(session,
                            LOOPCD_FAIL(session->reply.message, LOOPCD_CANCELLED, "cancelled"));
            call->has_news = true;
        }
    }
}

static void note_pass(const advancing *call) {
    loopcd_session *leader = call->sessions[0];
    bool decoding_alone = true;
    EACH_GENERATING (session, call) {
        decoding_alone &= session->n_prompt_rows == 0;
        session->pipeline.tally.passes +=
            leader->round.timing.stage == LOOPCD_CORE && prompt_left(session) == 0;
    }
    if (decoding_alone && !leader->round.grew)
        loopcd_costs_note(&leader->costs, leader->round.timing);
}

static void decide_tile(void *argument, size_t index, size_t worker) {
    const advancing *call = argument;
    EACH_GENERATING (session, call) {
        const loopcd_pipeline *pipeline = &session->pipeline;
        if (index >= pipeline->tree.n_nodes) {
            index -= pipeline->tree.n_nodes;
            continue;
        }
        const size_t scratch =
            loopcd_padded(loopcd_draw_scratch(pipeline->tree.network->shape.n_vocab));
        if (call->guide)
            loopcd_pipeline_guide(pipeline, pipeline->tree.nodes[index]);
        if (call->draw)
            loopcd_pipeline_draw(pipeline, pipeline->tree.nodes[index],
                                 call->sessions[0]->round.floats + worker * scratch);
        return;
    }
}

/* Turns each node's logits into candidates. Hooks run between the two halves, on this thread. */
static void decide_nodes(advancing *call) {
    loopcd_session *leader = call->sessions[0];
    size_t n_nodes = 0;
    bool hooked = false;
    EACH_GENERATING (session, call) {
        n_nodes += session->pipeline.tree.n_nodes;
        hooked |= session->settings.decoder.hook != NULL;
    }
    call->guide = true;
    call->draw = !hooked;
    loopcd_parallel_for(&leader->settings.team, decide_tile, call, n_nodes);
    if (!hooked)
        return;
    EACH_GENERATING (session, call)
        for (size_t i = 0; i < session->pipeline.tree.n_nodes; i++)
            loopcd_pipeline_edit(&session->pipeline, session->pipeline.tree.nodes[i]);
    call->guide = false;
    call->draw = true;
    loopcd_parallel_for(&leader->settings.team, decide_tile, call, n_nodes);
}

static int32_t emit_token(loopcd_session *session, const loopcd_node *root, char *error) {
    loopcd_tree *tree = &session->pipeline.tree;
    loopcd_reply *reply = &session->reply;
    if (root->n_candidates == 0)
        return LOOPCD_FAIL(error, LOOPCD_NOT_FINITE,
                           "the logits for position %zu hold NaN or infinity, or are all masked",
                           tree->length);
    if (!loopcd_tree_make_room(tree, tree->length + 1) ||
        !loopcd_reply_reserve(reply, session->model, &session->settings, &session->allocator,
                              reply->n_pieces + 1))
        return LOOPCD_NO_MEMORY(error, "the reply");
    loopcd_reply_add(reply, session->model, &session->settings, root,
                     limit_reached(&session->settings, tree->length + 1, reply->n_pieces + 1));
    loopcd_pipeline_accept(&session->pipeline);
    return LOOPCD_OK;
}

static void finish_round(advancing *call) {
    const double start = loopcd_now();
    decide_nodes(call);
    call->sessions[0]->costs.between_rounds = loopcd_now() - start;
    EACH_GENERATING (session, call) {
        session->pipeline.tree.n_cached += session->n_prompt_rows;
        for (const loopcd_node *root; (root = loopcd_pipeline_finished(&session->pipeline));) {
            const int32_t status = emit_token(session, root, session->reply.message);
            if (status != LOOPCD_OK)
                fail_generation(session, status);
            else if (session->reply.stop != LOOPCD_STOP_NONE)
                stop_generating(session);
            call->has_news = true;
        }
    }
    call->sessions[0]->leader = NULL;
}

static int32_t lead_rounds(void *argument) {
    advancing *call = argument;
    loopcd_session *leader = call->sessions[0];
    do {
        if (!round_can_resume(call)) {
            const double start = loopcd_now();
            LOOPCD_TRY(start_round(call, call->error));
            leader->costs.between_rounds += loopcd_now() - start;
        }
        if (call->has_news)
            break;
        const loopcd_round_event event =
            loopcd_round_run(&leader->round, &leader->settings.team, call->deadline);
        if (event == LOOPCD_PASS_ENDED)
            note_pass(call);
        report_progress(call,
                        event == LOOPCD_ROUND_ENDED ? 1 : loopcd_round_progress(&leader->round));
        if (event == LOOPCD_ROUND_ENDED)
            finish_round(call);
    } while (!call->has_news && (call->deadline == INFINITY || loopcd_now() < call->deadline));
    return LOOPCD_OK;
}

int32_t loopcd_advance(loopcd_session *const *sessions, size_t n_sessions, double seconds,
                       char *error) {
    LOOPCD_TRY(loopcd_check_sessions(sessions, n_sessions, error));
    if (!(seconds >= 0))
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "seconds must be 0 or more");
    advancing call = {.sessions = sessions,
                      .n_sessions = n_sessions,
                      .deadline = loopcd_now() + seconds,
                      .error = error};
    for (size_t i = 0; i < n_sessions; i++)
        if (sessions[i]->generating)
            return loopcd_team_gather(&sessions[0]->settings.team, lead_rounds, &call);
    return LOOPCD_OK;
}

int32_t loopcd_collect(loopcd_session *session, int32_t *token, float *logprob, const char **text,
                       size_t *text_size, int32_t *part, int32_t *stop, char *error) {
    LOOPCD_TRY(loopcd_check_sessions(&session, 1, error));
    loopcd_reply *reply = &session->reply;
    const size_t start = reply->n_collected ? reply->pieces[reply->n_collected - 1].text_end : 0;
    const bool has_token = loopcd_reply_has_piece(reply);
    const loopcd_piece piece = has_token ? reply->pieces[reply->n_collected++]
                                         : (loopcd_piece){.token = -1, .text_end = start};
    /* A failure is told by itself, after the last token. */
    const bool more = reply->n_collected < reply->n_pieces || (has_token && reply->status);
    if (token)
        *token = piece.token;
    if (logprob)
        *logprob = piece.logprob;
    if (text)
        *text = piece.text_end > start ? reply->text + start : "";
    if (text_size)
        *text_size = piece.text_end - start;
    if (part)
        *part = piece.part;
    if (stop)
        *stop = more ? LOOPCD_STOP_NONE : reply->stop;
    if (!has_token && reply->status)
        return LOOPCD_FAIL(error, reply->status, "%s", reply->message);
    if (!has_token && !session->generating && reply->stop == LOOPCD_STOP_NONE)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                           "the session is not generating; call loopcd_begin");
    return LOOPCD_OK;
}

size_t loopcd_alternatives(const loopcd_session *session, int32_t *tokens, float *logprobs,
                           size_t capacity) {
    if (!session || session->reply.n_collected == 0)
        return 0;
    const size_t index = session->reply.n_collected - 1;
    const size_t first = index * loopcd_setting(&session->settings, LOOPCD_OPTION_TOP_LOGPROBS);
    const size_t n = loopcd_min(capacity, session->reply.pieces[index].n_alternatives);
    for (size_t i = 0; i < n; i++) {
        if (tokens)
            tokens[i] = session->reply.alternatives[first + i].token;
        if (logprobs)
            logprobs[i] = session->reply.alternatives[first + i].score;
    }
    return n;
}
