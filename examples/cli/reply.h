/* Generating replies: collecting them, showing one as it comes, and timing them. */
#ifndef CLI_REPLY_H
#define CLI_REPLY_H

#include "common.h"

typedef struct {
    token_list tokens;
    text_buffer text;   /* everything, reasoning and its markers included */
    text_buffer answer; /* what is not reasoning */
    size_t *ends;       /* where each token's part of `text` ends */
    size_t ends_capacity;
    bool reasoned;
    int32_t stop;
} sample;

typedef enum {
    SHOW_NOTHING,
    SHOW_BYTES,     /* for a program: the text as it is */
    SHOW_FOR_PERSON /* the reasoning set apart, and control characters spelled out */
} reply_display;

typedef struct {
    sample *samples;
    size_t n_samples;
    size_t n_read;         /* prompt tokens that were not in the cache */
    double prompt_seconds; /* up to the first token */
    double decode_seconds; /* from then on */
    int32_t status;
    char error[LOOPCD_ERROR_MAX];
} reply;

/* Only a single sample can be shown. The caller looks at `status`. */
reply generate_reply(loopcd_session *session, const int32_t *prompt, size_t n_prompt,
                     size_t n_samples, reply_display display);
void free_reply(reply *reply);

const char *stop_name(int32_t stop);

/* The closing line, on standard error. */
void report_reply(const reply *reply, const loopcd_model *model);

#endif
