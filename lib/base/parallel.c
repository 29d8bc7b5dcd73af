#include "base/os.h"

#include "base/parallel.h"
#include "base/system.h"
#include "base/wait.h"

#include <math.h>

#if defined(_OPENMP) && !defined(_WIN32)
#include <pthread.h>

/* GNU OpenMP hangs in a child of a process that has used it, so a child works alone. */
static bool in_forked_child;

static void note_fork(void) {
    in_forked_child = true;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}
#elif defined(_OPENMP)
static const bool in_forked_child = false;
#endif

size_t loopcd_builtin_workers(void) {
#ifdef _OPENMP
    if (!in_forked_child)
        return loopcd_cpu_count();
#endif
    return 1;
}

static size_t share_start(const loopcd_job *job, size_t share) {
    return job->n_tiles * share / job->n_shares;
}

void loopcd_job_start(loopcd_job *job, size_t n_workers, loopcd_tile_fn *run, void *argument,
                      size_t n_tiles) {
    job->run = run;
    job->argument = argument;
    job->n_tiles = n_tiles;
    job->errand = NULL;
    job->n_shares = loopcd_min(loopcd_min(n_workers, n_tiles), LOOPCD_MAX_SHARES);
    for (size_t share = 0; share < job->n_shares; share++)
        loopcd_counter_init(&job->shares[share].next, (long)share_start(job, share));
}

/* A claim waits for the last tile's stores, so without a deadline it takes several tiles, and fewer
 * as the share runs out. Returns whether there is time for more. */
static bool work_on_share(loopcd_job *job, size_t share, size_t worker) {
    loopcd_counter *next = &job->shares[share].next;
    const size_t end = share_start(job, share + 1);
    const bool timed = job->deadline < INFINITY;
    for (size_t tile = (size_t)loopcd_counter_get(next); tile < end;) {
        const size_t n = timed ? 1 : 1 + (end - tile) / 4;
        tile = (size_t)loopcd_counter_add(next, (long)n);
        for (const size_t stop = loopcd_min(tile + n, end); tile < stop; tile++) {
            job->run(job->argument, tile, worker);
            if (timed && loopcd_now() >= job->deadline)
                return false;
        }
    }
    return true;
}

static void work_on_job(void *argument, size_t worker) {
    loopcd_job *job = argument;
    for (size_t i = 0; i < job->n_shares; i++)
        if (!work_on_share(job, (worker + i) % job->n_shares, worker))
            return;
}

static void run_errand(loopcd_job *job) {
    if (job->errand) {
        job->errand(job->argument);
        job->errand = NULL;
    }
}

/* `state` counts the workers inside a job, plus CREW_TICK for each opening and closing of one. */
#define CREW_TICK (2 * LOOPCD_MAX_WORKERS)

struct loopcd_crew {
    loopcd_counter state, dismissed;
    loopcd_job *job;
};

static void share_with_crew(struct loopcd_crew *crew, loopcd_job *job) {
    crew->job = job;
    loopcd_counter_add(&crew->state, CREW_TICK);
    run_errand(job);
    work_on_job(job, 0);
    loopcd_counter_add(&crew->state, CREW_TICK);
    for (loopcd_wait wait = {0}; loopcd_counter_get(&crew->state) & (CREW_TICK - 1);)
        loopcd_wait_a_little(&wait);
}

#ifdef _OPENMP
static void stand_by(struct loopcd_crew *crew, size_t worker) {
    long served = 0;
    for (loopcd_wait wait = {0}; !loopcd_counter_get(&crew->dismissed);) {
        const long tick = loopcd_counter_get(&crew->state) & ~(long)(CREW_TICK - 1);
        if (!(tick & CREW_TICK) || tick == served) {
            loopcd_wait_a_little(&wait);
            continue;
        }
        served = loopcd_counter_add(&crew->state, 1) & ~(long)(CREW_TICK - 1);
        if (served & CREW_TICK)
            work_on_job(crew->job, worker);
        loopcd_counter_add(&crew->state, -1);
        wait = (loopcd_wait){0};
    }
}
#endif

int32_t loopcd_team_gather(loopcd_team *team, int32_t (*lead)(void *argument), void *argument) {
#ifdef _OPENMP
    if (team->n_workers > 1 && !team->executor && !team->crew && !in_forked_child) {
        struct loopcd_crew crew = {.job = NULL};
        const int n_workers = (int)team->n_workers;
        int32_t result = LOOPCD_OK;
        int worker;
        team->crew = &crew;
        /* The first turn goes to this thread, so it also comes first if OpenMP gives no others. */
#pragma omp parallel for num_threads(n_workers) schedule(static, 1)
        for (worker = 0; worker < n_workers; worker++) {
            if (worker > 0) {
                stand_by(&crew, (size_t)worker);
            } else {
                result = lead(argument);
                loopcd_counter_add(&crew.dismissed, 1);
            }
        }
        team->crew = NULL;
        return result;
    }
#else
    (void)team;
#endif
    return lead(argument);
}

bool loopcd_job_run(loopcd_job *job, const loopcd_team *team, double deadline) {
    job->deadline = deadline;
    if (job->n_shares > 1 && team->crew) {
        share_with_crew(team->crew, job);
    } else {
        run_errand(job);
        if (job->n_shares > 1 && team->executor)
            team->executor(team->user, work_on_job, job, loopcd_min(team->n_workers, job->n_tiles));
        else
            work_on_job(job, 0);
    }
    for (size_t share = 0; deadline < INFINITY && share < job->n_shares; share++)
        if ((size_t)loopcd_counter_get(&job->shares[share].next) < share_start(job, share + 1))
            return false;
    return true;
}

void loopcd_parallel_for(const loopcd_team *team, loopcd_tile_fn *run, void *argument,
                         size_t n_tiles) {
    loopcd_job job;
    loopcd_job_start(&job, team->n_workers, run, argument, n_tiles);
    loopcd_job_run(&job, team, INFINITY);
}
