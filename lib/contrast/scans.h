/* The sweeps in which nearly all of this folder's time goes. They are compiled once for each width
 * of register, and give the same bits at every width. */
#ifndef LOOPCD_CONTRAST_SCANS_H
#define LOOPCD_CONTRAST_SCANS_H

#include "base/common.h"

typedef struct {
    /* The start of the first block from `at` on with a logit that is not below `bar`; else n or
     * more. */
    size_t (*find)(const float *logits, size_t at, size_t n, float bar);
    /* Writes to out[i] the largest of every `width`-th logit from i on; `width` is whole blocks.
     * Returns the largest of all, or NaN if there is NaN or +infinity. */
    float (*peaks)(const float *logits, size_t n, float *out, size_t width);
    /* The sum of exp((logit - peak) / temperature), where no logit is NaN or above `peak`. The
     * terms go to `weights` unless it is NULL. */
    double (*mass)(const float *logits, size_t n, float peak, float temperature, float *weights);
    /* out = z_R + omega (z_R - z_1), masked where z_R is below `least`. Returns false if it meets
     * NaN or +infinity. */
    bool (*contrast)(float *out, const float *z_1, const float *z_R, size_t n, float omega,
                     float least);
} loopcd_scans;

/* For a CPU with registers of this many bits, or 0 for any CPU. */
const loopcd_scans *loopcd_scans_for(size_t register_bits);

/* For the public functions, which have no handle to remember the CPU in. */
const loopcd_scans *loopcd_scans_at_hand(void);

#endif
