/* The options handle: a value for each row of the one option table. */
#ifndef LOOPCD_OPTIONS_H
#define LOOPCD_OPTIONS_H

#include "base/memory.h"
#include "base/parallel.h"

#define LOOPCD_MAX_LOOPS 1024
#define LOOPCD_MAX_ALTERNATIVES 20

/* In the order of the table. */
typedef enum {
    /* model */
    LOOPCD_OPTION_WEIGHTS,
    LOOPCD_OPTION_ISA,
    LOOPCD_OPTION_AMX,
    LOOPCD_OPTION_WINDOW,
    LOOPCD_OPTION_SUBSTEPS,
    /* session */
    LOOPCD_OPTION_PRESET,
    LOOPCD_OPTION_LOOPS,
    LOOPCD_OPTION_GUIDANCE,
    LOOPCD_OPTION_REFERENCE,
    LOOPCD_OPTION_REFERENCE_LAYER,
    LOOPCD_OPTION_TAPS,
    LOOPCD_OPTION_CACHE,
    LOOPCD_OPTION_CONTEXT,
    LOOPCD_OPTION_START,
    LOOPCD_OPTION_START_SEED,
    /* request */
    LOOPCD_OPTION_OMEGA,
    LOOPCD_OPTION_ALPHA,
    LOOPCD_OPTION_CONTRAST,
    LOOPCD_OPTION_TEMPERATURE,
    LOOPCD_OPTION_TOP_K,
    LOOPCD_OPTION_TOP_P,
    LOOPCD_OPTION_MIN_P,
    LOOPCD_OPTION_SEED,
    LOOPCD_OPTION_MAX_TOKENS,
    LOOPCD_OPTION_STOP,
    LOOPCD_OPTION_END_TOKENS,
    LOOPCD_OPTION_TOP_LOGPROBS,
    LOOPCD_OPTION_SYSTEM,
    LOOPCD_OPTION_THINKING,
    LOOPCD_OPTION_PIPELINE,
    LOOPCD_OPTION_THREADS,
    LOOPCD_N_OPTIONS
} loopcd_option;

/* The values of the choices, in the order of their spellings. */
enum { LOOPCD_WEIGHTS_INT8, LOOPCD_WEIGHTS_INT4, LOOPCD_WEIGHTS_EXACT };
enum { LOOPCD_ISA_AUTO, LOOPCD_ISA_PORTABLE, LOOPCD_ISA_AVX2, LOOPCD_ISA_AVX512, LOOPCD_ISA_NEON };
enum { LOOPCD_AMX_AUTO, LOOPCD_AMX_ASK, LOOPCD_AMX_OFF };
enum { LOOPCD_PRESET_GENERATE, LOOPCD_PRESET_CHOICE, LOOPCD_PRESET_MATH, LOOPCD_PRESET_HALF_DEPTH };
enum { LOOPCD_GUIDE_OFF, LOOPCD_GUIDE_FIXED, LOOPCD_GUIDE_ADAPTIVE, LOOPCD_GUIDE_HIDDEN };
enum { LOOPCD_CACHE_INT8, LOOPCD_CACHE_EXACT };
enum { LOOPCD_START_NOISE, LOOPCD_START_ZERO };
enum { LOOPCD_CONTRAST_FULL, LOOPCD_CONTRAST_ORTHOGONAL };
enum { LOOPCD_END_TOKENS_STOP, LOOPCD_END_TOKENS_IGNORE };
enum { LOOPCD_ON, LOOPCD_OFF }; /* thinking, pipeline */

typedef struct {
    bool set;
    /* A choice or an integer; a range's first; for a list, 1 if it is "all"; the bytes of text. */
    uint64_t integer;
    uint64_t last; /* of a range */
    double real;
    void *data;  /* owned. Text: terminated. Texts: each terminated. List: ascending uint16_t */
    size_t size; /* bytes of `data`, terminators included */
} loopcd_value;

struct loopcd_options {
    loopcd_allocator allocator;
    loopcd_value values[LOOPCD_N_OPTIONS];
    struct {
        loopcd_executor_fn *run;
        void *user;
        size_t n_workers;
    } executor;
    struct {
        loopcd_progress_fn *report;
        void *user;
    } progress;
    struct {
        loopcd_logits_fn *edit;
        void *user;
    } hook;
};

/* Makes new options from `allocator`: a copy of `below` with all that is set in `above` laid over
 * it, callbacks included. Either may be NULL. */
int32_t loopcd_options_merge(const loopcd_options *below, const loopcd_options *above,
                             const loopcd_allocator *allocator, loopcd_options **out, char *error);

/* The option called `name`, or LOOPCD_N_OPTIONS. */
loopcd_option loopcd_option_find(const char *name);

/* Gives a value as loopcd_model_get does; one that is not set gives "" and NaN. Not for text. */
int32_t loopcd_option_spell(loopcd_option option, const loopcd_value *value, double *number,
                            char *text, size_t capacity, char *error);

#endif
