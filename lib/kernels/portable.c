/* Kernels for any little-endian CPU. A register is four lanes where the compiler has generic
 * vectors, which it maps to SSE2, NEON or scalars as it can; elsewhere it is one. */
#include "kernels/template.h"

#define TABLE loopcd_kernels_portable
#define FLOATS loopcd_floats_portable
#define NAME "portable"
#define ROW_COST 1.0f
#define TARGET
#define OFFSET_WEIGHTS 0
#define TILE_ROWS 2
#define TILE_PANELS 1
#define EXACT_ROWS 2
#define EXACT_OUTPUTS 1

#define LEVEL(n) loopcd_int4_levels[(n)&15]

#if (__GNUC__ >= 9 || defined(__clang__)) && !defined(LOOPCD_SCALAR_KERNELS)
#define PARTS 4
#define OUT_OF_LINE __attribute__((noinline))
#define LANES_OF(type) type __attribute__((vector_size(4 * sizeof(type))))
#define CONVERT __builtin_convertvector
#define MASK(condition) ((upart)(condition))
#define part_first(x) ((x)[0])
#define part_swap(x, d) ((fpart){(x)[(d)&3], (x)[1 ^ ((d)&3)], (x)[2 ^ ((d)&3)], (x)[3 ^ ((d)&3)]})
#define part_merge(a, b, d) choose_lanes(MASK(((upart){0, 1, 2, 3} & (uint32_t)(d)) == 0), a, b)
#define look_up_levels(n) ((ipart){LEVEL((n)[0]), LEVEL((n)[1]), LEVEL((n)[2]), LEVEL((n)[3])})
#else
#define PARTS 16
#define OUT_OF_LINE
#define LANES_OF(type) type
#define CONVERT(x, type) ((type)(x))
#define MASK(condition) (0 - (upart)(condition))
#define part_first(x) (x)
#define part_swap(x, distance) (x)
#define part_merge(a, b, distance) (a)
#define look_up_levels LEVEL
#endif

typedef LANES_OF(float) fpart;
typedef LANES_OF(int32_t) ipart;
typedef LANES_OF(uint32_t) upart;
typedef LANES_OF(uint16_t) hpart;
typedef LANES_OF(int8_t) bpart;

#define part_set(x) ((x) - (fpart){0})
#define part_set_int(x) ((x) + (ipart){0})
#define part_add(a, b) ((a) + (b))
#define part_sub(a, b) ((a) - (b))
#define part_mul(a, b) ((a) * (b))
#define part_div(a, b) ((a) / (b))
#define part_fma(a, b, c) ((a) * (b) + (c))
#define part_from_int(x) CONVERT(x, fpart)

LOOPCD_INLINE fpart part_load(const void *from) {
    fpart x;
    memcpy(&x, from, sizeof x);
    return x;
}

LOOPCD_INLINE void part_store(float *to, fpart x) {
    memcpy(to, &x, sizeof x);
}

LOOPCD_INLINE upart load_words(const void *from) {
    upart words;
    memcpy(&words, from, sizeof words);
    return words;
}

LOOPCD_INLINE upart load_half_words(const void *from) {
    hpart halves;
    memcpy(&halves, from, sizeof halves);
    return CONVERT(halves, upart);
}

LOOPCD_INLINE fpart floats_of(upart bits) {
    return part_load(&bits);
}

LOOPCD_INLINE upart bits_of(fpart x) {
    return load_words(&x);
}

LOOPCD_INLINE fpart choose_lanes(upart mask, fpart a, fpart b) {
    return floats_of((mask & bits_of(a)) | (~mask & bits_of(b)));
}

LOOPCD_INLINE fpart part_max(fpart a, fpart b) {
    return choose_lanes(MASK(a > b), a, b);
}

LOOPCD_INLINE fpart part_min(fpart a, fpart b) {
    return choose_lanes(MASK(a < b), a, b);
}

LOOPCD_INLINE fpart part_peak(fpart a, fpart b) {
    const upart magnitude = bits_of(b) & INT32_MAX;
    return choose_lanes(MASK((ipart)bits_of(a) > (ipart)magnitude), a, floats_of(magnitude));
}

LOOPCD_INLINE fpart part_sqrt(fpart x) {
    float lanes[LOOPCD_LANES / PARTS];
    part_store(lanes, x);
    for (size_t i = 0; i < LOOPCD_COUNT(lanes); i++)
        lanes[i] = sqrtf(lanes[i]);
    return part_load(lanes);
}

LOOPCD_INLINE fpart part_load_bf16(const uint8_t *from) {
    return floats_of(load_half_words(from) << 16);
}

/* Few checkpoints need it, and its inlined copies would take 4 kB. */
OUT_OF_LINE static fpart part_load_f16(const uint8_t *from) {
    const upart half = load_half_words(from), magnitude = half & 0x7fff;
    /* Scaling by 2^112 moves the exponent's bias, and normalises a subnormal on the way. */
    const fpart finite = floats_of(magnitude << 13) * 0x1p112f;
    const upart special = MASK((ipart)magnitude >= 0x7c00) & 0x7f800000;
    return floats_of(bits_of(finite) | special | (half & 0x8000) << 16);
}

LOOPCD_INLINE fpart part_pow2(ipart n) {
    return floats_of(((upart)n + 127) << 23);
}

/* Adding 1.5 * 2^23 leaves the nearest integer in the low bits; unlike a cast, it accepts NaN. */
LOOPCD_INLINE ipart part_round(fpart x) {
    return (ipart)(bits_of(x + 0x1.8p23f) - 0x4b400000);
}

LOOPCD_INLINE fpart part_unpair(fpart pairs, bool high) {
    return floats_of(high ? bits_of(pairs) & 0xffff0000 : bits_of(pairs) << 16);
}

LOOPCD_INLINE ipart part_join(ipart low, ipart high, int bits) {
    return (ipart)((upart)low + ((upart)high << bits));
}

LOOPCD_INLINE void part_store_int(uint8_t *to, ipart x) {
    memcpy(to, &x, sizeof x);
}

LOOPCD_INLINE void part_store_bytes(int8_t *to, ipart x) {
    const bpart bytes = CONVERT(x, bpart);
    memcpy(to, &bytes, sizeof bytes);
}

#define part_load_int(from) ((ipart)load_words(from))

/* The body of a function that returns `expression` of each half of `a` and `b`, as x[i] and y[i].
 * Compilers vectorise the loop. */
#define RETURN_HALVES(expression)                                                                  \
    int16_t x[sizeof(ipart) / 2], y[sizeof(ipart) / 2];                                            \
    memcpy(x, &a, sizeof x);                                                                       \
    memcpy(y, &b, sizeof y);                                                                       \
    for (size_t i = 0; i < LOOPCD_COUNT(x); i++)                                                   \
        x[i] = (int16_t)(expression);                                                              \
    return part_load_int(x)

LOOPCD_INLINE ipart pairs_add(ipart a, ipart b) {
    RETURN_HALVES(x[i] + y[i]);
}

LOOPCD_INLINE ipart pairs_sub(ipart a, ipart b) {
    RETURN_HALVES(x[i] - y[i]);
}

/* Put together from the product's two halves, which every vector unit can make. */
LOOPCD_INLINE ipart pairs_mul(ipart a, ipart b) {
    RETURN_HALVES(2 * (int16_t)(x[i] * y[i] >> 16) + ((((uint16_t)(x[i] * y[i]) >> 14) + 1) >> 1));
}

LOOPCD_INLINE ipart pairs_max(ipart a, ipart b) {
    RETURN_HALVES(x[i] > y[i] ? x[i] : y[i]);
}

LOOPCD_INLINE ipart pairs_min(ipart a, ipart b) {
    RETURN_HALVES(x[i] < y[i] ? x[i] : y[i]);
}

LOOPCD_INLINE ipart pairs_levels(ipart numbers) {
    return pairs_sub(look_up_levels(numbers) | look_up_levels(numbers >> 16) << 16,
                     part_set_int(0x800080));
}

LOOPCD_INLINE ipart pairs_of(fpart low, fpart high) {
    return (ipart)((bits_of(low) & 0xffff) | bits_of(high) << 16);
}

LOOPCD_INLINE ipart low_half(ipart x) {
    return (ipart)((upart)x << 16) >> 16;
}

LOOPCD_INLINE ipart pairs_dot(ipart sum, ipart a, ipart b) {
    return sum + low_half(a) * low_half(b) + (a >> 16) * (b >> 16);
}

/* Two products fit in 16 bits, which is the widest multiply that every vector unit has. So a lane's
 * four bytes are kept as two pairs of 16-bit numbers: bytes 0 and 2, and bytes 1 and 3. */
#if PARTS == 4
typedef int16_t pairs __attribute__((vector_size(16)));
#endif

typedef struct {
#if PARTS == 4
    pairs even, odd;
#else
    int8_t byte[4];
#endif
} wpart, apart;

LOOPCD_INLINE wpart split_bytes(upart signed_bytes) {
#if PARTS == 4
    return (wpart){(pairs)(signed_bytes << 8) >> 8, (pairs)signed_bytes >> 8};
#else
    wpart split;
    memcpy(&split, &signed_bytes, sizeof split);
    return split;
#endif
}

LOOPCD_INLINE ipart part_dot(ipart sum, wpart w, apart x) {
#if PARTS == 4
    const ipart both = (ipart)(w.even * x.even + w.odd * x.odd);
    return sum + low_half(both) + (both >> 16);
#else
    return sum + w.byte[0] * x.byte[0] + w.byte[1] * x.byte[1] + w.byte[2] * x.byte[2] +
           w.byte[3] * x.byte[3];
#endif
}

LOOPCD_INLINE wpart part_load_int8(const uint8_t *from) {
    return split_bytes(load_words(from) ^ 0x80808080);
}

LOOPCD_INLINE wpart part_load_int4(const uint8_t *from, bool high) {
    uint8_t levels[sizeof(upart)];
    for (size_t i = 0; i < sizeof levels; i++)
        levels[i] = loopcd_int4_levels[high ? from[i] >> 4 : from[i] & 15];
    return part_load_int8(levels);
}

LOOPCD_INLINE apart part_load_inputs(const int8_t *from) {
    uint32_t four;
    memcpy(&four, from, sizeof four);
    return split_bytes(four + (upart){0});
}

#include "kernels/kernels.inc"
