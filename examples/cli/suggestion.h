/* The name that a misspelt word was probably meant to be. */
#ifndef CLI_SUGGESTION_H
#define CLI_SUGGESTION_H

#include "common.h"

/* Start from {typed, size}. */
typedef struct {
    const char *typed;
    size_t size;
    const char *name; /* the closest so far, or NULL if none is close */
    size_t n_edits;
} suggestion;

void consider_name(suggestion *best, const char *name);

#endif
