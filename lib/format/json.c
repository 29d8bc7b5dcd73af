#include "format/json.h"

#include "base/bytes.h"
#include "base/error.h"
#include "base/number.h"
#include "base/utf8.h"

enum { JSON_TEXT_BLOCK = 16 << 10 };

typedef struct {
    const uint8_t *start, *at, *end;
    const uint8_t *utf8_end;   /* the first byte that is not UTF-8, or `end` */
    loopcd_json *next, *limit; /* the values not yet used */
    char *text;                /* room for unescaped strings */
    size_t text_room;
    const char *name;
    loopcd_arena *arena;
    char *error;
} json_parser;

static int32_t json_expected(const json_parser *p, const char *expected) {
    size_t line = 1, column = 1;
    for (const uint8_t *at = p->start; at < p->at; at++) {
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + ((*at & 0xC0) != 0x80);
    }
    char found[32] = "the end of the text";
    if (p->at < p->end) {
        const size_t left = loopcd_min((size_t)(p->end - p->at), LOOPCD_UTF8_MAX);
        uint32_t code;
        if (*p->at >= ' ' && loopcd_utf8_prefix(p->at, left) > 0)
            loopcd_format(found, sizeof found, "'%.*s'",
                          (int)(loopcd_utf8_read(p->at, &code) - p->at), (const char *)p->at);
        else
            loopcd_format(found, sizeof found, "a byte of value %d", *p->at);
    }
    return LOOPCD_FAIL(p->error, LOOPCD_CORRUPT,
                       "%s: bad JSON at line %zu, column %zu: found %s, expected %s", p->name, line,
                       column, found, expected);
}

static int32_t json_too_much(const json_parser *p, size_t limit, const char *unit) {
    return LOOPCD_FAIL(p->error, LOOPCD_UNSUPPORTED, "%s: JSON is over the limit of %zu %s",
                       p->name, limit, unit);
}

/* Text is scanned a word of eight bytes at a time, which spares a guess at each run's length. */
#define JSON_EACH(byte) (0x0101010101010101U * (byte))

/* The top bit of the first byte below `limit`, which is at most 128, and perhaps of later bytes. */
static inline uint64_t json_bytes_below(uint64_t word, uint8_t limit) {
    return (word - JSON_EACH(limit)) & ~word & JSON_EACH(0x80);
}

/* Passes over white space, and gives the byte after it, or -1. */
static inline int json_peek(json_parser *p) {
    const uint8_t *at = p->at;
    while (at < p->end && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')) {
        at++; /* half of a tokenizer.json is indentation */
        while (p->end - at >= 2 && loopcd_starts_with((loopcd_bytes){at, 2}, "  "))
            at += 2;
    }
    p->at = at;
    return at < p->end ? *at : -1;
}

/* The first quote, backslash or control character, or `end`. */
static inline const uint8_t *json_skip_plain(const uint8_t *at, const uint8_t *end) {
    for (; end - at >= 8; at += 8) {
        const uint64_t word = loopcd_little_endian(at, 8);
        const uint64_t stops = json_bytes_below(word, ' ') |
                               json_bytes_below(word ^ JSON_EACH('"'), 1) |
                               json_bytes_below(word ^ JSON_EACH('\\'), 1);
        if (stops) /* the product adds up a 1 for each byte before the first */
            return at + ((((stops - 1) & ~stops) >> 7 & JSON_EACH(1)) * JSON_EACH(1) >> 56);
    }
    while (at < end && *at >= ' ' && *at != '"' && *at != '\\')
        at++;
    return at;
}

static inline bool json_take(json_parser *p, const char *text) {
    const size_t size = strlen(text);
    const bool found = (size_t)(p->end - p->at) >= size && memcmp(p->at, text, size) == 0;
    p->at += found ? size : 0;
    return found;
}

static bool json_hex(json_parser *p, uint32_t *out) {
    *out = 0;
    for (int i = 0; i < 4; i++, p->at++) {
        const uint32_t digit = *p->at - (uint32_t)'0', letter = (*p->at | 0x20u) - 'a';
        if (digit > 9 && letter > 5) /* as the closing quote is */
            return false;
        *out = *out << 4 | (digit <= 9 ? digit : letter + 10);
    }
    return true;
}

/* Reads what follows \u, and appends that character. */
static int32_t json_code_point(json_parser *p, char **out) {
    uint32_t code, low;
    if (!json_hex(p, &code))
        return json_expected(p, "a hexadecimal digit");
    if (code >= 0xD800 && code <= 0xDFFF) {
        if (code > 0xDBFF || !json_take(p, "\\u") || !json_hex(p, &low) || low >> 10 != 0x37)
            return json_expected(p, "a whole surrogate pair");
        code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    }
    *out += loopcd_utf8_write(code, (uint8_t *)*out);
    return LOOPCD_OK;
}

/* Copies a string that ends at `quote`. No escape is shorter than what it stands for. */
static int32_t json_unescape(json_parser *p, const uint8_t *quote, loopcd_json *value) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (value->size > p->text_room) {
        p->text_room = value->size + loopcd_min(JSON_TEXT_BLOCK, (size_t)(p->end - quote));
        p->text = loopcd_arena_alloc(p->arena, p->text_room, 1);
        if (!p->text)
            return LOOPCD_NO_MEMORY(p->error, p->name);
    }
    char *out = p->text;
    while (p->at < quote) {
        if (json_take(p, "\\u")) {
            LOOPCD_TRY(json_code_point(p, &out));
        } else if (json_take(p, "\\")) {
            const char *const letter = memchr(letters, *p->at, sizeof letters - 1);
            if (!letter)
                return json_expected(p, "an escape such as \\n or \\\\");
            *out++ = meanings[letter - letters];
            p->at++;
        } else {
            *out++ = (char)*p->at++;
        }
    }
    value->text = p->text;
    value->size = (uint32_t)(out - p->text);
    p->text = out;
    p->text_room -= value->size;
    return LOOPCD_OK;
}

static int32_t json_string(json_parser *p, loopcd_json *value) {
    const uint8_t *const end = p->utf8_end;
    const uint8_t *at = json_skip_plain(++p->at, end);
    bool escaped = false;
    while (at < end && *at == '\\') {
        escaped = true;
        at++;
        at = json_skip_plain(at + (at < end && (*at == '"' || *at == '\\')), end);
    }
    if (at == end || *at != '"') {
        p->at = at;
        return json_expected(p, at == end && end < p->end ? "UTF-8" : "a closing quote");
    }
    value->type = LOOPCD_JSON_STRING;
    value->size = (uint32_t)(at - p->at);
    value->text = (const char *)p->at;
    if (escaped)
        LOOPCD_TRY(json_unescape(p, at, value));
    p->at = at + 1;
    return LOOPCD_OK;
}

static inline bool json_digits(json_parser *p) {
    const uint8_t *const first = p->at;
    while (p->at < p->end && *p->at >= '0' && *p->at <= '9')
        p->at++;
    return p->at > first;
}

static int32_t json_number(json_parser *p, loopcd_json *value) {
    const uint8_t *const first = p->at;
    json_take(p, "-");
    bool whole = json_take(p, "0") || json_digits(p);
    if (whole && json_take(p, "."))
        whole = json_digits(p);
    if (whole && (json_take(p, "e") || json_take(p, "E"))) {
        if (!json_take(p, "+"))
            json_take(p, "-");
        whole = json_digits(p);
    }
    if (!whole)
        return json_expected(p, p->at == first ? "a value" : "a digit");
    value->type = LOOPCD_JSON_NUMBER;
    if (loopcd_read_real((const char *)first, (size_t)(p->at - first), &value->number))
        return LOOPCD_OK;
    p->at = first;
    return json_expected(p, "a number below 1.8e308");
}

static int32_t json_value(json_parser *p, size_t depth);

static int32_t json_container(json_parser *p, loopcd_json *value, size_t depth) {
    if (depth == LOOPCD_JSON_MAX_DEPTH)
        return json_too_much(p, LOOPCD_JSON_MAX_DEPTH, "levels of nesting");
    const bool object = *p->at++ == '{';
    const int closer = object ? '}' : ']';
    for (bool more = json_peek(p) != closer; more; value->size++) {
        if (object) {
            if (json_peek(p) != '"')
                return json_expected(p, "a name in double quotes");
            LOOPCD_TRY(json_value(p, depth + 1));
            if (json_peek(p) != ':')
                return json_expected(p, "':'");
            p->at++;
        }
        LOOPCD_TRY(json_value(p, depth + 1));
        const int after = json_peek(p);
        more = after == ',';
        if (!more && after != closer)
            return json_expected(p, object ? "',' or '}'" : "',' or ']'");
        p->at += more;
    }
    p->at++;
    value->type = object ? LOOPCD_JSON_OBJECT : LOOPCD_JSON_ARRAY;
    value->span = (size_t)(p->next - value);
    return LOOPCD_OK;
}

static int32_t json_value(json_parser *p, size_t depth) {
    if (p->next == p->limit)
        return json_too_much(p, LOOPCD_JSON_MAX_VALUES, "values");
    loopcd_json *const value = p->next++;
    *value = (loopcd_json){.type = LOOPCD_JSON_NULL};
    const int first = json_peek(p);
    if (first == '"')
        return json_string(p, value);
    if (first == '{' || first == '[')
        return json_container(p, value, depth);
    if (json_take(p, "true"))
        value->type = LOOPCD_JSON_TRUE;
    else if (json_take(p, "false"))
        value->type = LOOPCD_JSON_FALSE;
    else if (!json_take(p, "null"))
        return json_number(p, value);
    return LOOPCD_OK;
}

static inline uint8_t json_opens_value(uint8_t byte) {
    return (byte == ',') | (byte == ':') | ((byte | 0x20) == '{');
}

/* Every value but the first follows one of , : [ {. Fixed blocks let compilers vectorise this. */
static size_t json_most_values(loopcd_bytes input) {
    enum { BLOCK = 128 };
    size_t count = 1, i = 0;
    for (; i + BLOCK <= input.size; i += BLOCK) {
        uint8_t in_block = 0;
        for (size_t j = 0; j < BLOCK; j++)
            in_block += json_opens_value(input.data[i + j]);
        count += in_block;
    }
    for (; i < input.size; i++)
        count += json_opens_value(input.data[i]);
    return count;
}

int32_t loopcd_json_parse(loopcd_bytes input, const char *name, loopcd_arena *arena,
                          const loopcd_json **root, char *error) {
    *root = NULL;
    if (input.size == 0)
        return LOOPCD_FAIL(error, LOOPCD_CORRUPT, "%s: found nothing, expected JSON", name);
    json_parser p = {.at = input.data, .end = input.data + input.size};
    p.name = name;
    p.arena = arena;
    p.error = error;
    if (input.size > LOOPCD_JSON_MAX_BYTES)
        return json_too_much(&p, LOOPCD_JSON_MAX_BYTES, "bytes");
    if (json_take(&p, "\xFF\xFE") || json_take(&p, "\xFE\xFF"))
        return LOOPCD_FAIL(error, LOOPCD_CORRUPT, "%s: found UTF-16 text, expected UTF-8", name);
    json_take(&p, "\xEF\xBB\xBF");
    p.start = p.at;
    p.utf8_end = input.data + loopcd_utf8_prefix(input.data, input.size);

    const size_t capacity = loopcd_min(json_most_values(input), LOOPCD_JSON_MAX_VALUES);
    loopcd_json *const values = loopcd_arena_alloc(arena, capacity, sizeof *values);
    if (!values)
        return LOOPCD_NO_MEMORY(error, name);
    p.next = values;
    p.limit = values + capacity;
    LOOPCD_TRY(json_value(&p, 0));
    if (json_peek(&p) >= 0)
        return json_expected(&p, "the end of the text");
    *root = values;
    return LOOPCD_OK;
}

const loopcd_json *loopcd_json_get(const loopcd_json *object, const char *key) {
    if (!object || object->type != LOOPCD_JSON_OBJECT)
        return NULL;
    const loopcd_json *found = NULL, *member = object + 1;
    for (uint32_t i = 0; i < object->size; i++, member = loopcd_json_next(member + 1))
        if (loopcd_json_is(member, key))
            found = member + 1;
    return found && found->type != LOOPCD_JSON_NULL ? found : NULL;
}

bool loopcd_json_is(const loopcd_json *value, const char *text) {
    return value && value->type == LOOPCD_JSON_STRING && value->size == strlen(text) &&
           memcmp(value->text, text, value->size) == 0;
}

bool loopcd_json_integer(const loopcd_json *value, int64_t least, int64_t most, int64_t *out) {
    if (!value || value->type != LOOPCD_JSON_NUMBER || value->number < -0x1p63 ||
        value->number >= 0x1p63)
        return false;
    const int64_t whole = (int64_t)value->number;
    if ((double)whole != value->number || whole < least || whole > most)
        return false;
    *out = whole;
    return true;
}

const char *loopcd_json_brief(const loopcd_json *value, char out[LOOPCD_JSON_BRIEF]) {
    static const char words[][10] = {"null", "false", "true", "", "", "an array", "an object"};
    const loopcd_json_type type = value ? value->type : LOOPCD_JSON_NULL;
    const size_t room = LOOPCD_JSON_BRIEF - sizeof "\"...\"";
    int64_t whole;
    if (loopcd_json_integer(value, INT64_MIN, INT64_MAX, &whole))
        loopcd_format(out, LOOPCD_JSON_BRIEF, "%lld", (long long)whole);
    else if (type == LOOPCD_JSON_NUMBER)
        loopcd_format(out, LOOPCD_JSON_BRIEF, "%g", value->number);
    else if (type == LOOPCD_JSON_STRING)
        loopcd_format(out, LOOPCD_JSON_BRIEF, "\"%.*s%s\"", (int)loopcd_min(value->size, room),
                      value->text, value->size > room ? "..." : "");
    else
        loopcd_format(out, LOOPCD_JSON_BRIEF, "%s", words[type]);
    return out;
}
