/* Picks kernels at run time. */
#include "kernels/kernels.h"

#include "base/system.h"

#include <string.h>

static const struct {
    const loopcd_kernels *kernels;
    uint32_t needs;
} kernel_tables[] = {
#ifdef LOOPCD_X86_AMX
    {&loopcd_kernels_amx, LOOPCD_CPU_AMX},
#endif
#ifdef LOOPCD_X86
    {&loopcd_kernels_avx512, LOOPCD_CPU_AVX512},
#ifdef LOOPCD_X86_AVX_VNNI
    {&loopcd_kernels_avx_vnni, LOOPCD_CPU_AVX_VNNI},
#endif
    {&loopcd_kernels_avx2, LOOPCD_CPU_AVX2},
#endif
#ifdef LOOPCD_ARM
    {&loopcd_kernels_neon, LOOPCD_CPU_NEON_DOT},
#endif
    {&loopcd_kernels_portable, 0},
};

const loopcd_kernels *loopcd_kernels_at(size_t index) {
    const uint32_t features = loopcd_cpu_features();
    for (size_t i = 0; i < LOOPCD_COUNT(kernel_tables); i++)
        if ((features & kernel_tables[i].needs) == kernel_tables[i].needs && index-- == 0)
            return kernel_tables[i].kernels;
    return NULL;
}

const loopcd_kernels *loopcd_kernels_find(const char *name, bool amx) {
    for (size_t i = 0;; i++) {
        const loopcd_kernels *kernels = loopcd_kernels_at(i);
        if (kernels && kernels->amx && !amx)
            continue;
        if (!kernels || strcmp(name, "auto") == 0 || strcmp(name, kernels->name) == 0)
            return kernels;
    }
}
