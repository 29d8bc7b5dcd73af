/* Filters, draws and start noise, against sorting and statistics in double precision. */
#include "check.h"
#include "contrast/filter.h"
#include "contrast/noise.h"
#include "kernels/kernels.h"
#include "random.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 5000 };
static float logits[MOST], scratch[3 * MOST];
static const loopcd_scans *scans; /* the widest that this CPU runs */

static int descending(const void *a, const void *b) {
    const float x = *(const float *)a, y = *(const float *)b;
    return (x < y) - (x > y);
}

/* The least logit that is kept, with the thresholds of top-p and min-p eased by `ease`. */
static float sorted_cut(const loopcd_sampler *sampler, size_t n, double ease) {
    static float sorted[MOST];
    static double weights[MOST];
    memcpy(sorted, logits, n * sizeof(float));
    qsort(sorted, n, sizeof(float), descending);
    const size_t k = sampler->top_k > 0 && sampler->top_k < n ? sampler->top_k : n;
    double total = 0, above = 0;
    size_t n_top = 0, last = 0;
    for (; n_top < n && sorted[n_top] >= sorted[k - 1] && !isinf(sorted[n_top]); n_top++) {
        weights[n_top] = exp(((double)sorted[n_top] - sorted[0]) / sampler->temperature);
        total += weights[n_top];
    }
    for (; last + 1 < n_top; last++) {
        above += weights[last];
        if ((sampler->top_p < 1 && above >= (sampler->top_p + ease) * total) ||
            weights[last + 1] < sampler->min_p * (1 - ease))
            break;
    }
    return sorted[last];
}

static void make_logits(uint64_t *state, size_t n) {
    const size_t shape = random_below(state, 6);
    for (size_t i = 0; i < n; i++) {
        const float z = 2 * random_bell(state);
        const float shapes[] = {z, floorf(z), 1e-3F * z + 1, 0.01F * (float)i, z * z * z, 0};
        logits[i] = i > 0 && random_below(state, 10) == 0 ? -INFINITY : shapes[shape];
    }
    if (n > 1 && random_below(state, 4) == 0)
        logits[n - 1] = -3e38F; /* a mask as some hosts write it */
}

static void filters_match_sorting(void) {
    static const float temperatures[] = {0.1F, 0.7F, 1, 5};
    static const float shares[] = {1, 1, 0, 0.3F, 0.7F, 0.95F, 0.9999F};
    uint64_t state = 1;
    for (int trial = 0; trial < 400; trial++) {
        const size_t n = 1 + random_below(&state, trial % 4 ? 200 : MOST);
        make_logits(&state, n);
        loopcd_sampler sampler = {.temperature = temperatures[trial / 4 % 4]};
        sampler.top_k = random_below(&state, 2) ? 0 : random_below(&state, n + 2);
        sampler.top_p = shares[random_below(&state, LOOPCD_COUNT(shares))];
        sampler.min_p = random_below(&state, 3) ? 0 : 0.05F;
        float *tight = malloc(loopcd_draw_scratch(n) * sizeof *tight);
        const loopcd_cut cut = loopcd_filter_cut(scans, &sampler, logits, n, tight);
        const float surely_kept = sorted_cut(&sampler, n, -1e-6);
        const float perhaps_kept = sorted_cut(&sampler, n, 1e-6);
        CHECKF(cut.least <= surely_kept, "trial %d: %g is dropped", trial, surely_kept);
        for (size_t i = 0; i < n; i++) {
            const bool marked = !cut.blocks || cut.blocks[i / LOOPCD_SWEEP];
            CHECKF(logits[i] < cut.least || (marked && logits[i] >= perhaps_kept), "trial %d: %g",
                   trial, logits[i]);
        }
        free(tight);
    }
}

/* Pearson's test, five deviations out. Each draw has the next position, or else the next seed. */
static void check_frequencies(loopcd_sampler sampler, size_t n, bool by_seed) {
    enum { DRAWS = 20000 };
    static int counts[MOST];
    memset(counts, 0, sizeof counts);
    for (size_t draw = 0; draw < DRAWS; draw++) {
        loopcd_candidate winner;
        sampler.seed += by_seed;
        REQUIRE(loopcd_draw(scans, &sampler, logits, n, by_seed ? 7 : draw, scratch, &winner, 1) ==
                1);
        counts[winner.token]++;
    }
    const float cut = sorted_cut(&sampler, n, 0);
    double total = 0, statistic = 0, freedom = -1;
    for (size_t i = 0; i < n; i++)
        total += logits[i] >= cut ? exp((double)logits[i] / sampler.temperature) : 0;
    for (size_t i = 0; i < n; i++) {
        if (logits[i] < cut) {
            CHECK(counts[i] == 0);
            continue;
        }
        const double expected = DRAWS * exp((double)logits[i] / sampler.temperature) / total;
        statistic += (counts[i] - expected) * (counts[i] - expected) / expected;
        freedom++;
    }
    CHECKF(fabs(statistic - freedom) < 5 * sqrt(2 * freedom), "%g for %g", statistic, freedom);
}

static void draws_follow_the_filtered_distribution(void) {
    uint64_t state = 2;
    random_fill(&state, logits, 150, 1);
    logits[5] = -INFINITY;
    logits[149] = 3;
    check_frequencies((loopcd_sampler){.temperature = 1, .top_p = 1}, 150, false);
    check_frequencies((loopcd_sampler){.temperature = 2, .top_p = 0.7F}, 150, true);
    check_frequencies((loopcd_sampler){0.6F, 40, 0.95F, 0.02F, UINT64_MAX - 9}, 150, true);
    check_frequencies((loopcd_sampler){.temperature = 1, .top_p = 1}, 5, false);
}

/* Asking for every token turns off all skipping. A token's noise is its own, whatever the rest. */
static void skipping_changes_no_draw(void) {
    enum { N = 700 };
    static loopcd_candidate all[N];
    uint64_t state = 3;
    for (size_t position = 0; position < 100; position++) {
        const loopcd_sampler sampler = {position % 2 ? 0.3F : 1.5F, 0, 1, 0, 11};
        loopcd_candidate few[3];
        make_logits(&state, N);
        REQUIRE(loopcd_draw(scans, &sampler, logits, N, position, scratch, all, N) > 3);
        for (size_t most = 1; most <= 3; most++) {
            REQUIRE(loopcd_draw(scans, &sampler, logits, N, position, scratch, few, most) == most);
            for (size_t i = 0; i < most; i++)
                CHECK(few[i].token == all[i].token && few[i].score == all[i].score);
        }
        logits[all[0].token] = -INFINITY;
        REQUIRE(loopcd_draw(scans, &sampler, logits, N, position, scratch, few, 1) == 1);
        CHECK(few[0].token == all[1].token && few[0].score == all[1].score);
    }
}

static void extremes_give_the_best_token_or_none(void) {
    static const loopcd_sampler samplers[] = {{0, 0, 1, 0, 0},
                                              {1e-44F, 0, 0.5F, 0, 0},
                                              {9, 1, 1, 0, 0},
                                              {9, 0, 0, 0, 0},
                                              {9, 0, 1, 1, 0}};
    const float good[] = {1, 2, -INFINITY, 1.5F};
    const float bad[][2] = {{1, NAN}, {INFINITY, 1}, {-INFINITY, -INFINITY}};
    for (size_t i = 0; i < LOOPCD_COUNT(samplers); i++) {
        loopcd_candidate winner;
        for (size_t position = 0; position < 20; position++)
            CHECK(loopcd_draw(scans, &samplers[i], good, 4, position, scratch, &winner, 1) == 1 &&
                  winner.token == 1);
        for (size_t b = 0; b < LOOPCD_COUNT(bad); b++)
            CHECK(loopcd_draw(scans, &samplers[i], bad[b], 2, 0, scratch, &winner, 1) == 0);
    }
}

static void start_noise_is_a_truncated_normal(void) {
    enum { WIDTH = 1001, POSITIONS = 400 };
    static float row[WIDTH], next_position[WIDTH], next_seed[WIDTH];
    double moments[5] = {0}, products[3] = {0}, within_one = 0, largest = 0;
    for (size_t position = 0; position < POSITIONS; position++) {
        loopcd_start_noise(row, WIDTH, 0.5F, 5, position);
        loopcd_start_noise(next_position, WIDTH, 1, 5, position + 1);
        loopcd_start_noise(next_seed, WIDTH, 1, 6, position);
        for (size_t i = 0; i < WIDTH; i++) {
            const double x = 2.0 * row[i];
            moments[1] += x;
            moments[2] += x * x;
            moments[4] += x * x * x * x;
            products[0] += x * 2 * row[(i + 1) % WIDTH];
            products[1] += x * next_position[i];
            products[2] += x * next_seed[i];
            within_one += fabs(x) < 1;
            largest = fmax(largest, fabs(x));
        }
    }
    /* Each bound is four standard errors. */
    const double n = WIDTH * POSITIONS, unit = 4 / sqrt(n), mass = erf(3 / sqrt(2));
    const double edge = 2 * exp(-4.5) / sqrt(2 * acos(-1)) / mass, variance = 1 - 3 * edge;
    CHECK(fabs(moments[1] / n) < unit);
    CHECK(fabs(moments[2] / n - variance) < 1.32 * unit);
    CHECK(fabs(moments[4] / n - (3 * variance - 27 * edge)) < 7.2 * unit);
    CHECK(fabs(within_one / n - erf(1 / sqrt(2)) / mass) < 0.47 * unit);
    CHECK(largest <= 3 && largest > 2.99);
    for (size_t i = 0; i < LOOPCD_COUNT(products); i++)
        CHECK(fabs(products[i] / n) < unit);

    loopcd_start_noise(row, 70, 1, 5, POSITIONS);
    for (size_t i = 0; i < 70; i++)
        CHECK(row[i] == next_position[i]);
}

int main(void) {
    scans = loopcd_scans_for(loopcd_kernels_at(0)->register_bits);
    RUN(filters_match_sorting);
    RUN(draws_follow_the_filtered_distribution);
    RUN(skipping_changes_no_draw);
    RUN(extremes_give_the_best_token_or_none);
    RUN(start_noise_is_a_truncated_normal);
    return check_finish();
}
