#include "input.h"

#include "model.h"
#include "platform.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FILE_BYTES = 1 << 30 };

static bool starts_with(const text_buffer *text, const char *bytes) {
    return strncmp(text->data, bytes, strlen(bytes)) == 0;
}

text_buffer read_file(const char *path) {
    FILE *file = strcmp(path, "-") ? open_file(path, "rb") : stdin;
    if (!file)
        fail("cannot open %s: %s", path, strerror(errno));
    text_buffer text = {0};
    char block[1 << 16];
    size_t size = 0;
    do {
        size = fread(block, 1, sizeof block, file);
        if (text.size + size > MOST_FILE_BYTES)
            fail("%s: found more than the limit of 1 GiB", path);
        text_append(&text, block, size);
    } while (size == sizeof block);
    if (ferror(file))
        fail("cannot read %s: %s", path, strerror(errno));
    if (file != stdin)
        fclose(file);
    if (starts_with(&text, "\xFF\xFE") || starts_with(&text, "\xFE\xFF"))
        fail("%s: found UTF-16, expected UTF-8; save it as that", path);
    return text;
}

text_buffer read_text_file(const char *path) {
    text_buffer text = read_file(path);
    size_t size = 0;
    for (size_t i = starts_with(&text, "\xEF\xBB\xBF") ? 3 : 0; i < text.size; i++)
        if (text.data[i] != '\r')
            text.data[size++] = text.data[i];
        else if (text.data[i + 1] != '\n')
            text.data[size++] = '\n';
    text.size = size;
    text.data[size] = '\0';
    return text;
}

/* Makes room for `n` more tokens and returns where they go. */
static int32_t *room_for(token_list *tokens, size_t n) {
    tokens->ids = reserve(tokens->ids, &tokens->capacity, tokens->count + n, sizeof(int32_t));
    return tokens->ids + tokens->count;
}

void encode(const loopcd_tokenizer *tokenizer, const text_buffer *text, const char *name,
            uint32_t flags, token_list *tokens) {
    char error[LOOPCD_ERROR_MAX];
    size_t n = text->size / 2; /* nearly always enough, so that the text is encoded once */
    int32_t status = LOOPCD_BUFFER_TOO_SMALL;
    while (status == LOOPCD_BUFFER_TOO_SMALL) {
        int32_t *end = room_for(tokens, n);
        status = loopcd_encode(tokenizer, text->data, text->size, flags, end,
                               tokens->capacity - tokens->count, &n, error);
    }
    if (status != LOOPCD_OK)
        fail("%s: %s", name, error);
    tokens->count += n;
}

int32_t encode_chat(const loopcd_model *model, const loopcd_options *options,
                    const char *const *roles, const text_buffer *messages, size_t n_messages,
                    uint32_t flags, token_list *tokens, char *error) {
    const char **contents = allocate(n_messages, sizeof *contents);
    size_t *sizes = allocate(n_messages, sizeof *sizes);
    for (size_t i = 0; i < n_messages; i++) {
        contents[i] = messages[i].data;
        sizes[i] = messages[i].size;
    }
    tokens->count = 0;
    size_t n = 0;
    int32_t status = LOOPCD_BUFFER_TOO_SMALL;
    while (status == LOOPCD_BUFFER_TOO_SMALL) {
        int32_t *start = room_for(tokens, n);
        status = loopcd_chat(tokenizer_of(model), options, roles, contents, sizes, n_messages,
                             flags, start, tokens->capacity, &n, error);
    }
    if (status == LOOPCD_OK)
        tokens->count = n;
    free(contents);
    free(sizes);
    return status;
}

/* Takes the ids as `tokenize` or a JSON array spells them, too. */
static token_list parse_ids(const char *list) {
    static const char separators[] = ", \t\r\n[]";
    token_list tokens = {0};
    for (const char *at = list; *(at += strspn(at, separators));) {
        const size_t size = strcspn(at, separators);
        char *end = NULL;
        const unsigned long long id = strtoull(at, &end, 10);
        if (!isdigit((unsigned char)*at) || end != at + size || id > INT32_MAX)
            wrong_call("--tokens: found '%.*s', expected token ids such as 1,2,3", (int)size, at);
        tokens_append(&tokens, &(int32_t){(int32_t)id}, 1);
        at = end;
    }
    return tokens;
}

prompt read_prompt(const arguments *given) {
    const char *typed = given->operands[1], *file = flag_value(given, "file"),
               *ids = flag_value(given, "tokens");
    const int n_sources = !!typed + !!file + !!ids;
    if (n_sources > 1)
        wrong_call("the text is given more than once: use one way");
    if (n_sources == 0)
        wrong_call("no text is given: add it after the model, '%s', or use --file",
                   given->operands[0]);
    prompt prompt = {.name = file ? file : "the prompt"};
    if (typed)
        text_append(&prompt.text, typed, strlen(typed));
    else if (file)
        prompt.text = read_file(file);
    else if (ids)
        prompt.tokens = parse_ids(ids);
    return prompt;
}

void encode_prompt(prompt *prompt, const arguments *given, const loopcd_model *model,
                   const loopcd_options *options) {
    char error[LOOPCD_ERROR_MAX];
    if (prompt->text.data && !flag_value(given, "raw") && fact_is(model, NULL, "chat", "on")) {
        if (prompt->text.size == 0)
            wrong_call("%s is empty", prompt->name);
        if (encode_chat(model, options, (const char *[]){"user"}, &prompt->text, 1,
                        text_flags(given), &prompt->tokens, error) != LOOPCD_OK)
            fail("%s: %s", prompt->name, error);
    } else if (prompt->text.data) {
        encode(tokenizer_of(model), &prompt->text, prompt->name,
               text_flags(given) | LOOPCD_TEXT_START, &prompt->tokens);
    }
    if (prompt->tokens.count == 0)
        wrong_call("%s is empty", prompt->name);
}

void free_prompt(prompt *prompt) {
    free(prompt->text.data);
    free(prompt->tokens.ids);
}

uint32_t text_flags(const arguments *given) {
    return flag_value(given, "special") ? LOOPCD_TEXT_SPECIAL : 0;
}
