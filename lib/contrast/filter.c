#include "contrast/filter.h"

#include "contrast/sweep.h"

enum { LEAST_BUCKETS = 16, MOST_BUCKETS = 1024 };

/* Copies the logits that reach `least` to `out`, which may be `logits`, and returns how many. Marks
 * the blocks that they came from, unless `blocks` is NULL. */
static size_t gather_logits(const loopcd_scans *scans, const float *logits, size_t n, float least,
                            float *out, uint8_t *blocks) {
    float spare[LOOPCD_SWEEP];
    size_t count = 0;
    for (size_t at = 0; (at = scans->find(logits, at, n, least)) < n; at += LOOPCD_SWEEP) {
        const float *block = loopcd_sweep_read(logits, at, n, spare);
        for (size_t j = 0; j < LOOPCD_SWEEP; j++) {
            const float z = block[j];
            out[count] = z;
            count += z >= least;
        }
        if (blocks)
            blocks[at / LOOPCD_SWEEP] = 1;
    }
    return count;
}

/* The largest of `values`, which lie from `low` to `high`, such that those that reach it weigh
 * `goal` or more; the least if there is none. Without `weights` each weighs 1. Each round spreads
 * the values over buckets and keeps only the bucket in which the goal is reached. */
static float select_logit(float *values, float *weights, size_t count, float low, float high,
                          double goal) {
    while (low < high) {
        double buckets[MOST_BUCKETS];
        const size_t n_buckets = loopcd_min(count + LEAST_BUCKETS, MOST_BUCKETS);
        const double top = high, scale = ((double)n_buckets - 0.5) / (top - low);
        memset(buckets, 0, n_buckets * sizeof *buckets);
        for (size_t i = 0; i < count; i++)
            buckets[(int32_t)((top - values[i]) * scale)] += weights ? weights[i] : 1;
        int32_t chosen = 0, last = (int32_t)n_buckets - 1;
        while (last > 0 && buckets[last] == 0)
            last--;
        for (; chosen < last && (buckets[chosen] < goal || buckets[chosen] == 0); chosen++)
            goal -= buckets[chosen];

        size_t n_kept = 0;
        low = FLT_MAX;
        high = -FLT_MAX;
        for (size_t i = 0; i < count; i++) {
            if ((int32_t)((top - values[i]) * scale) != chosen)
                continue;
            low = values[i] < low ? values[i] : low;
            high = values[i] > high ? values[i] : high;
            if (weights)
                weights[n_kept] = weights[i];
            values[n_kept++] = values[i];
        }
        count = n_kept;
    }
    return high;
}

/* The k-th largest of finite `values` from `low` to `high`, or `low` if they are fewer. */
static float kth_logit(const float *values, size_t count, size_t k, float low, float high,
                       float *scratch) {
    memmove(scratch, values, count * sizeof *values);
    return count < k ? low : select_logit(scratch, NULL, count, low, high, (double)k);
}

static float top_p_cut(const loopcd_scans *scans, const loopcd_sampler *sampler,
                       const float *logits, size_t n, float peak, float *values, float *weights) {
    const float temperature = sampler->temperature;
    const double total = scans->mass(logits, n, peak, temperature, NULL);
    /* All the tokens that are lighter than this cannot make up the part that is dropped. */
    const double light = (1.0 - sampler->top_p) * total / (double)(n + 1);
    const float least = loopcd_sweep_floor(peak + temperature * log(light));
    const size_t count = gather_logits(scans, logits, n, least, values, NULL);
    scans->mass(values, count, peak, temperature, weights);
    return select_logit(values, weights, count, least, peak, sampler->top_p * total);
}

loopcd_cut loopcd_filter_cut(const loopcd_scans *scans, const loopcd_sampler *sampler,
                             const float *logits, size_t n_vocab, float *scratch) {
    const size_t k = sampler->top_k < n_vocab ? sampler->top_k : 0;
    const size_t n_peaks = loopcd_round_up(loopcd_max(1, 2 * k), LOOPCD_SWEEP);
    const float peak = scans->peaks(logits, n_vocab, scratch, n_peaks);
    if (!isfinite(peak))
        return (loopcd_cut){NAN, NULL};
    float *const second = scratch + n_vocab + 1; /* gathering writes one past what it keeps */
    float cut = -FLT_MAX;
    size_t n = n_vocab;
    uint8_t *blocks = NULL;
    if (k > 0) {
        blocks = memset(scratch + loopcd_draw_marks_at(n_vocab), 0,
                        loopcd_ceil_div(n_vocab, LOOPCD_SWEEP));
        /* The k-th of the peaks bounds the k-th of all, and few more than k logits reach it. */
        n = gather_logits(scans, scratch, n_peaks, cut, scratch, NULL);
        cut = kth_logit(scratch, n, k, cut, peak, scratch);
        n = gather_logits(scans, logits, n_vocab, cut, scratch, blocks);
        cut = kth_logit(scratch, n, k, cut, peak, second);
    }
    if (sampler->top_p < 1) {
        if (k > 0)
            n = gather_logits(scans, scratch, n, cut, scratch, NULL);
        cut = top_p_cut(scans, sampler, k > 0 ? scratch : logits, n, peak, scratch, second);
    }
    if (sampler->min_p > 0) {
        const double gap = sampler->temperature * log((double)sampler->min_p);
        const float likely = loopcd_sweep_floor(peak + gap);
        cut = likely > cut ? likely : cut;
    }
    return (loopcd_cut){cut, blocks};
}
