/* Scores sequences. In sorted order each one forks the cache of the one before, so that a prefix
 * common to any number of them is read once. */
#include "session.h"

#include "base/error.h"

#include <math.h>

enum {
    MOST_ROUND_CACHES = 64,        /* the bits of a row's `branches` */
    MOST_FORKED_BYTES = 512 << 20, /* in the pages that those copy */
    MOST_ROUND_LOGITS = 16 << 20,
    MOST_SCORE_SETTINGS = 1024
};

typedef struct {
    const int32_t *tokens;
    size_t n_rows;       /* its length less one: the last token is only a target */
    size_t n_shared;     /* rows that the sequence before it has run */
    size_t first_scored; /* the first row whose target is scored */
    size_t first_result;
} scored_sequence;

typedef struct {
    loopcd_session *session;
    scored_sequence *sequences;
    size_t n_sequences;
    loopcd_decoder *decoders;
    size_t n_settings;
    bool streams[LOOPCD_MAX_TAPS + 1]; /* that some setting reads */
    size_t n_streams;
    float *logprobs;
    int32_t *best;

    size_t sequence, row;                   /* what runs next */
    loopcd_cache caches[MOST_ROUND_CACHES]; /* of the sequences in the round */
    size_t n_caches;
    size_t owners[LOOPCD_ROUND_ROWS]; /* the sequence that each row of the round came from */
    float *scratch;                   /* a vocabulary for each worker */
    loopcd_counter n_not_finite;
} scoring;

static size_t common_length(const scored_sequence *a, const scored_sequence *b) {
    const size_t most = loopcd_min(a->n_rows, b->n_rows);
    size_t n = 0;
    while (n < most && a->tokens[n] == b->tokens[n])
        n++;
    return n;
}

static bool sorts_before(const scored_sequence *a, const scored_sequence *b) {
    const size_t n = common_length(a, b);
    return n < b->n_rows && (n == a->n_rows || a->tokens[n] < b->tokens[n]);
}

/* A merge sort between two arrays; returns the one that holds the result. */
static scored_sequence *sort_sequences(scored_sequence *from, scored_sequence *to, size_t n) {
    for (size_t run = 1; run < n; run *= 2) {
        for (size_t start = 0; start < n; start += 2 * run) {
            const size_t middle = loopcd_min(start + run, n), end = loopcd_min(middle + run, n);
            for (size_t i = start, a = start, b = middle; i < end; i++)
                to[i] = a == middle || (b < end && sorts_before(&from[b], &from[a])) ? from[b++]
                                                                                     : from[a++];
        }
        scored_sequence *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

/* The first sequence from `i` on that scores row `row` of sequence `owner`, or n_sequences. */
static size_t next_reader(const scoring *job, size_t owner, size_t i, size_t row) {
    for (; i < job->n_sequences && (i == owner || job->sequences[i].n_shared > row); i++)
        if (job->sequences[i].first_scored <= row)
            return i;
    return job->n_sequences;
}

static void score_tile(void *argument, size_t index, size_t worker) {
    scoring *job = argument;
    const loopcd_row *row = job->session->round.rows[index];
    const loopcd_network *network = &job->session->model->network;
    const size_t n_vocab = network->shape.n_vocab;
    const size_t at = row->position - job->session->pipeline.tree.length,
                 owner = job->owners[index];
    float *guided = job->scratch + worker * loopcd_padded(n_vocab);
    if (!loopcd_row_is_finite(row, network))
        loopcd_counter_add(&job->n_not_finite, 1);
    for (size_t setting = 0; row->logits[0] && setting < job->n_settings; setting++) {
        const loopcd_decoder *decoder = &job->decoders[setting];
        const float log_total =
            (float)loopcd_apply_and_total(network->scans, &decoder->rule, guided,
                                          row->logits[decoder->reference], row->logits[0], n_vocab);
        if (!isfinite(log_total)) {
            loopcd_counter_add(&job->n_not_finite, 1);
            return;
        }
        loopcd_candidate best = {0, 0};
        if (job->best)
            loopcd_top(network->scans, guided, n_vocab, &best, 1);
        for (size_t i = owner; (i = next_reader(job, owner, i, at)) < job->n_sequences; i++) {
            const scored_sequence *reader = &job->sequences[i];
            const size_t result =
                (reader->first_result + at - reader->first_scored) * job->n_settings + setting;
            job->logprobs[result] = guided[reader->tokens[at + 1]] - log_total;
            if (job->best)
                job->best[result] = best.token;
        }
    }
}

static int32_t score_rows(void *argument) {
    scoring *job = argument;
    loopcd_parallel_for(&job->session->settings.team, score_tile, job, job->session->round.n_rows);
    return loopcd_counter_get(&job->n_not_finite) > 0 ? LOOPCD_NOT_FINITE : LOOPCD_OK;
}

/* Gives the next sequence a cache. Rows of this round that it shares will write there too. */
static bool fork_sequence(scoring *job, size_t position) {
    loopcd_tree *tree = &job->session->pipeline.tree;
    const loopcd_round *round = &job->session->round;
    const size_t n = job->n_caches;
    if (!loopcd_cache_fork(&job->caches[n], &tree->pool, n ? &job->caches[n - 1] : tree->branches,
                           position))
        return false;
    for (size_t i = 0; n > 0 && i < round->n_rows; i++)
        if (round->rows[i]->position < position)
            round->rows[i]->branches |= (round->rows[i]->branches >> (n - 1) & 1) << n;
    job->n_caches++;
    return true;
}

/* Adds rows until rows, logits or caches run out. */
static bool fill_score_round(scoring *job, size_t most_rows, size_t most_read) {
    loopcd_tree *tree = &job->session->pipeline.tree;
    loopcd_round *round = &job->session->round;
    const size_t n_floats = loopcd_padded(tree->network->shape.n_vocab);
    const size_t most_caches =
        loopcd_min(MOST_ROUND_CACHES, loopcd_max(8, MOST_FORKED_BYTES / tree->pool.page_bytes));
    float *logits = round->floats;
    job->scratch = logits + most_read * job->n_streams * n_floats;
    while (job->sequence < job->n_sequences && round->n_rows < most_rows && logits < job->scratch) {
        const scored_sequence *sequence = &job->sequences[job->sequence];
        const size_t position = tree->length + job->row;
        if (job->row == sequence->n_rows) {
            if (++job->sequence < job->n_sequences)
                job->row = job->sequences[job->sequence].n_shared;
            continue;
        }
        if (job->row == sequence->n_shared && job->n_caches == most_caches)
            break;
        if ((job->row == sequence->n_shared && !fork_sequence(job, position)) ||
            !loopcd_cache_prepare(&job->caches[job->n_caches - 1], &tree->pool, position,
                                  position + 1))
            return false;
        job->owners[round->n_rows] = job->sequence;
        loopcd_row *row = loopcd_round_add_new(round, &tree->plan, job->caches,
                                               (uint64_t)1 << (job->n_caches - 1),
                                               sequence->tokens[job->row], position);
        const bool read =
            next_reader(job, job->sequence, job->sequence, job->row) < job->n_sequences;
        for (size_t stream = 0; read && stream <= tree->plan.n_taps; stream++)
            if (job->streams[stream]) {
                row->logits[stream] = logits;
                logits += n_floats;
            }
        job->row++;
    }
    return true;
}

/* Only the last cache is forked or continued by the next round. */
static void keep_last_cache(scoring *job) {
    for (size_t i = 0; i + 1 < job->n_caches; i++)
        loopcd_cache_truncate(&job->caches[i], &job->session->pipeline.tree.pool, 0);
    const loopcd_cache last = job->caches[job->n_caches - 1];
    job->caches[job->n_caches - 1] = job->caches[0];
    job->caches[0] = last;
    job->n_caches = 1;
}

static int32_t run_score_rounds(scoring *job, size_t n_results, char *error) {
    loopcd_session *session = job->session;
    const loopcd_network *network = &session->model->network;
    const size_t n_floats = loopcd_padded(network->shape.n_vocab);
    size_t total = 0;
    for (size_t i = 0; i < job->n_sequences; i++) {
        scored_sequence *sequence = &job->sequences[i];
        sequence->n_shared = i ? common_length(sequence - 1, sequence) : 0;
        total += sequence->n_rows - sequence->n_shared;
    }
    for (size_t done = 0; done < total; done += session->round.n_rows) {
        const size_t n_rows = loopcd_round_size(total - done);
        const size_t most_read = loopcd_min(loopcd_min(n_rows, n_results),
                                            MOST_ROUND_LOGITS / (job->n_streams * n_floats) + 1);
        loopcd_room room = loopcd_session_room(session->model, &session->settings, n_rows, 0);
        room.n_floats = (most_read * job->n_streams + session->settings.team.n_workers) * n_floats;
        if (!loopcd_round_reset(&session->round, network, &session->allocator, room) ||
            !fill_score_round(job, n_rows, most_read))
            return LOOPCD_NO_MEMORY(error, "scoring");
        LOOPCD_TRY(loopcd_session_run_round(session, (double)done / (double)total,
                                            (double)(done + session->round.n_rows) / (double)total,
                                            error));
        if (loopcd_team_gather(&session->settings.team, score_rows, job) != LOOPCD_OK)
            return LOOPCD_FAIL(error, LOOPCD_NOT_FINITE,
                               "the logits are not finite; check the model's weights");
        keep_last_cache(job);
    }
    return LOOPCD_OK;
}

static int32_t run_scoring(scoring *job, size_t n_results, char *error) {
    loopcd_tree *tree = &job->session->pipeline.tree;
    LOOPCD_TRY(loopcd_session_catch_up(job->session, tree->length, error));
    const size_t most_spare = tree->pool.most_spare;
    tree->pool.most_spare += 2 * (size_t)MOST_ROUND_CACHES;
    const int32_t status = run_score_rounds(job, n_results, error);
    for (size_t i = 0; i < MOST_ROUND_CACHES; i++)
        loopcd_cache_free(&job->caches[i], &tree->pool);
    loopcd_pool_drain(&tree->pool, tree->pool.most_spare = most_spare);
    tree->n_cached -= job->session->generating; /* its root runs the last token */
    return status;
}

static int32_t read_score_settings(scoring *job, const loopcd_options *const *options,
                                   char *error) {
    const loopcd_session *session = job->session;
    /* A shallow copy, to give the preset its default for scoring. The hidden form's is in the
     * cache. */
    loopcd_options below = *session->options;
    if (!below.values[LOOPCD_OPTION_PRESET].set && !session->settings.plan.mix.loop)
        below.values[LOOPCD_OPTION_PRESET] =
            (loopcd_value){.set = true, .integer = LOOPCD_PRESET_CHOICE};
    job->streams[0] = true;
    for (size_t i = 0; i < job->n_settings; i++) {
        loopcd_options *merged;
        loopcd_settings settings;
        LOOPCD_TRY(loopcd_settings_make(session->model, &below, options ? options[i] : NULL,
                                        &session->settings.plan, &session->allocator, &merged,
                                        &settings, error));
        loopcd_options_free(merged);
        job->decoders[i] = settings.decoder;
        if (settings.decoder.rule.omega == 0)
            job->decoders[i].reference = 0;
        job->streams[job->decoders[i].reference] = true;
    }
    for (size_t stream = 0; stream < LOOPCD_COUNT(job->streams); stream++)
        job->n_streams += job->streams[stream];
    return LOOPCD_OK;
}

/* Checks the sequences, and counts the tokens that are scored. */
static int32_t check_sequences(const loopcd_session *session, const int32_t *tokens,
                               const size_t *lengths, const size_t *n_scored, size_t n_sequences,
                               size_t *n_results, char *error) {
    if (n_sequences > 0 && (!lengths || !n_scored))
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "lengths or n_scored is NULL");
    size_t total = *n_results = 0;
    for (size_t i = 0; i < n_sequences; i++) {
        if (n_scored[i] >= lengths[i])
            return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                               "sequence %zu has %zu tokens, and n_scored is %zu; its first token "
                               "cannot be scored",
                               i, lengths[i], n_scored[i]);
        LOOPCD_TRY(loopcd_check_context(session, lengths[i], error));
        total += lengths[i];
        *n_results += n_scored[i];
    }
    return loopcd_check_tokens(session->model, tokens, total, error);
}

int32_t loopcd_score(loopcd_session *session, const int32_t *tokens, const size_t *lengths,
                     const size_t *n_scored, size_t n_sequences,
                     const loopcd_options *const *settings, size_t n_settings, float *logprobs,
                     int32_t *best, size_t capacity, char *error) {
    size_t n_results;
    LOOPCD_TRY(loopcd_check_sessions(&session, 1, error));
    LOOPCD_TRY(check_sequences(session, tokens, lengths, n_scored, n_sequences, &n_results, error));
    if (n_settings == 0 || n_settings > (settings ? MOST_SCORE_SETTINGS : 1))
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                           "n_settings is %zu; expected 1 to %d, or 1 if settings is NULL",
                           n_settings, MOST_SCORE_SETTINGS);
    if (!logprobs && n_results > 0)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "logprobs is NULL");
    if (capacity / n_settings < n_results)
        return LOOPCD_FAIL(error, LOOPCD_BUFFER_TOO_SMALL,
                           "capacity is %zu; expected room for %zu tokens under %zu settings",
                           capacity, n_results, n_settings);

    loopcd_arena arena = {.allocator = session->allocator};
    scoring job = {
        .session = session, .n_settings = n_settings, .logprobs = logprobs, .best = best};
    scored_sequence *list = loopcd_arena_alloc(&arena, n_sequences + 1, 2 * sizeof *list);
    job.decoders = loopcd_arena_alloc(&arena, n_settings, sizeof *job.decoders);
    int32_t status = list && job.decoders ? read_score_settings(&job, settings, error)
                                          : LOOPCD_NO_MEMORY(error, "the list of sequences");
    if (status == LOOPCD_OK) {
        for (size_t i = 0, result = 0; i < n_sequences;
             tokens += lengths[i], result += n_scored[i++])
            if (n_scored[i] > 0)
                list[job.n_sequences++] =
                    (scored_sequence){.tokens = tokens,
                                      .n_rows = lengths[i] - 1,
                                      .first_scored = lengths[i] - 1 - n_scored[i],
                                      .first_result = result};
        job.sequences = sort_sequences(list, list + job.n_sequences, job.n_sequences);
        status = run_scoring(&job, n_results, error);
    }
    loopcd_arena_free(&arena);
    return status;
}
