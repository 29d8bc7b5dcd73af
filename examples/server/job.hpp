// One request's work, and the mailbox through which the engine thread answers its HTTP thread.
#pragma once

#include "bias.hpp"
#include "error.hpp"
#include "library.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>

constexpr size_t max_choices = 128;     // in one request
constexpr size_t max_alternatives = 20; // to one token

// Requests may share a prefix only if their keys are equal.
struct CacheKey {
    Settings shape;    // the options that a cache depends on
    std::string owner; // from `prompt_cache_key` and `user`
    Settings scoring;  // if prompts are scored, all options, since the scores are shared too

    bool operator==(const CacheKey &other) const {
        return shape == other.shape && owner == other.owner && scoring == other.scoring;
    }
};

struct Prompt {
    Tokens tokens;
    size_t max_tokens = 0; // 0 if it is only to be scored
    size_t bytes = 0;      // of one session at its longest
};

// Choice i is sample i % n_samples of prompt i / n_samples.
struct Work {
    std::vector<Prompt> prompts;
    size_t n_samples = 1;
    uint64_t seed = 0;
    Settings settings; // all but the seed and max-tokens
    CacheKey key;
    Bias bias;
    bool stream = false;
    bool scores_prompts = false;

    size_t n_choices() const {
        return prompts.size() * n_samples;
    }
    const Prompt &prompt_of(size_t choice) const {
        return prompts[choice / n_samples];
    }
};

struct Candidate {
    int32_t token = -1;
    float logprob = 0;
};

// What loopcd_collect gave for a choice, or the score of a token of its prompt.
struct Piece {
    size_t choice = 0;
    Candidate chosen; // no token if the piece only says why the choice stopped
    std::vector<Candidate> alternatives;
    std::string text;
    int32_t part = LOOPCD_PART_ANSWER;
    int32_t stop = LOOPCD_STOP_NONE;
    bool in_prompt = false;
};

// Of a text's tokens, from its second on.
using Scores = std::vector<Piece>;

class Job {
  public:
    explicit Job(Work work);

    void deliver(Piece piece);

    // Ends the job early, from either side. The first error stands.
    void fail(const Error &error);

    // Whether the engine has no more to do: every choice has stopped, or the job has failed.
    bool over() const;

    // Waits up to `patience` for pieces and takes them; returns nothing after the last. Throws the
    // error of a failed job.
    std::optional<std::vector<Piece>> take(std::chrono::milliseconds patience);

    const Work work;
    std::atomic<size_t> cached_tokens{0};

  private:
    std::mutex mutex_;
    std::condition_variable news_;
    std::vector<Piece> pieces_;
    std::optional<Error> error_;
    size_t n_stopped_ = 0;
    std::atomic<bool> over_{false};
};
