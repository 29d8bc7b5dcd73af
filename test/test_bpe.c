/* Byte-pair encoding of long words, against the definition, with merges made for the purpose. */
#include "check.h"
#include "random.h"
#include "text/bpe.h"

#include <string.h>

enum { LONGEST = 9001, N_BYTES = 256 };

static loopcd_arena arena;
static loopcd_merges merges;
static uint32_t n_merges;
static uint8_t word[LONGEST];

/* Byte b is token b, and merge r makes token N_BYTES + r. */
static bool start_merges(void) {
    static int32_t results[LONGEST];
    loopcd_arena_free(&arena);
    for (int32_t i = 0; i < N_BYTES; i++)
        merges.bytes[i] = i;
    for (int32_t i = 0; i < LONGEST; i++)
        results[i] = N_BYTES + i;
    merges.results = results;
    n_merges = 0;
    return loopcd_pairs_init(&merges.ranks, LONGEST, &arena, NULL) == LOOPCD_OK;
}

static bool add_merge(uint32_t left, uint32_t right) {
    return loopcd_pairs_get(&merges.ranks, left, right) == LOOPCD_PAIR_NONE &&
           CHECK(loopcd_pairs_set(&merges.ranks, left, right, n_merges++, NULL) == LOOPCD_OK);
}

/* The lowest rank, then the leftmost, one merge at a time. */
static size_t merge_plainly(size_t size, int32_t *tokens) {
    static uint32_t ranks[LONGEST]; /* of each token and the next */
    size_t n = 0;
    for (size_t i = 0; i < size; i++)
        if (merges.bytes[word[i]] >= 0)
            tokens[n++] = word[i];
    for (size_t first = 0, end = n;; n--) {
        for (size_t i = first; i < end && i + 1 < n; i++)
            ranks[i] =
                loopcd_pairs_get(&merges.ranks, (uint32_t)tokens[i], (uint32_t)tokens[i + 1]);
        size_t best = 0;
        uint32_t rank = LOOPCD_PAIR_NONE;
        for (size_t i = 0; i + 1 < n; i++)
            if (ranks[i] < rank)
                rank = ranks[best = i];
        if (rank == LOOPCD_PAIR_NONE)
            return n;
        memmove(tokens + best, tokens + best + 1, (n - best - 1) * sizeof *tokens);
        memmove(ranks + best, ranks + best + 1, (n - best - 1) * sizeof *ranks);
        tokens[best] = merges.results[rank];
        first = best - (best > 0);
        end = best + 1;
    }
}

static bool agrees(size_t size) {
    static int32_t found[LONGEST], expected[LONGEST];
    static uint64_t work[LONGEST * LOOPCD_BPE_WORK];
    const size_t n = loopcd_bpe(&merges, (loopcd_bytes){word, size}, found, work);
    return n == merge_plainly(size, expected) && n < size &&
           memcmp(found, expected, n * sizeof *found) == 0;
}

static void random_words_agree(void) {
    static const size_t sizes[] = {300, 4096, 4097, 7680, LONGEST};
    uint64_t state = 1;
    for (size_t trial = 0; trial < 3 * LOOPCD_COUNT(sizes); trial++) {
        const size_t n_letters = 2 + trial % 3;
        REQUIRE(start_merges());
        while (n_merges < 200) {
            uint32_t halves[2];
            for (size_t i = 0; i < 2; i++) {
                const size_t k = random_below(&state, n_letters + n_merges / 2);
                halves[i] = (uint32_t)(k < n_letters ? k : N_BYTES + k - n_letters);
            }
            add_merge(halves[0], halves[1]);
        }
        for (size_t i = 0; i < LONGEST; i++)
            word[i] = (uint8_t)random_below(&state, n_letters);
        CHECKF(agrees(sizes[trial / 3]), "trial %zu", trial);
    }
    merges.bytes[1] = -1;
    CHECK(agrees(LONGEST));
}

/* Ranks fall from left to right, so the last byte decides how the first ones pair. */
static void the_end_of_a_word_may_decide_its_start(void) {
    uint64_t state = 1;
    REQUIRE(start_merges());
    for (size_t i = LONGEST - 1; i > 0; i--)
        do
            word[i - 1] = (uint8_t)random_bits(&state);
        while (!add_merge(word[i - 1], word[i]));
    CHECK(agrees(LONGEST) && agrees(LONGEST - 1));
}

static void a_token_may_be_as_long_as_a_window(void) {
    REQUIRE(start_merges());
    memset(word, 'a', LONGEST);
    for (uint32_t token = 'a'; n_merges < 12; token = N_BYTES + n_merges - 1) {
        add_merge(token, token);
        CHECKF(agrees(LONGEST), "with %d merges", (int)n_merges);
    }
}

int main(void) {
    RUN(random_words_agree);
    RUN(the_end_of_a_word_may_decide_its_start);
    RUN(a_token_may_be_as_long_as_a_window);
    loopcd_arena_free(&arena);
    return check_finish();
}
