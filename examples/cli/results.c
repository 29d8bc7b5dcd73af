#include "results.h"

#include "input.h"
#include "lines.h"
#include "platform.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT "loopcd score results 1"

/* The facts that a score depends on, besides the weights themselves. */
static const char *const header_facts[] = {"family",          "parameters", "weights",  "isa",
                                           "window",          "substeps",   "cache",    "start",
                                           "start-seed",      "loops",      "guidance", "reference",
                                           "reference-layer", "omega",      "alpha",    "contrast"};

/* A fact's values in the guided settings, or one if all agree. The caller frees the text. */
static text_buffer spell_fact(const sweep *sweep, const char *name) {
    text_buffer all = {0};
    const fact first = get_fact(sweep->model, sweep->settings[1], name);
    bool agree = true;
    for (size_t i = 1; i < sweep->n_settings; i++) {
        const fact value = get_fact(sweep->model, sweep->settings[i], name);
        text_format(&all, "%s%s", i > 1 ? "," : "", value.text);
        agree &= !strcmp(value.text, first.text);
    }
    if (agree) {
        all.size = 0;
        text_format(&all, "%s", first.text);
    }
    return all;
}

static void write_header(FILE *file, const char *questions, const sweep *sweep) {
    json_writer json = {.out = file};
    json_open(&json, NULL, '{');
    json_string(&json, "format", FORMAT);
    json_string(&json, "questions", questions);
    for (size_t i = 0; i < COUNT(header_facts); i++) {
        text_buffer value = spell_fact(sweep, header_facts[i]);
        json_string(&json, header_facts[i], value.data);
        free(value.data);
    }
    json_close(&json, '}');
}

static void check_header(const char *path, const loopcd_json *header, const char *questions,
                         const sweep *sweep) {
    if (!loopcd_json_is(loopcd_json_get(header, "questions"), questions))
        fail("%s holds results for other questions or another prefix; name another file", path);
    for (size_t i = 0; i < COUNT(header_facts); i++) {
        char brief[LOOPCD_JSON_BRIEF];
        const loopcd_json *stored = loopcd_json_get(header, header_facts[i]);
        text_buffer value = spell_fact(sweep, header_facts[i]);
        if (!loopcd_json_is(stored, value.data))
            fail("%s holds results made with %s %s, not \"%s\"; name another file", path,
                 header_facts[i], loopcd_json_brief(stored, brief), value.data);
        free(value.data);
    }
}

static bool is_array_of(const loopcd_json *value, size_t count) {
    return value && value->type == LOOPCD_JSON_ARRAY && value->size == count;
}

static bool read_floats(const loopcd_json *array, float *out, size_t count) {
    if (!is_array_of(array, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        const loopcd_json *item = array + 1 + i;
        if (item->type != LOOPCD_JSON_NUMBER && item->type != LOOPCD_JSON_NULL)
            return false;
        out[i] = item->type == LOOPCD_JSON_NUMBER ? (float)item->number : -INFINITY;
    }
    return true;
}

static bool read_logprobs(const loopcd_json *logprob, question *question, size_t n_settings) {
    const size_t n = question->n_choices;
    float *out = question->logprobs = allocate(n_settings * n, sizeof(float));
    if (!read_floats(loopcd_json_get(logprob, "off"), out, n))
        return false;
    if (n_settings == 2)
        return read_floats(loopcd_json_get(logprob, "guided"), out + n, n);
    const loopcd_json *rows = loopcd_json_get(logprob, "sweep");
    if (!is_array_of(rows, n_settings - 1))
        return false;
    const loopcd_json *row = rows + 1;
    for (size_t s = 1; s < n_settings; s++, row = loopcd_json_next(row))
        if (!read_floats(row, out + s * n, n))
            return false;
    return true;
}

void json_logprobs(json_writer *json, const question *question, size_t n_settings) {
    const size_t n = question->n_choices;
    json_open(json, "logprob", '{');
    json_floats(json, "off", question->logprobs, n);
    json_floats(json, "guided", question->logprobs + n, n);
    if (n_settings > 2) {
        json_open(json, "sweep", '[');
        for (size_t s = 1; s < n_settings; s++)
            json_floats(json, NULL, question->logprobs + s * n, n);
        json_close(json, ']');
    }
    json_close(json, '}');
}

/* Returns the bytes in whole lines: a run that was killed may have left part of another. */
static size_t read_results(results *results, question_set *set, const char *questions,
                           const sweep *sweep) {
    static const char opening[] = "{\"format\":\"" FORMAT "\"";
    text_buffer text = read_file(results->path);
    if (memcmp(text.data, opening, smaller(text.size, sizeof opening - 1)) != 0)
        fail("%s exists and holds no results of 'loopcd score'; name another file", results->path);
    while (text.size > 0 && text.data[text.size - 1] != '\n')
        text.size--;
    line_reader reader = {.path = results->path, .at = text.data, .end = text.data + text.size};
    const loopcd_json *line = next_json_line(&reader);
    if (line)
        check_header(results->path, line, questions, sweep);
    for (; (line = next_json_line(&reader)); results->count++) {
        int64_t index = (int64_t)results->count;
        if (results->count == set->count ||
            !loopcd_json_integer(loopcd_json_get(line, "index"), index, index, &index) ||
            !read_logprobs(loopcd_json_get(line, "logprob"), &set->items[index], sweep->n_settings))
            FAIL_AT(&reader, "expected the scores of question %zu, under the same settings",
                    results->count);
    }
    free(text.data);
    return text.size;
}

static void flush(const results *results) {
    if (fflush(results->file) != 0 || ferror(results->file))
        fail("cannot write %s: %s", results->path, strerror(errno));
}

results open_results(const char *path, question_set *set, uint64_t fingerprint,
                     const sweep *sweep) {
    char questions[17];
    snprintf(questions, sizeof questions, "%016llx", (unsigned long long)fingerprint);
    if (!strcmp(path, "-"))
        wrong_call("--results needs a file's name; --json writes to standard output");
    results results = {.path = path, .file = open_file(path, "ab")};
    if (!results.file)
        fail("cannot write %s: %s", path, strerror(errno));
    const size_t size = read_results(&results, set, questions, sweep);
    if (!truncate_file(results.file, size))
        fail("cannot write %s: %s", path, strerror(errno));
    if (size == 0)
        write_header(results.file, questions, sweep);
    flush(&results);
    return results;
}

void append_results(results *results, const question_set *set, size_t end, size_t n_settings) {
    json_writer json = {.out = results->file};
    for (; results->count < end; results->count++) {
        json_open(&json, NULL, '{');
        json_number(&json, "index", (double)results->count);
        json_logprobs(&json, &set->items[results->count], n_settings);
        json_close(&json, '}');
    }
    flush(results);
}

void close_results(results *results) {
    if (results->file && fclose(results->file) != 0)
        fail("cannot write %s: %s", results->path, strerror(errno));
}
