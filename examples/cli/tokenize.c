/* loopcd tokenize: text to ids, without weights. */
#include "commands.h"
#include "input.h"
#include "output.h"

static int tokenize_main(const arguments *given) {
    char error[LOOPCD_ERROR_MAX];
    prompt input = read_prompt(given);
    loopcd_tokenizer *tokenizer = NULL;
    const char *path = given->operands[0];
    require_opened(path, loopcd_tokenizer_open(path, NULL, &tokenizer, error), error);
    encode(tokenizer, &input.text, input.name, text_flags(given), &input.tokens);
    if (flag_value(given, "json")) {
        json_writer json = {.out = stdout};
        json_open(&json, NULL, '{');
        json_tokens(&json, "tokens", &input.tokens);
        json_close(&json, '}');
    } else {
        print_ids(&input.tokens);
    }
    loopcd_tokenizer_free(tokenizer);
    free_prompt(&input);
    return 0;
}

const command tokenize_command = {
    .name = "tokenize",
    .operands = "MODEL [TEXT]",
    .least_operands = 1,
    .most_operands = 2,
    .summary = "Turn text into token ids, with no start token. Needs no weights.",
    .flags = (const flag[]){FLAG_FILE, FLAG_SPECIAL, FLAG_JSON, {0}},
    .main = tokenize_main,
};
