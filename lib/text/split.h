/* Pre-tokenizers: each cuts text into words as one publisher's regular expression does, but in
 * linear time. pipeline.c holds the expressions. */
#ifndef LOOPCD_TEXT_SPLIT_H
#define LOOPCD_TEXT_SPLIT_H

#include "base/common.h"

/* A place in valid UTF-8. Start from {first, end, first}. */
typedef struct {
    const uint8_t *at, *end;
    const uint8_t *digits_end; /* of the last run of digits seen, which is then not read again */
} loopcd_splitter;

/* Returns the end of the word that begins at `at`, which is before `end`; or `at` itself, if the
 * character there is discarded. The caller moves `at`. */
typedef const uint8_t *loopcd_split_fn(loopcd_splitter *text);

/* Packed models store these numbers, so a new one goes last. */
typedef enum {
    LOOPCD_SPLIT_SMOLLM,
    LOOPCD_SPLIT_QWEN,
    LOOPCD_SPLIT_PARCAE,
    LOOPCD_SPLIT_HUGINN,
    LOOPCD_N_SPLITS
} loopcd_split_kind;

extern loopcd_split_fn *const loopcd_splits[LOOPCD_N_SPLITS];

#endif
