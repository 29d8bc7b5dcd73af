/* A hash table from two small numbers to a third, in one word an entry. It holds the merges, and
 * the edges of the trie of added tokens. */
#ifndef LOOPCD_TEXT_PAIRS_H
#define LOOPCD_TEXT_PAIRS_H

#include "base/memory.h"

enum {
    LOOPCD_PAIR_BITS = 21,
    LOOPCD_PAIR_NONE = (1 << LOOPCD_PAIR_BITS) - 1, /* all three numbers are below this */
    LOOPCD_MOST_PROBES = 256 /* never reached by chance; bounds the cost of a crafted file */
};

typedef struct {
    uint64_t *slots; /* first << 42 | second << 21 | value, or all ones */
    size_t n_homes;  /* LOOPCD_MOST_PROBES slots follow these, so that probing never wraps */
} loopcd_pairs;

static inline uint64_t loopcd_scramble(uint64_t word) {
    word *= 0x9E3779B97F4A7C15U;
    return (word ^ word >> 32) * 0xD6E8FEB86659FD93U;
}

/* A place below `n`, from the top half of a hash. */
static inline size_t loopcd_hash_home(uint64_t hash, size_t n) {
    return (size_t)((hash >> 32) * n >> 32);
}

static inline uint64_t loopcd_pair_key(uint32_t a, uint32_t b) {
    return (uint64_t)a << LOOPCD_PAIR_BITS | b;
}

/* Where the search for a pair begins. */
static inline uint64_t *loopcd_pairs_home(const loopcd_pairs *pairs, uint32_t a, uint32_t b) {
    return pairs->slots + loopcd_hash_home(loopcd_scramble(loopcd_pair_key(a, b)), pairs->n_homes);
}

/* The pair's slot or the empty one that it would take; NULL if there is neither. */
static inline uint64_t *loopcd_pairs_slot(const loopcd_pairs *pairs, uint32_t a, uint32_t b) {
    const uint64_t key = loopcd_pair_key(a, b);
    uint64_t *slot = loopcd_pairs_home(pairs, a, b);
    for (const uint64_t *end = slot + LOOPCD_MOST_PROBES; slot < end; slot++)
        if (*slot >> LOOPCD_PAIR_BITS == key || *slot == UINT64_MAX)
            return slot;
    return NULL;
}

/* The pair's value, or LOOPCD_PAIR_NONE. */
static inline uint32_t loopcd_pairs_get(const loopcd_pairs *pairs, uint32_t a, uint32_t b) {
    const uint64_t *slot = loopcd_pairs_slot(pairs, a, b);
    return slot ? (uint32_t)(*slot & LOOPCD_PAIR_NONE) : LOOPCD_PAIR_NONE;
}

/* Makes room for `count` pairs. */
int32_t loopcd_pairs_init(loopcd_pairs *pairs, size_t count, loopcd_arena *arena, char *error);
int32_t loopcd_pairs_set(loopcd_pairs *pairs, uint32_t a, uint32_t b, uint32_t value, char *error);

/* Writes the entries to `out`, which has any alignment or is NULL, and returns their number. */
size_t loopcd_pairs_list(const loopcd_pairs *pairs, uint8_t *out);

/* Refuses a file whose entries crowd one part of a table. */
#define LOOPCD_CROWDED(error)                                                                      \
    LOOPCD_FAIL(error, LOOPCD_UNSUPPORTED,                                                         \
                "tokenizer.json: more than %d entries collide in a hash table",                    \
                LOOPCD_MOST_PROBES)

#endif
