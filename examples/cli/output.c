#include "output.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void put_quoted(const json_writer *json, const char *utf8, size_t size) {
    fputc('"', json->out);
    for (size_t i = 0; i < size; i++) {
        const unsigned char c = (unsigned char)utf8[i];
        if (c == '"' || c == '\\' || c == '\n')
            fprintf(json->out, "\\%c", c == '\n' ? 'n' : c);
        else if (c < 0x20 || (c == '<' && json->in_page))
            fprintf(json->out, "\\u%04x", c);
        else
            fputc(c, json->out);
    }
    fputc('"', json->out);
}

static void begin_value(json_writer *json, const char *key) {
    if (json->needs_comma)
        fputc(',', json->out);
    if (key) {
        put_quoted(json, key, strlen(key));
        fputc(':', json->out);
    }
    json->needs_comma = true;
}

void json_open(json_writer *json, const char *key, char bracket) {
    begin_value(json, key);
    fputc(bracket, json->out);
    json->needs_comma = false;
    json->depth++;
}

void json_close(json_writer *json, char bracket) {
    fputc(bracket, json->out);
    json->needs_comma = --json->depth > 0;
    if (json->depth == 0)
        fputc('\n', json->out);
}

void json_number(json_writer *json, const char *key, double value) {
    begin_value(json, key);
    if (!isfinite(value))
        fputs("null", json->out);
    else if (value == floor(value) && fabs(value) < 1e18)
        fprintf(json->out, "%.0f", value);
    else /* enough digits to read the same float, or the same double, back */
        fprintf(json->out, "%.*g", value == (float)value ? 9 : 17, value);
}

void json_bytes(json_writer *json, const char *key, const char *utf8, size_t size) {
    begin_value(json, key);
    if (utf8)
        put_quoted(json, utf8, size);
    else
        fputs("null", json->out);
}

void json_string(json_writer *json, const char *key, const char *utf8) {
    json_bytes(json, key, utf8, utf8 ? strlen(utf8) : 0);
}

void json_floats(json_writer *json, const char *key, const float *values, size_t count) {
    json_open(json, key, '[');
    for (size_t i = 0; i < count; i++)
        json_number(json, NULL, values[i]);
    json_close(json, ']');
}

/* With commas between them. A printf for each would take as long as tokenizing did. */
static void put_ids(FILE *out, const token_list *tokens) {
    enum { BATCH = 512 };
    for (size_t first = 0; first < tokens->count; first += BATCH) {
        char text[BATCH * sizeof "2147483647"], *const end = text + sizeof text, *at = end;
        for (size_t i = smaller(first + BATCH, tokens->count); i-- > first;) {
            uint32_t id = (uint32_t)tokens->ids[i];
            do
                *--at = (char)('0' + id % 10);
            while ((id /= 10) > 0);
            if (i > 0)
                *--at = ',';
        }
        fwrite(at, 1, (size_t)(end - at), out);
    }
}

void json_tokens(json_writer *json, const char *key, const token_list *tokens) {
    json_open(json, key, '[');
    put_ids(json->out, tokens);
    json_close(json, ']');
}

void json_facts(json_writer *json, const loopcd_model *model, const loopcd_options *options,
                const char *const *names) {
    for (; *names; names++) {
        char key[64];
        snprintf(key, sizeof key, "%s", *names);
        for (char *dash = key; (dash = strchr(dash, '-'));)
            *dash = '_';
        const fact value = get_fact(model, options, *names);
        char *end = NULL;
        const double number = strtod(value.text, &end); /* 0.3, not the float nearest to it */
        if (*value.text && !*end && !isnan(value.number)) {
            begin_value(json, key);
            fprintf(json->out, "%.15g", number);
        } else {
            json_string(json, key, *value.text ? value.text : NULL);
        }
    }
}

void append_visible(text_buffer *out, const char *utf8, size_t size, bool keep_layout) {
    text_append(out, "", 0);
    for (size_t i = 0; i < size; i++) {
        const unsigned char c = (unsigned char)utf8[i];
        const bool is_layout = c == '\n' || c == '\t';
        if (is_layout && !keep_layout)
            text_append(out, c == '\n' ? "\\n" : "\\t", 2);
        else if (!is_layout && (c < 0x20 || c == 0x7F))
            text_format(out, "\\x%02x", c);
        else if (c == 0xC2 && i + 1 < size && (unsigned char)utf8[i + 1] < 0xA0)
            text_format(out, "\\u%04x", (unsigned char)utf8[++i]);
        else
            text_append(out, utf8 + i, 1);
    }
}

void print_visible(const char *utf8, size_t size) {
    text_buffer visible = {0};
    append_visible(&visible, utf8, size, true);
    fputs(visible.data, stdout);
    free(visible.data);
}

void print_ids(const token_list *tokens) {
    put_ids(stdout, tokens);
    putchar('\n');
}
