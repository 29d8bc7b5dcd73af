/* Hints that memory will be used soon. The address may be an integer, and need not be valid.
 * FAR leaves the first cache alone. */
#ifndef LOOPCD_BASE_PREFETCH_H
#define LOOPCD_BASE_PREFETCH_H

#if defined(__GNUC__) || defined(__clang__)
#define LOOPCD_PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 3)
#define LOOPCD_PREFETCH_FAR(address) __builtin_prefetch((const void *)(address), 0, 2)
#define LOOPCD_PREFETCH_TO_WRITE(address) __builtin_prefetch((const void *)(address), 1, 3)
#else
#include <intrin.h>
#ifdef _M_ARM64
#define LOOPCD_PREFETCH(address) __prefetch((const void *)(address))
#else
#define LOOPCD_PREFETCH(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#endif
#define LOOPCD_PREFETCH_FAR LOOPCD_PREFETCH
#define LOOPCD_PREFETCH_TO_WRITE LOOPCD_PREFETCH
#endif

#endif
