/* Prints the seconds that any loader needs: to map files, read each of their cache lines, and take
 * BYTES of fresh memory from the system and write to each line of that.
 *
 *     plain_load THREADS BYTES FILE... */
#include "base/file.h"
#include "base/parallel.h"
#include "base/system.h"

#include <stdio.h>
#include <stdlib.h>

enum { LINE = 64, TILE = 2 << 20 };

typedef struct {
    loopcd_bytes from;
    uint8_t *to; /* NULL to read instead */
    loopcd_counter sink;
} sweep;

static void sweep_tile(void *argument, size_t tile, size_t worker) {
    sweep *job = argument;
    long sum = (long)worker;
    for (size_t at = tile * TILE; at < loopcd_min((tile + 1) * TILE, job->from.size); at += LINE) {
        __builtin_prefetch(job->from.data + at + 4096);
        if (job->to)
            job->to[at] = 1;
        else
            sum += job->from.data[at];
    }
    loopcd_counter_add(&job->sink, sum);
}

static loopcd_team team;

static void run_sweep(loopcd_bytes from, uint8_t *to) {
    sweep job = {.from = from, .to = to};
    loopcd_parallel_for(&team, sweep_tile, &job, loopcd_ceil_div(from.size, TILE));
}

static int32_t load(void *argument) {
    char **words = argument;
    const loopcd_allocator system = {NULL, NULL, NULL};
    const size_t size = strtoull(*words++, NULL, 10);
    uint8_t *memory = loopcd_alloc(&system, size, 1);
    if (!memory)
        return LOOPCD_OUT_OF_MEMORY;
    run_sweep((loopcd_bytes){memory, size}, memory);
    for (; *words; words++) {
        loopcd_path_kind kind;
        loopcd_bytes file;
        LOOPCD_TRY(loopcd_file_map(*words, &system, &kind, &file, NULL));
        if (kind != LOOPCD_PATH_FILE)
            return LOOPCD_IO;
        run_sweep(file, NULL);
    }
    return LOOPCD_OK;
}

int main(int argc, char **argv) {
    team.n_workers = argc > 3 ? strtoul(argv[1], NULL, 10) : 0;
    if (team.n_workers < 1 || team.n_workers > LOOPCD_MAX_WORKERS) {
        fputs("usage: plain_load THREADS BYTES FILE...\n", stderr);
        return 2;
    }
    const double start = loopcd_now();
    if (loopcd_team_gather(&team, load, argv + 2) != LOOPCD_OK) {
        fputs("plain_load: cannot map a file, or out of memory\n", stderr);
        return 1;
    }
    printf("%g\n", loopcd_now() - start);
    return 0;
}
