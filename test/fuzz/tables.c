/* Reads a packed model's tokenizer tables, and encodes a text with them. */
#include "text/tables.h"

#include "reader.h"
#include "text/encoder.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char error[LOOPCD_ERROR_MAX] = "";
    loopcd_arena arena = {0};
    loopcd_text_pipeline pipeline;
    if (accepted(loopcd_tables_read(&pipeline, (loopcd_bytes){data, size}, &arena, error), error)) {
        int32_t tokens[64];
        size_t n = 0;
        loopcd_encoder encoder = {.pipeline = &pipeline, .allocator = &arena.allocator};
        encoder.tokens = tokens;
        encoder.capacity = LOOPCD_COUNT(tokens);
        loopcd_encoder_text(&encoder, loopcd_bytes_of(" the ab e\xCC\x81 12<|im_end|>\n</think>b"));
        insist(loopcd_encoder_finish(&encoder, &n, NULL) == LOOPCD_OK);
        for (size_t i = 0; i < n; i++)
            insist((size_t)tokens[i] < pipeline.vocabulary.n_ids &&
                   !pipeline.vocabulary.special[tokens[i]]);
    }
    loopcd_arena_free(&arena);
    return 0;
}
