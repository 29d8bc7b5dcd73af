// One choice of a job while it runs: a session, and the way from it to the job's mailbox.
#pragma once

#include "prefix_cache.hpp"

struct Choice {
    std::shared_ptr<Job> job;
    size_t index;

    const Prompt &prompt() const {
        return job->work.prompt_of(index);
    }
    size_t sample() const {
        return index % job->work.n_samples;
    }
};

class Sequence {
  public:
    // Reads only the part of the prompt that `prefix` lacks.
    Sequence(const Model &model, Choice choice, const Prefix &prefix);

    // While `scoring`: hands the job the scores of the part of the prompt that has just been read.
    void add_scores(Scores pieces);

    // Hands the session's news to the job, and returns whether there was a token among them.
    bool collect();

    const Choice &choice() const {
        return choice_;
    }
    loopcd_session *session() const {
        return session_.get();
    }
    // What it has to offer another, once `reading` is 0.
    Prefix known() const;

    // Whether it has yet to begin generating.
    bool scoring() const {
        return scoring_;
    }
    bool generating() const {
        return !scoring() && !over();
    }
    // The prompt tokens that it has to read, less any that are scored; 0 once all are read.
    size_t reading() const {
        return reading_;
    }
    bool over() const {
        return stopped_ || choice_.job->over();
    }

    size_t rank = 0; // the scheduler's: prompts are read in this order

  private:
    void begin();
    void add_score(Piece piece);

    Choice choice_;
    std::unique_ptr<BiasHook> hook_;
    Session session_;
    Scores scores_;
    size_t reading_;
    bool scoring_ = false, stopped_ = false;
};
