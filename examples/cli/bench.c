/* loopcd bench: the speed of reading a prompt and of decoding, on random tokens.
 *
 * The prompt's time is one loopcd_step over all its tokens but the last. Decoding's time is one
 * loopcd_generate from that last token, so each new token is paid for in full. */
#include "base/system.h"
#include "commands.h"
#include "output.h"
#include "progress.h"

#include <math.h>
#include <stdlib.h>

enum { WARM_UP_PROMPT = 16, WARM_UP_NEW = 2 };

typedef struct {
    size_t n_prompt, n_new, n_samples;
} workload;

typedef struct {
    size_t n_read, n_written;
    double prompt_seconds, decode_seconds;
    double passes, guesses, agreed, copied;
} timing;

/* Deals from a shuffled vocabulary, so that the prompt has no repeats to copy guesses from. */
static int32_t *random_tokens(size_t count, size_t n_vocab, uint64_t seed) {
    int32_t *deck = allocate(n_vocab, sizeof *deck), *tokens = allocate(count, sizeof *tokens);
    for (size_t i = 0; i < n_vocab; i++)
        deck[i] = (int32_t)i;
    uint64_t state = seed;
    for (size_t i = 0, top = 0; i < count; i++, top = top + 1 < n_vocab ? top + 1 : 0) {
        state = state * 6364136223846793005u + 1442695040888963407u; /* Knuth's MMIX */
        const size_t drawn = top + (size_t)(((state >> 32) * (n_vocab - top)) >> 32);
        tokens[i] = deck[drawn];
        deck[drawn] = deck[top];
        deck[top] = tokens[i];
    }
    free(deck);
    return tokens;
}

static int32_t count_token(void *user, size_t sample, int32_t token, float logprob,
                           const char *text, size_t size, int32_t part, int32_t stop) {
    (void)sample, (void)logprob, (void)text, (void)size, (void)part, (void)stop;
    *(size_t *)user += token >= 0;
    return 0;
}

static timing measure(const loopcd_model *model, loopcd_options *options, const int32_t *prompt,
                      workload work) {
    char error[LOOPCD_ERROR_MAX];
    timing timing = {.n_read = work.n_prompt - 1};
    if (work.n_new > 0)
        set_number(options, "max-tokens", (double)work.n_new);
    loopcd_session *session = new_session(model, options);
    if (timing.n_read > 0) {
        progress_begin("reading the prompt");
        const double start = loopcd_now();
        require(loopcd_step(session, prompt, timing.n_read, 0, NULL, NULL, 0, error), error);
        timing.prompt_seconds = loopcd_now() - start;
        progress_end();
    }
    if (work.n_new > 0) {
        const double start = loopcd_now();
        require(loopcd_generate(session, prompt + timing.n_read, 1, work.n_samples, count_token,
                                &timing.n_written, error),
                error);
        timing.decode_seconds = loopcd_now() - start;
        timing.passes = session_number(session, "passes");
        timing.guesses = session_number(session, "guesses");
        timing.agreed = session_number(session, "agreed");
        timing.copied = session_number(session, "copied");
    }
    loopcd_session_free(session);
    return timing;
}

static void write_json(const timing *timing, const loopcd_model *model) {
    json_writer json = {.out = stdout};
    json_open(&json, NULL, '{');
    json_number(&json, "prompt_per_second", ratio((double)timing->n_read, timing->prompt_seconds));
    json_number(&json, "decode_per_second",
                ratio((double)timing->n_written, timing->decode_seconds));
    json_number(&json, "passes_per_token", ratio(timing->passes, (double)timing->n_written));
    json_number(&json, "agreement", timing->guesses > 0 ? timing->agreed / timing->guesses : NAN);
    json_number(&json, "copied", timing->copied);
    json_number(&json, "tokens_read", (double)timing->n_read);
    json_number(&json, "tokens_written", (double)timing->n_written);
    json_number(&json, "prompt_seconds", timing->prompt_seconds);
    json_number(&json, "decode_seconds", timing->decode_seconds);
    json_facts(&json, model, NULL,
               (const char *[]){"isa", "uses-amx", "workers", "weights", "loops", "guidance",
                                "omega", "temperature", "pass-bytes", "token-bytes",
                                "token-products", NULL});
    json_close(&json, '}');
}

static void print_timing(const timing *timing, const loopcd_model *model) {
    print_setup(stdout, model);
    putchar('\n');
    if (timing->n_read > 0)
        printf("prompt  %9.1f tokens/s  (%zu in %.2f s)\n",
               ratio((double)timing->n_read, timing->prompt_seconds), timing->n_read,
               timing->prompt_seconds);
    if (timing->n_written > 0)
        printf("decode  %9.1f tokens/s  (%zu in %.2f s, %.2f passes a token)\n",
               ratio((double)timing->n_written, timing->decode_seconds), timing->n_written,
               timing->decode_seconds, timing->passes / (double)timing->n_written);
    if (timing->guesses > 0)
        printf("guesses %9.1f%% right\n", 100 * timing->agreed / timing->guesses);
}

static int bench_main(const arguments *given) {
    const workload work = {flag_count(given, "prompt-tokens", 1, 512),
                           flag_count(given, "new-tokens", 0, 128),
                           flag_count(given, "samples", 1, 1)};
    loopcd_options *options = given_options(given, NULL);
    set_option(options, "end-tokens", "ignore");
    set_option(options, "stop", NULL);
    default_to_greedy(given, options);
    loopcd_model *model = open_model(given->operands[0], options);
    const double context = fact_number(model, NULL, "context");
    if ((double)work.n_prompt + (double)work.n_new > context)
        fail("%zu prompt tokens and %zu new ones do not fit in the context of %.0f", work.n_prompt,
             work.n_new, context);
    int32_t *prompt = random_tokens(work.n_prompt, loopcd_model_vocab_size(model),
                                    strtoull(get_fact(model, NULL, "seed").text, NULL, 10));

    measure(
        model, options, prompt,
        (workload){smaller(work.n_prompt, WARM_UP_PROMPT), smaller(work.n_new, WARM_UP_NEW), 1});
    const timing timing = measure(model, options, prompt, work);
    if (flag_value(given, "json"))
        write_json(&timing, model);
    else
        print_timing(&timing, model);

    free(prompt);
    loopcd_model_free(model);
    loopcd_options_free(options);
    return 0;
}

const command bench_command = {
    .name = "bench",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Time reading a random prompt, and decoding after it.",
    .flags =
        (const flag[]){
            {"prompt-tokens", "N", "The prompt's length; --seed picks its tokens. Default: 512."},
            {"new-tokens", "N",
             "Tokens to generate, greedily unless a sampling flag is given. Default: 128."},
            {"samples", "N", "Generate N replies together, and count the tokens of all."},
            FLAG_JSON,
            {0},
        },
    .main = bench_main,
};
