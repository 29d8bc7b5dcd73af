#include "reply.h"

#include "base/utf8.h"
#include "tokenizer.h"

#include <string.h>

static bool is_end_token(const loopcd_model *model, int32_t token) {
    for (size_t i = 0; i < model->n_end_tokens; i++)
        if (model->end_tokens[i] == token)
            return true;
    return false;
}

void loopcd_reply_begin(loopcd_reply *reply, const loopcd_model *model, const int32_t *history,
                        size_t length) {
    reply->n_pieces = reply->n_collected = reply->text_size = reply->n_settled = reply->n_bytes = 0;
    reply->stop = LOOPCD_STOP_NONE;
    reply->status = LOOPCD_OK;
    reply->reasoning = reply->in_marker = false;
    if (!model->tokenizer)
        return;
    /* The prompt may have opened the reasoning, in this turn. */
    const loopcd_tokenizer_facts *facts = loopcd_tokenizer_describe(model->tokenizer);
    while (length-- > 0 && !reply->reasoning && history[length] != facts->think_close &&
           !is_end_token(model, history[length]))
        reply->reasoning = history[length] == facts->think_open;
}

void loopcd_reply_free(loopcd_reply *reply, const loopcd_allocator *allocator) {
    loopcd_release(allocator, reply->pieces);
    loopcd_release(allocator, reply->alternatives);
    loopcd_release(allocator, reply->text);
    loopcd_release(allocator, reply->bytes);
}

static size_t most_token_bytes(const loopcd_model *model) {
    return model->tokenizer
               ? loopcd_tokenizer_describe(model->tokenizer)->longest_piece + LOOPCD_UTF8_MAX
               : 0;
}

/* A broken byte becomes the three of U+FFFD. */
static size_t most_token_text(const loopcd_model *model) {
    return 3 * most_token_bytes(model);
}

size_t loopcd_reply_bytes(const loopcd_model *model, const loopcd_settings *settings,
                          size_t n_tokens) {
    const size_t n_alternatives = loopcd_setting(settings, LOOPCD_OPTION_TOP_LOGPROBS);
    return most_token_bytes(model) +
           n_tokens * (sizeof(loopcd_piece) + n_alternatives * sizeof(loopcd_candidate) +
                       most_token_text(model));
}

bool loopcd_reply_reserve(loopcd_reply *reply, const loopcd_model *model,
                          const loopcd_settings *settings, const loopcd_allocator *allocator,
                          size_t n_tokens) {
    const size_t n_alternatives = loopcd_setting(settings, LOOPCD_OPTION_TOP_LOGPROBS);
    return loopcd_grow(allocator, &reply->pieces, n_tokens, sizeof *reply->pieces) &&
           loopcd_grow(allocator, &reply->alternatives, n_tokens * n_alternatives,
                       sizeof *reply->alternatives) &&
           loopcd_grow(allocator, &reply->text, n_tokens * most_token_text(model), 1) &&
           loopcd_grow(allocator, &reply->bytes, most_token_bytes(model), 1);
}

static void append_text(loopcd_reply *reply, loopcd_bytes bytes, bool last) {
    if (bytes.size > 0)
        memcpy(reply->bytes + reply->n_bytes, bytes.data, bytes.size);
    reply->n_bytes += bytes.size;
    size_t n_written;
    const size_t n_read = loopcd_utf8_mend(reply->bytes, reply->n_bytes, last,
                                           reply->text + reply->text_size, &n_written);
    reply->text_size += n_written;
    reply->n_bytes -= n_read;
    memmove(reply->bytes, reply->bytes + n_read, reply->n_bytes);
}

/* Looks through the unsettled text for the first stop string. Returns where it starts; failing
 * that, where one might be starting; failing that, the end. */
static size_t find_stop(loopcd_reply *reply, const loopcd_value *stops) {
    const char *first = stops->data;
    size_t held = reply->text_size;
    for (size_t at = reply->n_settled; stops->set && at < reply->text_size; at++)
        for (const char *stop = first; stop < first + stops->size; stop += strlen(stop) + 1) {
            size_t n = 0;
            while (stop[n] && at + n < reply->text_size && stop[n] == reply->text[at + n])
                n++;
            if (!stop[n]) {
                reply->stop = LOOPCD_STOP_STRING;
                return at;
            }
            if (at + n == reply->text_size)
                held = loopcd_min(held, at);
        }
    return held;
}

static bool is_line_feeds(loopcd_bytes bytes) {
    size_t n = 0;
    while (n < bytes.size && bytes.data[n] == '\n')
        n++;
    return n > 0 && n == bytes.size;
}

static void add_token_text(loopcd_reply *reply, const loopcd_model *model,
                           const loopcd_settings *settings, loopcd_piece *piece) {
    const loopcd_tokenizer_facts *facts = loopcd_tokenizer_describe(model->tokenizer);
    const loopcd_bytes bytes = reply->stop == LOOPCD_STOP_END
                                   ? (loopcd_bytes){NULL, 0}
                                   : loopcd_tokenizer_piece(model->tokenizer, piece->token);
    const bool switches = piece->token == facts->think_open || piece->token == facts->think_close;
    if (switches)
        reply->reasoning = piece->token == facts->think_open;
    reply->in_marker = switches || (reply->in_marker && is_line_feeds(bytes));
    piece->part = reply->in_marker   ? LOOPCD_PART_MARKER
                  : reply->reasoning ? LOOPCD_PART_REASONING
                                     : LOOPCD_PART_ANSWER;
    append_text(reply, bytes, reply->stop != LOOPCD_STOP_NONE);
    piece->text_end = reply->text_size;
    reply->n_settled = find_stop(reply, &settings->values[LOOPCD_OPTION_STOP]);
    for (size_t i = reply->n_collected; reply->stop == LOOPCD_STOP_STRING && i < reply->n_pieces;
         i++)
        reply->pieces[i].text_end = loopcd_min(reply->pieces[i].text_end, reply->n_settled);
}

void loopcd_reply_add(loopcd_reply *reply, const loopcd_model *model,
                      const loopcd_settings *settings, const loopcd_node *node, int32_t limit) {
    const int32_t token = node->candidates[0].token;
    loopcd_piece *piece = &reply->pieces[reply->n_pieces];
    *piece = (loopcd_piece){.token = token, .logprob = node->guided[token] - node->log_total};
    const size_t most = loopcd_setting(settings, LOOPCD_OPTION_TOP_LOGPROBS);
    if (most > 0) {
        loopcd_candidate *best = reply->alternatives + reply->n_pieces * most;
        piece->n_alternatives = (uint32_t)loopcd_top(model->network.scans, node->guided,
                                                     model->network.shape.n_vocab, best, most);
        for (size_t i = 0; i < piece->n_alternatives; i++)
            best[i].score -= node->log_total;
    }
    reply->n_pieces++;
    const bool ends =
        loopcd_setting(settings, LOOPCD_OPTION_END_TOKENS) == LOOPCD_END_TOKENS_STOP &&
        is_end_token(model, token);
    reply->stop = ends ? LOOPCD_STOP_END : limit;
    if (model->tokenizer)
        add_token_text(reply, model, settings, piece);
}

bool loopcd_reply_has_piece(const loopcd_reply *reply) {
    return reply->n_collected < reply->n_pieces &&
           (reply->stop != LOOPCD_STOP_NONE ||
            reply->pieces[reply->n_collected].text_end <= reply->n_settled);
}
