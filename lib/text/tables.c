#include "text/tables.h"

#include "base/error.h"
#include "base/utf8.h"

enum { TABLES_ORDINARY, TABLES_ADDED, TABLES_SPECIAL };

typedef struct {
    uint32_t n_ids, n_merges, n_pairs, n_bytes, nfc, splitter;
    int32_t start, bytes[256];
} tables_head;

/* Where each array begins. */
typedef struct {
    uint64_t offsets, results, pairs, kinds, pieces, end;
} tables_layout;

static tables_layout tables_lay_out(const tables_head *head) {
    tables_layout at = {.offsets = sizeof *head};
    at.results = at.offsets + ((uint64_t)head->n_ids + 1) * sizeof(uint32_t);
    at.pairs = at.results + (uint64_t)head->n_merges * sizeof(int32_t);
    at.kinds = at.pairs + (uint64_t)head->n_pairs * sizeof(uint64_t);
    at.pieces = at.kinds + head->n_ids;
    at.end = at.pieces + head->n_bytes;
    return at;
}

int32_t loopcd_tables_write(const loopcd_text_pipeline *pipeline, loopcd_arena *arena,
                            loopcd_bytes *out, char *error) {
    const loopcd_vocabulary *vocabulary = &pipeline->vocabulary;
    const loopcd_merges *merges = &vocabulary->merges;
    tables_head head = {.n_ids = (uint32_t)vocabulary->n_ids,
                        .n_merges = (uint32_t)merges->count,
                        .n_pairs = (uint32_t)loopcd_pairs_list(&merges->ranks, NULL),
                        .n_bytes = vocabulary->offsets[vocabulary->n_ids],
                        .nfc = pipeline->nfc,
                        .splitter = pipeline->split,
                        .start = pipeline->start};
    memcpy(head.bytes, merges->bytes, sizeof head.bytes);

    const tables_layout at = tables_lay_out(&head);
    uint8_t *tables = loopcd_arena_alloc(arena, (size_t)at.end, 1);
    if (!tables)
        return LOOPCD_NO_MEMORY(error, "the tokenizer's tables");
    memcpy(tables, &head, sizeof head);
    memcpy(tables + at.offsets, vocabulary->offsets, (size_t)(at.results - at.offsets));
    memcpy(tables + at.results, merges->results, (size_t)(at.pairs - at.results));
    loopcd_pairs_list(&merges->ranks, tables + at.pairs);
    for (size_t id = 0; id < head.n_ids; id++) {
        const int32_t added =
            loopcd_added_find(&vocabulary->added, loopcd_token_bytes(vocabulary, id));
        tables[at.kinds + id] = vocabulary->special[id] ? TABLES_SPECIAL
                                : added == (int32_t)id  ? TABLES_ADDED
                                                        : TABLES_ORDINARY;
    }
    memcpy(tables + at.pieces, vocabulary->pieces, head.n_bytes);
    *out = (loopcd_bytes){tables, (size_t)at.end};
    return LOOPCD_OK;
}

/* A checksum shows only that the bytes are as written, so all that encoding relies on is checked.
 */
#define TABLES_DAMAGED(error, part)                                                                \
    LOOPCD_FAIL(error, LOOPCD_CORRUPT, LOOPCD_TABLES_FILE " is damaged: bad %s", part)

static int32_t tables_read_tokens(loopcd_vocabulary *out, const uint8_t *kinds, size_t n_bytes,
                                  loopcd_arena *arena, char *error) {
    size_t n_added = 0, n_added_bytes = 0;
    for (size_t id = 0; id < out->n_ids; id++) {
        if (out->offsets[id] > out->offsets[id + 1] || out->offsets[id + 1] > n_bytes)
            return TABLES_DAMAGED(error, "offsets");
        const loopcd_bytes piece = loopcd_token_bytes(out, id);
        out->longest_piece = loopcd_max(out->longest_piece, piece.size);
        out->special[id] = kinds[id] == TABLES_SPECIAL;
        if (kinds[id] == TABLES_ORDINARY)
            continue;
        if (piece.size == 0 || piece.size > LOOPCD_LONGEST_ADDED ||
            !loopcd_utf8_valid((const char *)piece.data, piece.size))
            return TABLES_DAMAGED(error, "added tokens");
        n_added++;
        n_added_bytes += piece.size;
    }
    if (out->longest_piece > LOOPCD_LONGEST_SPELLING || n_added_bytes > LOOPCD_MOST_ADDED_BYTES)
        return TABLES_DAMAGED(error, "lengths");
    LOOPCD_TRY(loopcd_added_init(&out->added, n_added, n_added_bytes, arena, error));
    for (size_t id = 0; id < out->n_ids; id++)
        if (kinds[id] != TABLES_ORDINARY)
            LOOPCD_TRY(
                loopcd_added_insert(&out->added, loopcd_token_bytes(out, id), (int32_t)id, error));
    return LOOPCD_OK;
}

static bool tables_text_may_give(const loopcd_vocabulary *vocabulary, int32_t token) {
    return (size_t)token < vocabulary->n_ids && !vocabulary->special[token];
}

static int32_t tables_read_merges(loopcd_vocabulary *out, const uint8_t *pairs, size_t n_pairs,
                                  char *error) {
    loopcd_merges *merges = &out->merges;
    for (size_t byte = 0; byte < LOOPCD_COUNT(merges->bytes); byte++)
        if (merges->bytes[byte] != -1 && !tables_text_may_give(out, merges->bytes[byte]))
            return TABLES_DAMAGED(error, "byte tokens");
    for (size_t i = 0; i < n_pairs; i++) {
        const uint64_t pair = loopcd_little_endian(pairs + i * sizeof pair, sizeof pair);
        const uint32_t left = pair >> 2 * LOOPCD_PAIR_BITS & LOOPCD_PAIR_NONE;
        const uint32_t right = pair >> LOOPCD_PAIR_BITS & LOOPCD_PAIR_NONE;
        const uint32_t rank = pair & LOOPCD_PAIR_NONE;
        if (rank >= merges->count || !tables_text_may_give(out, merges->results[rank]))
            return TABLES_DAMAGED(error, "merges");
        LOOPCD_TRY(loopcd_pairs_set(&merges->ranks, left, right, rank, error));
    }
    return LOOPCD_OK;
}

int32_t loopcd_tables_read(loopcd_text_pipeline *pipeline, loopcd_bytes tables, loopcd_arena *arena,
                           char *error) {
    tables_head head = {0};
    memcpy(&head, tables.data, loopcd_min(tables.size, sizeof head));
    const tables_layout at = tables_lay_out(&head);
    if (at.end != tables.size || head.n_ids > LOOPCD_MOST_IDS ||
        head.n_merges > LOOPCD_MOST_MERGES || head.n_pairs > head.n_merges ||
        head.splitter >= LOOPCD_N_SPLITS || head.start < -1 || head.start >= (int32_t)head.n_ids)
        return TABLES_DAMAGED(error, "header");
    *pipeline = (loopcd_text_pipeline){
        .nfc = head.nfc != 0, .split = (loopcd_split_kind)head.splitter, .start = head.start};

    loopcd_vocabulary *out = &pipeline->vocabulary;
    out->n_ids = head.n_ids;
    out->merges.count = head.n_merges;
    LOOPCD_TRY(loopcd_vocabulary_reserve(out, head.n_bytes, arena, error));
    memcpy(out->merges.bytes, head.bytes, sizeof head.bytes);
    memcpy(out->offsets, tables.data + at.offsets, (size_t)(at.results - at.offsets));
    memcpy(out->merges.results, tables.data + at.results, (size_t)(at.pairs - at.results));
    memcpy(out->pieces, tables.data + at.pieces, head.n_bytes);
    LOOPCD_TRY(tables_read_tokens(out, tables.data + at.kinds, head.n_bytes, arena, error));
    return tables_read_merges(out, tables.data + at.pairs, head.n_pairs, error);
}
