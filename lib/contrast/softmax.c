#include "contrast/softmax.h"

#include "contrast/sweep.h"

size_t loopcd_rank(loopcd_candidate *best, size_t count, size_t most, loopcd_candidate candidate) {
    if (count == most && candidate.score <= best[most - 1].score)
        return count;
    count += count < most;
    size_t place = count - 1;
    for (; place > 0 && best[place - 1].score < candidate.score; place--)
        best[place] = best[place - 1];
    best[place] = candidate;
    return count;
}

size_t loopcd_top(const loopcd_scans *scans, const float *logits, size_t n_vocab,
                  loopcd_candidate *out, size_t most) {
    float spare[LOOPCD_SWEEP], bar = -FLT_MAX;
    size_t count = 0;
    for (size_t at = 0; most > 0 && (at = scans->find(logits, at, n_vocab, bar)) < n_vocab;
         at += LOOPCD_SWEEP) {
        const float *z = loopcd_sweep_read(logits, at, n_vocab, spare);
        for (size_t j = 0; j < LOOPCD_SWEEP; j++) {
            if (z[j] < bar)
                continue;
            if (!(z[j] < INFINITY))
                return 0;
            count = loopcd_rank(out, count, most, (loopcd_candidate){(int32_t)(at + j), z[j]});
            if (count == most)
                bar = out[most - 1].score;
        }
    }
    return count;
}

double loopcd_log_sum_exp(const loopcd_scans *scans, const float *logits, size_t n_vocab) {
    loopcd_candidate peak;
    if (loopcd_top(scans, logits, n_vocab, &peak, 1) == 0)
        return NAN;
    return peak.score + log(scans->mass(logits, n_vocab, peak.score, 1, NULL));
}
