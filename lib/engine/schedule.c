#include "engine/schedule.h"

#include <math.h>

/* What a count keeps from one token, or one pass, to the next. Because a bad record fades, plain
 * decoding tries guesses again now and then. */
#define RECORD_FADE 0.99f
#define COST_FADE 0.97

#define PRIOR_WEIGHT 2.0f /* observations that an assumption is worth */
#define BAND_WEIGHT 8.0f  /* tokens that the count over all bands is worth in one */
#define PRIOR_MISS 0.8f   /* the factor on miss_shape */
#define PRIOR_DRIFT 0.5f  /* in logits */
#define TIMING_NOISE 0.25 /* of a pass's squared time */
#define LEAST_GAIN 1.02   /* that guessing must promise over plain decoding */

/* How the chance of a wrong guess falls with depth, until a band has its own count. */
static float miss_shape(size_t loop, size_t loops) {
    return (1 - (float)loop / (float)loops) / sqrtf((float)loop);
}

void loopcd_record_token(loopcd_record *record, const loopcd_node *node, int32_t token) {
    float n_guesses = 0, wrong = 0, expected = 0;
    for (size_t i = 0; i < LOOPCD_DEPTH_BANDS; i++) {
        const loopcd_guess *guess = &node->guesses[i];
        if (guess->loop) {
            const float gap = node->guided[guess->first] - node->guided[guess->second];
            record->bands[i].seen++;
            record->bands[i].wrong += (float)(guess->first != token);
            record->bands[i].drift += fminf(fabsf(gap - guess->gap), 8); /* either may be masked */
            n_guesses++;
            wrong += (float)(guess->first != token);
            expected += miss_shape(guess->loop, node->row->plan->loops);
        }
        record->bands[i].seen *= RECORD_FADE;
        record->bands[i].wrong *= RECORD_FADE;
        record->bands[i].drift *= RECORD_FADE;
    }
    /* One token's guesses are right or wrong together, so they count as one. */
    record->wrong = (record->wrong + wrong / fmaxf(1, n_guesses)) * RECORD_FADE;
    record->expected = (record->expected + expected / fmaxf(1, n_guesses)) * RECORD_FADE;
}

void loopcd_record_copy(loopcd_record *record, size_t n_matched, bool right) {
    record->copies[n_matched].seen = record->copies[n_matched].seen * 0.95f + 1;
    record->copies[n_matched].right = record->copies[n_matched].right * 0.95f + (float)right;
}

float loopcd_record_copy_chance(const loopcd_record *record, size_t n_matched) {
    const float prior = 0.12f * (float)n_matched;
    return (record->copies[n_matched].right + PRIOR_WEIGHT * prior) /
           (record->copies[n_matched].seen + PRIOR_WEIGHT);
}

/* If the later loops add Gumbel noise to the scores, the winner follows their softmax. The gap
 * between two of them then moves by 2 ln 2 times its temperature, on average. */
void loopcd_record_chances(const loopcd_record *record, const loopcd_node *node, float *chances) {
    const size_t band = loopcd_depth_band(node->row->read_loop, node->row->plan->loops);
    const float drift = (record->bands[band].drift + PRIOR_DRIFT) / (record->bands[band].seen + 1);
    float total = 0;
    for (size_t i = 0; i < node->n_candidates; i++)
        total += chances[i] =
            expf((node->candidates[i].score - node->candidates[0].score) * 1.386f / drift);
    for (size_t i = 0; i < node->n_candidates; i++)
        chances[i] /= total;
}

void loopcd_demand_add(loopcd_demand *demand, const loopcd_tree *tree, const loopcd_record *record,
                       bool guesses) {
    const loopcd_shape *shape = &tree->network->shape;
    const size_t loops = tree->plan.loops;
    const float factor =
        (record->wrong + PRIOR_WEIGHT * PRIOR_MISS) / (record->expected + PRIOR_WEIGHT);
    for (size_t i = 0; i < LOOPCD_DEPTH_BANDS; i++) {
        const size_t loop = loopcd_max(1, (i + 1) * loops / LOOPCD_DEPTH_BANDS);
        const float prior = fminf(1, factor * miss_shape(loop, loops));
        const float miss =
            (record->bands[i].wrong + BAND_WEIGHT * prior) / (record->bands[i].seen + BAND_WEIGHT);
        /* Second guesses catch some misses, but few where most first guesses are wrong. */
        demand->misses[i] += guesses ? miss * (0.7f + 0.3f * miss) : 1;
    }
    const size_t page = loopcd_head_page_bytes(shape->head_width, tree->plan.exact_cache);
    demand->cache_bytes += (double)(page * shape->n_kv_heads) * (double)tree->length / LOOPCD_PAGE;
    demand->loops = loopcd_max(demand->loops, loops);
    demand->n_histories++;
}

void loopcd_costs_note(loopcd_costs *costs, loopcd_timing timing) {
    const double x = (double)timing.n_rows * (double)timing.n_rows;
    if (timing.stage == LOOPCD_CODA) {
        timing.seconds += costs->between_rounds;
        costs->between_rounds = 0;
    }
    double y = timing.seconds * timing.seconds;
    loopcd_cost_sums *sums = &costs->stages[timing.stage];
    /* Noise grows with the time, and an interruption only ever adds to it. */
    double weight = 1;
    if (sums->y > 0 && y > sums->y / sums->count) {
        y = fmin(y, 3 * sums->y / sums->count * fmax(1, sqrt(x * sums->count / sums->x)));
        weight = sums->y / sums->count / y;
    }
    sums->count = sums->count * COST_FADE + weight;
    sums->x = sums->x * COST_FADE + weight * x;
    sums->y = sums->y * COST_FADE + weight * y;
    sums->xx = sums->xx * COST_FADE + weight * x * x;
    sums->xy = sums->xy * COST_FADE + weight * x * y;
}

typedef struct {
    double fetch, row; /* both squared */
} pass_cost;

static double pass_seconds(pass_cost cost, double n_rows) {
    return sqrt(cost.fetch + cost.row * n_rows * n_rows);
}

/* From sizes alone, in the time that a byte takes to arrive. */
static pass_cost assume_cost(const loopcd_network *network, const loopcd_demand *demand,
                             loopcd_stage stage) {
    loopcd_load load = loopcd_stage_load(network, stage);
    if (stage == LOOPCD_CODA) {
        load.products += loopcd_head_load(network).products;
        load.bytes += loopcd_head_load(network).bytes;
    }
    const double row =
        network->kernels->row_cost * load.products *
            (network->format == LOOPCD_WEIGHTS_EXACT ? 4 : 1) +
        demand->cache_bytes / (double)demand->n_histories * (double)network->shape.n_layers[stage];
    return (pass_cost){load.bytes * load.bytes, row * row};
}

/* Moves the assumed slope as far as the spread of the row counts seen allows. */
static pass_cost fit_cost(const loopcd_cost_sums *sums, pass_cost assumed) {
    const double count = sums->count;
    const double x = sums->x / count, y = sums->y / count;
    if (!(assumed.row > 0 && y > 0))
        return (pass_cost){y, 0};
    const double slope = assumed.row * y / (assumed.fetch + assumed.row * x);
    /* Weights that stay in the CPU's cache make the slope many times the assumed one. */
    const double doubt = fmax(slope, y / x / 4);
    const double firmness = pow(TIMING_NOISE * y / doubt, 2);
    const double fitted =
        (sums->xy - count * x * y + firmness * slope) / (sums->xx - count * x * x + firmness);
    const double row = fmin(y / x, fmax(slope / 4, fitted));
    return (pass_cost){fmax(0, y - row * x), row};
}

typedef struct {
    pass_cost stages[LOOPCD_N_STAGES];
    double n_histories;
} round_cost;

/* Each history has `width` rows, of which `n_new` enter; one more read-out is for a reference. */
static double round_seconds(const round_cost *cost, size_t stride, double width, double n_new) {
    return pass_seconds(cost->stages[LOOPCD_PRELUDE], cost->n_histories * n_new) +
           pass_seconds(cost->stages[LOOPCD_CORE], cost->n_histories * width) * (double)stride +
           pass_seconds(cost->stages[LOOPCD_CODA], cost->n_histories * (width + n_new));
}

loopcd_pace loopcd_choose_pace(const loopcd_costs *costs, const loopcd_network *network,
                               const loopcd_demand *demand) {
    round_cost cost = {.n_histories = (double)demand->n_histories};
    for (loopcd_stage stage = 0; stage < LOOPCD_N_STAGES; stage++) {
        cost.stages[stage] = assume_cost(network, demand, stage);
        if (costs->stages[LOOPCD_CODA].count > 0 && costs->stages[stage].count > 0)
            cost.stages[stage] = fit_cost(&costs->stages[stage], cost.stages[stage]);
    }

    const size_t loops = demand->loops;
    size_t best_stride = loops;
    double best = round_seconds(&cost, loops, 1, 1) / LEAST_GAIN, best_width = 1;
    for (size_t depth = 2; depth <= loopcd_min(loops, LOOPCD_MAX_DEPTH); depth++) {
        const size_t stride = loopcd_ceil_div(loops, depth);
        /* A token takes a round, and another for each round in which its guess is still wrong; the
         * rows behind a wrong guess are wasted. */
        double n_rounds = 1, n_rows = 1;
        for (size_t j = 1; j * stride < loops; j++) {
            const double miss =
                demand->misses[loopcd_depth_band(j * stride, loops)] / cost.n_histories;
            n_rounds += miss;
            n_rows += 1 + miss * (double)j;
        }
        const double seconds = n_rounds * round_seconds(&cost, stride, n_rows / n_rounds, 1);
        if (seconds < best) {
            best = seconds;
            best_stride = stride;
            best_width = n_rows / n_rounds;
        }
    }

    /* A right guess saves a round, and a row costs a share of one. A second choice needs successors
     * too before it is known to be right. */
    const size_t depth = loopcd_ceil_div(loops, best_stride);
    const double n_rows_risked = depth > 1 ? (double)loopcd_min(depth - 1, 3) : 2;
    const double wider = round_seconds(&cost, best_stride, best_width + 4, 3);
    const double share = (wider / round_seconds(&cost, best_stride, best_width, 1) - 1) / 4;
    return (loopcd_pace){best_stride, (float)share, (float)fmax(0.1, share * n_rows_risked)};
}
