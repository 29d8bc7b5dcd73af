/* The spellings of a tokenizer.json's tokens, by id and by text, while the file is being read. */
#ifndef LOOPCD_TEXT_SPELLINGS_H
#define LOOPCD_TEXT_SPELLINGS_H

#include "base/bytes.h"
#include "base/prefetch.h"
#include "text/pairs.h"

typedef struct {
    const uint8_t *text; /* NULL if the id is unused */
    uint32_t size;
    bool added;
} loopcd_spelling;

/* Most texts are no longer than a head, and are told apart without a second trip to memory. */
typedef struct {
    uint64_t head;
    uint32_t size;
    int32_t id; /* -1 if the slot is empty */
} loopcd_spelling_slot;

typedef struct {
    loopcd_spelling *by_id;
    loopcd_spelling_slot *slots;
    size_t n_homes; /* LOOPCD_MOST_PROBES slots follow these, so that probing never wraps */
} loopcd_spellings;

typedef struct {
    loopcd_bytes text;
    uint64_t head;
    loopcd_spelling_slot *home;
} loopcd_spelling_key;

/* A word that, with the size, determines the first eight bytes. The reads overlap, in place of a
 * loop over the bytes. */
static inline uint64_t loopcd_spelling_head(loopcd_bytes text) {
    const size_t n = loopcd_min(text.size, sizeof(uint64_t));
    const uint8_t *const at = text.data;
    if (n >= 4)
        return loopcd_little_endian(at, 4) | loopcd_little_endian(at + n - 4, 4) << 32;
    return n > 0 ? at[0] | (uint32_t)at[n / 2] << 8 | (uint32_t)at[n - 1] << 16 : 0;
}

/* Hashes a text and starts to fetch its slot. The table is larger than a CPU's near caches, so a
 * caller with many texts makes a batch of keys before it uses any. */
static inline loopcd_spelling_key loopcd_spellings_key(const loopcd_spellings *spellings,
                                                       loopcd_bytes text) {
    const uint64_t head = loopcd_spelling_head(text);
    uint64_t hash = loopcd_scramble(head) + text.size;
    for (size_t end = text.size; end > 8; end -= 8)
        hash = loopcd_scramble(hash ^ loopcd_little_endian(text.data + end - 8, 8));
    loopcd_spelling_slot *const home =
        spellings->slots + loopcd_hash_home(loopcd_scramble(hash), spellings->n_homes);
    LOOPCD_PREFETCH(home);
    return (loopcd_spelling_key){text, head, home};
}

/* The key's slot or the empty one that it would take; NULL if there is neither. */
static inline loopcd_spelling_slot *loopcd_spellings_slot(const loopcd_spellings *spellings,
                                                          const loopcd_spelling_key *key) {
    const loopcd_bytes text = key->text;
    for (loopcd_spelling_slot *slot = key->home; slot < key->home + LOOPCD_MOST_PROBES; slot++) {
        if (slot->id < 0)
            return slot;
        if (slot->head == key->head && slot->size == text.size &&
            (text.size <= sizeof slot->head ||
             memcmp(spellings->by_id[slot->id].text, text.data, text.size) == 0))
            return slot;
    }
    return NULL;
}

/* The id in model.vocab, or -1. */
static inline int32_t loopcd_spellings_id(const loopcd_spellings *spellings,
                                          const loopcd_spelling_key *key) {
    const loopcd_spelling_slot *slot = loopcd_spellings_slot(spellings, key);
    return slot ? slot->id : -1;
}

/* Makes room for `count` texts, with ids below `n_ids`. */
int32_t loopcd_spellings_init(loopcd_spellings *spellings, size_t count, size_t n_ids,
                              loopcd_arena *arena, char *error);

/* The id in model.vocab of a single text, or -1. */
int32_t loopcd_spellings_find(const loopcd_spellings *spellings, loopcd_bytes text);

#endif
