#include "prefix_cache.hpp"

#include <algorithm>
#include <numeric>

namespace {

constexpr size_t block_tokens = 16;

size_t matching(const loopcd_session *session, const int32_t *tokens, size_t n_tokens) {
    const int32_t *history = nullptr;
    const size_t length = std::min(loopcd_session_history(session, &history), n_tokens);
    return static_cast<size_t>(std::mismatch(tokens, tokens + length, history).first - tokens);
}

bool starts_with(const Session &session, const Session &start) {
    const int32_t *tokens = nullptr;
    const size_t length = loopcd_session_history(start.get(), &tokens);
    return matching(session.get(), tokens, length) == length;
}

} // namespace

size_t common_length(const Prefix &known, const Tokens &prompt) {
    return matching(known.session, prompt.data(), std::min(known.length, prompt.size() - 1));
}

size_t common_length(const Tokens &known, const Tokens &prompt) {
    const auto ends = std::mismatch(known.begin(), known.end(), prompt.begin(), prompt.end() - 1);
    return static_cast<size_t>(ends.first - known.begin());
}

size_t whole_blocks(size_t n_tokens) {
    return n_tokens - n_tokens % block_tokens;
}

PrefixCache::PrefixCache(const Model &model, size_t max_entries)
    : model_(model), max_entries_(max_entries) {
}

Prefix PrefixCache::find(const CacheKey &key, const Tokens &prompt) {
    Prefix best;
    auto used = entries_.end();
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
        const size_t length = whole_blocks(common_length(entry->known(), prompt));
        if (length > best.length && entry->key == key) {
            best = {entry->session.get(), length, &entry->scores};
            used = entry;
        }
    }
    if (used != entries_.end()) {
        entries_.splice(entries_.begin(), entries_, used);
    }
    return best;
}

void PrefixCache::keep(const CacheKey &key, const Prefix &known) {
    const size_t length = whole_blocks(known.length);
    if (length == 0) {
        return;
    }
    Session copy = copy_prefix(known.session, length);
    call(loopcd_session_configure, copy.get(), nullptr); // the request's hook dies with it
    if (std::any_of(entries_.begin(), entries_.end(), [&](const Entry &entry) {
            return entry.key == key && starts_with(entry.session, copy);
        })) {
        return;
    }
    entries_.remove_if(
        [&](const Entry &entry) { return entry.key == key && starts_with(copy, entry.session); });
    const size_t bytes = model_.session_bytes(make_options(key.shape), length);
    entries_.push_front({key, std::move(copy), length, *known.scores, bytes});
    if (entries_.size() > max_entries_) {
        entries_.pop_back();
    }
}

void PrefixCache::shrink(size_t max_bytes) {
    while (bytes() > max_bytes) {
        entries_.pop_back();
    }
}

size_t PrefixCache::bytes() const {
    return std::accumulate(entries_.begin(), entries_.end(), size_t{0},
                           [](size_t sum, const Entry &entry) { return sum + entry.bytes; });
}
