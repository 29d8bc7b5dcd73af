#include "base/bytes.h"
#include "check.h"
#include "forge.h"
#include "format/json.h"

#include <stdio.h>
#include <stdlib.h>

static loopcd_arena arena;
static const loopcd_json *root;
static char error[LOOPCD_ERROR_MAX];

static int32_t parse_bytes(loopcd_bytes bytes) {
    loopcd_arena_free(&arena);
    return loopcd_json_parse(bytes, "f.json", &arena, &root, error);
}

static int32_t parse(const char *text) {
    return parse_bytes(loopcd_bytes_of(text));
}

static void members_are_found_past_nested_values(void) {
    REQUIRE(parse("{\"a\": [1, {\"b\": 2}, []], \"b\": \"x\", \"n\": null, \"b\": -2.5e1}") ==
            LOOPCD_OK);
    CHECK(root->size == 4 && root->span == 14);
    const loopcd_json *const array = loopcd_json_get(root, "a");
    REQUIRE(array && array->type == LOOPCD_JSON_ARRAY && array->size == 3);
    CHECK(loopcd_json_get(loopcd_json_next(array + 1), "b")->number == 2);
    CHECK(loopcd_json_get(root, "b")->number == -25);
    CHECK(!loopcd_json_get(root, "n") && !loopcd_json_get(root, "") &&
          !loopcd_json_get(array, "b"));
}

static void escapes_become_utf8(void) {
    REQUIRE(parse("[\"\\\"\\\\\\/\\b\\f\\n\\r\\t\", "
                  "\"\\u0041\\u00e9\\u20AC\\ud83d\\ude00\xC3\xA9\", \"\\u0000\", \"\\\\\"]") ==
            LOOPCD_OK);
    CHECK(loopcd_json_is(root + 1, "\"\\/\b\f\n\r\t"));
    CHECK(loopcd_json_is(root + 2, "A\xC3\xA9\xE2\x82\xAC\xF0\x9F\x98\x80\xC3\xA9"));
    CHECK(root[3].size == 1 && root[3].text[0] == 0);
    CHECK(loopcd_json_is(root + 4, "\\"));
}

static void strings_end_at_any_offset(void) {
    static const char plain[] = "!#[]\x7F 0123456789abcdefghij";
    for (int n = 0; n < (int)sizeof plain; n++) {
        char json[128], expected[64];
        snprintf(json, sizeof json, "[\"%.*s\",%*s\"%.*s\\\"\xC2\xA2\\\\\", 1234567]", n, plain, n,
                 "", n, plain);
        snprintf(expected, sizeof expected, "%.*s\"\xC2\xA2\\", n, plain);
        REQUIRE(parse(json) == LOOPCD_OK);
        CHECK(root[1].size == (uint32_t)n && loopcd_json_is(root + 2, expected));
        snprintf(json, sizeof json, "\"%.*s\x1F%s\"", n, plain, plain);
        CHECK_REFUSED(parse(json), LOOPCD_CORRUPT, error, "found a byte of value 31");
        snprintf(json, sizeof json, "\"%.*s\xA2%s\"", n, plain, plain);
        CHECK_REFUSED(parse(json), LOOPCD_CORRUPT, error, "162, expected UTF-8");
    }
}

static void files_from_windows_editors_are_read(void) {
    REQUIRE(parse("\xEF\xBB\xBF{\r\n\t\"a\" : true\r\n}\r\n") == LOOPCD_OK);
    CHECK(loopcd_json_get(root, "a")->type == LOOPCD_JSON_TRUE);
    CHECK_REFUSED(parse("\xFF\xFE{"), LOOPCD_CORRUPT, error, "found UTF-16 text, expected UTF-8");
}

static void integers_are_whole_and_in_range(void) {
    REQUIRE(parse("[3, 3.0, 1e6, 3.5, 1e30, \"3\"]") == LOOPCD_OK);
    int64_t n;
    CHECK(loopcd_json_integer(root + 1, 3, 3, &n) && loopcd_json_integer(root + 2, 3, 3, &n));
    CHECK(loopcd_json_integer(root + 3, 0, INT64_MAX, &n) && n == 1000000);
    CHECK(!loopcd_json_integer(root + 1, 0, 2, &n) && !loopcd_json_integer(root + 1, 4, 9, &n));
    for (size_t i = 4; i <= 6; i++)
        CHECK(!loopcd_json_integer(root + i, INT64_MIN, INT64_MAX, &n));
}

static void values_are_spelled_briefly(void) {
    REQUIRE(parse("[123456789012, 1e-5, \"silu\", false, [], {}]") == LOOPCD_OK);
    const char *const spellings[] = {"123456789012", "1e-05",    "\"silu\"",
                                     "false",        "an array", "an object"};
    char brief[LOOPCD_JSON_BRIEF];
    for (size_t i = 0; i < LOOPCD_COUNT(spellings); i++)
        CHECKF(strcmp(loopcd_json_brief(root + 1 + i, brief), spellings[i]) == 0, "%s", brief);
    CHECK(strcmp(loopcd_json_brief(NULL, brief), "null") == 0);
}

static void a_mistake_is_placed_and_named(void) {
    const char *const cases[][2] = {
        {"", "f.json: found nothing"},
        {"{\n  \"\xC3\xA9\": 1,}",
         "line 2, column 10: found '}', expected a name in double quotes"},
        {"[1,]", "found ']', expected a value"},
        {"[1 2]", "expected ',' or ']'"},
        {"{\"a\" 1}", "expected ':'"},
        {"{\"a\": 1", "found the end of the text, expected ',' or '}'"},
        {"{} x", "found 'x', expected the end"},
        {"01", "expected the end"},
        {"1.", "expected a digit"},
        {"-", "expected a digit"},
        {"NaN", "expected a value"},
        {"tru", "expected a value"},
        {"1e999", "expected a number below"},
        {"\"a", "expected a closing quote"},
        {"\"a\\", "expected a closing quote"},
        {"\"a\nb\"", "found a byte of value 10"},
        {"\"\xE9\"", "expected UTF-8"},
        {"\"\xED\xA0\x80\"", "expected UTF-8"},
        {"\"C:\\models\"", "found 'm', expected an escape"},
        {"\"\\u12\"", "expected a hexadecimal digit"},
        {"\"\\ud83d\"", "expected a whole surrogate pair"},
        {"\"\\ude00\\ude00\"", "expected a whole surrogate pair"},
    };
    for (size_t i = 0; i < LOOPCD_COUNT(cases); i++) {
        const forged exact = forge_copy(cases[i][0], strlen(cases[i][0]));
        CHECK_REFUSED(parse_bytes(forged_bytes(exact)), LOOPCD_CORRUPT, error, cases[i][1]);
        free(exact.data);
    }
}

static int32_t parse_nested(size_t depth) {
    uint8_t text[2 * LOOPCD_JSON_MAX_DEPTH + 2];
    memset(text, '[', depth);
    memset(text + depth, ']', depth);
    return parse_bytes((loopcd_bytes){text, 2 * depth});
}

static void limits_are_stated(void) {
    CHECK(parse_nested(LOOPCD_JSON_MAX_DEPTH) == LOOPCD_OK);
    CHECK_REFUSED(parse_nested(LOOPCD_JSON_MAX_DEPTH + 1), LOOPCD_UNSUPPORTED, error,
                  "limit of 64 levels");

    uint8_t *const text = calloc(LOOPCD_JSON_MAX_BYTES + 1, 1);
    REQUIRE(text);
    CHECK_REFUSED(parse_bytes((loopcd_bytes){text, LOOPCD_JSON_MAX_BYTES + 1}), LOOPCD_UNSUPPORTED,
                  error, "limit of 134217728 bytes");
    text[0] = '[';
    for (size_t i = 0; i < LOOPCD_JSON_MAX_VALUES; i++)
        memcpy(text + 1 + 3 * i, "\"\",", 4);
    CHECK_REFUSED(parse((const char *)text), LOOPCD_UNSUPPORTED, error, "limit of 8388608 values");
    free(text);
}

int main(void) {
    RUN(members_are_found_past_nested_values);
    RUN(escapes_become_utf8);
    RUN(strings_end_at_any_offset);
    RUN(files_from_windows_editors_are_read);
    RUN(integers_are_whole_and_in_range);
    RUN(values_are_spelled_briefly);
    RUN(a_mistake_is_placed_and_named);
    RUN(limits_are_stated);
    loopcd_arena_free(&arena);
    return check_finish();
}
