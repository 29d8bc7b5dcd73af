/* Kernels for 64-bit Arm with the dot-product extension. */
#include "kernels/template.h"

#ifdef LOOPCD_ARM
#include <arm_neon.h>

#define TABLE loopcd_kernels_neon
#define FLOATS loopcd_floats_neon
#define NAME "neon"
#define ROW_COST 0.15f
#ifdef __clang__
#define TARGET LOOPCD_TARGET("dotprod")
#else
#define TARGET LOOPCD_TARGET("arch=armv8.2-a+dotprod")
#endif
#define PARTS 4
#define OFFSET_WEIGHTS 0
#define TILE_ROWS 6
#define TILE_PANELS 1
#define EXACT_ROWS 2
#define EXACT_OUTPUTS 2

typedef float32x4_t fpart;
typedef int32x4_t ipart;
typedef int8x16_t wpart;
typedef int8x16_t apart;

#define part_set vdupq_n_f32
#define part_store vst1q_f32
#define part_add vaddq_f32
#define part_sub vsubq_f32
#define part_mul vmulq_f32
#define part_div vdivq_f32
#define part_sqrt vsqrtq_f32
#define part_fma(a, b, c) vfmaq_f32(c, a, b)
#define part_max vmaxq_f32
#define part_min vminq_f32
#define part_first(x) vgetq_lane_f32(x, 0)
#define part_from_int vcvtq_f32_s32
#define part_round vcvtnq_s32_f32
#define part_set_int vdupq_n_s32
#define part_store_int(to, x) vst1q_u8(to, vreinterpretq_u8_s32(x))
#define part_load_int(from) vreinterpretq_s32_u8(vld1q_u8((const uint8_t *)(from)))

#define halves_of vreinterpretq_s16_s32
#define pairs_add(a, b) vreinterpretq_s32_s16(vaddq_s16(halves_of(a), halves_of(b)))
#define pairs_sub(a, b) vreinterpretq_s32_s16(vsubq_s16(halves_of(a), halves_of(b)))
#define pairs_mul(a, b) vreinterpretq_s32_s16(vqrdmulhq_s16(halves_of(a), halves_of(b)))
#define pairs_max(a, b) vreinterpretq_s32_s16(vmaxq_s16(halves_of(a), halves_of(b)))
#define pairs_min(a, b) vreinterpretq_s32_s16(vminq_s16(halves_of(a), halves_of(b)))

LOOPCD_INLINE fpart part_load(const void *from) {
    return vreinterpretq_f32_u8(vld1q_u8(from));
}

LOOPCD_INLINE fpart part_load_bf16(const uint8_t *from) {
    return vreinterpretq_f32_u32(vshll_n_u16(vreinterpret_u16_u8(vld1_u8(from)), 16));
}

LOOPCD_INLINE fpart part_load_f16(const uint8_t *from) {
    return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from)));
}

LOOPCD_INLINE fpart part_peak(fpart a, fpart b) {
    return vreinterpretq_f32_u32(
        vmaxq_u32(vreinterpretq_u32_f32(a), vreinterpretq_u32_f32(vabsq_f32(b))));
}

LOOPCD_INLINE fpart part_swap(fpart x, size_t distance) {
    return distance == 1 ? vrev64q_f32(x) : vextq_f32(x, x, 2);
}

LOOPCD_INLINE fpart part_merge(fpart a, fpart b, size_t distance) {
    return distance == 1 ? vtrn2q_f32(vrev64q_f32(a), b)
                         : vcombine_f32(vget_low_f32(a), vget_high_f32(b));
}

LOOPCD_INLINE fpart part_pow2(ipart n) {
    return vreinterpretq_f32_s32(vshlq_n_s32(vaddq_s32(n, vdupq_n_s32(127)), 23));
}

LOOPCD_INLINE fpart part_unpair(fpart pairs, bool high) {
    const uint32x4_t bits = vreinterpretq_u32_f32(pairs);
    return vreinterpretq_f32_u32(high ? vandq_u32(bits, vdupq_n_u32(0xffff0000))
                                      : vshlq_n_u32(bits, 16));
}

LOOPCD_INLINE ipart part_join(ipart low, ipart high, int bits) {
    return vreinterpretq_s32_u32(
        vmlaq_n_u32(vreinterpretq_u32_s32(low), vreinterpretq_u32_s32(high), 1U << bits));
}

LOOPCD_INLINE ipart pairs_of(fpart low, fpart high) {
    return vsliq_n_s32(vreinterpretq_s32_f32(low), vreinterpretq_s32_f32(high), 16);
}

/* Each high byte looks up level 0. */
LOOPCD_INLINE ipart pairs_levels(ipart numbers) {
    const uint8x16_t bytes =
        vqtbl1q_u8(vld1q_u8(loopcd_int4_levels), vreinterpretq_u8_s32(numbers));
    return vreinterpretq_s32_s16(vsubq_s16(
        vreinterpretq_s16_u8(bytes), vdupq_n_s16((int16_t)(256 * loopcd_int4_levels[0] + 128))));
}

LOOPCD_INLINE ipart pairs_dot(ipart sum, ipart a, ipart b) {
    return vaddq_s32(sum,
                     vpaddq_s32(vmull_s16(vget_low_s16(halves_of(a)), vget_low_s16(halves_of(b))),
                                vmull_high_s16(halves_of(a), halves_of(b))));
}

LOOPCD_INLINE void part_store_bytes(void *to, ipart x) {
    const int16x4_t halves = vmovn_s32(x);
    const int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));
    const int32_t four = vget_lane_s32(vreinterpret_s32_s8(bytes), 0);
    memcpy(to, &four, sizeof four);
}

LOOPCD_INLINE wpart remove_offset(uint8x16_t weights) {
    return vreinterpretq_s8_u8(veorq_u8(weights, vdupq_n_u8(0x80)));
}

LOOPCD_INLINE wpart part_load_int8(const uint8_t *from) {
    return remove_offset(vld1q_u8(from));
}

LOOPCD_INLINE wpart part_load_int4(const uint8_t *from, bool high) {
    const uint8x16_t pairs = vld1q_u8(from);
    return vqtbl1q_s8(remove_offset(vld1q_u8(loopcd_int4_levels)),
                      high ? vshrq_n_u8(pairs, 4) : vandq_u8(pairs, vdupq_n_u8(15)));
}

LOOPCD_INLINE apart part_load_inputs(const void *from) {
    int32_t four;
    memcpy(&four, from, sizeof four);
    return vreinterpretq_s8_s32(vdupq_n_s32(four));
}

LOOPCD_INLINE ipart part_dot(ipart sum, wpart weights, apart inputs) {
#if defined(__clang__) && !defined(__ARM_FEATURE_DOTPROD)
    /* Before version 16, clang declares the intrinsic only if the whole file is built for it. */
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(weights), "w"(inputs));
    return sum;
#else
    return vdotq_s32(sum, weights, inputs);
#endif
}

#include "kernels/kernels.inc"
#endif
