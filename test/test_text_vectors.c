/* Tokens and conversations against what `tokenizers` and Transformers give: for the tiny fixtures,
 * and for the real vocabularies where they are at hand; from tokenizer.json, and once packed. */
#include "check.h"
#include "forge.h"
#include "text/vocabulary.h"
#include "tokenizer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_TOKENS = 1 << 19, MOST_MESSAGES = 32 };

typedef struct {
    char folder[1024];
    loopcd_checkpoint *files;
} source;

typedef void vector_check(const loopcd_tokenizer *tokenizer, const loopcd_json *vector,
                          const char *where);

static const loopcd_allocator system_allocator;
static int32_t tokens[MOST_TOKENS];
static char error[LOOPCD_ERROR_MAX];

/* Opens `root`/`name`, or skips the test if there is no such folder. */
static bool open_source(source *out, const char *root, const char *name) {
    snprintf(out->folder, sizeof out->folder, "%s/%s", root ? root : "", name);
    if (root && loopcd_checkpoint_open(out->folder, &system_allocator, &out->files, NULL) == 0)
        return true;
    check_skip("needs the folders that LOOPCD_DATA and, for SmolLM2, LOOPCD_SMOLLM2 name");
    return false;
}

static loopcd_bytes file_of(const source *from, const char *name) {
    loopcd_bytes bytes = {0};
    CHECKF(loopcd_checkpoint_file(from->files, name, &bytes, error) == LOOPCD_OK, "%s", error);
    return bytes;
}

/* The vocabulary of one folder with the chat template of another. */
static loopcd_tokenizer *load(const source *vocabulary, const source *chat) {
    const loopcd_bytes first = file_of(vocabulary, "tokenizer.json");
    const loopcd_bytes second = file_of(chat, "tokenizer_config.json");
    const void *contents[] = {first.data, second.data};
    const size_t sizes[] = {first.size, second.size};
    loopcd_checkpoint *files = NULL;
    loopcd_tokenizer *tokenizer = NULL;
    if (loopcd_checkpoint_open_memory(loopcd_tokenizer_files, contents, sizes, second.data ? 2 : 1,
                                      &system_allocator, &files, error) == LOOPCD_OK)
        loopcd_tokenizer_load(files, &system_allocator, &tokenizer, error);
    loopcd_checkpoint_free(files);
    CHECKF(tokenizer, "%s: %s", vocabulary->folder, error);
    return tokenizer;
}

/* Frees a tokenizer, and gives the one that its tables and template make in a packed file. */
static loopcd_tokenizer *repack(loopcd_tokenizer *tokenizer, const source *chat) {
    const char *path = forge_path("vectors.packed");
    loopcd_arena arena = {0};
    loopcd_packed_file files[2] = {
        [1] = {"tokenizer_config.json", file_of(chat, "tokenizer_config.json")}};
    const loopcd_packing plan = {.files = files,
                                 .n_files = files[1].bytes.data ? 2 : 1,
                                 .team = &(loopcd_team){.n_workers = 1}};
    loopcd_tokenizer *packed = NULL;
    if (tokenizer && loopcd_tokenizer_export(tokenizer, &arena, files, error) == LOOPCD_OK &&
        loopcd_packed_write(path, &plan, &system_allocator, error) == LOOPCD_OK)
        loopcd_tokenizer_open(path, NULL, &packed, error);
    CHECKF(packed, "%s: %s", chat->folder, error);
    loopcd_arena_free(&arena);
    loopcd_tokenizer_free(tokenizer);
    return packed;
}

static bool tokens_are(size_t n, const loopcd_json *ids) {
    if (n != ids->size)
        return false;
    for (size_t i = 0; i < n; i++)
        if (tokens[i] != (int32_t)ids[1 + i].number)
            return false;
    return true;
}

static bool encodes(const loopcd_tokenizer *tokenizer, const loopcd_json *text, uint32_t flags,
                    const loopcd_json *ids) {
    size_t n = 0;
    return loopcd_encode(tokenizer, text->text, text->size, flags, tokens, MOST_TOKENS, &n, NULL) ==
               LOOPCD_OK &&
           tokens_are(n, ids);
}

static void check_text(const loopcd_tokenizer *tokenizer, const loopcd_json *vector,
                       const char *where) {
    const loopcd_json *text = loopcd_json_get(vector, "text");
    const loopcd_json *ids = loopcd_json_get(vector, "ids");
    const loopcd_json *plain = loopcd_json_get(vector, "ids_plain");
    const loopcd_json *decoded = loopcd_json_get(vector, "decoded");
    CHECKF(encodes(tokenizer, text, 0, plain ? plain : ids), "%s: ids_plain", where);
    if (!CHECKF(encodes(tokenizer, text, LOOPCD_TEXT_SPECIAL, ids), "%s: ids", where))
        return;
    static char out[1 << 16];
    size_t size = 0;
    REQUIRE(loopcd_decode(tokenizer, tokens, ids->size, LOOPCD_TEXT_SPECIAL, out, sizeof out, &size,
                          NULL) == LOOPCD_OK);
    const loopcd_bytes expected = loopcd_string_bytes(decoded ? decoded : text);
    CHECKF(size == expected.size && memcmp(out, expected.data, size) == 0, "%s: decoded", where);
}

static void check_chat(const loopcd_tokenizer *tokenizer, const loopcd_json *vector,
                       const char *where) {
    static const char *const known_roles[] = {"system", "user", "assistant"};
    const char *roles[MOST_MESSAGES] = {0};
    const char *contents[MOST_MESSAGES];
    size_t sizes[MOST_MESSAGES];
    const loopcd_json *messages = loopcd_json_get(vector, "messages");
    const loopcd_json *message = messages + 1;
    REQUIRE(messages->size <= MOST_MESSAGES);
    for (size_t i = 0; i < messages->size; i++, message = loopcd_json_next(message)) {
        for (size_t j = 0; j < LOOPCD_COUNT(known_roles); j++)
            if (loopcd_json_is(loopcd_json_get(message, "role"), known_roles[j]))
                roles[i] = known_roles[j];
        contents[i] = loopcd_json_get(message, "content")->text;
        sizes[i] = loopcd_json_get(message, "content")->size;
    }

    /* Left to themselves, Ouro's template does not think and Qwen3's does. Our default is on. */
    const loopcd_json *thinking = loopcd_json_get(vector, "thinking");
    const char *setting = strstr(where, "/ouro") ? "off" : NULL;
    if (thinking)
        setting = thinking->type == LOOPCD_JSON_TRUE ? "on" : "off";
    loopcd_options *options = loopcd_options_new(NULL, NULL, NULL);
    CHECK(loopcd_options_set(options, "thinking", setting, NULL) == LOOPCD_OK);
    size_t n = 0;
    const int32_t status = loopcd_chat(tokenizer, options, roles, contents, sizes, messages->size,
                                       LOOPCD_TEXT_SPECIAL, tokens, MOST_TOKENS, &n, error);
    loopcd_options_free(options);
    if (CHECKF(status == LOOPCD_OK, "%s: %s", where, error))
        CHECKF(tokens_are(n, loopcd_json_get(vector, "ids")), "%s: ids", where);
}

/* Returns the number of vectors. */
static size_t check_lines(const loopcd_tokenizer *tokenizer, const source *from, const char *name,
                          vector_check *check) {
    const loopcd_bytes file = file_of(from, name);
    size_t n = 0;
    for (size_t at = 0, size = 0; at < file.size; at += size + 1) {
        const uint8_t *line_end = memchr(file.data + at, '\n', file.size - at);
        size = line_end ? (size_t)(line_end - file.data) - at : file.size - at;
        char where[sizeof from->folder + 64];
        snprintf(where, sizeof where, "%s/%s:%d", from->folder, name, (int)++n);
        loopcd_arena arena = {0};
        const loopcd_json *vector = NULL;
        if (CHECK(loopcd_json_parse((loopcd_bytes){file.data + at, size}, where, &arena, &vector,
                                    NULL) == LOOPCD_OK))
            check(tokenizer, vector, where);
        loopcd_arena_free(&arena);
    }
    return n;
}

static uint32_t rotate(uint32_t word, int by) {
    return word >> by | word << (32 - by);
}

static void sha256_block(uint32_t state[8], const uint32_t constants[64], const uint8_t *block) {
    uint32_t w[64];
    uint32_t v[8];
    memcpy(v, state, sizeof v);
    for (size_t i = 0; i < 64; i++) {
        if (i < 16)
            w[i] = (uint32_t)block[4 * i] << 24 | (uint32_t)block[4 * i + 1] << 16 |
                   (uint32_t)block[4 * i + 2] << 8 | block[4 * i + 3];
        else
            w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) +
                   w[i - 7] + (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
        const uint32_t t1 = v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) +
                            ((v[4] & v[5]) ^ (~v[4] & v[6])) + constants[i] + w[i];
        const uint32_t t2 = (rotate(v[0], 2) ^ rotate(v[0], 13) ^ rotate(v[0], 22)) +
                            ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));
        memmove(v + 1, v, 7 * sizeof *v);
        v[4] += t1;
        v[0] = t1 + t2;
    }
    for (size_t i = 0; i < 8; i++)
        state[i] += v[i];
}

/* FIPS 180-4, whose constants are the fractions of the roots of the first primes. */
static void sha256(const uint8_t *bytes, size_t size, char hex[65]) {
    uint32_t state[8];
    uint32_t constants[64];
    for (int n = 0, number = 2; n < 64; number++) {
        int divisor = 2;
        while (number % divisor != 0)
            divisor++;
        if (divisor < number)
            continue;
        if (n < 8)
            state[n] = (uint32_t)(uint64_t)ldexp(sqrt(number), 32);
        constants[n++] = (uint32_t)(uint64_t)ldexp(cbrt(number), 32);
    }
    const size_t whole = size / 64 * 64;
    const size_t padded = loopcd_round_up(size - whole + 9, 64);
    uint8_t tail[128] = {0};
    memcpy(tail, bytes + whole, size - whole);
    tail[size - whole] = 0x80;
    for (size_t i = 0; i < 8; i++)
        tail[padded - 1 - i] = (uint8_t)((uint64_t)size * 8 >> 8 * i);
    for (size_t at = 0; at < whole + padded; at += 64)
        sha256_block(state, constants, at < whole ? bytes + at : tail + (at - whole));
    for (size_t i = 0; i < 8; i++)
        snprintf(hex + 8 * i, 9, "%08x", (unsigned)state[i]);
}

static void check_wikitext(const loopcd_tokenizer *tokenizer, const char *expected) {
    source from;
    if (!open_source(&from, getenv("LOOPCD_DATA"), "eval/wikitext2"))
        return;
    const loopcd_bytes text = file_of(&from, "wiki.test.raw");
    size_t n = 0;
    if (CHECK(loopcd_encode(tokenizer, (const char *)text.data, text.size, 0, tokens, MOST_TOKENS,
                            &n, NULL) == LOOPCD_OK)) {
        char hex[65];
        sha256((const uint8_t *)tokens, n * sizeof *tokens, hex);
        CHECKF(strcmp(hex, expected) == 0, "WikiText-2 has %d tokens, hashed to %s", (int)n, hex);
    }
    loopcd_checkpoint_free(from.files);
}

static void fixtures_match(void) {
    static const char *const names[] = {"ouro", "huginn", "parcae", "qwen3", "llama"};
    for (size_t i = 0; i < LOOPCD_COUNT(names); i++) {
        source from;
        REQUIRE(open_source(&from, "test/fixtures", names[i]));
        loopcd_tokenizer *tokenizer = load(&from, &from);
        for (int packed = 0; packed < 2; packed++) {
            tokenizer = packed ? repack(tokenizer, &from) : tokenizer;
            CHECK(check_lines(tokenizer, &from, "text.jsonl", check_text) > 0);
            CHECK(check_lines(tokenizer, &from, "chat.jsonl", check_chat) > 0 ||
                  strcmp(names[i], "parcae") == 0);
        }
        loopcd_tokenizer_free(tokenizer);
        loopcd_checkpoint_free(from.files);
    }
}

/* The vectors of `name`, with the tokenizer in `root`/`folder`. Without a hash there are only chat
 * vectors, for the template that lies beside them. */
static void check_real(const char *name, const char *root, const char *folder, const char *hash) {
    source vectors = {0};
    source from = {0};
    if (open_source(&vectors, getenv("LOOPCD_DATA"), name) && open_source(&from, root, folder)) {
        loopcd_tokenizer *tokenizer = load(&from, hash ? &from : &vectors);
        CHECK(check_lines(tokenizer, &vectors, "chat.jsonl", check_chat) > 0);
        for (int packed = 0; hash && packed < 2; packed++) {
            tokenizer = packed ? repack(tokenizer, &from) : tokenizer;
            CHECK(check_lines(tokenizer, &vectors, "text.jsonl", check_text) > 0);
            check_wikitext(tokenizer, hash);
        }
        loopcd_tokenizer_free(tokenizer);
    }
    loopcd_checkpoint_free(vectors.files);
    loopcd_checkpoint_free(from.files);
}

static const char smollm_hash[] =
    "18e663b61dd00f49796c8a6ae498b7dbe009cac4a2eaf3c67fa7d81baf47d945";

static void real_ouro_matches(void) {
    check_real("models/ouro-1.4b", getenv("LOOPCD_DATA"), "models/ouro-1.4b", smollm_hash);
    check_real("models/ouro-2.6b-thinking", getenv("LOOPCD_DATA"), "models/ouro-1.4b", NULL);
}

static void real_huginn_matches(void) {
    check_real("models/huginn", getenv("LOOPCD_DATA"), "models/huginn",
               "034fc2f3c6181ec1d5ee3fea6841302a02e631c93897aaca84836ea298e07db0");
}

static void real_qwen3_matches(void) {
    check_real("models/qwen3-4b", getenv("LOOPCD_DATA"), "models/qwen3-4b",
               "8557ef42be22a592e5f1704026fedbedc937b484e52f517add9f478adc0de20f");
}

static void real_smollm2_matches(void) {
    const char *folder = getenv("LOOPCD_SMOLLM2");
    check_real("models/smollm2-135m-instruct", folder && *folder ? folder : NULL, ".", smollm_hash);
}

int main(void) {
    RUN(fixtures_match);
    RUN(real_ouro_matches);
    RUN(real_huginn_matches);
    RUN(real_qwen3_matches);
    RUN(real_smollm2_matches);
    return check_finish();
}
