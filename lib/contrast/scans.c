#include "contrast/scans.h"

#include "base/system.h"
#include "contrast/sweep.h"

/* A block is four of the widest registers. GCC keeps it in them only if told to unroll. */
#if defined(__GNUC__) && !defined(__clang__)
#define BY_FOURS _Pragma("GCC unroll 4")
#else
#define BY_FOURS
#endif

static inline size_t scan_find(const float *logits, size_t at, size_t n, float bar) {
    float spare[LOOPCD_SWEEP];
    while (at < n && loopcd_sweep_below(loopcd_sweep_read(logits, at, n, spare), bar))
        at += LOOPCD_SWEEP;
    return at;
}

static inline void raise_block(float *restrict peaks, int32_t *restrict below, const float *z) {
    BY_FOURS
    for (size_t j = 0; j < LOOPCD_SWEEP; j++) {
        below[j] += z[j] < INFINITY;
        peaks[j] = z[j] > peaks[j] ? z[j] : peaks[j];
    }
}

static inline float scan_peaks(const float *logits, size_t n, float *out, size_t width) {
    float spare[LOOPCD_SWEEP], peak = -INFINITY;
    int32_t below[LOOPCD_SWEEP] = {0};
    for (size_t first = 0; first < width; first += LOOPCD_SWEEP) {
        float peaks[LOOPCD_SWEEP];
        for (size_t j = 0; j < LOOPCD_SWEEP; j++)
            peaks[j] = -INFINITY;
        size_t at = first;
        for (; at + LOOPCD_SWEEP <= n; at += width)
            raise_block(peaks, below, logits + at);
        if (at < n)
            raise_block(peaks, below, loopcd_sweep_read(logits, at, n, spare));
        memcpy(out + first, peaks, sizeof peaks);
    }
    for (size_t j = 0; j < LOOPCD_SWEEP; j++)
        if ((size_t)below[j] != loopcd_ceil_div(n, LOOPCD_SWEEP))
            return NAN;
    for (size_t i = 0; i < width; i++)
        peak = out[i] > peak ? out[i] : peak;
    return peak;
}

/* Writes 2^y for y = (z - peak) scale <= 0, within 2e-7 of itself and exactly 1 at 0. It is 0 below
 * 2^-100, since subnormals would be slow. One loop would be a chain too long to overlap well. */
static inline void powers_of_two(float *restrict out, const float *z, float peak, float scale) {
    int32_t exponents[LOOPCD_SWEEP];
    BY_FOURS
    for (size_t j = 0; j < LOOPCD_SWEEP; j++) {
        const float y = (z[j] - peak) * scale;
        const int32_t counts = -(int32_t)(y > -100.0F);
        out[j] = loopcd_sweep_pick(counts, y, 0.0F);
        exponents[j] = counts & 127;
    }
    BY_FOURS
    for (size_t j = 0; j < LOOPCD_SWEEP; j++) {
        const int32_t whole = (int32_t)out[j];
        out[j] -= (float)whole;
        exponents[j] = (exponents[j] + whole) << 23;
    }
    BY_FOURS
    for (size_t j = 0; j < LOOPCD_SWEEP; j++) {
        const float f = out[j], square = f * f; /* the minimax polynomial on [-1, 0] */
        const float high =
            (0.00094490321F * f + 0.00920579716F) * square + (0.0552973575F * f + 0.240180143F);
        float power = 0;
        memcpy(&power, &exponents[j], sizeof power);
        out[j] = power * (high * square + (0.693143721F * f + 1));
    }
}

static inline double scan_mass(const float *logits, size_t n, float peak, float temperature,
                               float *weights) {
    enum { LANES = LOOPCD_SWEEP / 4 };
    const float scale = loopcd_sweep_floor(1.4426950408889634 / temperature);
    float spare[LOOPCD_SWEEP], terms[LOOPCD_SWEEP];
    double lanes[LANES] = {0}; /* floats would drop a long tail of small terms */
    for (size_t at = 0; at < n; at += LOOPCD_SWEEP) {
        const float *z = loopcd_sweep_read(logits, at, n, spare);
        powers_of_two(terms, z, peak, scale);
        for (size_t j = 0; j < LANES; j++)
            lanes[j] += (terms[j] + terms[j + 16]) + (terms[j + 32] + terms[j + 48]);
        if (weights)
            loopcd_sweep_write(weights, at, n, terms);
    }
    double sum = 0;
    for (size_t j = 0; j < LANES; j++)
        sum += lanes[j];
    return sum;
}

/* Fills a block as if nothing were masked. Returns whether all came out finite, so that none was.
 */
static inline bool plain_block(float *restrict out, const float *z_1, const float *z_R,
                               float omega) {
    int32_t n_finite = 0;
    BY_FOURS
    for (size_t j = 0; j < LOOPCD_SWEEP; j++) {
        out[j] = z_R[j] + omega * (z_R[j] - z_1[j]);
        n_finite += fabsf(out[j]) <= FLT_MAX;
    }
    return n_finite == LOOPCD_SWEEP;
}

/* These two fill a block, and return false if they meet NaN or +infinity. */
static inline bool mask_block(float *restrict out, const float *z_R, float least) {
    for (size_t j = 0; j < LOOPCD_SWEEP; j++)
        out[j] = loopcd_sweep_pick(-(int32_t)(z_R[j] >= least), z_R[j], -INFINITY);
    return loopcd_sweep_below(z_R, INFINITY);
}

static inline bool contrast_block(float *restrict out, const float *z_1, const float *z_R,
                                  float omega, float least) {
    int32_t n_finite = 0;
    BY_FOURS
    for (size_t j = 0; j < LOOPCD_SWEEP; j++) {
        const int32_t kept = -(int32_t)(z_R[j] >= least) & -(int32_t)(z_1[j] >= -FLT_MAX);
        out[j] = loopcd_sweep_pick(kept, z_R[j] + omega * (z_R[j] - z_1[j]), -INFINITY);
        n_finite += (z_R[j] < INFINITY) & (z_1[j] < INFINITY) & (out[j] < INFINITY);
    }
    return n_finite == LOOPCD_SWEEP;
}

static inline bool scan_contrast(float *out, const float *z_1, const float *z_R, size_t n,
                                 float omega, float least) {
    float spare_1[LOOPCD_SWEEP], spare_R[LOOPCD_SWEEP], block[LOOPCD_SWEEP];
    for (size_t at = 0; at < n; at += LOOPCD_SWEEP) {
        const float *final = loopcd_sweep_read(z_R, at, n, spare_R);
        const float *early = omega == 0 ? NULL : loopcd_sweep_read(z_1, at, n, spare_1);
        const bool plain = early && least == -FLT_MAX && plain_block(block, early, final, omega);
        if (!plain && (early ? !contrast_block(block, early, final, omega, least)
                             : !mask_block(block, final, least)))
            return false;
        loopcd_sweep_write(out, at, n, block);
    }
    return true;
}

#define DEFINE_SCANS(name, ATTRIBUTES)                                                             \
    static ATTRIBUTES size_t name##_find(const float *logits, size_t at, size_t n, float bar) {    \
        return scan_find(logits, at, n, bar);                                                      \
    }                                                                                              \
    static ATTRIBUTES float name##_peaks(const float *logits, size_t n, float *out,                \
                                         size_t width) {                                           \
        return scan_peaks(logits, n, out, width);                                                  \
    }                                                                                              \
    static ATTRIBUTES double name##_mass(const float *logits, size_t n, float peak,                \
                                         float temperature, float *weights) {                      \
        return scan_mass(logits, n, peak, temperature, weights);                                   \
    }                                                                                              \
    static ATTRIBUTES bool name##_contrast(float *out, const float *z_1, const float *z_R,         \
                                           size_t n, float omega, float least) {                   \
        return scan_contrast(out, z_1, z_R, n, omega, least);                                      \
    }                                                                                              \
    static const loopcd_scans name = {name##_find, name##_peaks, name##_mass, name##_contrast}

#if defined(__x86_64__) && defined(__GNUC__)
DEFINE_SCANS(scans_512, __attribute__((flatten, target("avx512f,avx512dq,avx512vl"))));
DEFINE_SCANS(scans_256, __attribute__((flatten, target("avx2"))));
DEFINE_SCANS(scans_any, __attribute__((flatten)));

const loopcd_scans *loopcd_scans_for(size_t register_bits) {
    return register_bits == 512 ? &scans_512 : register_bits == 256 ? &scans_256 : &scans_any;
}
#else
const loopcd_scans *loopcd_scans_for(size_t register_bits) {
    static const loopcd_scans scans = {scan_find, scan_peaks, scan_mass, scan_contrast};
    (void)register_bits;
    return &scans;
}
#endif

const loopcd_scans *loopcd_scans_at_hand(void) {
    return loopcd_scans_for(loopcd_known_register_bits());
}
