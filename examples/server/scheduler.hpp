// Continuous batching: one thread advances every running choice in shared passes, and lets choices
// join and leave between them.
#pragma once

#include "prompt_scorer.hpp"
#include "sequence.hpp"

struct Capacity {
    size_t parallel = 16;      // choices that run at once
    size_t max_requests = 128; // running or waiting
    size_t prefixes = 32;      // finished sessions that are kept
    size_t cache_bytes = 0;    // for running and kept sessions together
};

struct Load {
    size_t running = 0; // choices
    size_t waiting = 0;
    size_t cache_bytes = 0;
};

class Scheduler {
  public:
    Scheduler(const Model &model, const Capacity &capacity);

    // Makes the calling thread the engine thread, until `stop`.
    void run();

    // For any thread. Each prompt of a job must fit the cache on its own.
    void submit(const std::shared_ptr<Job> &job);
    Load load();
    void stop();

  private:
    using Clock = std::chrono::steady_clock;

    bool await_work();
    void retire();
    void admit();
    std::optional<Prefix> best_prefix(const Choice &choice);
    Clock::duration score();
    void advance(Clock::duration share);
    size_t running_bytes() const;

    const Model &model_;
    const Capacity capacity_;

    // Shared between threads.
    std::mutex mutex_;
    std::condition_variable wake_;
    std::list<std::shared_ptr<Job>> jobs_;
    std::list<Choice> arrivals_;
    Load load_;
    bool stopping_ = false;

    // The engine thread's own.
    std::list<Choice> waiting_;
    std::list<Sequence> running_;
    PrefixCache prefixes_;
    LogitsBuffer logits_;
    size_t n_read_ = 0; // the tokens of all prompts that have been read
    Clock::time_point next_admission_;
    Clock::duration patience_{};
};
