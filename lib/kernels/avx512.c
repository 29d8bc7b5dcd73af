/* Kernels for AVX-512 with VNNI. */
#include "kernels/template.h"

#ifdef LOOPCD_X86
#include <immintrin.h>

#define TABLE loopcd_kernels_avx512
#define FLOATS loopcd_floats_avx512
#define NAME "avx512"
#define ROW_COST 0.06f
#define FEATURES "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx2,fma,f16c,prfchw"
#define TARGET LOOPCD_TARGET(FEATURES)
#define PARTS 1
#define OFFSET_WEIGHTS 1
#define TILE_ROWS 6
#define TILE_PANELS 4
#define EXACT_ROWS 6
#define EXACT_OUTPUTS 4

typedef __m512 fpart;
typedef LOOPCD_INT32S(__m512i) ipart;
typedef __m512i wpart;
typedef __m512i apart;

#define to_part(x) LOOPCD_AS(ipart, x)
#define from_part(x) LOOPCD_AS(__m512i, x)

#define part_set _mm512_set1_ps
#define part_load _mm512_loadu_ps
#define part_store _mm512_storeu_ps
#define part_add _mm512_add_ps
#define part_sub _mm512_sub_ps
#define part_mul _mm512_mul_ps
#define part_div _mm512_div_ps
#define part_sqrt _mm512_sqrt_ps
#define part_fma _mm512_fmadd_ps
#define part_max _mm512_max_ps
#define part_min _mm512_min_ps
#define part_first _mm512_cvtss_f32
#define part_from_int(x) _mm512_cvtepi32_ps(from_part(x))
#define part_round(x) to_part(_mm512_cvtps_epi32(x))
#define part_set_int(x) to_part(_mm512_set1_epi32(x))
#define part_store_int(to, x) _mm512_storeu_si512(to, from_part(x))
#define part_load_int(from) to_part(_mm512_loadu_si512(from))
#define part_load_int8 _mm512_loadu_si512

#define pairs_add(a, b) to_part(_mm512_add_epi16(from_part(a), from_part(b)))
#define pairs_sub(a, b) to_part(_mm512_sub_epi16(from_part(a), from_part(b)))
#define pairs_mul(a, b) to_part(_mm512_mulhrs_epi16(from_part(a), from_part(b)))
#define pairs_max(a, b) to_part(_mm512_max_epi16(from_part(a), from_part(b)))
#define pairs_min(a, b) to_part(_mm512_min_epi16(from_part(a), from_part(b)))
#define pairs_dot(sum, a, b)                                                                       \
    to_part(_mm512_dpwssd_epi32(from_part(sum), from_part(a), from_part(b)))

LOOPCD_INLINE ipart pairs_of(fpart low, fpart high) {
    const __m512i low_to_high = _mm512_set4_epi32(0x0d0c0000, 0x09080000, 0x05040000, 0x01000000);
    return to_part(_mm512_mask_shuffle_epi8(_mm512_castps_si512(low), 0xcccccccccccccccc,
                                            _mm512_castps_si512(high), low_to_high));
}

LOOPCD_INLINE ipart pairs_levels(ipart numbers) {
    const __m256i levels = _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)loopcd_int4_levels));
    return to_part(_mm512_permutexvar_epi16(
        from_part(numbers),
        _mm512_zextsi256_si512(_mm256_sub_epi16(levels, _mm256_set1_epi16(128)))));
}

LOOPCD_INLINE fpart part_load_bf16(const void *from) {
    const __m512i wide = _mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
    return _mm512_castsi512_ps(_mm512_slli_epi32(wide, 16));
}

LOOPCD_INLINE fpart part_load_f16(const void *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

LOOPCD_INLINE fpart part_peak(fpart a, fpart b) {
    return _mm512_castsi512_ps(
        _mm512_max_epi32(_mm512_castps_si512(a), _mm512_castps_si512(_mm512_abs_ps(b))));
}

LOOPCD_INLINE fpart part_swap(fpart x, size_t distance) {
    return distance == 1   ? _mm512_permute_ps(x, 0xb1)
           : distance == 2 ? _mm512_permute_ps(x, 0x4e)
           : distance == 4 ? _mm512_shuffle_f32x4(x, x, 0xb1)
                           : _mm512_shuffle_f32x4(x, x, 0x4e);
}

LOOPCD_INLINE fpart part_merge(fpart a, fpart b, size_t distance) {
    return _mm512_mask_mov_ps(a,
                              distance == 1   ? 0xaaaa
                              : distance == 2 ? 0xcccc
                              : distance == 4 ? 0xf0f0
                                              : 0xff00,
                              b);
}

LOOPCD_INLINE fpart part_pow2(ipart n) {
    return _mm512_castsi512_ps(
        _mm512_slli_epi32(_mm512_add_epi32(from_part(n), _mm512_set1_epi32(127)), 23));
}

LOOPCD_INLINE fpart part_unpair(fpart pairs, bool high) {
    const __m512i bits = _mm512_castps_si512(pairs);
    return _mm512_castsi512_ps(high ? _mm512_and_si512(bits, _mm512_set1_epi32(-0x10000))
                                    : _mm512_slli_epi32(bits, 16));
}

LOOPCD_INLINE ipart part_join(ipart low, ipart high, int bits) {
    return to_part(_mm512_add_epi32(from_part(low), _mm512_slli_epi32(from_part(high), bits)));
}

LOOPCD_INLINE void part_store_bytes(void *to, ipart x) {
    _mm_storeu_si128(to, _mm512_cvtepi32_epi8(from_part(x)));
}

LOOPCD_INLINE wpart part_load_int4(const void *from, bool high) {
    const __m512i levels =
        _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)loopcd_int4_levels));
    const __m512i pairs = _mm512_loadu_si512(from);
    return _mm512_shuffle_epi8(
        levels, _mm512_and_si512(high ? _mm512_srli_epi16(pairs, 4) : pairs, _mm512_set1_epi8(15)));
}

LOOPCD_INLINE apart part_load_inputs(const void *from) {
    int32_t four;
    memcpy(&four, from, sizeof four);
    return _mm512_set1_epi32(four);
}

LOOPCD_INLINE ipart part_dot(ipart sum, wpart weights, apart inputs) {
    return to_part(_mm512_dpbusd_epi32(from_part(sum), weights, inputs));
}

#include "kernels/kernels.inc"

#ifdef LOOPCD_X86_AMX
#include "kernels/amx.inc"
#endif
#endif
