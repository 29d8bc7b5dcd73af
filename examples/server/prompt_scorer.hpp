// The log-probabilities of a prompt's own tokens, for `echo` with `logprobs`.
//
// loopcd_score would not do: it gives no log-probabilities for the alternatives, and it leaves no
// cache to generate from. So this steps through the prompt and has its logits guided.
#pragma once

#include "job.hpp"

// A prompt, and a session whose history is its start.
struct PromptReading {
    loopcd_session *session;
    const Tokens *prompt;
};

// Kept from one step to the next, which would otherwise take tens of megabytes from the system
// anew.
struct LogitsBuffer {
    std::unique_ptr<float[]> floats;
    size_t size = 0;
};

// Appends the next few tokens of a prompt, but never its last, to its session. Prompts after the
// first share the step as long as the rest of each fits; all must have the same options. Returns,
// for each that it reached, a piece for the token that follows each token read.
std::vector<Scores> score_some(const std::vector<PromptReading> &readings, size_t n_vocab,
                               LogitsBuffer &buffer);
