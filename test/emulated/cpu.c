/* Stands in for lib/base/cpu.c beside this folder's immintrin.h. */
#include "base/system.h"

uint32_t loopcd_cpu_features(void) {
    return LOOPCD_CPU_AVX2 | LOOPCD_CPU_AVX_VNNI | LOOPCD_CPU_AVX512 | LOOPCD_CPU_AMX;
}

void loopcd_ask_for_amx(void) {
}
