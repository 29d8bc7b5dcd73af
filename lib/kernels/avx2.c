/* Kernels for AVX2 without AVX-VNNI. */
#include "kernels/template.h"

#ifdef LOOPCD_X86
#define TABLE loopcd_kernels_avx2
#define ROW_COST 0.22f
#define TARGET LOOPCD_TARGET("avx2,fma,f16c")
#define OFFSET_WEIGHTS 1
#define SPLIT_INPUTS 1

/* The wider tile needs weights to be read where they are used. Clang keeps them, and spills sums.
 */
#ifdef __clang__
#define TILE_ROWS 4
#define TILE_PANELS 1
#else
#define TILE_ROWS 3
#define TILE_PANELS 2
#endif

#include "kernels/avx2.inc"

/* vpmaddubsw can saturate on weights + 128. So for int4 it gets their halves, which are whole. */
LOOPCD_INLINE wpart part_load_int4(const void *from, bool high) {
    return _mm256_shuffle_epi8(_mm256_srli_epi16(int4_levels(), 1), load_numbers(from, high));
}

LOOPCD_INLINE ipart part_dot(ipart sum, wpart halves, apart inputs) {
    return pairs_dot(sum, to_part(_mm256_maddubs_epi16(halves, inputs)),
                     to_part(_mm256_set1_epi16(2)));
}

/* For int8 it gets the inputs' magnitudes. One xor both takes the offset from each weight and
 * complements it where the input is negative. */
LOOPCD_INLINE void part_store_split(void *to, ipart x) {
    const __m128i bytes = narrow_to_bytes(x);
    const __m128i flips =
        _mm_xor_si128(_mm_cmpgt_epi8(_mm_setzero_si128(), bytes), _mm_set1_epi8(-128));
    _mm_storeu_si128(to, _mm_unpacklo_epi32(_mm_abs_epi8(bytes), flips));
}

LOOPCD_INLINE ipart part_dot_split(ipart sum, wpart weights, apart magnitudes, apart flips) {
    const __m256i pairs = _mm256_maddubs_epi16(magnitudes, _mm256_xor_si256(weights, flips));
    return pairs_dot(sum, to_part(pairs), to_part(_mm256_set1_epi16(1)));
}

#include "kernels/kernels.inc"
#endif
