/* Kernels for AVX2 without AVX-VNNI. */
#include "kernels/template.h"

#ifdef LOOPCD_X86
#define TABLE loopcd_kernels_avx2
#define ROW_COST 0.25f
#define TARGET LOOPCD_TARGET("avx2,fma,f16c")
#define OFFSET_WEIGHTS 0
#define TILE_ROWS 4

#include "kernels/avx2.inc"

/* vpmaddubsw would saturate on weights + 128, so it gets their magnitudes, and the inputs their
 * signs. */
typedef struct {
    __m256i value, magnitude;
} wpart;

LOOPCD_INLINE wpart split_weights(__m256i offset) {
    const __m256i value = _mm256_xor_si256(offset, _mm256_set1_epi8(-128));
    return (wpart){value, _mm256_abs_epi8(value)};
}

LOOPCD_INLINE wpart part_load_int8(const void *from) {
    return split_weights(_mm256_loadu_si256(from));
}

LOOPCD_INLINE wpart part_load_int4(const void *from, bool high) {
    return split_weights(load_levels(from, high));
}

LOOPCD_INLINE ipart part_dot(ipart sum, wpart weights, apart inputs) {
    const __m256i pairs =
        _mm256_maddubs_epi16(weights.magnitude, _mm256_sign_epi8(inputs, weights.value));
    return to_part(
        _mm256_add_epi32(from_part(sum), _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))));
}

#include "kernels/kernels.inc"
#endif
