/* The arithmetic: one table of functions per ISA. A kernel knows nothing of models, threads or
 * memory, and gives each row the same bits whatever rows come with it. */
#ifndef LOOPCD_KERNELS_KERNELS_H
#define LOOPCD_KERNELS_KERNELS_H

#include "kernels/layout.h"

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define LOOPCD_X86 1
#elif defined(__aarch64__) || defined(_M_ARM64)
#define LOOPCD_ARM 1
#endif

/* Older compilers do not know AVX-VNNI. */
#if defined(LOOPCD_X86) && (__clang_major__ >= 13 || __GNUC__ >= 11 || _MSC_VER >= 1930)
#define LOOPCD_X86_AVX_VNNI 1
#endif

/* Nor do they know AMX, for which only Linux is asked. */
#if defined(LOOPCD_X86_AVX_VNNI) && defined(__linux__)
#define LOOPCD_X86_AMX 1
#endif

typedef struct {
    const loopcd_matrix *matrix;
    const uint8_t *inputs; /* rows written by `prepare` */
    size_t input_stride, n_rows;
    float *const *outputs; /* one for each row */
    size_t column;         /* where the matrix's first output goes in each */
} loopcd_product;

typedef struct {
    const float *query;
    float *output;
    size_t length; /* it sees the positions below this */
} loopcd_query;

/* What needs no integer product, and so serves ISAs that differ only in that. Float vectors may
 * have any length and alignment, and an output may be one of the inputs. */
typedef struct {
    void (*widen)(float *out, const uint8_t *stored, loopcd_dtype type, size_t n);
    /* out = a x + b y */
    void (*blend)(float *out, float a, const float *x, float b, const float *y, size_t n);
    /* out = x y + z, where z may be NULL */
    void (*multiply_add)(float *out, const float *x, const float *y, const float *z, size_t n);
    /* RMS norm, where gain may be NULL */
    void (*norm)(float *out, const float *x, const float *gain, float epsilon, size_t n);
    /* up = silu(gate) up, or relu(up)^2 / 2 if gate is NULL */
    void (*activate)(float *up, const float *gate, size_t n);
    /* x = x cosines + partner(x) sines; the partner is the next or previous, or half a head away */
    void (*rope)(float *x, const float *cosines, const float *sines, bool adjacent, size_t n);
    /* The largest magnitude; NaN if there is one. */
    float (*peak)(const float *x, size_t n);

    /* Quantises one panel of `stored` into `out`. Returns whether the sums of its weights' squares
     * were finite. */
    bool (*quantise_panel)(uint8_t *out, const loopcd_matrix *stored, size_t panel,
                           loopcd_encoding encoding);
    /* Outputs `first` to `end` of a product by a stored matrix. */
    void (*multiply_exact)(const loopcd_product *product, size_t first, size_t end);
} loopcd_float_kernels;

typedef struct {
    const char *name;
    /* An estimate of the time to multiply by an int8 weight, over the time to fetch it. */
    float row_cost;
    size_t register_bits;
    bool amx;
    const loopcd_float_kernels *floats;

    /* Writes a row of inputs for stored matrices if `exact`, else for quantised ones. */
    void (*prepare)(uint8_t *out, const float *x, size_t n, bool exact);
    void (*multiply)(const loopcd_product *product, size_t strip);

    void (*remember)(const loopcd_head *head, size_t position, const float *key,
                     const float *value);
    void (*attend)(const loopcd_head *head, const loopcd_query *queries, size_t n_queries);
} loopcd_kernels;

/* The best kernels that this CPU runs among those called `name`, or among all if it is "auto". NULL
 * if there are none. They use AMX only if `amx`. */
const loopcd_kernels *loopcd_kernels_find(const char *name, bool amx);

/* Every table that this CPU runs, best first, then NULL. */
const loopcd_kernels *loopcd_kernels_at(size_t index);

extern const loopcd_kernels loopcd_kernels_portable, loopcd_kernels_avx2, loopcd_kernels_avx_vnni,
    loopcd_kernels_avx512, loopcd_kernels_amx, loopcd_kernels_neon;
extern const loopcd_float_kernels loopcd_floats_portable, loopcd_floats_avx2, loopcd_floats_avx512,
    loopcd_floats_neon;

#endif
