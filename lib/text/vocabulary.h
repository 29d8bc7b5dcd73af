/* The tokens of a tokenizer.json: their bytes, the merges and the added tokens. */
#ifndef LOOPCD_TEXT_VOCABULARY_H
#define LOOPCD_TEXT_VOCABULARY_H

#include "base/bytes.h"
#include "format/json.h"
#include "text/added.h"
#include "text/bpe.h"

/* Limits. Qwen3 has 151,669 ids, 151,387 merges and spellings of up to 256 bytes. */
enum {
    LOOPCD_MOST_IDS = 1 << 20,
    LOOPCD_MOST_MERGES = 2000000,
    LOOPCD_LONGEST_SPELLING = 2048,
    LOOPCD_LONGEST_ADDED = 256,
    LOOPCD_MOST_ADDED_BYTES = 1 << 20
};

typedef struct {
    size_t n_ids;
    size_t longest_piece;
    uint8_t *pieces;   /* every token's bytes, in the order of the ids */
    uint32_t *offsets; /* [n_ids + 1] into `pieces` */
    bool *special;     /* [n_ids] */
    loopcd_merges merges;
    loopcd_added added;
} loopcd_vocabulary;

/* The result lives in `arena` and borrows nothing. */
int32_t loopcd_vocabulary_read(loopcd_vocabulary *vocabulary, const loopcd_json *root,
                               loopcd_arena *arena, loopcd_arena *scratch, char *error);

/* Takes the memory for all but the added tokens. `n_ids` and the count of merges are set, and the
 * pieces have at most `n_bytes`. */
int32_t loopcd_vocabulary_reserve(loopcd_vocabulary *vocabulary, size_t n_bytes,
                                  loopcd_arena *arena, char *error);

static inline loopcd_bytes loopcd_token_bytes(const loopcd_vocabulary *vocabulary, size_t id) {
    const uint32_t *offset = vocabulary->offsets + id;
    return (loopcd_bytes){vocabulary->pieces + offset[0], offset[1] - offset[0]};
}

/* The bytes of a JSON string; nothing for NULL or any other value. */
static inline loopcd_bytes loopcd_string_bytes(const loopcd_json *value) {
    const bool string = value && value->type == LOOPCD_JSON_STRING;
    return string ? loopcd_json_bytes(value) : loopcd_bytes_of("");
}

/* The special token with this spelling, or -1. */
static inline int32_t loopcd_special_token(const loopcd_vocabulary *vocabulary,
                                           loopcd_bytes spelling) {
    const int32_t token = loopcd_added_find(&vocabulary->added, spelling);
    return token >= 0 && vocabulary->special[token] ? token : -1;
}

/* Fails with a message about the value at `path` of tokenizer.json. */
#define LOOPCD_BAD_FIELD(error, status, path, found, expected)                                     \
    LOOPCD_FAIL(error, status, "tokenizer.json: %s is %s; expected %s", path,                      \
                loopcd_json_brief(found, (char[LOOPCD_JSON_BRIEF]){0}), expected)

#endif
