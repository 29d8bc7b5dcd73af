/* Sampling by Gumbel-max, with noise that is a function of (seed, position, token). */
#ifndef LOOPCD_CONTRAST_SAMPLE_H
#define LOOPCD_CONTRAST_SAMPLE_H

#include "contrast/softmax.h"
#include "contrast/sweep.h"

typedef struct {
    float temperature; /* 0 is greedy */
    size_t top_k;      /* 0 keeps all */
    float top_p;       /* 1 keeps all */
    float min_p;       /* 0 keeps all */
    uint64_t seed;
} loopcd_sampler;

/* loopcd_draw's scratch: two vocabularies of floats, and then a mark for each block. */
static inline size_t loopcd_draw_marks_at(size_t n_vocab) {
    return 2 * n_vocab + LOOPCD_SWEEP;
}

static inline size_t loopcd_draw_scratch(size_t n_vocab) {
    return loopcd_draw_marks_at(n_vocab) + loopcd_ceil_div(n_vocab, LOOPCD_SWEEP * sizeof(float));
}

/* Draws the token at `position`. Writes the winner and then the runners-up, `most` at the most, and
 * returns how many, or 0 if the logits are no distribution. A score is in logits: the token's own,
 * plus temperature times its noise. The winner does not depend on `most`. */
size_t loopcd_draw(const loopcd_scans *scans, const loopcd_sampler *sampler, const float *logits,
                   size_t n_vocab, size_t position, float *scratch, loopcd_candidate *out,
                   size_t most);

#endif
