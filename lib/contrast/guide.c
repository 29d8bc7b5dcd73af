#include "contrast/guide.h"

#include "contrast/softmax.h"
#include "contrast/sweep.h"

/* The least logit of z_R that the plausibility mask keeps. */
static float plausible_floor(const loopcd_scans *scans, const float *z_R, size_t n_vocab,
                             float alpha) {
    loopcd_candidate peak;
    if (alpha == 0 || loopcd_top(scans, z_R, n_vocab, &peak, 1) == 0)
        return -FLT_MAX;
    return loopcd_sweep_floor(peak.score + log((double)alpha));
}

static int32_t combine(const loopcd_scans *scans, float *out, const float *z_1, const float *z_R,
                       size_t n_vocab, float omega, float alpha) {
    if (!out || !z_R || (!z_1 && omega != 0) || n_vocab == 0 || !(alpha >= 0 && alpha <= 1))
        return LOOPCD_BAD_ARGUMENT;
    const float least = plausible_floor(scans, z_R, n_vocab, alpha);
    return isfinite(omega) && scans->contrast(out, z_1, z_R, n_vocab, omega, least)
               ? LOOPCD_OK
               : LOOPCD_NOT_FINITE;
}

static float adaptive_omega(const loopcd_scans *scans, const float *z_R, size_t n_vocab,
                            float cap) {
    loopcd_candidate top[2];
    const size_t n_top = z_R ? loopcd_top(scans, z_R, n_vocab, top, 2) : 0;
    if (n_top == 0)
        return NAN;
    const double second = n_top == 2 ? exp((double)top[1].score - top[0].score) : 0;
    const double margin = (1 - second) / scans->mass(z_R, n_vocab, top[0].score, 1, NULL);
    return (float)(cap * (1 - margin));
}

int32_t loopcd_combine(float *out, const float *z_1, const float *z_R, size_t n_vocab, float omega,
                       float alpha) {
    return combine(loopcd_scans_at_hand(), out, z_1, z_R, n_vocab, omega, alpha);
}

float loopcd_adaptive_omega(const float *z_R, size_t n_vocab, float cap) {
    return adaptive_omega(loopcd_scans_at_hand(), z_R, n_vocab, cap);
}

/* Replaces the orthogonal part with the reference whose whole contrast it is. */
static void reference_of(float *part, const float *z_1, const float *z_R, size_t n_vocab) {
    float spares[3][LOOPCD_SWEEP], block[LOOPCD_SWEEP];
    for (size_t at = 0; at < n_vocab; at += LOOPCD_SWEEP) {
        const float *early = loopcd_sweep_read(z_1, at, n_vocab, spares[0]);
        const float *final = loopcd_sweep_read(z_R, at, n_vocab, spares[1]);
        const float *contrast = loopcd_sweep_read(part, at, n_vocab, spares[2]);
        for (size_t j = 0; j < LOOPCD_SWEEP; j++)
            block[j] = loopcd_sweep_pick(-(int32_t)(early[j] >= -FLT_MAX), final[j] - contrast[j],
                                         -INFINITY);
        loopcd_sweep_write(part, at, n_vocab, block);
    }
}

int32_t loopcd_apply_rule(const loopcd_scans *scans, const loopcd_rule *rule, float *out,
                          const float *z_1, const float *z_R, size_t n_vocab) {
    float omega = rule->omega;
    if (rule->adaptive && omega != 0)
        omega = adaptive_omega(scans, z_R, n_vocab, omega);
    if (rule->orthogonal && omega != 0) {
        float parallel = 0;
        LOOPCD_TRY(loopcd_split(out, &parallel, z_1, z_R, n_vocab));
        reference_of(out, z_1, z_R, n_vocab);
        z_1 = out;
    }
    return combine(scans, out, z_1, z_R, n_vocab, omega, rule->alpha);
}

double loopcd_apply_and_total(const loopcd_scans *scans, const loopcd_rule *rule, float *out,
                              const float *z_1, const float *z_R, size_t n_vocab) {
    return loopcd_apply_rule(scans, rule, out, z_1, z_R, n_vocab) == LOOPCD_OK
               ? loopcd_log_sum_exp(scans, out, n_vocab)
               : NAN;
}
