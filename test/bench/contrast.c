/* Times the contrast and sampling functions beside a memcpy of the same logits. */
#include "contrast/guide.h"
#include "contrast/noise.h"
#include "contrast/sample.h"
#include "kernels/kernels.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { MOST_LOGITS = 151936, CALLS = 20, ROUNDS = 7 };
static float z_1[MOST_LOGITS], z_R[MOST_LOGITS], out[2 * MOST_LOGITS + LOOPCD_SWEEP];
static const loopcd_scans *scans; /* the widest that this CPU runs */

typedef enum { COPY, GUIDE, LOG_SUM_EXP, DRAW, NOISE } job_kind;
typedef struct {
    const char *name;
    job_kind kind;
    loopcd_rule rule;
    loopcd_sampler sampler;
} job;

static const job jobs[] = {
    {"memcpy", .kind = COPY},
    {"fixed", GUIDE, .rule = {.omega = 0.5F}},
    {"fixed, alpha", GUIDE, .rule = {.omega = 0.5F, .alpha = 0.1F}},
    {"adaptive", GUIDE, .rule = {.omega = 0.5F, .adaptive = true}},
    {"orthogonal", GUIDE, .rule = {.omega = 0.5F, .orthogonal = true}},
    {"log-sum-exp", .kind = LOG_SUM_EXP},
    {"greedy", DRAW, .sampler = {.top_p = 1}},
    {"temperature 1", DRAW, .sampler = {.temperature = 1, .top_p = 1}},
    {"top-p 0.7", DRAW, .sampler = {.temperature = 1, .top_p = 0.7F}},
    {"top-k 20, top-p 0.95", DRAW, .sampler = {.temperature = 0.6F, .top_k = 20, .top_p = 0.95F}},
    {"start noise", .kind = NOISE},
};

static void run(const job *work, size_t n, size_t position) {
    static void *(*volatile const copy)(void *, const void *, size_t) = memcpy;
    loopcd_candidate best[2];
    switch (work->kind) {
    case COPY:
        copy(out, z_R, n * sizeof(float));
        break;
    case GUIDE:
        loopcd_apply_rule(scans, &work->rule, out, z_1, z_R, n);
        break;
    case LOG_SUM_EXP:
        out[0] = (float)loopcd_log_sum_exp(scans, z_R, n);
        break;
    case DRAW:
        loopcd_draw(scans, &work->sampler, z_R, n, position, out, best, 2);
        break;
    case NOISE:
        loopcd_start_noise(out, n, 1, 0, position);
        break;
    }
}

static double nanoseconds_per_logit(const job *work, size_t n) {
    double best = INFINITY;
    for (size_t round = 0; round < ROUNDS; round++) {
        const clock_t start = clock();
        for (size_t call = 0; call < CALLS; call++)
            run(work, n, call);
        best = fmin(best, (double)(clock() - start) / CLOCKS_PER_SEC);
    }
    return best * 1e9 / CALLS / (double)n;
}

int main(void) {
    static const size_t sizes[] = {49152, MOST_LOGITS};
    scans = loopcd_scans_for(loopcd_kernels_at(0)->register_bits);
    for (int peaked = 0; peaked < 2; peaked++) {
        /* A trained model has a few likely tokens; random weights give none. */
        loopcd_start_noise(z_1, MOST_LOGITS, 2, 1, 0);
        loopcd_start_noise(z_R, MOST_LOGITS, 2, 2, 0);
        for (size_t i = 0; peaked && i < 30; i++)
            z_R[1500 * i + 7] = 18 - 0.4F * (float)(i * 7 % 30);
        for (size_t s = 0; s < LOOPCD_COUNT(sizes); s++) {
            printf("%zu logits, %s\n", sizes[s], peaked ? "peaked" : "flat");
            const double copy = nanoseconds_per_logit(&jobs[0], sizes[s]);
            for (size_t i = 0; i < LOOPCD_COUNT(jobs); i++) {
                const double time = i ? nanoseconds_per_logit(&jobs[i], sizes[s]) : copy;
                printf("  %-22s %6.2f ns a logit %6.1fx\n", jobs[i].name, time, time / copy);
            }
        }
    }
    return 0;
}
