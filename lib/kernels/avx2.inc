/* The primitives that AVX2 has with or without AVX-VNNI. */
#include <immintrin.h>

#define NAME "avx2"
#define FLOATS loopcd_floats_avx2
#define PARTS 2
#define EXACT_ROWS 3
#define EXACT_OUTPUTS 2

typedef __m256 fpart;
typedef LOOPCD_INT32S(__m256i) ipart;
typedef __m256i wpart;
typedef __m256i apart;

#define to_part(x) LOOPCD_AS(ipart, x)
#define from_part(x) LOOPCD_AS(__m256i, x)

#define part_set _mm256_set1_ps
#define part_store _mm256_storeu_ps
#define part_add _mm256_add_ps
#define part_sub _mm256_sub_ps
#define part_mul _mm256_mul_ps
#define part_div _mm256_div_ps
#define part_sqrt _mm256_sqrt_ps
#define part_fma _mm256_fmadd_ps
#define part_max _mm256_max_ps
#define part_min _mm256_min_ps
#define part_first _mm256_cvtss_f32
#define part_from_int(x) _mm256_cvtepi32_ps(from_part(x))
#define part_round(x) to_part(_mm256_cvtps_epi32(x))
#define part_set_int(x) to_part(_mm256_set1_epi32(x))
#define part_load_int(from) to_part(_mm256_loadu_si256((const void *)(from)))

#define pairs_add(a, b) to_part(_mm256_add_epi16(from_part(a), from_part(b)))
#define pairs_sub(a, b) to_part(_mm256_sub_epi16(from_part(a), from_part(b)))
#define pairs_mul(a, b) to_part(_mm256_mulhrs_epi16(from_part(a), from_part(b)))
#define pairs_max(a, b) to_part(_mm256_max_epi16(from_part(a), from_part(b)))
#define pairs_min(a, b) to_part(_mm256_min_epi16(from_part(a), from_part(b)))

LOOPCD_INLINE fpart part_load(const void *from) {
    return _mm256_loadu_ps(from);
}

LOOPCD_INLINE fpart part_load_bf16(const void *from) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(from)), 16));
}

LOOPCD_INLINE fpart part_load_f16(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

LOOPCD_INLINE fpart part_peak(fpart a, fpart b) {
    const __m256i magnitude =
        _mm256_and_si256(_mm256_castps_si256(b), _mm256_set1_epi32(INT32_MAX));
    return _mm256_castsi256_ps(_mm256_max_epi32(_mm256_castps_si256(a), magnitude));
}

LOOPCD_INLINE fpart part_swap(fpart x, size_t distance) {
    return distance == 1   ? _mm256_permute_ps(x, 0xb1)
           : distance == 2 ? _mm256_permute_ps(x, 0x4e)
                           : _mm256_permute2f128_ps(x, x, 1);
}

LOOPCD_INLINE fpart part_merge(fpart a, fpart b, size_t distance) {
    return distance == 1   ? _mm256_blend_ps(a, b, 0xaa)
           : distance == 2 ? _mm256_blend_ps(a, b, 0xcc)
                           : _mm256_blend_ps(a, b, 0xf0);
}

LOOPCD_INLINE fpart part_pow2(ipart n) {
    return _mm256_castsi256_ps(
        _mm256_slli_epi32(_mm256_add_epi32(from_part(n), _mm256_set1_epi32(127)), 23));
}

LOOPCD_INLINE fpart part_unpair(fpart pairs, bool high) {
    const __m256i bits = _mm256_castps_si256(pairs);
    return _mm256_castsi256_ps(high ? _mm256_and_si256(bits, _mm256_set1_epi32(-0x10000))
                                    : _mm256_slli_epi32(bits, 16));
}

LOOPCD_INLINE ipart part_join(ipart low, ipart high, int bits) {
    return to_part(_mm256_add_epi32(from_part(low), _mm256_slli_epi32(from_part(high), bits)));
}

LOOPCD_INLINE void part_store_int(void *to, ipart x) {
    _mm256_storeu_si256(to, from_part(x));
}

LOOPCD_INLINE __m128i narrow_to_bytes(ipart x) {
    const __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128(from_part(x)),
                                           _mm256_extracti128_si256(from_part(x), 1));
    return _mm_packs_epi16(halves, halves);
}

LOOPCD_INLINE void part_store_bytes(void *to, ipart x) {
    _mm_storel_epi64(to, narrow_to_bytes(x));
}

LOOPCD_INLINE apart part_load_inputs(const void *from) {
    int32_t four;
    memcpy(&four, from, sizeof four);
    return _mm256_set1_epi32(four);
}

LOOPCD_INLINE __m256i int4_levels(void) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)loopcd_int4_levels));
}

LOOPCD_INLINE wpart part_load_int8(const void *from) {
    return _mm256_loadu_si256(from);
}

LOOPCD_INLINE __m256i load_numbers(const void *from, bool high) {
    const __m256i pairs = _mm256_loadu_si256(from);
    return _mm256_and_si256(high ? _mm256_srli_epi16(pairs, 4) : pairs, _mm256_set1_epi8(15));
}

LOOPCD_INLINE ipart pairs_of(fpart low, fpart high) {
    return to_part(_mm256_blend_epi16(_mm256_castps_si256(low),
                                      _mm256_slli_epi32(_mm256_castps_si256(high), 16), 0xaa));
}

/* Each high byte looks up level 0. */
LOOPCD_INLINE ipart pairs_levels(ipart numbers) {
    return to_part(
        _mm256_sub_epi16(_mm256_shuffle_epi8(int4_levels(), from_part(numbers)),
                         _mm256_set1_epi16((int16_t)(256 * loopcd_int4_levels[0] + 128))));
}

LOOPCD_INLINE ipart pairs_dot(ipart sum, ipart a, ipart b) {
    return to_part(_mm256_add_epi32(from_part(sum), _mm256_madd_epi16(from_part(a), from_part(b))));
}
