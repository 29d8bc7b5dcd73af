/* Top-k, top-p and min-p, as one cut through the logits, found without sorting them. */
#ifndef LOOPCD_CONTRAST_FILTER_H
#define LOOPCD_CONTRAST_FILTER_H

#include "contrast/sample.h"

/* A finite bound that just the logits which pass the sampler's filters reach, or NaN if they are no
 * distribution. The temperature is above 0, and `scratch` is as for loopcd_draw. */
float loopcd_filter_cut(const loopcd_scans *scans, const loopcd_sampler *sampler,
                        const float *logits, size_t n_vocab, float *scratch);

#endif
