#include "prompt_scorer.hpp"

#include <algorithm>
#include <cmath>

namespace {

// Other requests wait for a step, and its logits take memory. Fewer rows would be bound by reading
// the weights.
constexpr size_t step_tokens = 48;

// The likeliest tokens with their logits, best first.
std::vector<Candidate> likeliest(const float *logits, size_t n_vocab, size_t count) {
    std::vector<Candidate> best;
    float least = -INFINITY;
    for (size_t token = 0; count > 0 && token < n_vocab; token++) {
        const float logit = logits[token];
        if (logit <= least) {
            continue;
        }
        const auto place = std::find_if(best.begin(), best.end(), [&](const Candidate &other) {
            return other.logprob < logit;
        });
        best.insert(place, {static_cast<int32_t>(token), logit});
        if (best.size() >= count) {
            best.resize(count);
            least = best.back().logprob;
        }
    }
    return best;
}

} // namespace

PromptScorer::PromptScorer(loopcd_session *session, size_t n_vocab)
    : session_(session), n_vocab_(n_vocab),
      n_alternatives_(static_cast<size_t>(session_number(session, "top-logprobs"))),
      adaptive_(session_choice(session, "guidance") == "adaptive"),
      contrasts_(adaptive_ || session_choice(session, "guidance") == "fixed"),
      orthogonal_(contrasts_ && session_choice(session, "contrast") == "orthogonal"),
      omega_(contrasts_ ? static_cast<float>(session_number(session, "omega")) : 0),
      alpha_(static_cast<float>(session_number(session, "alpha"))) {
}

Scores PromptScorer::read_some(const Tokens &prompt) const {
    const size_t first = loopcd_session_history(session_, nullptr);
    const size_t n_left = prompt.size() - 1 - first;
    const size_t n_rows = n_left / ((n_left + step_tokens - 1) / step_tokens); // no short last step
    const size_t n_floats = n_rows * n_vocab_;
    const std::unique_ptr<float[]> z_R(new float[n_floats]);
    const std::unique_ptr<float[]> z_1(contrasts_ ? new float[n_floats] : nullptr);
    call(loopcd_step, session_, &prompt[first], n_rows, n_rows, z_1.get(), z_R.get(), n_floats);

    Scores pieces;
    for (size_t row = 0; row < n_rows; row++) {
        float *logits = &z_R[row * n_vocab_];
        guide(contrasts_ ? &z_1[row * n_vocab_] : nullptr, logits);
        pieces.push_back(judge(logits, prompt[first + row + 1]));
    }
    return pieces;
}

// Leaves the guided logits in z_R.
void PromptScorer::guide(float *z_1, float *z_R) const {
    const char *failure = "the logits are not finite";
    const float omega = adaptive_ ? loopcd_adaptive_omega(z_R, n_vocab_, omega_) : omega_;
    if (orthogonal_) { // makes z_1 the reference whose contrast is that part alone
        float parallel = 0;
        check(loopcd_split(z_1, &parallel, z_1, z_R, n_vocab_), failure);
        std::transform(z_R, z_R + n_vocab_, z_1, z_1, std::minus());
    }
    check(loopcd_combine(z_R, z_1, z_R, n_vocab_, omega, alpha_), failure);
}

Piece PromptScorer::judge(const float *logits, int32_t token) const {
    Piece piece;
    piece.in_prompt = true;
    piece.alternatives = likeliest(logits, n_vocab_, n_alternatives_);
    const auto log_total = static_cast<float>(loopcd_log_total(logits, n_vocab_));

    piece.chosen = {token, logits[token] - log_total};
    for (Candidate &candidate : piece.alternatives) {
        candidate.logprob -= log_total;
    }
    return piece;
}
