/* What the machine has to offer. */
#ifndef LOOPCD_BASE_SYSTEM_H
#define LOOPCD_BASE_SYSTEM_H

#include "base/common.h"

/* Instruction sets that both the CPU and the operating system support. */
enum {
    LOOPCD_CPU_AVX2 = 1,     /* with FMA and F16C */
    LOOPCD_CPU_AVX_VNNI = 2, /* with all of LOOPCD_CPU_AVX2 */
    LOOPCD_CPU_AVX512 = 4,   /* F, BW, DQ, VL and VNNI, with all of LOOPCD_CPU_AVX2 */
    LOOPCD_CPU_NEON_DOT = 8,
    LOOPCD_CPU_AMX = 16 /* int8, with LOOPCD_CPU_AVX512, once the process has been given it */
};

uint32_t loopcd_cpu_features(void);

/* Asks Linux for AMX, where the CPU has it. From then on, the whole process is refused signal
 * stacks too small for the tiles; while it has one, it is refused AMX. */
void loopcd_ask_for_amx(void);

/* The width of x86's vector registers if the system has it on record, else 0. This takes
 * nanoseconds, where asking the CPU takes microseconds in a virtual machine. */
size_t loopcd_known_register_bits(void);

/* The CPUs that affinity and quota allow; at least 1. */
size_t loopcd_cpu_count(void);

/* Bytes that can still be taken without swapping or being killed; SIZE_MAX if unknown. */
size_t loopcd_memory_available(void);

/* Seconds on a monotonic clock. */
double loopcd_now(void);

#endif
