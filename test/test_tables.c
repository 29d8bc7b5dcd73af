/* A packed model's tokenizer tables. test_text_vectors.c checks the tokens that they give. */
#include "format/packed.h"
#include "support.h"
#include "text/encoder.h"
#include "text/tables.h"

#define STORED "test/fuzz/seeds/tables/qwen3"

enum { N_IDS, N_MERGES, N_PAIRS, N_BYTES, NFC, SPLITTER, START, BYTE_TOKENS, OFFSETS = 263 };

static const char sample[] = "<think> the cafe\xCC\x81 of 12\n<|im_end|>\xE6\x97\xA5 and the rest";

/* Reads tables, and encodes the sample with them. */
static int32_t encode_with(forged tables, int32_t tokens[MOST_TOKENS], size_t *n_tokens) {
    loopcd_arena arena = {0};
    loopcd_text_pipeline pipeline;
    const int32_t status = loopcd_tables_read(&pipeline, forged_bytes(tables), &arena, message);
    if (status == LOOPCD_OK) {
        loopcd_encoder encoder = {.pipeline = &pipeline, .allocator = &arena.allocator};
        encoder.special = true;
        encoder.tokens = tokens;
        encoder.capacity = MOST_TOKENS;
        loopcd_encoder_text(&encoder, loopcd_bytes_of(sample));
        OK(loopcd_encoder_finish(&encoder, n_tokens, message));
        for (size_t i = 0; i < *n_tokens; i++)
            CHECK((size_t)tokens[i] < pipeline.vocabulary.n_ids);
    }
    loopcd_arena_free(&arena);
    return status;
}

/* Encodes the sample with the tokenizer at `path`, and returns the number of tokens. */
static size_t encode_from(const char *path, int32_t tokens[MOST_TOKENS]) {
    loopcd_tokenizer *tokenizer = NULL;
    size_t n_tokens = 0;
    OK(loopcd_tokenizer_open(path, NULL, &tokenizer, message));
    OK(loopcd_encode(tokenizer, sample, strlen(sample), LOOPCD_TEXT_SPECIAL, tokens, MOST_TOKENS,
                     &n_tokens, message));
    loopcd_tokenizer_free(tokenizer);
    return n_tokens;
}

static void check_gives_qwen3s_tokens(const int32_t *tokens, size_t n_tokens) {
    int32_t wanted[MOST_TOKENS];
    CHECK(encode_from(fixture_folder(QWEN3), wanted) == n_tokens &&
          memcmp(tokens, wanted, n_tokens * sizeof *wanted) == 0);
}

static void stored_tables_still_give_their_tokens(void) {
    const forged tables = forge_read(STORED);
    int32_t tokens[MOST_TOKENS];
    size_t n_tokens = 0;
    if (OK(encode_with(tables, tokens, &n_tokens)))
        check_gives_qwen3s_tokens(tokens, n_tokens);
    free(tables.data);
}

static void a_packed_model_has_them(void) {
    loopcd_model *model = fixture_open(QWEN3, "");
    OK(loopcd_model_pack(model, forge_path("tables.packed"), message));
    loopcd_model_free(model);
    const blob file = blob_read("%s", forge_path("tables.packed"));
    const blob tables = tensor_in(file, "file:" LOOPCD_TABLES_FILE);
    int32_t tokens[MOST_TOKENS];
    size_t n_tokens = 0;
    if (OK(encode_with((forged){(uint8_t *)tables.data, tables.size}, tokens, &n_tokens)))
        check_gives_qwen3s_tokens(tokens, n_tokens);
    free(file.data);
}

static void a_packed_file_without_them_uses_its_json(void) {
    const blob json = blob_read("%s/tokenizer.json", fixture_folder(QWEN3));
    const loopcd_packed_file file = {"tokenizer.json", {(const uint8_t *)json.data, json.size}};
    const loopcd_packing plan = {
        .files = &file, .n_files = 1, .team = &(loopcd_team){.n_workers = 1}};
    OK(loopcd_packed_write(forge_path("json.packed"), &plan, &(loopcd_allocator){0}, message));
    int32_t tokens[MOST_TOKENS];
    check_gives_qwen3s_tokens(tokens, encode_from(forge_path("json.packed"), tokens));
    free(json.data);
}

static uint32_t word_of(forged tables, size_t index) {
    return (uint32_t)loopcd_little_endian(tables.data + 4 * index, 4);
}

static void refuses(forged tables, size_t at, const void *bytes, size_t size, const char *words) {
    const forged copy = forge_copy(tables.data, tables.size);
    int32_t tokens[MOST_TOKENS];
    size_t n_tokens = 0;
    memcpy(copy.data + at, bytes, size);
    GIVES(encode_with(copy, tokens, &n_tokens), LOOPCD_CORRUPT, words);
    free(copy.data);
}

static void refuses_word(forged tables, size_t index, uint32_t word, const char *words) {
    refuses(tables, 4 * index, &word, sizeof word, words);
}

static void each_kind_of_damage_is_named(void) {
    const forged tables = forge_read(STORED);
    REQUIRE(tables.data);
    const uint32_t n_ids = word_of(tables, N_IDS), n_bytes = word_of(tables, N_BYTES);
    const size_t results = OFFSETS + n_ids + 1, pairs = results + word_of(tables, N_MERGES);
    const size_t kinds = 4 * (pairs + 2 * (size_t)word_of(tables, N_PAIRS));
    const uint8_t *kind = memchr(tables.data + kinds, 2, n_ids);
    REQUIRE(kind);
    const uint32_t special = (uint32_t)(kind - tables.data - (ptrdiff_t)kinds);

    refuses((forged){tables.data, 10}, 0, "", 0, "header");
    refuses_word(tables, N_PAIRS, UINT32_MAX, "header");
    refuses_word(tables, SPLITTER, 4, "header");
    refuses_word(tables, START, n_ids, "header");
    refuses_word(tables, OFFSETS + 9, 0, "offsets");
    refuses_word(tables, OFFSETS + n_ids, n_bytes + 1, "offsets");
    refuses_word(tables, OFFSETS + special + 1, word_of(tables, OFFSETS + special), "added tokens");
    refuses(tables, kinds + n_ids + word_of(tables, OFFSETS + special), "\x80", 1, "added tokens");
    refuses_word(tables, BYTE_TOKENS + 'a', n_ids, "byte tokens");
    refuses_word(tables, BYTE_TOKENS + 'a', special, "byte tokens");
    refuses_word(tables, results, special, "merges");
    refuses_word(tables, pairs, word_of(tables, N_MERGES), "merges");
    free(tables.data);
}

static void no_changed_byte_gives_a_token_outside_the_vocabulary(void) {
    const forged tables = forge_read(STORED);
    REQUIRE(tables.data);
    int32_t tokens[MOST_TOKENS];
    size_t n_tokens = 0;
    for (size_t at = 0; at < tables.size; at += emulated() ? 17 : 1) {
        tables.data[at] ^= 0x82;
        const int32_t status = encode_with(tables, tokens, &n_tokens);
        CHECKF(status == LOOPCD_OK || status == LOOPCD_CORRUPT, "byte %zu: status %d", at, status);
        tables.data[at] ^= 0x82;
    }
    free(tables.data);
}

int main(void) {
    RUN(stored_tables_still_give_their_tokens);
    RUN(a_packed_model_has_them);
    RUN(a_packed_file_without_them_uses_its_json);
    RUN(each_kind_of_damage_is_named);
    RUN(no_changed_byte_gives_a_token_outside_the_vocabulary);
    return check_finish();
}
