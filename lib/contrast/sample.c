/* A token's Gumbel noise is -log(E) for an exponential E. The least of a block's 64 exponentials is
 * itself one, divided by 64; it falls on any token alike; and each of the others exceeds it by a
 * fresh one. Drawn in that order, one hash bounds the noise of a whole block, and most blocks are
 * then seen to hold no winner. */
#include "contrast/sample.h"

#include "contrast/filter.h"
#include "contrast/noise.h"
#include "contrast/sweep.h"

/* A uniform u in (0, 1) from the high bits. Its exponential is -log(1 - u), which is at least u. */
static inline double uniform_of(uint64_t bits) {
    return ((double)(int64_t)(bits >> 12) + 0.5) * 0x1p-52;
}

/* A little more than -log(x): a double's bits, read as a number, never exceed its logarithm. */
static inline double noise_ceiling(double x) {
    int64_t bits = 0;
    memcpy(&bits, &x, sizeof bits);
    return (1023.000001 - (double)bits * 0x1p-52) * 0.6931471805599453;
}

/* The least logit that passes the cut and could reach `bar`, if its exponential is at least x. */
static inline float least_contender(double bar, double temperature, double x, float cut) {
    const double least = bar - temperature * noise_ceiling(x);
    return least > cut ? loopcd_sweep_floor(least) : cut;
}

/* The start of the first block from `at` on in which a logit may pass the cut; else n or more. */
static inline size_t next_block(const loopcd_scans *scans, const float *logits, size_t at, size_t n,
                                loopcd_cut cut) {
    if (!cut.blocks)
        return scans->find(logits, at, n, cut.least);
    while (at < n && !cut.blocks[at / LOOPCD_SWEEP])
        at += LOOPCD_SWEEP;
    return at;
}

size_t loopcd_draw(const loopcd_scans *scans, const loopcd_sampler *sampler, const float *logits,
                   size_t n_vocab, size_t position, float *scratch, loopcd_candidate *out,
                   size_t most) {
    if (sampler->temperature == 0)
        return loopcd_top(scans, logits, n_vocab, out, most);
    if (most == 0)
        return 0;
    const loopcd_cut cut = loopcd_filter_cut(scans, sampler, logits, n_vocab, scratch);
    if (isnan(cut.least))
        return 0;
    const uint64_t block_key = loopcd_noise_key(sampler->seed, LOOPCD_NOISE_BLOCK, position);
    const uint64_t token_key = loopcd_noise_key(sampler->seed, LOOPCD_NOISE_TOKEN, position);
    const double temperature = sampler->temperature;

    float spare[LOOPCD_SWEEP];
    double bar = -INFINITY;
    size_t count = 0;
    for (size_t at = 0; (at = next_block(scans, logits, at, n_vocab, cut)) < n_vocab;
         at += LOOPCD_SWEEP) {
        const float *z = loopcd_sweep_read(logits, at, n_vocab, spare);
        const uint64_t bits = loopcd_noise_bits(block_key, at / LOOPCD_SWEEP);
        const float least =
            least_contender(bar, temperature, uniform_of(bits) / LOOPCD_SWEEP, cut.least);
        if (loopcd_sweep_below(z, least))
            continue;
        const double shared = -log1p(-uniform_of(bits)) / LOOPCD_SWEEP;
        for (size_t j = 0; j < LOOPCD_SWEEP; j++) {
            if (z[j] < least)
                continue;
            const bool luckiest = j == bits % LOOPCD_SWEEP;
            const double own = luckiest ? 0 : uniform_of(loopcd_noise_bits(token_key, at + j));
            if (z[j] < least_contender(bar, temperature, shared + own, cut.least))
                continue;
            const float score = loopcd_sweep_floor(z[j] - temperature * log(shared - log1p(-own)));
            count = loopcd_rank(out, count, most, (loopcd_candidate){(int32_t)(at + j), score});
            if (count == most)
                bar = out[most - 1].score;
        }
    }
    return count;
}
