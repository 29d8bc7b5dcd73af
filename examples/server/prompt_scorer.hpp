// The log-probabilities of a prompt's own tokens, for `echo` with `logprobs`.
//
// loopcd_score would not do: it gives no log-probabilities for the alternatives, and it leaves no
// cache to generate from. So this steps through the prompt and guides the logits itself.
#pragma once

#include "job.hpp"

class PromptScorer {
  public:
    // Follows the session's present options.
    PromptScorer(loopcd_session *session, size_t n_vocab);

    // Appends the next few tokens of the prompt, but never its last, to the session, whose history
    // must be the prompt's start. Returns a piece for the token that follows each.
    Scores read_some(const Tokens &prompt) const;

  private:
    void guide(float *z_1, float *z_R) const;
    Piece judge(const float *logits, int32_t token) const;

    loopcd_session *session_;
    size_t n_vocab_;
    size_t n_alternatives_;
    bool adaptive_, contrasts_, orthogonal_;
    float omega_, alpha_;
};
