/* Top-k, top-p and min-p, as one cut through the logits, found without sorting them. */
#ifndef LOOPCD_CONTRAST_FILTER_H
#define LOOPCD_CONTRAST_FILTER_H

#include "contrast/sample.h"

typedef struct {
    /* A finite bound that just the logits which pass reach, or NaN if they are no distribution. */
    float least;
    /* A byte for each block, 0 if none of it passes; or NULL, if finding out would take a sweep. */
    const uint8_t *blocks;
} loopcd_cut;

/* The temperature is above 0. `scratch` is as for loopcd_draw, and holds the cut's blocks. */
loopcd_cut loopcd_filter_cut(const loopcd_scans *scans, const loopcd_sampler *sampler,
                             const float *logits, size_t n_vocab, float *scratch);

#endif
