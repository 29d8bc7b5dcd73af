#include "base/utf8.h"

#include <string.h>

enum { UTF8_BLOCK = 64 };

/* The length of the character that `lead` begins; 0 if it begins none. */
static size_t utf8_length(uint8_t lead) {
    if (lead < 0xC2)
        return lead < 0x80;
    return lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF5 ? 4 : 0;
}

/* How many bytes, at least 1, could begin a character. The second byte's range rules out overlong
 * forms, surrogates and codes past U+10FFFF (Unicode, table 3-7). */
static size_t utf8_subpart(const uint8_t *bytes, size_t size) {
    const uint8_t lead = bytes[0];
    const size_t most = loopcd_min(utf8_length(lead), size);
    const uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    const uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (most < 2 || bytes[1] < low || bytes[1] > high)
        return 1;
    size_t n = 2;
    while (n < most && (bytes[n] & 0xC0) == 0x80)
        n++;
    return n;
}

/* Whether each byte of a block may follow the three before it. Without branches, so that compilers
 * vectorise it. */
static bool utf8_block_follows(const uint8_t *block) {
    const uint8_t *const at = block - 3;
    uint8_t bits = at[0] | at[1] | at[2], wrong = 0;
    for (size_t i = 0; i < UTF8_BLOCK; i++)
        bits |= block[i];
    if (bits < 0x80)
        return true;
    for (size_t i = 0; i < UTF8_BLOCK; i++) {
        const uint8_t byte = at[i + 3], last = at[i + 2];
        const uint8_t owed = (last >= 0xC0) | (at[i + 1] >= 0xE0) | (at[i] >= 0xF0);
        wrong |= (owed ^ ((byte & 0xC0) == 0x80)) | ((byte & 0xFE) == 0xC0) | (byte >= 0xF5) |
                 ((last == 0xE0) & (byte < 0xA0)) | ((last == 0xED) & (byte > 0x9F)) |
                 ((last == 0xF0) & (byte < 0x90)) | ((last == 0xF4) & (byte > 0x8F));
    }
    return !wrong;
}

/* Passes over the whole characters that begin from `at` and before `stop`. */
static size_t utf8_walk(const uint8_t *bytes, size_t size, size_t at, size_t stop) {
    while (at < stop) {
        const size_t n = bytes[at] < 0x80 ? 1 : utf8_subpart(bytes + at, size - at);
        if (n != utf8_length(bytes[at]))
            break;
        at += n;
    }
    return at;
}

size_t loopcd_utf8_prefix(const uint8_t *bytes, size_t size) {
    size_t at = utf8_walk(bytes, size, 0, loopcd_min(size, 3));
    if (at < 3)
        return at;
    while (size - at >= UTF8_BLOCK && utf8_block_follows(bytes + at))
        at += UTF8_BLOCK;
    /* The last block may have ended inside a character. */
    return utf8_walk(bytes, size, (size_t)(loopcd_utf8_back(bytes + at) - bytes), size);
}

bool loopcd_utf8_valid(const char *text, size_t size) {
    return loopcd_utf8_prefix((const uint8_t *)text, size) == size;
}

size_t loopcd_utf8_mend(const uint8_t *bytes, size_t size, bool last, char *out, size_t *n_out) {
    size_t at = 0;
    *n_out = 0;
    while (at < size) {
        const size_t good = loopcd_utf8_prefix(bytes + at, size - at);
        memcpy(out + *n_out, bytes + at, good);
        *n_out += good;
        at += good;
        if (at == size)
            break;
        const size_t bad = utf8_subpart(bytes + at, size - at);
        if (!last && at + bad == size && utf8_length(bytes[at]) > 0)
            break;
        *n_out += loopcd_utf8_write(0xFFFD, (uint8_t *)out + *n_out);
        at += bad;
    }
    return at;
}

size_t loopcd_utf8_write(uint32_t code, uint8_t *out) {
    if (code < 0x80) {
        out[0] = (uint8_t)code;
        return 1;
    }
    const size_t length = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, code >>= 6)
        out[i] = (uint8_t)(0x80 | (code & 0x3F));
    out[0] = (uint8_t)(0xFF00U >> length | code);
    return length;
}
