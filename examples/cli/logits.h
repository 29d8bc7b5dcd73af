/* Guiding logits outside the library, from its pure functions. */
#ifndef CLI_LOGITS_H
#define CLI_LOGITS_H

#include "common.h"

typedef struct {
    size_t n_vocab;
    bool contrasts; /* the logits form; otherwise z_R is all there is */
    bool adaptive, orthogonal;
    float omega, alpha;
} guidance_rule;

guidance_rule rule_of(const loopcd_model *model, const loopcd_options *options);

/* The strength that the rule uses for these logits. */
float strength_for(const guidance_rule *rule, const float *z_R);

/* `out` is neither input. */
void guide(const guidance_rule *rule, float omega, const float *z_1, const float *z_R, float *out);

/* How many positions to ask for at once, if each has `floats`: full passes, in bounded memory. */
size_t positions_per_call(size_t floats);

#endif
