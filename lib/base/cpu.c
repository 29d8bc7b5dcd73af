/* Which instruction sets may be used. */
#include "base/os.h"

#include "base/system.h"

#if defined(__APPLE__) && !defined(__ARM_FEATURE_DOTPROD)
#include <sys/sysctl.h>

static bool cpu_sysctl(const char *name) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 && value != 0;
}
#endif

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))

typedef struct {
    uint32_t eax, ebx, ecx, edx;
} cpu_leaf;

#if defined(_MSC_VER) && !defined(__clang__)
#include <immintrin.h>
#include <intrin.h>

static cpu_leaf cpu_identify(uint32_t leaf, uint32_t subleaf) {
    int r[4];
    __cpuidex(r, (int)leaf, (int)subleaf);
    return (cpu_leaf){(uint32_t)r[0], (uint32_t)r[1], (uint32_t)r[2], (uint32_t)r[3]};
}

static uint32_t cpu_saved_state(void) {
    return (uint32_t)_xgetbv(0);
}
#else
static cpu_leaf cpu_identify(uint32_t leaf, uint32_t subleaf) {
    cpu_leaf r;
    __asm__("cpuid" : "=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx) : "a"(leaf), "c"(subleaf));
    return r;
}

static uint32_t cpu_saved_state(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0)); /* faults without OSXSAVE */
    return low;
}
#endif

static bool cpu_has(uint32_t bits, uint32_t wanted) {
    return (bits & wanted) == wanted;
}

#if defined(__linux__) && !defined(__ANDROID__)
#include <sys/syscall.h>

/* Headers before Linux 5.16 lack these. */
enum { CPU_GET_XCOMP_PERM = 0x1022, CPU_REQ_XCOMP_PERM = 0x1023, CPU_XTILEDATA = 18 };

static bool cpu_has_amx(cpu_leaf extended) {
    return cpu_has(extended.edx, 1u << 24 | 1u << 25); /* tiles, int8 */
}

#define CPU_ASKS_FOR_AMX
void loopcd_ask_for_amx(void) {
    if (cpu_identify(0, 0).eax >= 7 && cpu_has_amx(cpu_identify(7, 0)))
        syscall(SYS_arch_prctl, CPU_REQ_XCOMP_PERM, CPU_XTILEDATA);
}

static bool cpu_amx_is_given(cpu_leaf extended) {
    uint64_t given = 0;
    return cpu_has_amx(extended) && syscall(SYS_arch_prctl, CPU_GET_XCOMP_PERM, &given) == 0 &&
           given >> CPU_XTILEDATA & 1;
}
#else
#define cpu_amx_is_given(extended) false
#endif

uint32_t loopcd_cpu_features(void) {
    const uint32_t fma = 1u << 12, osxsave = 1u << 27, avx = 1u << 28, f16c = 1u << 29;
    const uint32_t avx2 = 1u << 5, avx_vnni = 1u << 4, avx512_vnni = 1u << 11;
    const uint32_t avx512 = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31; /* F, DQ, BW, VL */
    const uint32_t ymm_state = 0x06, zmm_state = 0xE0;

    if (cpu_identify(0, 0).eax < 7 || !cpu_has(cpu_identify(1, 0).ecx, fma | osxsave | avx | f16c))
        return 0;
    uint32_t state = cpu_saved_state();
#if defined(__APPLE__)
    /* Darwin starts to save a thread's AVX-512 registers at their first use. */
    state |= cpu_sysctl("hw.optional.avx512f") ? zmm_state : 0;
#endif
    const cpu_leaf extended = cpu_identify(7, 0);
    if (!cpu_has(state, ymm_state) || !cpu_has(extended.ebx, avx2))
        return 0;

    uint32_t features = LOOPCD_CPU_AVX2;
    if (extended.eax >= 1 && cpu_has(cpu_identify(7, 1).eax, avx_vnni))
        features |= LOOPCD_CPU_AVX_VNNI;
    if (cpu_has(state, zmm_state) && cpu_has(extended.ebx, avx512) &&
        cpu_has(extended.ecx, avx512_vnni))
        features |= LOOPCD_CPU_AVX512;
    if (features & LOOPCD_CPU_AVX512 && cpu_amx_is_given(extended))
        features |= LOOPCD_CPU_AMX;
    return features;
}

#elif defined(__aarch64__) || defined(_M_ARM64) || defined(_M_ARM64EC)

#if defined(__linux__) || defined(__FreeBSD__)
#include <sys/auxv.h>
#endif

#if defined(__ANDROID__) && !defined(__ARM_FEATURE_DOTPROD)
#include <string.h>
#include <sys/system_properties.h>

/* The Exynos 9810 can report features that only its small cores have. */
static bool cpu_overstates(void) {
    char name[PROP_VALUE_MAX];
    return __system_property_get("ro.arch", name) > 0 && strncmp(name, "exynos9810", 10) == 0;
}
#endif

/* Older SDKs lack these. */
enum { CPU_HWCAP_ASIMDDP = 1 << 20, CPU_PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE = 43 };

static bool cpu_has_dot_product(void) {
#if defined(__ARM_FEATURE_DOTPROD)
    return true;
#elif defined(__APPLE__)
    return cpu_sysctl("hw.optional.arm.FEAT_DotProd");
#elif defined(_WIN32)
    return IsProcessorFeaturePresent(CPU_PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE);
#elif defined(__ANDROID__)
    return (getauxval(AT_HWCAP) & CPU_HWCAP_ASIMDDP) && !cpu_overstates();
#elif defined(__linux__)
    return getauxval(AT_HWCAP) & CPU_HWCAP_ASIMDDP;
#elif defined(__FreeBSD__)
    unsigned long capabilities = 0;
    elf_aux_info(AT_HWCAP, &capabilities, sizeof capabilities);
    return capabilities & CPU_HWCAP_ASIMDDP;
#else
    return false;
#endif
}

uint32_t loopcd_cpu_features(void) {
    return cpu_has_dot_product() ? LOOPCD_CPU_NEON_DOT : 0;
}

#else

uint32_t loopcd_cpu_features(void) {
    return 0;
}

#endif

#ifndef CPU_ASKS_FOR_AMX
void loopcd_ask_for_amx(void) {
}
#endif

#if defined(__x86_64__) && defined(__GLIBC__) && (__GLIBC__ > 2 || __GLIBC_MINOR__ >= 33)
#include <sys/platform/x86.h>
#endif

size_t loopcd_known_register_bits(void) {
#ifdef CPU_FEATURE_ACTIVE
    if (CPU_FEATURE_ACTIVE(AVX512DQ) && CPU_FEATURE_ACTIVE(AVX512_VNNI))
        return 512;
    return CPU_FEATURE_ACTIVE(AVX2) ? 256 : 0;
#else
    return 0;
#endif
}
