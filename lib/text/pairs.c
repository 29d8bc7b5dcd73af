#include "text/pairs.h"

#include "base/error.h"

#include <string.h>

int32_t loopcd_pairs_init(loopcd_pairs *pairs, size_t count, loopcd_arena *arena, char *error) {
    pairs->n_homes = 3 * count; /* most look-ups find nothing, and should learn it in one probe */
    const size_t n_slots = pairs->n_homes + LOOPCD_MOST_PROBES;
    pairs->slots = loopcd_arena_alloc(arena, n_slots, sizeof *pairs->slots);
    if (!pairs->slots)
        return LOOPCD_NO_MEMORY(error, "the tokenizer's tables");
    memset(pairs->slots, 0xFF, n_slots * sizeof *pairs->slots);
    return LOOPCD_OK;
}

int32_t loopcd_pairs_set(loopcd_pairs *pairs, uint32_t a, uint32_t b, uint32_t value, char *error) {
    uint64_t *slot = loopcd_pairs_slot(pairs, a, b);
    if (!slot)
        return LOOPCD_CROWDED(error);
    *slot = loopcd_pair_key(a, b) << LOOPCD_PAIR_BITS | value;
    return LOOPCD_OK;
}

size_t loopcd_pairs_list(const loopcd_pairs *pairs, uint8_t *out) {
    size_t count = 0;
    for (size_t i = 0; i < pairs->n_homes + LOOPCD_MOST_PROBES; i++) {
        if (pairs->slots[i] == UINT64_MAX)
            continue;
        if (out)
            memcpy(out + count * sizeof *pairs->slots, &pairs->slots[i], sizeof *pairs->slots);
        count++;
    }
    return count;
}
