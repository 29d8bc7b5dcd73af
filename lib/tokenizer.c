/* The tokenizer handle: the files that it is read from, and the checks on its arguments. */
#include "tokenizer.h"

#include "base/error.h"
#include "base/utf8.h"
#include "options.h"
#include "text/chat.h"
#include "text/tables.h"

struct loopcd_tokenizer {
    loopcd_arena arena; /* holds this struct too */
    loopcd_text_pipeline pipeline;
    loopcd_template format;
    char no_chat[LOOPCD_ERROR_MAX]; /* why `format` cannot be used; empty if it can */
    loopcd_tokenizer_facts facts;
};

#define TOKENIZER_FILE "tokenizer.json"
#define TOKENIZER_CONFIG_FILE "tokenizer_config.json"
#define TOKENIZER_TEMPLATE_FILE "chat_template.jinja"

const char *const loopcd_tokenizer_files[] = {TOKENIZER_FILE, TOKENIZER_CONFIG_FILE,
                                              TOKENIZER_TEMPLATE_FILE, NULL};

/* A config holds one template, or a list of named ones. */
static const loopcd_json *tokenizer_config_template(const loopcd_json *config) {
    const loopcd_json *templates = loopcd_json_get(config, "chat_template");
    if (!templates || templates->type != LOOPCD_JSON_ARRAY)
        return templates;
    const loopcd_json *named = templates + 1;
    for (size_t i = 0; i < templates->size; i++, named = loopcd_json_next(named))
        if (loopcd_json_is(loopcd_json_get(named, "name"), "default"))
            return loopcd_json_get(named, "template");
    return templates;
}

/* As in Transformers, a template in a file of its own wins over the config's. */
static int32_t tokenizer_read_chat(loopcd_tokenizer *tokenizer, loopcd_checkpoint *checkpoint,
                                   const loopcd_json *config, char *error) {
    loopcd_bytes source;
    LOOPCD_TRY(loopcd_checkpoint_file(checkpoint, TOKENIZER_TEMPLATE_FILE, &source, error));
    const char *file = source.data ? TOKENIZER_TEMPLATE_FILE : TOKENIZER_CONFIG_FILE;
    const loopcd_json *in_config = tokenizer_config_template(config);
    if (!source.data && in_config)
        source = loopcd_string_bytes(in_config);
    tokenizer->facts.has_chat = source.data != NULL;
    if (!source.data) {
        loopcd_report(tokenizer->no_chat,
                      "the model has no chat format: found neither " TOKENIZER_TEMPLATE_FILE
                      " nor a chat_template in " TOKENIZER_CONFIG_FILE);
        return LOOPCD_OK;
    }

    loopcd_template format;
    if (loopcd_template_read(&format, source, file, &tokenizer->pipeline.vocabulary,
                             tokenizer->no_chat) != LOOPCD_OK)
        return LOOPCD_OK;
    if (format.system.data) {
        uint8_t *copy = loopcd_arena_alloc(&tokenizer->arena, format.system.size + 1, 1);
        if (!copy)
            return LOOPCD_NO_MEMORY(error, "the chat format");
        format.system.data = memcpy(copy, format.system.data, format.system.size);
    }
    tokenizer->format = format;
    tokenizer->facts.thinks = format.thinking != LOOPCD_THINK_NO_SWITCH;
    return LOOPCD_OK;
}

static void tokenizer_add_end(loopcd_tokenizer *tokenizer, loopcd_bytes spelling) {
    loopcd_tokenizer_facts *facts = &tokenizer->facts;
    const int32_t token = loopcd_special_token(&tokenizer->pipeline.vocabulary, spelling);
    for (size_t i = 0; i < facts->n_ends; i++)
        if (facts->ends[i] == token)
            return;
    if (token >= 0)
        facts->ends[facts->n_ends++] = token;
}

static void tokenizer_find_facts(loopcd_tokenizer *tokenizer, const loopcd_json *config) {
    /* Configs name only one of these, and a reply that stopped on no other would run on. */
    static const char *const ends[] = {"<|endoftext|>", "<|im_end|>",   "<|begin_text|>",
                                       "<|end_text|>",  "<|end_turn|>", "<|eos|>"};
    loopcd_tokenizer_facts *facts = &tokenizer->facts;
    _Static_assert(LOOPCD_COUNT(ends) < LOOPCD_COUNT(facts->ends), "the config adds one more");
    for (size_t i = 0; i < LOOPCD_COUNT(ends); i++)
        tokenizer_add_end(tokenizer, loopcd_bytes_of(ends[i]));
    const loopcd_json *named = loopcd_json_get(config, "eos_token");
    const loopcd_json *content = loopcd_json_get(named, "content");
    tokenizer_add_end(tokenizer, loopcd_string_bytes(content ? content : named));

    const loopcd_vocabulary *vocabulary = &tokenizer->pipeline.vocabulary;
    facts->think_open = loopcd_added_find(&vocabulary->added, loopcd_bytes_of("<think>"));
    facts->think_close = loopcd_added_find(&vocabulary->added, loopcd_bytes_of("</think>"));
    facts->n_ids = vocabulary->n_ids;
    facts->longest_piece = vocabulary->longest_piece;
    facts->bytes = tokenizer->arena.bytes;
}

/* Sets `out` as soon as there is something to free. */
static int32_t tokenizer_read(loopcd_checkpoint *checkpoint, loopcd_arena *scratch,
                              loopcd_tokenizer **out, char *error) {
    const loopcd_json *root = NULL;
    const loopcd_json *config = NULL;
    loopcd_bytes tables = {NULL, 0};
    if (loopcd_checkpoint_is_packed(checkpoint))
        LOOPCD_TRY(loopcd_checkpoint_file(checkpoint, LOOPCD_TABLES_FILE, &tables, error));
    if (!tables.data)
        LOOPCD_TRY(loopcd_checkpoint_json(checkpoint, TOKENIZER_FILE, scratch, &root, error));
    if (!tables.data && !root)
        return LOOPCD_OK;
    LOOPCD_TRY(loopcd_checkpoint_json(checkpoint, TOKENIZER_CONFIG_FILE, scratch, &config, error));

    loopcd_arena arena = {.allocator = scratch->allocator};
    loopcd_tokenizer *tokenizer = loopcd_arena_alloc(&arena, 1, sizeof *tokenizer);
    if (!tokenizer)
        return LOOPCD_NO_MEMORY(error, "the tokenizer");
    *tokenizer = (loopcd_tokenizer){.arena = arena};
    *out = tokenizer;
    loopcd_text_pipeline *pipeline = &tokenizer->pipeline;
    LOOPCD_TRY(root ? loopcd_pipeline_read(pipeline, root, &tokenizer->arena, scratch, error)
                    : loopcd_tables_read(pipeline, tables, &tokenizer->arena, error));
    LOOPCD_TRY(tokenizer_read_chat(tokenizer, checkpoint, config, error));
    tokenizer_find_facts(tokenizer, config);
    return LOOPCD_OK;
}

int32_t loopcd_tokenizer_load(loopcd_checkpoint *checkpoint, const loopcd_allocator *allocator,
                              loopcd_tokenizer **out, char *error) {
    loopcd_arena scratch = {.allocator = *allocator};
    *out = NULL;
    const int32_t status = tokenizer_read(checkpoint, &scratch, out, error);
    loopcd_arena_free(&scratch);
    if (status != LOOPCD_OK) {
        loopcd_tokenizer_free(*out);
        *out = NULL;
    }
    return status;
}

int32_t loopcd_tokenizer_open(const char *path, const loopcd_options *options,
                              loopcd_tokenizer **out, char *error) {
    if (out)
        *out = NULL;
    if (!path || !out)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "%s is NULL", path ? "out" : "path");
    const loopcd_allocator allocator = options ? options->allocator : (loopcd_allocator){0};
    loopcd_checkpoint *checkpoint = NULL;
    LOOPCD_TRY(loopcd_checkpoint_open(path, &allocator, &checkpoint, error));
    int32_t status = loopcd_tokenizer_load(checkpoint, &allocator, out, error);
    if (status == LOOPCD_OK && !*out)
        status = LOOPCD_FAIL(error, LOOPCD_IO, "%s has no " TOKENIZER_FILE, path);
    loopcd_checkpoint_free(checkpoint);
    return status;
}

void loopcd_tokenizer_free(loopcd_tokenizer *tokenizer) {
    if (!tokenizer)
        return;
    loopcd_arena arena = tokenizer->arena;
    loopcd_arena_free(&arena);
}

const loopcd_tokenizer_facts *loopcd_tokenizer_describe(const loopcd_tokenizer *tokenizer) {
    return &tokenizer->facts;
}

loopcd_bytes loopcd_tokenizer_piece(const loopcd_tokenizer *tokenizer, int32_t token) {
    const loopcd_vocabulary *vocabulary = &tokenizer->pipeline.vocabulary;
    if (token < 0 || (size_t)token >= vocabulary->n_ids)
        return (loopcd_bytes){vocabulary->pieces, 0};
    return loopcd_token_bytes(vocabulary, (size_t)token);
}

int32_t loopcd_tokenizer_export(const loopcd_tokenizer *tokenizer, loopcd_arena *arena,
                                loopcd_packed_file *out, char *error) {
    out->name = LOOPCD_TABLES_FILE;
    return loopcd_tables_write(&tokenizer->pipeline, arena, &out->bytes, error);
}

/* The checks that encoding, decoding and chat share. Zeroes the size of the result. */
static int32_t tokenizer_check_call(const loopcd_tokenizer *tokenizer, uint32_t flags,
                                    const void *buffer, size_t capacity, size_t *size,
                                    char *error) {
    if (!size)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "the pointer for the result's size is NULL");
    *size = 0;
    if (!tokenizer)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                           "the tokenizer is NULL, as it is for a model without " TOKENIZER_FILE);
    if (!buffer && capacity > 0)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                           "the buffer is NULL, but its capacity is %zu", capacity);
    if (flags & ~(uint32_t)(LOOPCD_TEXT_SPECIAL | LOOPCD_TEXT_START))
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "flags is %zu; expected LOOPCD_TEXT_ flags",
                           (size_t)flags);
    return LOOPCD_OK;
}

/* `room` is what the call may still take, and shrinks by the text's size. */
static int32_t tokenizer_check_text(loopcd_bytes text, const char *name, size_t *room,
                                    char *error) {
    if (!text.data && text.size > 0)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "%s is NULL, but its size is %zu", name,
                           text.size);
    if (text.size > *room)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                           "%s has %zu bytes; expected at most %d in one call", name, text.size,
                           LOOPCD_LONGEST_TEXT);
    *room -= text.size;
    const size_t valid = loopcd_utf8_prefix(text.data, text.size);
    if (valid < text.size)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "%s is not UTF-8 at byte %zu", name, valid);
    return LOOPCD_OK;
}

static loopcd_encoder tokenizer_encoder(const loopcd_tokenizer *tokenizer, uint32_t flags,
                                        int32_t *tokens, size_t capacity) {
    return (loopcd_encoder){.pipeline = &tokenizer->pipeline,
                            .allocator = &tokenizer->arena.allocator,
                            .special = flags & LOOPCD_TEXT_SPECIAL,
                            .tokens = tokens,
                            .capacity = capacity};
}

int32_t loopcd_encode(const loopcd_tokenizer *tokenizer, const char *text, size_t size,
                      uint32_t flags, int32_t *tokens, size_t capacity, size_t *n_tokens,
                      char *error) {
    const loopcd_bytes bytes = {(const uint8_t *)text, size};
    size_t room = LOOPCD_LONGEST_TEXT;
    LOOPCD_TRY(tokenizer_check_call(tokenizer, flags, tokens, capacity, n_tokens, error));
    LOOPCD_TRY(tokenizer_check_text(bytes, "the text", &room, error));
    loopcd_encoder encoder = tokenizer_encoder(tokenizer, flags, tokens, capacity);
    if (flags & LOOPCD_TEXT_START && tokenizer->pipeline.start >= 0)
        loopcd_encoder_token(&encoder, tokenizer->pipeline.start);
    loopcd_encoder_text(&encoder, bytes);
    return loopcd_encoder_finish(&encoder, n_tokens, error);
}

/* Pieces are gathered, then repaired together, as a character may span several. */
typedef struct {
    uint8_t bytes[LOOPCD_LONGEST_SPELLING + LOOPCD_UTF8_MAX];
    size_t size;
} tokenizer_pending;

static void tokenizer_drain(tokenizer_pending *pending, bool last, char *text, size_t capacity,
                            size_t *size) {
    char whole[3 * sizeof pending->bytes];
    size_t n = 0;
    const size_t used = loopcd_utf8_mend(pending->bytes, pending->size, last, whole, &n);
    if (n > 0 && *size + n <= capacity)
        memcpy(text + *size, whole, n);
    *size += n;
    pending->size -= used;
    memmove(pending->bytes, pending->bytes + used, pending->size);
}

int32_t loopcd_decode(const loopcd_tokenizer *tokenizer, const int32_t *tokens, size_t n_tokens,
                      uint32_t flags, char *text, size_t capacity, size_t *size, char *error) {
    LOOPCD_TRY(tokenizer_check_call(tokenizer, flags, text, capacity, size, error));
    if (!tokens && n_tokens > 0)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "tokens is NULL, but there are %zu",
                           n_tokens);
    const bool *special = tokenizer->pipeline.vocabulary.special;
    tokenizer_pending pending;
    pending.size = 0;
    for (size_t i = 0; i < n_tokens; i++) {
        if (tokens[i] < 0)
            return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "token %zu is %d; expected 0 or more", i,
                               (int)tokens[i]);
        const loopcd_bytes piece = loopcd_tokenizer_piece(tokenizer, tokens[i]);
        if (piece.size == 0 || (special[tokens[i]] && !(flags & LOOPCD_TEXT_SPECIAL)))
            continue;
        if (pending.size + piece.size > sizeof pending.bytes)
            tokenizer_drain(&pending, false, text, capacity, size);
        memcpy(pending.bytes + pending.size, piece.data, piece.size);
        pending.size += piece.size;
    }
    tokenizer_drain(&pending, true, text, capacity, size);
    if (*size > capacity)
        return LOOPCD_FAIL(error, LOOPCD_BUFFER_TOO_SMALL,
                           "the text has %zu bytes, but the buffer holds %zu", *size, capacity);
    return LOOPCD_OK;
}

static int32_t tokenizer_check_message(const loopcd_conversation *conversation, size_t i,
                                       size_t *room, char *error) {
    char name[32];
    loopcd_format(name, sizeof name, "message %zu", i);
    const char *role = conversation->roles[i];
    if (!role || (!conversation->contents[i] && (!conversation->sizes || conversation->sizes[i])))
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "the %s of %s is NULL",
                           role ? "content" : "role", name);
    if (strcmp(role, "system") != 0 && strcmp(role, "user") != 0 &&
        strcmp(role, "assistant") != 0) {
        const size_t shown =
            loopcd_utf8_prefix((const uint8_t *)role, loopcd_min(strlen(role), 64));
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                           "the role of %s is \"%.*s\"; expected system, user or assistant", name,
                           (int)shown, role);
    }
    return tokenizer_check_text(loopcd_message_text(conversation, i), name, room, error);
}

int32_t loopcd_chat(const loopcd_tokenizer *tokenizer, const loopcd_options *options,
                    const char *const *roles, const char *const *contents, const size_t *sizes,
                    size_t n_messages, uint32_t flags, int32_t *tokens, size_t capacity,
                    size_t *n_tokens, char *error) {
    LOOPCD_TRY(tokenizer_check_call(tokenizer, flags, tokens, capacity, n_tokens, error));
    if (tokenizer->no_chat[0])
        return LOOPCD_FAIL(error, LOOPCD_UNSUPPORTED, "%s", tokenizer->no_chat);
    if (n_messages > 0 && (!roles || !contents))
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "%s is NULL, but there are %zu messages",
                           roles ? "contents" : "roles", n_messages);

    loopcd_conversation conversation = {roles, contents, sizes, n_messages, NULL, true};
    size_t room = LOOPCD_LONGEST_TEXT;
    if (options && options->values[LOOPCD_OPTION_THINKING].set)
        conversation.thinking = options->values[LOOPCD_OPTION_THINKING].integer == LOOPCD_ON;
    if (options && options->values[LOOPCD_OPTION_SYSTEM].set) {
        conversation.system = options->values[LOOPCD_OPTION_SYSTEM].data;
        LOOPCD_TRY(tokenizer_check_text(loopcd_bytes_of(conversation.system), "the option system",
                                        &room, error));
    }
    for (size_t i = 0; i < n_messages; i++)
        LOOPCD_TRY(tokenizer_check_message(&conversation, i, &room, error));

    loopcd_encoder encoder = tokenizer_encoder(tokenizer, flags, tokens, capacity);
    loopcd_chat_render(&tokenizer->format, &conversation, &encoder);
    return loopcd_encoder_finish(&encoder, n_tokens, error);
}
