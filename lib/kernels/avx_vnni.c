/* Kernels for AVX2 with AVX-VNNI. */
#include "kernels/template.h"

#ifdef LOOPCD_X86_AVX_VNNI
#define TABLE loopcd_kernels_avx_vnni
#define ROW_COST 0.12f
#define TARGET LOOPCD_TARGET("avxvnni,avx2,fma,f16c,prfchw")
#define OFFSET_WEIGHTS 1
#define TILE_ROWS 6
#define TILE_PANELS 1
#define BORROWS_FLOATS

#include "kernels/avx2.inc"

LOOPCD_INLINE wpart part_load_int4(const void *from, bool high) {
    return _mm256_shuffle_epi8(int4_levels(), load_numbers(from, high));
}

LOOPCD_INLINE ipart part_dot(ipart sum, wpart weights, apart inputs) {
    return to_part(_mm256_dpbusd_avx_epi32(from_part(sum), weights, inputs));
}

#include "kernels/kernels.inc"
#endif
