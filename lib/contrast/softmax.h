/* The largest of a vector of logits, and its normaliser. */
#ifndef LOOPCD_CONTRAST_SOFTMAX_H
#define LOOPCD_CONTRAST_SOFTMAX_H

#include "contrast/scans.h"

typedef struct {
    int32_t token;
    float score;
} loopcd_candidate;

/* log sum exp(logits); not finite if they are no distribution (NaN, +infinity, or all masked). */
double loopcd_log_sum_exp(const loopcd_scans *scans, const float *logits, size_t n_vocab);

/* Writes up to `most` of the largest unmasked logits, best first and the lower id first among
 * equals. Returns how many, which is 0 if they are no distribution. */
size_t loopcd_top(const loopcd_scans *scans, const float *logits, size_t n_vocab,
                  loopcd_candidate *out, size_t most);

/* Puts a candidate in its place among the `count` best so far, after its equals, if it is among
 * the `most` best. Returns the new count. */
size_t loopcd_rank(loopcd_candidate *best, size_t count, size_t most, loopcd_candidate candidate);

#endif
