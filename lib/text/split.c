/* A function named match_ returns the end of its match at `at`, or NULL. */
#include "text/split.h"

#include "text/unicode.h"

#include <string.h>

enum { SPLIT_KINDS = LOOPCD_CHAR_LETTER | LOOPCD_CHAR_NUMBER | LOOPCD_CHAR_SPACE };

static inline bool split_sees(const uint8_t *at, const uint8_t *end, unsigned bits) {
    return at < end && loopcd_char_at(at).bits & bits;
}

static inline const uint8_t *split_skip(const uint8_t *at, const uint8_t *end, unsigned bit) {
    return loopcd_skip_chars(at, end, bit, bit);
}

static const uint8_t *split_skip_byte(const uint8_t *at, const uint8_t *end, uint8_t byte) {
    while (at < end && *at == byte)
        at++;
    return at;
}

static bool split_is_newline(uint8_t byte) {
    return byte == '\r' || byte == '\n';
}

static bool split_is_one_of(uint8_t byte, const char *set) {
    return byte != 0 && strchr(set, byte);
}

static const uint8_t *match_text(const uint8_t *at, const uint8_t *end, const char *text) {
    for (; *text; text++, at++)
        if (at == end || *at != (uint8_t)*text)
            return NULL;
    return at;
}

/* 's|'t|'re|'ve|'m|'ll|'d */
static const uint8_t *match_contraction(const uint8_t *at, const uint8_t *end, bool any_case) {
    if (*at != '\'' || ++at == end)
        return NULL;
    const unsigned fold = any_case ? 'a' - 'A' : 0;
    const unsigned first = at[0] | fold;
    const unsigned second = end - at > 1 ? at[1] | fold : 0;
    if (first == 's' || first == 't' || first == 'm' || first == 'd')
        return at + 1;
    if (((first == 'r' || first == 'v') && second == 'e') || (first == 'l' && second == 'l'))
        return at + 2;
    return any_case ? match_text(at, end, "\xC5\xBF") : NULL; /* the long s folds to s */
}

/* [^\r\n\p{L}\p{N}]?\p{L}+ */
static inline const uint8_t *match_prefixed_letters(const uint8_t *at, const uint8_t *end) {
    const loopcd_char first = loopcd_char_at(at);
    if (first.bits & LOOPCD_CHAR_NUMBER || split_is_newline(*at))
        return NULL;
    const uint8_t *after = split_skip(first.next, end, LOOPCD_CHAR_LETTER);
    return first.bits & LOOPCD_CHAR_LETTER || after > first.next ? after : NULL;
}

/* \s+(?!\S)|\s+ on a run of spaces: its last character is left for a word that follows. */
static const uint8_t *split_leave_space(const uint8_t *at, const uint8_t *after, bool followed) {
    const uint8_t *last = loopcd_utf8_back(after);
    return followed && last > at ? last : after;
}

/* GPT-2's expression, on text from which each digit was cut out first. */
static const uint8_t *split_smollm(loopcd_splitter *text) {
    const uint8_t *at = text->at;
    const uint8_t *end = text->end;
    const uint8_t *after = match_contraction(at, end, false);
    if (after)
        return after;
    const bool spaced = *at == ' ' && end - at > 1;
    const loopcd_char first = loopcd_char_at(at + spaced);
    const unsigned kind = first.bits & SPLIT_KINDS;
    if (kind == LOOPCD_CHAR_NUMBER)
        return spaced ? at + 1 : first.next;
    after = loopcd_skip_chars(first.next, end, SPLIT_KINDS, kind);
    if (kind != LOOPCD_CHAR_SPACE)
        return after;
    return split_leave_space(at, after, after < end && !split_sees(after, end, LOOPCD_CHAR_NUMBER));
}

/* GPT-4's expression, with one digit to a word or with two. */
static inline const uint8_t *split_gpt4(const uint8_t *at, const uint8_t *end, bool digit_pairs) {
    const uint8_t *after = match_contraction(at, end, true);
    if (!after)
        after = match_prefixed_letters(at, end);
    if (after)
        return after;

    if (split_sees(at, end, LOOPCD_CHAR_NUMBER)) {
        after = loopcd_char_at(at).next;
        const bool pair = digit_pairs && split_sees(after, end, LOOPCD_CHAR_NUMBER);
        return pair ? loopcd_char_at(after).next : after;
    }

    const uint8_t *signs = at + (*at == ' ');
    after = loopcd_skip_chars(signs, end, SPLIT_KINDS, 0);
    if (after > signs) {
        while (after < end && split_is_newline(*after))
            after++;
        return after;
    }

    after = split_skip(at, end, LOOPCD_CHAR_SPACE);
    for (const uint8_t *line_end = after; line_end > at; line_end--)
        if (split_is_newline(line_end[-1]))
            return line_end;
    return split_leave_space(at, after, after < end);
}

static const uint8_t *split_qwen(loopcd_splitter *text) {
    return split_gpt4(text->at, text->end, false);
}

static const uint8_t *split_parcae(loopcd_splitter *text) {
    return split_gpt4(text->at, text->end, true);
}

/* A LaTeX command that begins with \n; or else, before a word character, \n alone. */
static const uint8_t *match_backslash_n(const uint8_t *at, const uint8_t *end) {
    static const char *const names[] = {
        "ewcommand", "ewenvironment", "ewline",    "ewpage",    "ewtheorem", "abla",  "e",
        "eq",        "geq",           "gtr",       "leq",       "exists",    "ocite", "oindent",
        "onumber",   "olinebreak",    "ormalsize", "opagebreak"};
    at = match_text(at, end, "\\n");
    if (!at || !split_sees(at, end, LOOPCD_CHAR_WORD))
        return NULL;
    for (size_t i = 0; i < LOOPCD_COUNT(names); i++) {
        const uint8_t *after = match_text(at, end, names[i]);
        if (after && !split_sees(after, end, LOOPCD_CHAR_WORD))
            return after;
    }
    return at;
}

/* \p{L}+['’]\p{L}+(?!\w)|\p{L}+ at a letter. */
static const uint8_t *match_huginn_letters(const uint8_t *at, const uint8_t *end) {
    at = split_skip(at, end, LOOPCD_CHAR_LETTER);
    const uint8_t *rest = match_text(at, end, "'");
    if (!rest)
        rest = match_text(at, end, "\xE2\x80\x99");
    if (!rest)
        return at;
    const uint8_t *after = split_skip(rest, end, LOOPCD_CHAR_LETTER);
    return after > rest && !split_sees(after, end, LOOPCD_CHAR_WORD) ? after : at;
}

/* \p{N}+(st|nd|rd|th)|\p{N} at a digit. */
static const uint8_t *match_huginn_number(loopcd_splitter *text, const uint8_t *at) {
    static const char *const suffixes[] = {"st", "nd", "rd", "th"};
    if (at >= text->digits_end) {
        text->digits_end = split_skip(at, text->end, LOOPCD_CHAR_NUMBER);
        for (size_t i = 0; i < LOOPCD_COUNT(suffixes); i++)
            if (match_text(text->digits_end, text->end, suffixes[i]))
                return text->digits_end + 2;
    }
    return loopcd_char_at(at).next;
}

/* \\[a-zA-Z]+|\\[{}\[\]] at a backslash. */
static const uint8_t *match_huginn_escape(const uint8_t *at, const uint8_t *end) {
    const uint8_t *after = ++at;
    while (after < end && *after < 0x80 && loopcd_unicode_ascii[*after] & LOOPCD_CHAR_LETTER)
        after++;
    if (after > at)
        return after;
    return at < end && split_is_one_of(*at, "{}[]") ? at + 1 : NULL;
}

/* The operators and punctuation that make words of their own. */
static const uint8_t *match_huginn_sign(const uint8_t *at, const uint8_t *end) {
    const uint8_t second = end - at > 1 ? at[1] : 0;
    if ((second == '=' && split_is_one_of(*at, "=!<>+*/%&|^:-")) ||
        (second == *at && split_is_one_of(*at, "<>*/+-$")))
        return at + 2;
    if (split_is_one_of(*at, "{}[]()|+*=.,!?;-$"))
        return at + 1;
    if (split_is_one_of(*at, "_`\"#"))
        return split_skip_byte(at, end, *at);
    if (*at == '\\')
        return match_huginn_escape(at, end);
    return match_text(at, end, "\xE2\x80\x94"); /* an em dash */
}

/* What may follow a word's one space or tab. */
static const uint8_t *match_huginn_body(loopcd_splitter *text, const uint8_t *at) {
    const uint8_t *end = text->end;
    const unsigned bits = loopcd_char_at(at).bits;
    if (bits & LOOPCD_CHAR_LETTER)
        return match_huginn_letters(at, end);
    if (bits & LOOPCD_CHAR_NUMBER)
        return match_huginn_number(text, at);
    const uint8_t *after = match_huginn_sign(at, end);
    if (!after)
        after = match_prefixed_letters(at, end);
    if (!after && bits & LOOPCD_CHAR_SIGN)
        after = split_skip(at, end, LOOPCD_CHAR_SIGN);
    return after;
}

static const uint8_t *split_huginn(loopcd_splitter *text) {
    const uint8_t *at = text->at;
    const uint8_t *end = text->end;
    if (*at == '\n')
        return split_skip_byte(at, end, '\n');
    const bool spaced = (*at == ' ' || *at == '\t') && end - at > 1;
    const uint8_t *after = match_backslash_n(at, end);
    if (!after)
        after = match_huginn_body(text, at + spaced);
    return after ? after : split_skip(at, end, LOOPCD_CHAR_SPACE);
}

loopcd_split_fn *const loopcd_splits[LOOPCD_N_SPLITS] = {split_smollm, split_qwen, split_parcae,
                                                         split_huginn};
