/* Vectors of 16 lanes, made of an ISA's registers. Sums across lanes have one order on every ISA.
 */

#define VECTOR_BYTES ((size_t)4 * LOOPCD_LANES)
#define PART_LANES (LOOPCD_LANES / PARTS)

/* Where an ISA splits inputs, int8 weights, keys and values meet those; int4 weights never do. */
#ifndef SPLIT_INPUTS
#define SPLIT_INPUTS 0
#define part_store_split part_store_bytes
#define part_dot_split(sum, weights, inputs, flips) ((void)(flips), part_dot(sum, weights, inputs))
#endif
#define INPUT_BYTES(split) ((size_t)((split) ? 2 : 1))

#define EACH_OF(i, count)                                                                          \
    LOOPCD_UNROLL                                                                                  \
    for (size_t i = 0; i < (count); i++)
#define EACH_PART EACH_OF (i, PARTS)
#define EACH_VECTOR(at, n) for (size_t at = 0; at < (n); at += LOOPCD_LANES)

typedef struct {
    fpart part[PARTS];
} vf;

typedef struct {
    ipart part[PARTS];
} vi;

typedef struct {
    wpart part[PARTS];
} vw;

/* The body of a function that returns a vector whose part i is `expression`. */
#define RETURN_PARTS(type, expression)                                                             \
    type result;                                                                                   \
    EACH_PART result.part[i] = (expression);                                                       \
    return result

LOOPCD_INLINE vf vf_set(float x) {
    RETURN_PARTS(vf, part_set(x));
}

LOOPCD_INLINE vf vf_load(const void *from) {
    RETURN_PARTS(vf, part_load((const uint8_t *)from + i * PART_LANES * sizeof(float)));
}

LOOPCD_INLINE void vf_store(float *to, vf x) {
    EACH_PART part_store(to + i * PART_LANES, x.part[i]);
}

LOOPCD_INLINE vf vf_load_bf16(const uint8_t *from) {
    RETURN_PARTS(vf, part_load_bf16(from + i * PART_LANES * 2));
}

LOOPCD_INLINE vf vf_load_f16(const uint8_t *from) {
    RETURN_PARTS(vf, part_load_f16(from + i * PART_LANES * 2));
}

/* Widens one of the two BF16 numbers whose bits each lane holds. */
LOOPCD_INLINE vf vf_unpair(vf pairs, bool high) {
    RETURN_PARTS(vf, part_unpair(pairs.part[i], high));
}

LOOPCD_INLINE vf vf_add(vf a, vf b) {
    RETURN_PARTS(vf, part_add(a.part[i], b.part[i]));
}

LOOPCD_INLINE vf vf_sub(vf a, vf b) {
    RETURN_PARTS(vf, part_sub(a.part[i], b.part[i]));
}

LOOPCD_INLINE vf vf_mul(vf a, vf b) {
    RETURN_PARTS(vf, part_mul(a.part[i], b.part[i]));
}

LOOPCD_INLINE vf vf_div(vf a, vf b) {
    RETURN_PARTS(vf, part_div(a.part[i], b.part[i]));
}

/* a b + c, fused where the ISA can. */
LOOPCD_INLINE vf vf_fma(vf a, vf b, vf c) {
    RETURN_PARTS(vf, part_fma(a.part[i], b.part[i], c.part[i]));
}

/* NaN in `b` comes through these two. */
LOOPCD_INLINE vf vf_max(vf a, vf b) {
    RETURN_PARTS(vf, part_max(a.part[i], b.part[i]));
}

LOOPCD_INLINE vf vf_min(vf a, vf b) {
    RETURN_PARTS(vf, part_min(a.part[i], b.part[i]));
}

/* max(a, |b|) for a >= 0, compared as integers so that NaN in either wins. */
LOOPCD_INLINE vf vf_peak(vf a, vf b) {
    RETURN_PARTS(vf, part_peak(a.part[i], b.part[i]));
}

/* Exchanges each lane with the one `distance` away: 1, 2, 4 or 8. */
LOOPCD_INLINE vf vf_swap(vf x, size_t distance) {
    RETURN_PARTS(vf, distance < PART_LANES ? part_swap(x.part[i], distance)
                                           : x.part[i ^ (distance / PART_LANES)]);
}

/* The lanes of `b` whose number has the bit `distance`, and the others of `a`. */
LOOPCD_INLINE vf vf_merge(vf a, vf b, size_t distance) {
    RETURN_PARTS(vf, distance < PART_LANES         ? part_merge(a.part[i], b.part[i], distance)
                     : i & (distance / PART_LANES) ? b.part[i]
                                                   : a.part[i]);
}

LOOPCD_INLINE vf vf_from_int(vi x) {
    RETURN_PARTS(vf, part_from_int(x.part[i]));
}

/* 2^n for n from -126 to 127, and 0 for -127. */
LOOPCD_INLINE vf vf_pow2(vi n) {
    RETURN_PARTS(vf, part_pow2(n.part[i]));
}

LOOPCD_INLINE vi vi_set(int32_t x) {
    RETURN_PARTS(vi, part_set_int(x));
}

/* To the nearest integer, ties to even. */
LOOPCD_INLINE vi vi_round(vf x) {
    RETURN_PARTS(vi, part_round(x.part[i]));
}

/* Stores the lanes, which must fit in a byte, from place `at` in a row. */
LOOPCD_INLINE void vi_store_bytes(int8_t *row, size_t at, vi x, bool split) {
    EACH_PART {
        int8_t *to = row + (at + i * PART_LANES) * INPUT_BYTES(split);
        if (split)
            part_store_split(to, x.part[i]);
        else
            part_store_bytes(to, x.part[i]);
    }
}

LOOPCD_INLINE vi vi_add(vi a, vi b) {
    RETURN_PARTS(vi, part_join(a.part[i], b.part[i], 0));
}

LOOPCD_INLINE vw vw_load(const uint8_t *from) {
    RETURN_PARTS(vw, part_load_int8(from + i * PART_LANES * 4));
}

LOOPCD_INLINE vw vw_load_int4(const uint8_t *from, bool high) {
    RETURN_PARTS(vw, part_load_int4(from + i * PART_LANES * 4, high));
}

/* Adds to each lane the products of its four weights with the four inputs. */
LOOPCD_INLINE vi vi_dot(vi sum, vw weights, apart inputs) {
    RETURN_PARTS(vi, part_dot(sum.part[i], weights.part[i], inputs));
}

LOOPCD_INLINE vi vi_dot_split(vi sum, vw weights, apart magnitudes, apart flips) {
    RETURN_PARTS(vi, part_dot_split(sum.part[i], weights.part[i], magnitudes, flips));
}

#define RETURN_REDUCED(operation, x)                                                               \
    x = operation(x, vf_swap(x, 8));                                                               \
    x = operation(x, vf_swap(x, 4));                                                               \
    x = operation(x, vf_swap(x, 2));                                                               \
    return part_first(operation(x, vf_swap(x, 1)).part[0])

LOOPCD_INLINE float vf_sum(vf x) {
    RETURN_REDUCED(vf_add, x);
}

LOOPCD_INLINE float vf_largest(vf x) {
    RETURN_REDUCED(vf_max, x);
}

LOOPCD_INLINE float vf_largest_peak(vf x) {
    RETURN_REDUCED(vf_peak, x);
}

LOOPCD_INLINE vf vf_load_stored(const uint8_t *from, loopcd_dtype type) {
    return type == LOOPCD_BF16  ? vf_load_bf16(from)
           : type == LOOPCD_F16 ? vf_load_f16(from)
                                : vf_load(from);
}

/* Loads the first `n` lanes, or all if there are as many, and zeroes the rest. */
LOOPCD_INLINE vf vf_load_stored_some(const uint8_t *from, loopcd_dtype type, size_t n) {
    if (n >= LOOPCD_LANES)
        return vf_load_stored(from, type);
    uint8_t padded[LOOPCD_LANES * sizeof(float)];
    loopcd_copy_padded(padded, sizeof padded, from, n * loopcd_dtype_size(type));
    return vf_load_stored(padded, type);
}

LOOPCD_INLINE vf vf_load_some(const float *from, size_t n) {
    return vf_load_stored_some((const uint8_t *)from, LOOPCD_F32, n);
}

LOOPCD_INLINE void vf_store_some(float *to, vf x, size_t n) {
    if (n >= LOOPCD_LANES) {
        vf_store(to, x);
        return;
    }
    float padded[LOOPCD_LANES];
    vf_store(padded, x);
    loopcd_copy_padded(to, n * sizeof(float), padded, n * sizeof(float));
}

/* 2^(n + x unit) for |x unit| up to a half, by a minimax polynomial within 1e-7. */
LOOPCD_INLINE vf vf_power(vi n, vf x, float unit) {
    const double u = unit;
    vf series = vf_set((float)(0.00132646727 * u * u * u * u * u));
    series = vf_fma(series, x, vf_set((float)(0.00967155532 * u * u * u * u)));
    series = vf_fma(series, x, vf_set((float)(0.0555073426 * u * u * u)));
    series = vf_fma(series, x, vf_set((float)(0.240222414 * u * u)));
    series = vf_fma(series, x, vf_set((float)(0.693146977 * u)));
    return vf_mul(vf_fma(series, x, vf_set(1)), vf_pow2(n));
}

/* For x up to 127, and exactly 0 from -127 down. */
LOOPCD_INLINE vf vf_exp2(vf x) {
    x = vf_max(vf_set(-127), x);
    const vi n = vi_round(x);
    return vf_power(n, vf_sub(x, vf_from_int(n)), 1);
}

/* `factor` times vf_exp2, within 0.2%. */
LOOPCD_INLINE vf vf_rough_exp2(vf x, float factor) {
    x = vf_max(vf_set(-127), x);
    const vi n = vi_round(x);
    x = vf_sub(x, vf_from_int(n));
    const vf slope = vf_fma(x, vf_set(0.238429f * factor), vf_set(0.703448f * factor));
    return vf_mul(vf_fma(slope, x, vf_set(1.000443f * factor)), vf_pow2(n));
}

/* Exactly 0 from -88 down. */
LOOPCD_INLINE vf vf_exp(vf x) {
    x = vf_min(vf_set(88), vf_max(vf_set(-88), x));
    const vi exponent = vi_round(vf_mul(x, vf_set(LOOPCD_LOG2_E)));
    const vf n = vf_from_int(exponent);
    /* ln 2 in two pieces, the first so short that its product with n is exact. */
    const vf rest = vf_fma(n, vf_set(2.12194440e-4f), vf_fma(n, vf_set(-0.693359375f), x));
    return vf_power(exponent, rest, LOOPCD_LOG2_E);
}
