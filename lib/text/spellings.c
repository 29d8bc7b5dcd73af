#include "text/spellings.h"

#include "base/error.h"

int32_t loopcd_spellings_init(loopcd_spellings *spellings, size_t count, size_t n_ids,
                              loopcd_arena *arena, char *error) {
    spellings->n_homes = 2 * loopcd_min(count, n_ids);
    const size_t n_slots = spellings->n_homes + LOOPCD_MOST_PROBES;
    spellings->slots = loopcd_arena_alloc(arena, n_slots, sizeof *spellings->slots);
    spellings->by_id = loopcd_arena_alloc(arena, n_ids, sizeof *spellings->by_id);
    if (!spellings->slots || !spellings->by_id)
        return LOOPCD_NO_MEMORY(error, "the vocabulary");
    memset(spellings->slots, 0xFF, n_slots * sizeof *spellings->slots);
    memset(spellings->by_id, 0, n_ids * sizeof *spellings->by_id);
    return LOOPCD_OK;
}

int32_t loopcd_spellings_find(const loopcd_spellings *spellings, loopcd_bytes text) {
    const loopcd_spelling_key key = loopcd_spellings_key(spellings, text);
    return loopcd_spellings_id(spellings, &key);
}
