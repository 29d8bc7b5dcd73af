/* A pipeline as flat arrays. A packed model holds them beside its tokenizer.json, which then need
 * not be parsed. All numbers are little-endian.
 *
 *     uint32    the counts of ids, merges, pairs and bytes; whether it has NFC; its splitter
 *     int32     the start token, and then each byte's token; -1 for none
 *     uint32    [ids + 1] where each token's bytes begin
 *     int32     [merges] the result of each, by rank
 *     uint64    [pairs] left token << 42 | right token << 21 | rank
 *     uint8     [ids] 0 for an ordinary token, 1 for an added one, 2 for a special one
 *     uint8     [bytes] those of every token */
#ifndef LOOPCD_TEXT_TABLES_H
#define LOOPCD_TEXT_TABLES_H

#include "text/pipeline.h"

/* Another layout needs another name. A reader that does not find its own uses tokenizer.json. */
#define LOOPCD_TABLES_FILE "tokenizer.tables"

/* Both results live in `arena` and borrow nothing. */
int32_t loopcd_tables_write(const loopcd_text_pipeline *pipeline, loopcd_arena *arena,
                            loopcd_bytes *out, char *error);
int32_t loopcd_tables_read(loopcd_text_pipeline *pipeline, loopcd_bytes tables, loopcd_arena *arena,
                           char *error);

#endif
