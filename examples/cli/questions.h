/* A file of multiple-choice questions: JSON Lines of {query, choices, gold}. */
#ifndef CLI_QUESTIONS_H
#define CLI_QUESTIONS_H

#include "common.h"

typedef struct {
    text_buffer text;
    size_t n_characters;
    token_list tokens; /* what is scored */
} choice;

typedef struct {
    size_t line;
    text_buffer query;
    token_list context; /* the few-shot prefix and the query */
    choice *choices;
    size_t n_choices, gold;
    float *logprobs; /* [setting][choice], once it is scored */
} question;

typedef struct {
    const char *path;
    question *items;
    size_t count;
} question_set;

/* Fails, naming the line and the cause, unless every line is a question or blank. */
question_set read_questions(const char *path);

/* Tokenizes the first `count` as lm-evaluation-harness would, and checks that they fit. */
void encode_questions(question_set *set, size_t count, const text_buffer *prefix,
                      const loopcd_model *model);

/* A hash of all that a score depends on, however the file spells it. */
uint64_t fingerprint_questions(const question_set *set, const text_buffer *prefix);

void free_questions(question_set *set);

#endif
