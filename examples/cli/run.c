/* loopcd run: one prompt, and one reply or several. */
#include "commands.h"
#include "input.h"
#include "output.h"
#include "platform.h"
#include "reply.h"

static void write_json(const reply *reply, const prompt *prompt, bool has_text) {
    json_writer json = {.out = stdout};
    json_open(&json, NULL, '{');
    json_open(&json, "samples", '[');
    for (size_t i = 0; i < reply->n_samples; i++) {
        const sample *sample = &reply->samples[i];
        json_open(&json, NULL, '{');
        json_bytes(&json, "text", has_text ? sample->text.data : NULL, sample->text.size);
        if (sample->reasoned)
            json_bytes(&json, "answer", sample->answer.data, sample->answer.size);
        json_tokens(&json, "tokens", &sample->tokens);
        json_string(&json, "stop", stop_name(sample->stop));
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_tokens(&json, "prompt_tokens", &prompt->tokens);
    json_number(&json, "prompt_seconds", reply->prompt_seconds);
    json_number(&json, "decode_seconds", reply->decode_seconds);
    json_close(&json, '}');
}

static void print_samples(const reply *reply, bool has_text) {
    for (size_t i = 0; i < reply->n_samples; i++) {
        const sample *sample = &reply->samples[i];
        if (!has_text) {
            print_ids(&sample->tokens);
            continue;
        }
        printf("--- sample %zu ---\n", i + 1);
        if (is_terminal(stdout))
            print_visible(sample->text.data, sample->text.size);
        else
            fwrite(sample->text.data, 1, sample->text.size, stdout);
        putchar('\n');
    }
}

static int run_main(const arguments *given) {
    const size_t n_samples = flag_count(given, "samples", 1, 1);
    const bool as_json = flag_value(given, "json");
    prompt prompt = read_prompt(given);
    loopcd_options *options = given_options(given, NULL);
    if (flag_value(given, "ignore-eos"))
        set_option(options, "end-tokens", "ignore");
    loopcd_model *model = open_model(given->operands[0], options);
    loopcd_session *session = new_session(model, NULL);
    encode_prompt(&prompt, given, model, options);

    const bool has_text = loopcd_model_tokenizer(model);
    reply_display display = is_terminal(stdout) ? SHOW_FOR_PERSON : SHOW_BYTES;
    if (as_json || n_samples > 1 || !has_text)
        display = SHOW_NOTHING;
    reply reply =
        generate_reply(session, prompt.tokens.ids, prompt.tokens.count, n_samples, display);
    if (reply.status != LOOPCD_CANCELLED)
        require(reply.status, reply.error);
    if (as_json)
        write_json(&reply, &prompt, has_text);
    else if (display == SHOW_NOTHING)
        print_samples(&reply, has_text);
    fflush(stdout);
    report_reply(&reply, model);

    free_reply(&reply);
    free_prompt(&prompt);
    loopcd_session_free(session);
    loopcd_model_free(model);
    loopcd_options_free(options);
    return reply.status != LOOPCD_OK;
}

const command run_command = {
    .name = "run",
    .operands = "MODEL [PROMPT]",
    .least_operands = 1,
    .most_operands = 2,
    .summary = "Answer a prompt, or continue a text.",
    .flags =
        (const flag[]){
            PROMPT_FLAGS,
            {"samples", "N", "Generate N replies together; reply i uses the seed plus i."},
            {"ignore-eos", NULL, "Treat end tokens as ordinary ones."},
            FLAG_JSON,
            {0},
        },
    .main = run_main,
};
