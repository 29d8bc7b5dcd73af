/* Writing JSON, and text that must not act on a terminal. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "model.h"

/* Start from {stream}. Wherever there is a `key`, it is NULL inside an array and at the top. */
typedef struct {
    FILE *out;
    bool in_page; /* also escape what could end an HTML element */
    bool needs_comma;
    size_t depth;
} json_writer;

/* `bracket` is '{' or '[', and then its mate. A line feed follows the outermost. */
void json_open(json_writer *json, const char *key, char bracket);
void json_close(json_writer *json, char bracket);

void json_number(json_writer *json, const char *key, double value); /* null unless finite */
void json_bytes(json_writer *json, const char *key, const char *utf8, size_t size); /* or null */
void json_string(json_writer *json, const char *key, const char *utf8);
void json_floats(json_writer *json, const char *key, const float *values, size_t count);
void json_tokens(json_writer *json, const char *key, const token_list *tokens);

/* A member for each of the facts `names`, a list that ends in NULL, with '_' in place of '-'. */
void json_facts(json_writer *json, const loopcd_model *model, const loopcd_options *options,
                const char *const *names);

/* Appends the text with its control characters spelled out. Layout is line feeds and tabs. */
void append_visible(text_buffer *out, const char *utf8, size_t size, bool keep_layout);

/* Prints text with its layout, and no other control character. */
void print_visible(const char *utf8, size_t size);

/* Prints ids as --tokens takes them. */
void print_ids(const token_list *tokens);

#define COLOUR_DIM "\033[2m"
#define COLOUR_MARK "\033[1;30;43m"
#define COLOUR_OFF "\033[0m"

#endif
