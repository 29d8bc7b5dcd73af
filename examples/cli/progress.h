/* Progress of slow work, on standard error: a bar on a terminal, else a line now and then. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include "common.h"

/* `label` must live until the task ends. */
void progress_begin(const char *label);

/* Says which part of the task the next library call is. At first it is the whole. */
void progress_span(double from, double to);

/* A loopcd_progress_fn, which also passes Ctrl-C on to the library. */
int32_t progress_report(void *user, double fraction);

void progress_end(void);

#endif
