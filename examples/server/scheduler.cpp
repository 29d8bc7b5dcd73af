#include "scheduler.hpp"

#include <algorithm>
#include <cmath>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace {

// How often the engine looks up while it only reads prompts.
constexpr std::chrono::milliseconds slice{10};

constexpr std::chrono::milliseconds lull{100};

// glibc would otherwise keep the heap as large as the busiest moment made it.
void return_free_memory() {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

Error shutting_down() {
    return {unavailable, "the server is shutting down"};
}

} // namespace

Scheduler::Scheduler(const Model &model, const Capacity &capacity)
    : model_(model), capacity_(capacity), prefixes_(model, capacity.prefixes) {
}

void Scheduler::submit(const std::shared_ptr<Job> &job) {
    std::list<Choice> choices;
    for (size_t i = 0; i < job->work.n_choices(); i++) {
        choices.push_back({job, i});
    }

    const std::lock_guard lock(mutex_);
    if (stopping_) {
        throw shutting_down();
    }
    const auto held =
        std::count_if(jobs_.begin(), jobs_.end(), [](const auto &other) { return !other->over(); });
    if (static_cast<size_t>(held) >= capacity_.max_requests) {
        throw Error(too_many_requests,
                    "the server holds " + std::to_string(held) +
                        " requests, all that --max-requests allows; try again later",
                    {}, "rate_limit_exceeded");
    }
    jobs_.push_back(job);
    arrivals_.splice(arrivals_.end(), choices);
    wake_.notify_one();
}

Load Scheduler::load() {
    const std::lock_guard lock(mutex_);
    return {load_.running, load_.waiting + arrivals_.size(), load_.cache_bytes};
}

void Scheduler::stop() {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    for (const auto &job : jobs_) {
        job->fail(shutting_down());
    }
    wake_.notify_one();
}

void Scheduler::run() {
    while (await_work()) {
        try {
            advance(score());
        } catch (const std::exception &) {
            for (const Sequence &sequence : running_) {
                sequence.choice().job->fail(to_error());
            }
        }
        retire();
    }
}

// Returns once something runs, or false if the server is stopping.
bool Scheduler::await_work() {
    std::unique_lock lock(mutex_);
    while (!stopping_) {
        jobs_.remove_if([](const auto &job) { return job->over(); });
        waiting_.splice(waiting_.end(), arrivals_);
        load_.waiting = waiting_.size();

        lock.unlock();
        admit();
        lock.lock();

        load_ = {running_.size(), waiting_.size(), running_bytes() + prefixes_.bytes()};
        if (!running_.empty()) {
            return true;
        }
        const auto woken = [this] { return stopping_ || !arrivals_.empty(); };
        if (!wake_.wait_for(lock, lull, woken)) {
            logits_ = LogitsBuffer();
            return_free_memory();
            wake_.wait(lock, woken);
        }
    }
    return false;
}

// Starts waiting choices in their order of arrival, as long as there is room.
void Scheduler::admit() {
    waiting_.remove_if([](const Choice &choice) { return choice.job->over(); });
    if (running_.empty()) {
        patience_ = {};
    } else if (patience_ > Clock::duration{} && Clock::now() < next_admission_) {
        return;
    }

    bool joined = false; // the list that loopcd_advance is given
    auto choice = waiting_.begin();
    while (choice != waiting_.end() && running_.size() < capacity_.parallel &&
           running_bytes() + choice->prompt().bytes <= capacity_.cache_bytes) {
        const std::optional<Prefix> prefix = best_prefix(*choice);
        if (!prefix) {
            ++choice;
            continue;
        }
        try {
            // A short prompt goes ahead of a long one, but only until the long one has waited for
            // as many tokens as it has itself.
            Sequence &sequence = running_.emplace_back(model_, *choice, *prefix);
            sequence.rank = n_read_ + sequence.reading();
            joined |= sequence.generating();
        } catch (const std::exception &) {
            choice->job->fail(to_error());
        }
        choice = waiting_.erase(choice);
        prefixes_.shrink(capacity_.cache_bytes - running_bytes());
    }
    running_.sort([](const Sequence &a, const Sequence &b) { return a.rank < b.rank; });

    // Joining throws away a pass that is under way. So each time that choices join before any token
    // has shown a pass to be complete, the next must wait twice as long, and no prompt starves.
    if (joined) {
        patience_ = std::max<Clock::duration>(2 * patience_, slice);
        next_admission_ = Clock::now() + patience_;
    }
}

// Returns nothing if the choice does better to wait for a prompt that is being read.
std::optional<Prefix> Scheduler::best_prefix(const Choice &choice) {
    const CacheKey &key = choice.job->work.key;
    const Tokens &prompt = choice.prompt().tokens;
    const auto shared_with = [&](const Sequence &other, size_t length) -> size_t {
        if (other.choice().job == choice.job) {
            return length;
        }
        return other.choice().job->work.key == key ? whole_blocks(length) : 0;
    };

    Prefix best = prefixes_.find(key, prompt);
    for (const Sequence &other : running_) {
        Prefix offer = other.known();
        offer.length = other.reading() == 0 ? shared_with(other, common_length(offer, prompt)) : 0;
        if (offer.length > best.length) {
            best = offer;
        }
    }
    const bool worth_waiting = std::any_of(running_.begin(), running_.end(), [&](auto &other) {
        const Tokens &coming = other.choice().prompt().tokens;
        return other.reading() > 0 && shared_with(other, common_length(coming, prompt)) >
                                          best.length + other.reading() / 2;
    });
    return worth_waiting ? std::nullopt : std::optional(best);
}

// Takes one step in the first job that is being scored, if any, and returns the time it took.
Scheduler::Clock::duration Scheduler::score() {
    const auto start = Clock::now();
    std::vector<Sequence *> scoring;
    std::vector<PromptReading> readings;
    for (Sequence &sequence : running_) {
        if (sequence.scoring() &&
            (scoring.empty() || sequence.choice().job == scoring[0]->choice().job)) {
            scoring.push_back(&sequence);
            readings.push_back({sequence.session(), &sequence.choice().prompt().tokens});
        }
    }
    if (scoring.empty()) {
        return {};
    }
    try {
        std::vector<Scores> scores = score_some(readings, model_.vocab_size(), logits_);
        for (size_t i = 0; i < scores.size(); i++) {
            n_read_ += scores[i].size();
            scoring[i]->add_scores(std::move(scores[i]));
        }
    } catch (const std::exception &) {
        scoring[0]->choice().job->fail(to_error());
    }
    return Clock::now() - start;
}

// Prompts that are being read get at least `share`, so that scoring does not crowd them out.
void Scheduler::advance(Clock::duration share) {
    std::vector<Sequence *> generating;
    std::vector<loopcd_session *> sessions;
    double seconds = std::chrono::duration<double>(std::max<Clock::duration>(slice, share)).count();
    for (Sequence &sequence : running_) {
        if (!sequence.generating()) {
            continue;
        }
        generating.push_back(&sequence);
        sessions.push_back(sequence.session());
        if (sequence.reading() == 0) {
            seconds = INFINITY; // its next token ends the call soon, and between two passes
        }
    }
    if (sessions.empty()) {
        return;
    }
    call(loopcd_advance, sessions.data(), sessions.size(), seconds);

    for (Sequence *sequence : generating) {
        try {
            const size_t reading = sequence->reading();
            if (sequence->collect()) {
                patience_ = {};
            }
            n_read_ += reading - sequence->reading();
        } catch (const std::exception &) {
            sequence->choice().job->fail(to_error());
        }
    }
}

// Removes the choices that have stopped, failed or lost their client.
void Scheduler::retire() {
    running_.remove_if([this](const Sequence &sequence) {
        if (!sequence.over()) {
            return false;
        }
        // One sample stands for its prompt, so that a large `n` does not empty the cache.
        if (sequence.reading() == 0 && sequence.choice().sample() == 0) {
            try {
                prefixes_.keep(sequence.choice().job->work.key, sequence.known());
            } catch (const std::exception &) {
                prefixes_.shrink(0); // memory is short, and running choices need it more
            }
        }
        return true;
    });
}

size_t Scheduler::running_bytes() const {
    size_t bytes = 0;
    for (const Sequence &sequence : running_) {
        bytes += sequence.choice().prompt().bytes;
    }
    return bytes;
}
