/* A round takes a list of rows through the prelude, some loops and their read-outs. A prompt, a
 * batch, answers that share a question and the pipeline's guesses are all just such lists. */
#ifndef LOOPCD_ENGINE_ROUND_H
#define LOOPCD_ENGINE_ROUND_H

#include "engine/pass.h"

/* Prompt rows in a round: enough to hide the fetching of weights, few enough to stay in cache. */
#define LOOPCD_ROUND_ROWS 192

/* The rows for the next round when `n_left` remain, so that no short one is left for last. */
static inline size_t loopcd_round_size(size_t n_left) {
    return loopcd_ceil_div(n_left, loopcd_max(1, loopcd_ceil_div(n_left, LOOPCD_ROUND_ROWS)));
}

/* What a round must have room for. */
typedef struct {
    size_t n_rows;
    size_t row_bytes; /* of all the rows that it is to hold itself */
    size_t n_floats;  /* for its user: logits and such */
} loopcd_room;

/* The last pass that ended. */
typedef struct {
    loopcd_stage stage;
    size_t n_rows;
    double seconds;
} loopcd_timing;

typedef struct {
    loopcd_pass pass;
    void *memory;
    loopcd_room room;
    bool grew; /* at its last reset, so its times include the first touch of memory */

    loopcd_row **rows; /* the rows of one history in the order of their positions */
    size_t n_rows;
    uint8_t *next_row;
    float *floats;

    /* The cursor. */
    size_t stride, loops_done;
    size_t next_read; /* counts rows within streams */
    bool in_pass;
    loopcd_timing timing;
} loopcd_round;

size_t loopcd_round_bytes(const loopcd_network *network, loopcd_room room);

/* Empties the round, and makes it at least as large as `room`. It starts out all zero. */
bool loopcd_round_reset(loopcd_round *round, const loopcd_network *network,
                        const loopcd_allocator *allocator, loopcd_room room);

/* Adds a row that lives elsewhere; or one that lives until the next reset. */
void loopcd_round_add(loopcd_round *round, loopcd_row *row);
loopcd_row *loopcd_round_add_new(loopcd_round *round, const loopcd_plan *plan,
                                 const loopcd_cache *caches, uint64_t branches, int32_t token,
                                 size_t position);

/* Each row will advance by `stride` loops, or to its last. It is then read out in each tap that it
 * has passed since its last round, and in stream 0 if it is finished or has logits there. */
void loopcd_round_start(loopcd_round *round, size_t stride);

typedef enum { LOOPCD_ROUND_GOES_ON, LOOPCD_PASS_ENDED, LOOPCD_ROUND_ENDED } loopcd_round_event;

/* Works for at most a layer, or until the deadline. A round may be dropped at any such point: its
 * rows are then as they were after its last pass. */
loopcd_round_event loopcd_round_run(loopcd_round *round, const loopcd_team *team, double deadline);

/* Roughly how much of the round is done, from 0 to 1. */
double loopcd_round_progress(const loopcd_round *round);

#endif
