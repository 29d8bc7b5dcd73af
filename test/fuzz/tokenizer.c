/* Loads a tokenizer and uses it. The input is tokenizer.json and then, each after a zero byte and
 * each optional, tokenizer_config.json and chat_template.jinja. */
#include "tokenizer.h"

#include "base/utf8.h"
#include "reader.h"
#include "text/tables.h"

enum { N_FILES = 3, MOST_TOKENS = 512 };

static void use(const loopcd_tokenizer *tokenizer) {
    static const char *const roles[] = {"user", "assistant"};
    static const char *const contents[] = {" the ab aab e\xCC\x81 12<|im_end|>\n", "a</think>b"};
    static char text[MOST_TOKENS * 3 * 2048];
    int32_t tokens[MOST_TOKENS];
    size_t n = 0;
    size_t size = 0;
    loopcd_chat(tokenizer, NULL, roles, contents, NULL, 2, 0, tokens, MOST_TOKENS, &n, NULL);
    insist(!loopcd_encode(tokenizer, contents[0], strlen(contents[0]),
                          LOOPCD_TEXT_SPECIAL | LOOPCD_TEXT_START, tokens, MOST_TOKENS, &n, NULL));
    for (size_t i = 0; i < n; i++)
        insist((size_t)tokens[i] < loopcd_tokenizer_describe(tokenizer)->n_ids);
    for (; n < MOST_TOKENS; n++)
        tokens[n] = (int32_t)(MOST_TOKENS - 1 - n);
    insist(
        !loopcd_decode(tokenizer, tokens, n, LOOPCD_TEXT_SPECIAL, text, sizeof text, &size, NULL));
    insist(loopcd_utf8_valid(text, size));
}

/* Or else its packed model would not open. */
static void insist_that_its_tables_read(const loopcd_tokenizer *tokenizer) {
    loopcd_arena arena = {0};
    loopcd_packed_file file;
    loopcd_text_pipeline pipeline;
    insist(!loopcd_tokenizer_export(tokenizer, &arena, &file, NULL));
    insist(!loopcd_tables_read(&pipeline, file.bytes, &arena, NULL));
    loopcd_arena_free(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const loopcd_allocator allocator = {0};
    const void *contents[N_FILES];
    size_t sizes[N_FILES];
    size_t n = 0;
    for (size_t at = 0; n < N_FILES && at < size; at += sizes[n++] + 1) {
        const uint8_t *zero = n + 1 < N_FILES ? memchr(data + at, 0, size - at) : NULL;
        contents[n] = data + at;
        sizes[n] = zero ? (size_t)(zero - data) - at : size - at;
    }
    loopcd_checkpoint *checkpoint = NULL;
    loopcd_tokenizer *tokenizer = NULL;
    char error[LOOPCD_ERROR_MAX] = "";
    if (n > 0 && !loopcd_checkpoint_open_memory(loopcd_tokenizer_files, contents, sizes, n,
                                                &allocator, &checkpoint, NULL))
        accepted(loopcd_tokenizer_load(checkpoint, &allocator, &tokenizer, error), error);
    loopcd_checkpoint_free(checkpoint);
    insist(loopcd_utf8_valid(error, strlen(error)));
    if (tokenizer) {
        use(tokenizer);
        insist_that_its_tables_read(tokenizer);
    }
    loopcd_tokenizer_free(tokenizer);
    return 0;
}
