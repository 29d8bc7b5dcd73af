#include "text/encoder.h"

#include "base/error.h"
#include "text/unicode.h"

enum {
    ENCODER_SHORT_WORD = 128,     /* bytes that are merged on the stack */
    ENCODER_LEAST_KNOWN = 256,    /* a text too short for these entries repeats too few words */
    ENCODER_MOST_KNOWN = 1 << 15, /* 1 MiB, which stays in a CPU's cache */
    ENCODER_BYTES_PER_KNOWN = 16,
    ENCODER_KNOWN_TOKENS = 4
};

/* Most words of a long text have been seen before, so a table remembers the short ones. */
typedef struct loopcd_known_word {
    uint64_t key[2];                      /* up to 15 bytes, then their number */
    int32_t tokens[ENCODER_KNOWN_TOKENS]; /* padded with -1 */
} encoder_known;

/* Makes the table suit the text read so far. */
static void encoder_size_table(loopcd_encoder *encoder) {
    const size_t wanted = loopcd_min(encoder->n_read / ENCODER_BYTES_PER_KNOWN, ENCODER_MOST_KNOWN);
    if (wanted < ENCODER_LEAST_KNOWN || wanted < 2 * encoder->n_known)
        return;
    loopcd_release(encoder->allocator, encoder->known);
    encoder->known = loopcd_alloc_zeroed(encoder->allocator, wanted, sizeof *encoder->known);
    encoder->n_known = encoder->known ? wanted : 0;
    encoder->failed |= !encoder->known;
}

/* `entry`, unless NULL, receives the tokens if they fit. Returns whether they did. */
static bool encoder_merge(loopcd_encoder *encoder, loopcd_bytes word, encoder_known *entry) {
    uint64_t short_work[ENCODER_SHORT_WORD * LOOPCD_BPE_WORK];
    int32_t short_tokens[ENCODER_SHORT_WORD];
    uint64_t *work = short_work;
    int32_t *tokens = short_tokens;
    if (word.size > ENCODER_SHORT_WORD) {
        const size_t per_byte = LOOPCD_BPE_WORK * sizeof *work + sizeof *tokens;
        if (!loopcd_grow(encoder->allocator, &encoder->long_word, word.size, per_byte)) {
            encoder->failed = true;
            return false;
        }
        work = encoder->long_word;
        tokens = (int32_t *)(work + word.size * LOOPCD_BPE_WORK);
    }
    const size_t n = loopcd_bpe(&encoder->pipeline->vocabulary.merges, word, tokens, work);
    for (size_t i = 0; i < n; i++)
        loopcd_encoder_token(encoder, tokens[i]);
    if (!entry || n > ENCODER_KNOWN_TOKENS)
        return false;
    for (size_t i = 0; i < ENCODER_KNOWN_TOKENS; i++)
        entry->tokens[i] = i < n ? tokens[i] : -1;
    return true;
}

/* Reading a whole key and masking it is much quicker than copying a word of unknown length, so the
 * last words before `end` are not looked up. */
static inline void encoder_word(loopcd_encoder *encoder, loopcd_bytes word, const uint8_t *end) {
    static const uint8_t ones_then_zeros[32] = {255, 255, 255, 255, 255, 255, 255, 255,
                                                255, 255, 255, 255, 255, 255, 255, 255};
    uint64_t key[2];
    uint64_t mask[2];
    if (!encoder->known || word.size >= sizeof key || (size_t)(end - word.data) < sizeof key) {
        encoder_merge(encoder, word, NULL);
        return;
    }
    memcpy(key, word.data, sizeof key);
    memcpy(mask, ones_then_zeros + sizeof key - word.size, sizeof mask);
    key[0] &= mask[0];
    key[1] = (key[1] & mask[1]) | (uint64_t)word.size << 56;
    const uint64_t hash = loopcd_scramble(key[0] ^ key[1] * 31);
    encoder_known *entry = &encoder->known[loopcd_hash_home(hash, encoder->n_known)];
    if (entry->key[0] == key[0] && entry->key[1] == key[1]) {
        for (size_t i = 0; i < ENCODER_KNOWN_TOKENS && entry->tokens[i] >= 0; i++)
            loopcd_encoder_token(encoder, entry->tokens[i]);
    } else if (encoder_merge(encoder, word, entry)) {
        entry->key[0] = key[0];
        entry->key[1] = key[1];
    }
}

/* Text between added tokens. */
static void encoder_ordinary(loopcd_encoder *encoder, loopcd_bytes text) {
    if (encoder->pipeline->nfc && !encoder->failed)
        encoder->failed = !loopcd_nfc_apply(&encoder->nfc, encoder->allocator, &text);
    loopcd_splitter splitter = {text.data, text.data + text.size, text.data};
    while (splitter.at < splitter.end && !encoder->failed) {
        const uint8_t *after = loopcd_splits[encoder->pipeline->split](&splitter);
        const loopcd_bytes word = {splitter.at, (size_t)(after - splitter.at)};
        if (word.size > 0)
            encoder_word(encoder, word, splitter.end);
        splitter.at = word.size > 0 ? after : loopcd_char_at(after).next;
    }
}

void loopcd_encoder_text(loopcd_encoder *encoder, loopcd_bytes text) {
    if (text.size == 0 || encoder->failed)
        return;
    encoder->n_read += text.size;
    encoder_size_table(encoder);
    const loopcd_vocabulary *vocabulary = &encoder->pipeline->vocabulary;
    const uint8_t *done = text.data;
    const uint8_t *end = text.data + text.size;
    for (;;) {
        loopcd_bytes spelling;
        const int32_t token = loopcd_added_search(&vocabulary->added, text, &spelling);
        if (token < 0)
            break;
        text.data = spelling.data + spelling.size;
        text.size = (size_t)(end - text.data);
        if (encoder->special || !vocabulary->special[token]) {
            encoder_ordinary(encoder, (loopcd_bytes){done, (size_t)(spelling.data - done)});
            loopcd_encoder_token(encoder, token);
            done = text.data;
        }
    }
    encoder_ordinary(encoder, (loopcd_bytes){done, (size_t)(end - done)});
}

int32_t loopcd_encoder_finish(loopcd_encoder *encoder, size_t *n_tokens, char *error) {
    loopcd_release(encoder->allocator, encoder->known);
    loopcd_release(encoder->allocator, encoder->long_word);
    loopcd_nfc_free(&encoder->nfc, encoder->allocator);
    if (encoder->failed)
        return LOOPCD_NO_MEMORY(error, "encoding the text");
    *n_tokens = encoder->n_tokens;
    if (encoder->n_tokens > encoder->capacity)
        return LOOPCD_FAIL(error, LOOPCD_BUFFER_TOO_SMALL,
                           "the text has %zu tokens, but the buffer holds %zu", encoder->n_tokens,
                           encoder->capacity);
    return LOOPCD_OK;
}
