/* The one parallel loop: served by the host's executor, else by OpenMP, else by the caller. */
#ifndef LOOPCD_BASE_PARALLEL_H
#define LOOPCD_BASE_PARALLEL_H

#include "base/atomic.h"

#define LOOPCD_MAX_WORKERS 256

typedef struct {
    size_t n_workers;
    loopcd_executor_fn *executor; /* may be NULL */
    void *user;
    struct loopcd_crew *crew; /* inside loopcd_team_gather */
} loopcd_team;

/* `worker` is below the team's n_workers, and no two running tiles share one. */
typedef void loopcd_tile_fn(void *argument, size_t tile, size_t worker);

#define LOOPCD_MAX_SHARES 64

/* Each worker takes tiles in order from a share of its own, so that its reads are sequential, and
 * then from the others' shares. */
typedef struct {
    loopcd_tile_fn *run;
    void *argument;
    size_t n_tiles, n_shares;
    double deadline;
    /* If set, the next run first calls this on the calling thread, while OpenMP's others begin. */
    void (*errand)(void *argument);
    struct {
        loopcd_counter next;
        char own_cache_line[64 - sizeof(loopcd_counter)];
    } shares[LOOPCD_MAX_SHARES];
} loopcd_job;

/* The workers that OpenMP can give: 1 if it is not built in. */
size_t loopcd_builtin_workers(void);

/* Calls `lead` on this thread, and returns its result. OpenMP's threads stand by meanwhile for the
 * jobs that it runs, and a job waits only for those that came. A parallel region for each job would
 * wait for all of them, a thousand times a token, and crawl whenever one lost its CPU. */
int32_t loopcd_team_gather(loopcd_team *team, int32_t (*lead)(void *argument), void *argument);

void loopcd_job_start(loopcd_job *job, size_t n_workers, loopcd_tile_fn *run, void *argument,
                      size_t n_tiles);

/* Runs one tile at least, and stops at `deadline` on loopcd_now's clock, which may be INFINITY.
 * Returns whether all are done; if not, a later call goes on from there. */
bool loopcd_job_run(loopcd_job *job, const loopcd_team *team, double deadline);

/* Runs a whole job. */
void loopcd_parallel_for(const loopcd_team *team, loopcd_tile_fn *run, void *argument,
                         size_t n_tiles);

#endif
