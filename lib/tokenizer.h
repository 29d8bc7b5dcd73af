/* What the other handles need from a tokenizer. */
#ifndef LOOPCD_TOKENIZER_H
#define LOOPCD_TOKENIZER_H

#include "format/checkpoint.h"
#include "format/packed.h"

/* The files that a tokenizer is read from, ended by NULL. */
extern const char *const loopcd_tokenizer_files[];

/* Gives NULL, and no failure, if the checkpoint has no tokenizer. The result borrows nothing. An
 * unknown chat template fails only loopcd_chat. */
int32_t loopcd_tokenizer_load(loopcd_checkpoint *checkpoint, const loopcd_allocator *allocator,
                              loopcd_tokenizer **out, char *error);

typedef struct {
    size_t n_ids;         /* one more than the largest id */
    size_t longest_piece; /* in bytes */
    size_t bytes;         /* held from the allocator */
    int32_t ends[8];      /* tokens that end a text or a turn */
    size_t n_ends;
    int32_t think_open, think_close; /* -1 if the vocabulary has none */
    bool has_chat;                   /* it has a template, known or not */
    bool thinks;                     /* the template has a switch for thinking */
} loopcd_tokenizer_facts;

const loopcd_tokenizer_facts *loopcd_tokenizer_describe(const loopcd_tokenizer *tokenizer);

/* A token's bytes, which need not be whole UTF-8; a special token's spelling; nothing for an id
 * outside the vocabulary. */
loopcd_bytes loopcd_tokenizer_piece(const loopcd_tokenizer *tokenizer, int32_t token);

/* The file that lets a packed model open its tokenizer quickly. Its bytes live in `arena`. */
int32_t loopcd_tokenizer_export(const loopcd_tokenizer *tokenizer, loopcd_arena *arena,
                                loopcd_packed_file *out, char *error);

#endif
