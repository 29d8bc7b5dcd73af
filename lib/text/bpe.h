/* Byte-pair encoding of one word, in linear time as a rule, and O(n log n) at worst. */
#ifndef LOOPCD_TEXT_BPE_H
#define LOOPCD_TEXT_BPE_H

#include "text/pairs.h"

typedef struct {
    int32_t bytes[256]; /* each byte's token; -1 if the byte is dropped */
    loopcd_pairs ranks; /* of two neighbouring tokens */
    int32_t *results;   /* of the merges, by rank */
    size_t count;
} loopcd_merges;

/* Words of working memory for each byte of a word. */
enum { LOOPCD_BPE_WORK = 3 };

/* Merges by lowest rank, then leftmost. Leaves the tokens at the start of `tokens`, which has room
 * for one a byte, and returns their number. The word is shorter than 4 GiB. */
size_t loopcd_bpe(const loopcd_merges *merges, loopcd_bytes bytes, int32_t *tokens, uint64_t *work);

#endif
