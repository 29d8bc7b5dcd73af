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

// Follows a session's present options.
class Judge {
  public:
    Judge(loopcd_session *session, size_t n_vocab)
        : n_vocab_(n_vocab),
          n_alternatives_(static_cast<size_t>(session_number(session, "top-logprobs"))),
          adaptive_(session_choice(session, "guidance") == "adaptive"),
          contrasts_(adaptive_ || session_choice(session, "guidance") == "fixed"),
          orthogonal_(contrasts_ && session_choice(session, "contrast") == "orthogonal"),
          omega_(contrasts_ ? static_cast<float>(session_number(session, "omega")) : 0),
          alpha_(static_cast<float>(session_number(session, "alpha"))) {
    }

    bool contrasts() const {
        return contrasts_;
    }
    void guide(float *z_1, float *z_R) const;
    Piece score(const float *logits, int32_t token) const;

  private:
    size_t n_vocab_;
    size_t n_alternatives_;
    bool adaptive_, contrasts_, orthogonal_;
    float omega_, alpha_;
};

// Leaves the guided logits in z_R.
void Judge::guide(float *z_1, float *z_R) const {
    const char *failure = "the logits are not finite";
    const float omega = adaptive_ ? loopcd_adaptive_omega(z_R, n_vocab_, omega_) : omega_;
    if (orthogonal_) { // makes z_1 the reference whose contrast is that part alone
        float parallel = 0;
        check(loopcd_split(z_1, &parallel, z_1, z_R, n_vocab_), failure);
        std::transform(z_R, z_R + n_vocab_, z_1, z_1, std::minus());
    }
    check(loopcd_combine(z_R, z_1, z_R, n_vocab_, omega, alpha_), failure);
}

Piece Judge::score(const float *logits, int32_t token) const {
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

} // namespace

std::vector<Scores> score_some(const std::vector<PromptReading> &readings, size_t n_vocab,
                               LogitsBuffer &buffer) {
    std::vector<loopcd_session *> sessions;
    std::vector<size_t> counts;
    Tokens tokens, targets;
    for (const auto &[session, prompt] : readings) {
        const size_t first = loopcd_session_history(session, nullptr);
        const size_t n_left = prompt->size() - 1 - first;
        if (!tokens.empty() && tokens.size() + n_left > step_tokens) {
            break;
        }
        const size_t n = n_left / ((n_left + step_tokens - 1) / step_tokens); // no short last step
        const int32_t *next = prompt->data() + first;
        tokens.insert(tokens.end(), next, next + n);
        targets.insert(targets.end(), next + 1, next + 1 + n);
        sessions.push_back(session);
        counts.push_back(n);
    }

    const Judge judge(sessions[0], n_vocab);
    const size_t n_floats = tokens.size() * n_vocab;
    const size_t n_needed = (judge.contrasts() ? 2 : 1) * n_floats;
    if (buffer.size < n_needed) {
        buffer = {};
        buffer = {std::unique_ptr<float[]>(new float[n_needed]), n_needed};
    }
    float *z_R = buffer.floats.get(), *z_1 = judge.contrasts() ? z_R + n_floats : nullptr;
    call(loopcd_step_many, sessions.data(), sessions.size(), tokens.data(), counts.data(),
         counts.data(), z_1, z_R, n_floats);

    std::vector<Scores> scores(counts.size());
    for (size_t i = 0, row = 0; i < counts.size(); i++) {
        for (; scores[i].size() < counts[i]; row++) {
            judge.guide(z_1 ? z_1 + row * n_vocab : nullptr, z_R + row * n_vocab);
            scores[i].push_back(judge.score(z_R + row * n_vocab, targets[row]));
        }
    }
    return scores;
}
