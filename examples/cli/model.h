/* Models, sessions and their facts, for callers to whom any failure is the end. */
#ifndef CLI_MODEL_H
#define CLI_MODEL_H

#include "common.h"

/* `require` for a call that opens `path`, with advice if there is nothing there. */
void require_opened(const char *path, int32_t status, const char *error);

/* Shows progress, and from then on Ctrl-C cancels library calls in place of ending the process. */
loopcd_model *open_model(const char *path, const loopcd_options *options);
loopcd_session *new_session(const loopcd_model *model, const loopcd_options *options);
const loopcd_tokenizer *tokenizer_of(const loopcd_model *model);

/* A fact or an option's value, as loopcd_model_get gives it. */
typedef struct {
    double number;
    char text[5120]; /* holds the longest list of taps */
} fact;

fact get_fact(const loopcd_model *model, const loopcd_options *options, const char *name);
double fact_number(const loopcd_model *model, const loopcd_options *options, const char *name);
bool fact_is(const loopcd_model *model, const loopcd_options *options, const char *name,
             const char *text);
double session_number(const loopcd_session *session, const char *name);

/* Whether guidance has the logits form, so that a step gives z_1. */
bool contrasts_logits(const loopcd_model *model, const loopcd_options *options);

/* How many positions' logits to ask for at once, if each has `floats`: full passes, in bounded
 * memory. */
size_t positions_per_call(size_t floats);

/* Whether --reference-layer taps the reference before the end of its loop. */
bool reference_is_inside_loop(const loopcd_model *model);

/* Appends "adaptive guidance (cap 0.5, reference loop 1)" or the like. */
void describe_guidance(text_buffer *out, const loopcd_model *model);

/* Appends "4 loops, int8, avx512, 2 threads" or the like. */
void describe_engine(text_buffer *out, const loopcd_model *model, const loopcd_options *options);

/* Prints both. */
void print_setup(FILE *out, const loopcd_model *model);

#endif
