#include "contrast/filter.h"

#include "contrast/sweep.h"

enum { SELECT_BUCKETS = 1024 };

/* Copies the logits that reach `least` to `out`, which may be `logits`. Returns how many. */
static size_t gather_logits(const loopcd_scans *scans, const float *logits, size_t n, float least,
                            float *out) {
    float spare[LOOPCD_SWEEP];
    size_t count = 0;
    for (size_t at = 0; (at = scans->find(logits, at, n, least)) < n; at += LOOPCD_SWEEP) {
        const float *block = loopcd_sweep_read(logits, at, n, spare);
        for (size_t j = 0; j < LOOPCD_SWEEP; j++) {
            const float z = block[j];
            out[count] = z;
            count += z >= least;
        }
    }
    return count;
}

/* The largest of `values`, which lie from `low` to `high`, such that those that reach it weigh
 * `goal` or more; the least if there is none. Without `weights` each weighs 1. Each round spreads
 * the values over buckets and keeps only the bucket in which the goal is reached. */
static float select_logit(float *values, float *weights, size_t count, float low, float high,
                          double goal) {
    while (low < high) {
        double buckets[SELECT_BUCKETS] = {0};
        const double top = high, scale = (SELECT_BUCKETS - 0.5) / (top - low);
        for (size_t i = 0; i < count; i++)
            buckets[(int32_t)((top - values[i]) * scale)] += weights ? weights[i] : 1;
        int32_t chosen = 0, last = SELECT_BUCKETS - 1;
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

/* The k-th largest of the logits that reach `least`, or `least` if they are fewer. */
static float kth_logit(const loopcd_scans *scans, const float *logits, size_t n, size_t k,
                       float least, float peak, float *scratch) {
    const size_t count = gather_logits(scans, logits, n, least, scratch);
    return count < k ? least : select_logit(scratch, NULL, count, least, peak, (double)k);
}

static float top_k_cut(const loopcd_scans *scans, const float *logits, size_t n_vocab, size_t k,
                       float peak, float *scratch) {
    /* The k-th of a prefix bounds the k-th of all. At this length, the prefix and what passes its
     * bound are about equally long. */
    const size_t prefix = loopcd_min((size_t)sqrt((double)k * (double)n_vocab), n_vocab);
    const float bound = kth_logit(scans, logits, prefix, k, -FLT_MAX, peak, scratch);
    return kth_logit(scans, logits, n_vocab, k, bound, peak, scratch);
}

static float top_p_cut(const loopcd_scans *scans, const loopcd_sampler *sampler,
                       const float *logits, size_t n, float peak, float *values, float *weights) {
    const float temperature = sampler->temperature;
    const double total = scans->mass(logits, n, peak, temperature, NULL);
    /* All the tokens that are lighter than this cannot make up the part that is dropped. */
    const double light = (1.0 - sampler->top_p) * total / (double)(n + 1);
    const float least = loopcd_sweep_floor(peak + temperature * log(light));
    const size_t count = gather_logits(scans, logits, n, least, values);
    scans->mass(values, count, peak, temperature, weights);
    return select_logit(values, weights, count, least, peak, sampler->top_p * total);
}

float loopcd_filter_cut(const loopcd_scans *scans, const loopcd_sampler *sampler,
                        const float *logits, size_t n_vocab, float peak, float *scratch) {
    const bool by_count = sampler->top_k > 0 && sampler->top_k < n_vocab;
    float cut =
        by_count ? top_k_cut(scans, logits, n_vocab, sampler->top_k, peak, scratch) : -FLT_MAX;
    if (sampler->top_p < 1) {
        const size_t n = by_count ? gather_logits(scans, logits, n_vocab, cut, scratch) : n_vocab;
        float *weights = scratch + n_vocab + 1; /* gathering writes one past what it keeps */
        cut = top_p_cut(scans, sampler, by_count ? scratch : logits, n, peak, scratch, weights);
    }
    if (sampler->min_p > 0) {
        const double gap = sampler->temperature * log((double)sampler->min_p);
        const float likely = loopcd_sweep_floor(peak + gap);
        cut = likely > cut ? likely : cut;
    }
    return cut;
}
