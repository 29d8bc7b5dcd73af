// Sessions of finished requests, kept so that a later prompt need not be read from its start.
#pragma once

#include "job.hpp"

#include <list>

// The first tokens of a session, which another may start from.
struct Prefix {
    const loopcd_session *session = nullptr;
    size_t length = 0;
    const Scores *scores = nullptr; // of at least those tokens, if its key is one for scoring
};

// How much of `prompt` can come from `known`. The last token never does: it gives the logits.
size_t common_length(const Prefix &known, const Tokens &prompt);
size_t common_length(const Tokens &known, const Tokens &prompt);

// Rounds down to what one request may take from another. Were single tokens shared, `cached_tokens`
// would let a client spell out another's text one guess at a time.
size_t whole_blocks(size_t n_tokens);

class PrefixCache {
  public:
    PrefixCache(const Model &model, size_t max_entries);

    // The longest prefix on offer, valid until the cache next changes.
    Prefix find(const CacheKey &key, const Tokens &prompt);
    void keep(const CacheKey &key, const Prefix &known);

    // Forgets the least recently used entries until the rest take at most `max_bytes`.
    void shrink(size_t max_bytes);
    size_t bytes() const;

  private:
    struct Entry {
        CacheKey key;
        Session session;
        size_t length;
        Scores scores;
        size_t bytes; // of the session; scores are small beside it

        Prefix known() const {
            return {session.get(), length, &scores};
        }
    };

    const Model &model_;
    size_t max_entries_;
    std::list<Entry> entries_; // the most recently used first
};
