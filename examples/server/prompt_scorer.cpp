#include "prompt_scorer.hpp"

namespace {

// Other requests wait for a step, and its logits take memory. Fewer rows would be bound by reading
// the weights.
constexpr size_t step_tokens = 48;

// Guides the rows of logits in place, and scores a target under each.
Scores judge(loopcd_session *session, const float *z_1, float *z_R, const Tokens &targets,
             size_t n_vocab) {
    const auto n_best = static_cast<size_t>(session_number(session, "top-logprobs"));
    std::vector<double> log_totals(targets.size());
    Tokens best(targets.size() * n_best);
    call(loopcd_guide, session, z_1, z_R, targets.size(), z_R, log_totals.data(), best.data(),
         n_best);

    Scores pieces(targets.size());
    for (size_t row = 0; row < pieces.size(); row++) {
        const float *logits = z_R + row * n_vocab;
        const auto scored = [&](int32_t token) {
            return Candidate{token, logits[token] - static_cast<float>(log_totals[row])};
        };
        pieces[row].in_prompt = true;
        pieces[row].chosen = scored(targets[row]);
        for (size_t i = row * n_best; i < (row + 1) * n_best && best[i] >= 0; i++) {
            pieces[row].alternatives.push_back(scored(best[i]));
        }
    }
    return pieces;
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

    const std::string guidance = session_choice(sessions[0], "guidance");
    const bool contrasts = guidance == "fixed" || guidance == "adaptive";
    const size_t n_floats = tokens.size() * n_vocab;
    const size_t n_needed = (contrasts ? 2 : 1) * n_floats;
    if (buffer.size < n_needed) {
        buffer = {};
        buffer = {std::unique_ptr<float[]>(new float[n_needed]), n_needed};
    }
    float *z_R = buffer.floats.get(), *z_1 = contrasts ? z_R + n_floats : nullptr;
    call(loopcd_step_many, sessions.data(), sessions.size(), tokens.data(), counts.data(),
         counts.data(), z_1, z_R, n_floats);

    const Scores pieces = judge(sessions[0], z_1, z_R, targets, n_vocab);
    std::vector<Scores> scores;
    const Piece *next = pieces.data();
    for (const size_t count : counts) {
        scores.emplace_back(next, next + count);
        next += count;
    }
    return scores;
}
