/* What a generation has produced: its tokens, and their text cut at characters and stop strings. */
#ifndef LOOPCD_REPLY_H
#define LOOPCD_REPLY_H

#include "settings.h"

typedef struct {
    int32_t token;
    float logprob;
    int32_t part;
    uint32_t n_alternatives;
    size_t text_end;
} loopcd_piece;

/* It starts out all zero. */
typedef struct {
    loopcd_piece *pieces;
    size_t n_pieces, n_collected;
    loopcd_candidate *alternatives; /* `top-logprobs` places for each piece */

    char *text; /* past `n_settled`, what may yet become a stop string */
    size_t text_size, n_settled;
    uint8_t *bytes; /* an unfinished character, with room for a token after it */
    size_t n_bytes;
    bool reasoning, in_marker;

    int32_t stop, status;
    char message[LOOPCD_ERROR_MAX];
} loopcd_reply;

/* Starts an empty reply to a history. */
void loopcd_reply_begin(loopcd_reply *reply, const loopcd_model *model, const int32_t *history,
                        size_t length);
void loopcd_reply_free(loopcd_reply *reply, const loopcd_allocator *allocator);

/* The memory for a reply of `n_tokens`; and the taking of it. */
size_t loopcd_reply_bytes(const loopcd_model *model, const loopcd_settings *settings,
                          size_t n_tokens);
bool loopcd_reply_reserve(loopcd_reply *reply, const loopcd_model *model,
                          const loopcd_settings *settings, const loopcd_allocator *allocator,
                          size_t n_tokens);

/* Adds a finished node's token, for which there must be room. Sets `stop` if the token ends the
 * reply, and otherwise to `limit`, the reason that no more may follow or LOOPCD_STOP_NONE. */
void loopcd_reply_add(loopcd_reply *reply, const loopcd_model *model,
                      const loopcd_settings *settings, const loopcd_node *node, int32_t limit);

/* Whether a piece is there to collect. One waits while its text may be part of a stop string. */
bool loopcd_reply_has_piece(const loopcd_reply *reply);

#endif
