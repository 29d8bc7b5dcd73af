/* The candidate merges are the leaves of a tournament tree, as rank << 32 | position, so the root
 * is always the next merge. A token sits at the position of its first byte. */
#include "text/bpe.h"

/* A window's tree stays in a near cache. What follows it seldom reaches back past the margin. */
enum { BPE_WINDOW = 4096, BPE_MARGIN = 512 };

typedef struct {
    const loopcd_merges *merges;
    int32_t *tokens;
    uint64_t *links; /* previous << 32 | next, for the positions that hold a token */
    uint64_t *tree;  /* node i plays 2 i against 2 i + 1; the leaves begin at n */
    size_t n;
} bpe_word;

#define BPE_NO_MERGE ((uint64_t)LOOPCD_PAIR_NONE << 32)

static inline uint64_t bpe_candidate(const bpe_word *word, size_t left, size_t right) {
    if (right == word->n)
        return BPE_NO_MERGE;
    const uint64_t rank = loopcd_pairs_get(&word->merges->ranks, (uint32_t)word->tokens[left],
                                           (uint32_t)word->tokens[right]);
    return rank << 32 | left;
}

static inline uint64_t bpe_winner(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline void bpe_replay(const bpe_word *word, size_t position, uint64_t candidate) {
    size_t node = word->n + position;
    for (; node > 1; node /= 2) {
        word->tree[node] = candidate;
        candidate = bpe_winner(candidate, word->tree[node ^ 1]);
    }
    word->tree[node] = candidate;
}

static inline void bpe_merge_best(const bpe_word *word) {
    const size_t left = (uint32_t)word->tree[1];
    const size_t before = (size_t)(word->links[left] >> 32);
    const size_t right = (uint32_t)word->links[left];
    const size_t after = (uint32_t)word->links[right];
    word->tokens[left] = word->merges->results[word->tree[1] >> 32];
    word->links[left] = (uint64_t)before << 32 | after;
    if (after < word->n)
        word->links[after] = (uint64_t)left << 32 | (uint32_t)word->links[after];
    bpe_replay(word, right, BPE_NO_MERGE);
    bpe_replay(word, left, bpe_candidate(word, left, after));
    if (left > 0)
        bpe_replay(word, before, bpe_candidate(word, before, left));
}

/* Leaves the links at the start of `work`. */
static size_t bpe_whole(const loopcd_merges *merges, loopcd_bytes bytes, int32_t *tokens,
                        uint64_t *work) {
    size_t n = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        tokens[n] = merges->bytes[bytes.data[i]];
        n += tokens[n] >= 0;
    }
    if (n < 2)
        return n;

    uint64_t *links = work;
    uint64_t *tree = work + n;
    const bpe_word word = {merges, tokens, links, tree, n};
    for (size_t i = 0; i < n; i++) {
        links[i] = ((uint64_t)i - 1) << 32 | (i + 1);
        tree[n + i] = bpe_candidate(&word, i, i + 1);
    }
    for (size_t node = n - 1; node > 0; node--)
        tree[node] = bpe_winner(tree[2 * node], tree[2 * node + 1]);
    while (tree[1] < BPE_NO_MERGE)
        bpe_merge_best(&word);

    size_t n_left = 0;
    for (size_t i = 0; i < n; i = (uint32_t)links[i])
        tokens[n_left++] = tokens[i];
    return n_left;
}

/* A list of tokens is a text's encoding if every two neighbours are that of their own bytes: the
 * first merge across them would also happen with those two alone. So the encodings of windows join
 * exactly, if each begins with a token that the one before had there. Gives 0 if one does not. */
static size_t bpe_by_windows(const loopcd_merges *merges, loopcd_bytes bytes, int32_t *tokens,
                             uint64_t *work) {
    for (size_t i = 0; i < bytes.size; i++)
        if (merges->bytes[bytes.data[i]] < 0) /* positions would not count bytes */
            return 0;
    const uint64_t *links = work;
    for (size_t at = 0, n_done = 0;;) {
        const loopcd_bytes window = {bytes.data + at, loopcd_min(bytes.size - at, BPE_WINDOW)};
        const int32_t shared = at > 0 ? tokens[n_done] : -1;
        const size_t n = bpe_whole(merges, window, tokens + n_done, work);
        if (at > 0 && tokens[n_done] != shared)
            return 0;
        if (at + window.size == bytes.size)
            return n_done + n;
        size_t start = 0;
        for (; (uint32_t)links[start] <= BPE_WINDOW - BPE_MARGIN; n_done++)
            start = (uint32_t)links[start];
        if (start == 0)
            return 0;
        at += start;
    }
}

size_t loopcd_bpe(const loopcd_merges *merges, loopcd_bytes bytes, int32_t *tokens,
                  uint64_t *work) {
    const size_t n = bytes.size > BPE_WINDOW ? bpe_by_windows(merges, bytes, tokens, work) : 0;
    return n > 0 ? n : bpe_whole(merges, bytes, tokens, work);
}
