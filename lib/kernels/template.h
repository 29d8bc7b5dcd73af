/* What an ISA file needs before it defines its primitives and includes kernels.inc. */
#ifndef LOOPCD_KERNELS_TEMPLATE_H
#define LOOPCD_KERNELS_TEMPLATE_H

#include "base/prefetch.h"
#include "kernels/kernels.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Each ISA file defines TARGET as its LOOPCD_TARGET, so that no compiler flag is needed. Tiles must
 * be inlined and unrolled for their accumulators to stay in registers. So must whatever takes or
 * returns a vector: GCC clears the upper lanes of one that a real call returns. */
#if defined(__GNUC__) || defined(__clang__)
#define LOOPCD_TARGET(features) __attribute__((target(features)))
#define LOOPCD_KERNEL static TARGET
#define LOOPCD_INLINE static inline __attribute__((always_inline, unused)) TARGET
#ifdef __clang__ /* given a count, it unrolls before inlining has made the bounds constant */
#define LOOPCD_UNROLL _Pragma("clang loop unroll(full)")
#else
#define LOOPCD_UNROLL _Pragma("GCC unroll 16")
#endif
#else
#define LOOPCD_TARGET(features)
#define LOOPCD_KERNEL static
#define LOOPCD_INLINE static __forceinline
#define LOOPCD_UNROLL
#endif

/* x86's integer registers are declared as 64-bit lanes. Unless sums have their true type, GCC
 * copies every one of a tile in and out on each step. */
#if defined(__GNUC__) || defined(__clang__)
#define LOOPCD_INT32S(declared) int32_t __attribute__((vector_size(sizeof(declared))))
#define LOOPCD_AS(type, x) ((type)(x))
#else
#define LOOPCD_INT32S(declared) declared
#define LOOPCD_AS(type, x) (x)
#endif

#define LOOPCD_LOG2_E 1.44269504f

/* Copies `size` bytes and zeroes the rest of `capacity`. It serves the ragged ends of rows, and is
 * out of line because inlined copies of it would double the kernels' size. */
void loopcd_copy_padded(void *to, size_t capacity, const void *from, size_t size);

/* The signs that precede the Hadamard transform. Without them, inputs that are all positive would
 * pile up in its first output. */
extern const float loopcd_rotation_signs[LOOPCD_BLOCK];

/* The int4 levels + 128: those that minimise the squared error for a normal distribution, which is
 * what rotated weights follow. They are even, so that AVX2 can multiply their halves. */
static const uint8_t loopcd_int4_levels[16] = {2,   34,  54,  70,  84,  98,  110, 122,
                                               134, 146, 158, 172, 186, 202, 222, 254};

#endif
