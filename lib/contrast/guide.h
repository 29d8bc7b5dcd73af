/* The logits form of LoopCD, as generation and scoring apply it. */
#ifndef LOOPCD_CONTRAST_GUIDE_H
#define LOOPCD_CONTRAST_GUIDE_H

#include "contrast/scans.h"

typedef struct {
    float omega; /* the strength, or its cap if adaptive; 0 for no contrast */
    float alpha;
    bool adaptive;
    bool orthogonal; /* use only the part of the contrast that re-ranks */
} loopcd_rule;

/* Writes the guided logits to `out`, which is neither input. `z_1` may be NULL if omega is 0. Fails
 * as loopcd_combine does. */
int32_t loopcd_apply_rule(const loopcd_scans *scans, const loopcd_rule *rule, float *out,
                          const float *z_1, const float *z_R, size_t n_vocab);

/* The same, but returns their log sum exp, which is not finite on failure. */
double loopcd_apply_and_total(const loopcd_scans *scans, const loopcd_rule *rule, float *out,
                              const float *z_1, const float *z_R, size_t n_vocab);

#endif
