/* The steps that a tokenizer.json asks for. Any that is not implemented is refused by name. */
#ifndef LOOPCD_TEXT_PIPELINE_H
#define LOOPCD_TEXT_PIPELINE_H

#include "text/split.h"
#include "text/vocabulary.h"

typedef struct {
    bool nfc;
    loopcd_split_kind split;
    loopcd_vocabulary vocabulary;
    int32_t start; /* the token that begins a text, or -1 */
} loopcd_text_pipeline;

/* The result lives in `arena` and borrows nothing. */
int32_t loopcd_pipeline_read(loopcd_text_pipeline *pipeline, const loopcd_json *root,
                             loopcd_arena *arena, loopcd_arena *scratch, char *error);

#endif
