/* Stands in for the compiler's header, so that the x86 kernels run through SIMDe on any x86 CPU. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <simde/x86/f16c.h>

#include "tiles.h"

#undef LOOPCD_TARGET
#define LOOPCD_TARGET(features)

/* SIMDe's leaves the sign of a NaN, which the instruction clears. */
#undef _mm512_abs_ps
#define _mm512_abs_ps(x) (__m512) _mm512_and_si512((__m512i)(x), _mm512_set1_epi32(INT32_MAX))

/* SIMDe 0.7 lacks the rest. */
#define SIXTEEN(type) type __attribute__((vector_size(16 * sizeof(type))))
#define CONVERT(x, from, to) __builtin_convertvector((SIXTEEN(from))(x), SIXTEEN(to))

#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm512_zextsi256_si512(x) _mm512_inserti64x4(_mm512_setzero_si512(), x, 0)
#define _mm512_cvtss_f32(x) (x)[0]
#define _mm512_cvtepu16_epi32(x) (__m512i) CONVERT(x, uint16_t, int32_t)
#define _mm512_cvtepi32_epi8(x) (__m128i) CONVERT(x, int32_t, int8_t)
#define _mm512_cvtepi32_ps(x) CONVERT(x, int32_t, float)
#define _mm512_cvtps_epi32(x) (__m512i) CONVERT(_mm512_roundscale_ps(x, 0), float, int32_t)
#define _mm512_shuffle_f32x4(a, b, order)                                                          \
    (__m512) _mm512_shuffle_i32x4((__m512i)(a), (__m512i)(b), order)
#define _mm512_permute_ps(x, order)                                                                \
    JOIN(_mm256_permute_ps(HALF(x, 0), order), _mm256_permute_ps(HALF(x, 1), order))
#define _mm512_cvtph_ps(x)                                                                         \
    JOIN(_mm256_cvtph_ps(_mm256_extracti128_si256(x, 0)),                                          \
         _mm256_cvtph_ps(_mm256_extracti128_si256(x, 1)))

#define HALF(x, i) (__m256) _mm512_extracti64x4_epi64((__m512i)(x), i)
#define JOIN(low, high) _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1)
