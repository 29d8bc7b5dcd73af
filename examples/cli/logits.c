#include "logits.h"

#include "model.h"

guidance_rule rule_of(const loopcd_model *model, const loopcd_options *options) {
    const bool adaptive = fact_is(model, options, "guidance", "adaptive");
    return (guidance_rule){
        .n_vocab = loopcd_model_vocab_size(model),
        .contrasts = adaptive || fact_is(model, options, "guidance", "fixed"),
        .adaptive = adaptive,
        .orthogonal = fact_is(model, options, "contrast", "orthogonal"),
        .omega = (float)fact_number(model, options, "omega"),
        .alpha = (float)fact_number(model, options, "alpha"),
    };
}

float strength_for(const guidance_rule *rule, const float *z_R) {
    return rule->adaptive ? loopcd_adaptive_omega(z_R, rule->n_vocab, rule->omega) : rule->omega;
}

void guide(const guidance_rule *rule, float omega, const float *z_1, const float *z_R, float *out) {
    int32_t status = LOOPCD_OK;
    if (rule->contrasts && rule->orthogonal) { /* a reference whose contrast is that part alone */
        float parallel = 0;
        status = loopcd_split(out, &parallel, z_1, z_R, rule->n_vocab);
        for (size_t i = 0; i < rule->n_vocab; i++)
            out[i] = z_R[i] - out[i];
        z_1 = out;
    }
    if (status == LOOPCD_OK)
        status = loopcd_combine(out, z_1, z_R, rule->n_vocab, rule->contrasts ? omega : 0,
                                rule->contrasts ? rule->alpha : 0);
    if (status != LOOPCD_OK)
        fail("the logits are not finite");
}

size_t positions_per_call(size_t floats) {
    const size_t fitting = ((size_t)32 << 20) / floats;
    return fitting > 0 ? smaller(fitting, 128) : 1;
}
