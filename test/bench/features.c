/* Times jobs through the public interface on random tokens, and prints a line of JSON for each.
 *
 *     features MODEL [OPTION=VALUE ...] [JOB:ARGUMENT ...]
 *
 * The first line is for opening. Beside its time, a job gives the least work that it needs:
 * multiply-adds, and bytes of weights to read. `prior_products` are those of the multiply-adds that
 * must be over before that reading can begin. */
#include "base/system.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TOKENS = 1 << 16, MOST_LOGITS = 1 << 21, REPEATS = 30 };
enum { SHORT_PROMPT = 2, QUERY = 32, CHOICES = 4, CHOICE = 6, MESSAGE = 24, REPLY = 8 };

typedef struct {
    double seconds, products, bytes, prior_products;
} cost;

static char error[LOOPCD_ERROR_MAX];
static loopcd_model *model;
static loopcd_session *session; /* empty before each job */
static loopcd_options *request;
static int32_t tokens[MOST_TOKENS];
static float z_1[MOST_LOGITS], z_R[MOST_LOGITS], out[MOST_LOGITS];

static void must(int32_t status) {
    if (status != LOOPCD_OK) {
        fprintf(stderr, "features: %s\n", error);
        exit(1);
    }
}

static double fact(const loopcd_options *options, const char *name) {
    double number = 0;
    must(loopcd_model_get(model, options, name, &number, NULL, 0, error));
    return number;
}

static double flops(double n_tokens) {
    must(loopcd_options_set_number(request, "context", n_tokens, error));
    const double count = fact(request, "flops");
    must(loopcd_options_set(request, "context", NULL, error));
    return count;
}

/* Reading a sequence, with both read-outs of `n_out` tokens. The part of `flops` that grows as the
 * square is attention's, counted without the causal half and at two to a multiply-add. */
static double products(size_t n_tokens, size_t n_out) {
    const double n = (double)n_tokens, attention = (flops(2) - 2 * flops(1)) / 8;
    const double head = fact(NULL, "width") * (double)loopcd_model_vocab_size(model);
    return n * fact(NULL, "token-products") + n * n * attention + 2 * (double)n_out * head;
}

/* Returns the bytes of weights that it read after the prompt, which gives the first token. */
static double generate(const int32_t *prompt, size_t n_prompt, size_t n_new) {
    double passes = 0;
    must(loopcd_options_set_number(request, "max-tokens", (double)n_new, error));
    must(loopcd_session_configure(session, request, error));
    must(loopcd_generate(session, prompt, n_prompt, 1, NULL, NULL, error));
    must(loopcd_session_get(session, "passes", &passes, NULL, 0, error));
    const double looped = fact(NULL, "pass-bytes");
    const double unlooped = fact(NULL, "token-bytes") - fact(NULL, "loops") * looped;
    return passes * looped + fmin(passes, (double)n_new - 1) * unlooped;
}

static cost time_prompt(size_t n) {
    const double start = loopcd_now();
    must(loopcd_step(session, tokens, n, 1, z_1, z_R, MOST_LOGITS, error));
    return (cost){loopcd_now() - start, products(n, 1), fact(NULL, "token-bytes"), 0};
}

static cost time_decode(size_t n) {
    const double start = loopcd_now(), bytes = generate(tokens, SHORT_PROMPT, n);
    return (cost){loopcd_now() - start, products(n, n), fact(NULL, "token-bytes") + bytes, 0};
}

static cost time_turns(size_t n) {
    const double start = loopcd_now();
    double bytes = 0;
    for (size_t turn = 0; turn < n; turn++)
        bytes += generate(tokens + turn * MESSAGE, MESSAGE, REPLY);
    return (cost){loopcd_now() - start, products(n * (MESSAGE + REPLY), n * REPLY), bytes,
                  products(n * MESSAGE, 0)};
}

static cost time_questions(size_t n) {
    enum { LENGTH = QUERY + CHOICE, MOST = MOST_TOKENS / LENGTH };
    static int32_t sequences[MOST_TOKENS];
    static size_t lengths[MOST], n_scored[MOST];
    for (size_t i = 0; i < n * CHOICES; i++) {
        memcpy(sequences + i * LENGTH, tokens + i * LENGTH, LENGTH * sizeof *tokens);
        memcpy(sequences + i * LENGTH, tokens + i / CHOICES * QUERY, QUERY * sizeof *tokens);
        lengths[i] = LENGTH;
        n_scored[i] = CHOICE;
    }
    const double start = loopcd_now();
    must(loopcd_score(session, sequences, lengths, n_scored, n * CHOICES, NULL, 1, out, NULL,
                      MOST_LOGITS, error));
    const size_t n_read = (size_t)CHOICES * (CHOICE - 1);
    return (cost){loopcd_now() - start, (double)n * products(QUERY + n_read, 1 + n_read),
                  fact(NULL, "token-bytes"), 0};
}

static cost time_perplexity(size_t n) {
    const size_t n_scored = n - 1;
    const double start = loopcd_now();
    must(loopcd_score(session, tokens, &n, &n_scored, 1, NULL, 1, out, NULL, MOST_LOGITS, error));
    return (cost){loopcd_now() - start, products(n_scored, n_scored), fact(NULL, "token-bytes"), 0};
}

static cost best_of(void (*call)(size_t), size_t n) {
    double least = INFINITY;
    for (int i = 0; i < REPEATS; i++) {
        const double start = loopcd_now();
        call(n);
        least = fmin(least, loopcd_now() - start);
    }
    return (cost){.seconds = least};
}

static void copy_session(size_t n) {
    (void)n;
    loopcd_session *copy = NULL;
    must(loopcd_session_copy(session, &copy, error));
    loopcd_session_free(copy);
}

static void copy_logits(size_t n) {
    memcpy(out, z_R, n * sizeof *out);
}

static void combine(size_t n) {
    must(loopcd_combine(out, z_1, z_R, n, 0.5F, 0));
}

static void sample(size_t n) {
    (void)n;
    int32_t token = 0;
    must(loopcd_sample(session, z_R, &token, error));
}

static void print_cost(const char *job, size_t size, cost spent) {
    printf("{\"job\": \"%s\", \"size\": %zu, \"seconds\": %g, \"products\": %g, \"bytes\": %g, "
           "\"prior_products\": %g}\n",
           job, size, spent.seconds, spent.products, spent.bytes, spent.prior_products);
}

static void run_job(const char *name, const char *argument) {
    static const struct {
        const char *name;
        cost (*time)(size_t);
        void (*repeat)(size_t);
        size_t most;
    } jobs[] = {
        {"prompt", time_prompt, NULL, MOST_TOKENS},
        {"decode", time_decode, NULL, MOST_TOKENS},
        {"turns", time_turns, NULL, MOST_TOKENS / MESSAGE},
        {"questions", time_questions, NULL, MOST_TOKENS / (QUERY + CHOICE) / CHOICES},
        {"perplexity", time_perplexity, NULL, MOST_TOKENS},
        {"memcpy", NULL, copy_logits, MOST_LOGITS},
        {"combine", NULL, combine, MOST_LOGITS},
        {"sample", NULL, sample, MOST_LOGITS},
    };
    if (strcmp(name, "pack") == 0) {
        const double start = loopcd_now();
        must(loopcd_model_pack(model, argument, error));
        print_cost(name, 1, (cost){.seconds = loopcd_now() - start});
        return;
    }
    const size_t size = strtoul(argument, NULL, 10);
    for (size_t i = 0; i < LOOPCD_COUNT(jobs); i++) {
        if (strcmp(name, jobs[i].name) != 0 || size < 1 || size > jobs[i].most)
            continue;
        must(loopcd_session_new(model, NULL, &session, error));
        print_cost(name, size, jobs[i].time ? jobs[i].time(size) : best_of(jobs[i].repeat, size));
        if (jobs[i].time == time_prompt) {
            cost copying = best_of(copy_session, size);
            size_t cache = 0;
            must(loopcd_memory_needed(model, NULL, size, NULL, &cache, error));
            copying.bytes = (double)cache;
            print_cost("copy", size, copying);
        }
        loopcd_session_free(session);
        return;
    }
    snprintf(error, sizeof error, "there is no job %s:%s", name, argument);
    must(LOOPCD_BAD_ARGUMENT);
}

static void draw_inputs(void) {
    uint64_t state = 1;
    for (size_t i = 0; i < MOST_LOGITS; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        tokens[i % MOST_TOKENS] = (int32_t)((state >> 33) % loopcd_model_vocab_size(model));
        z_1[i] = (float)(state >> 32 & 0xFFFF) / 0x2000;
        z_R[i] = (float)(state >> 48) / 0x2000;
    }
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: features MODEL [OPTION=VALUE ...] [JOB:ARGUMENT ...]\n", stderr);
        return 2;
    }
    loopcd_options *options = loopcd_options_new(NULL, NULL, NULL);
    request = loopcd_options_new(NULL, NULL, NULL);
    must(loopcd_options_set(options, "amx", "ask", error));
    must(loopcd_options_set(options, "end-tokens", "ignore", error));
    int at = 2;
    for (; at < argc && argv[at][strcspn(argv[at], "=:")] == '='; at++) {
        const char *name = strtok(argv[at], "=");
        must(loopcd_options_set(options, name, strtok(NULL, ""), error));
    }
    const double start = loopcd_now();
    must(loopcd_model_open(argv[1], options, &model, error));
    const double seconds = loopcd_now() - start;
    size_t written = 0;
    must(loopcd_memory_needed(model, NULL, 1, &written, NULL, error));
    print_cost("open", 1, (cost){.seconds = seconds, .bytes = (double)written});

    draw_inputs();
    for (; at < argc; at++) {
        const char *name = strtok(argv[at], ":"), *argument = strtok(NULL, "");
        run_job(name ? name : "", argument ? argument : "");
    }
    loopcd_model_free(model);
    loopcd_options_free(request);
    loopcd_options_free(options);
    return 0;
}
