#include "sequence.hpp"

namespace {

std::vector<Candidate> alternatives(const loopcd_session *session) {
    int32_t tokens[max_alternatives];
    float logprobs[max_alternatives];
    std::vector<Candidate> list(loopcd_alternatives(session, tokens, logprobs, max_alternatives));
    for (size_t i = 0; i < list.size(); i++) {
        list[i] = {tokens[i], logprobs[i]};
    }
    return list;
}

} // namespace

Sequence::Sequence(const Model &model, Choice choice, const Prefix &prefix)
    : choice_(std::move(choice)), reading_(choice_.prompt().tokens.size()) {
    const Work &work = choice_.job->work;
    const Prompt &prompt = choice_.prompt();

    Settings settings = work.settings;
    settings.emplace("seed", std::to_string(work.seed + choice_.sample()));
    settings.emplace("max-tokens", std::to_string(std::max<size_t>(prompt.max_tokens, 1)));
    const Options options = make_options(settings);
    hook_ = std::make_unique<BiasHook>(work.bias, prompt.tokens.size(), model.vocab_size());
    hook_->attach(options.get());

    // Scoring reads the prefix's last token again, for the logits that score the next.
    const size_t n_cached = prefix.length - (work.scores_prompts && prefix.length > 0 ? 1 : 0);
    reading_ -= n_cached;

    // A session is made with the cache's shape alone and the request is laid over that, so a later
    // request that copies it inherits nothing from this one.
    session_ =
        n_cached > 0 ? copy_prefix(prefix.session, n_cached) : model.new_session(work.key.shape);
    call(loopcd_session_configure, session(), options.get());
    if (work.scores_prompts && reading_ > 1) {
        scoring_ = true;
        for (size_t i = 0; i < n_cached; i++) {
            add_score((*prefix.scores)[i]);
        }
    } else {
        begin();
    }
    if (choice_.sample() == 0) {
        choice_.job->cached_tokens += n_cached;
    }
}

Prefix Sequence::known() const {
    // Generated tokens have no scores that a prompt could use: theirs are biased.
    const size_t length = choice_.job->work.scores_prompts
                              ? scores_.size()
                              : loopcd_session_history(session(), nullptr);
    return {session(), length, &scores_};
}

void Sequence::begin() {
    const Prompt &prompt = choice_.prompt();
    if (prompt.max_tokens > 0) {
        call(loopcd_begin, session(), &prompt.tokens[prompt.tokens.size() - reading_], reading_);
        return;
    }
    Piece piece;
    piece.choice = choice_.index;
    piece.stop = LOOPCD_STOP_LENGTH;
    stopped_ = true;
    reading_ = 0;
    choice_.job->deliver(std::move(piece));
}

void Sequence::add_score(Piece piece) {
    piece.choice = choice_.index;
    scores_.push_back(piece);
    choice_.job->deliver(std::move(piece));
}

void Sequence::add_scores(Scores pieces) {
    for (Piece &piece : pieces) {
        add_score(std::move(piece));
    }
    reading_ -= pieces.size();
    if (reading_ == 1) {
        scoring_ = false;
        begin();
    }
}

bool Sequence::collect() {
    // Its first token may be waiting on a stop string.
    if (loopcd_session_history(session(), nullptr) > choice_.prompt().tokens.size()) {
        reading_ = 0;
    }
    bool any_token = false;
    while (!stopped_) {
        Piece piece;
        piece.choice = choice_.index;
        const char *text = nullptr;
        size_t size = 0;
        call(loopcd_collect, session(), &piece.chosen.token, &piece.chosen.logprob, &text, &size,
             &piece.part, &piece.stop);
        stopped_ = piece.stop != LOOPCD_STOP_NONE;
        if (piece.chosen.token >= 0) {
            piece.alternatives = alternatives(session());
            any_token = true;
        } else if (!stopped_) {
            break;
        }
        piece.text.assign(text, text + size);
        choice_.job->deliver(std::move(piece));
    }
    return any_token;
}
