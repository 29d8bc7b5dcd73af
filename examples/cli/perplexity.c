/* loopcd perplexity: how well a text is predicted, and how far quantising moves the prediction. */
#include "base/system.h"
#include "commands.h"
#include "input.h"
#include "model.h"
#include "progress.h"
#include "sweep.h"

#include <math.h>
#include <stdlib.h>

enum { BATCH_TOKENS = 2048 };

/* The text, cut into pieces that are read on their own. Each opens with any start token. */
typedef struct {
    token_list tokens;
    size_t length, count; /* the last piece may be shorter */
} pieces;

typedef struct {
    size_t n_scored;
    double *loss, *divergence; /* means in nats, by setting; no divergence without --kl */
    double seconds;
} measures;

static size_t piece_length(const pieces *text, size_t piece) {
    return smaller(text->length, text->tokens.count - piece * text->length);
}

static pieces cut_text(const arguments *given, const text_buffer *file, const loopcd_model *model) {
    const char *path = given->operands[1];
    const size_t context = (size_t)fact_number(model, NULL, "context"),
                 limit = flag_count(given, "limit", 1, SIZE_MAX);
    pieces text = {.length = flag_count(given, "piece", 2, smaller(context, 512))};
    if (text.length > context || text.length < 2)
        wrong_call("--piece: found %zu, expected 2 to the context's %zu", text.length, context);
    token_list start = {0}, all = {0};
    encode(tokenizer_of(model), &(text_buffer){.data = file->data}, path, LOOPCD_TEXT_START,
           &start);
    encode(tokenizer_of(model), file, path, 0, &all);
    for (size_t at = 0; text.count < limit && start.count + all.count - at >= 2 && at < all.count;
         text.count++) {
        const size_t n = smaller(text.length - start.count, all.count - at);
        tokens_append(&text.tokens, start.ids, start.count);
        tokens_append(&text.tokens, all.ids + at, n);
        at += n;
    }
    if (text.count == 0)
        fail("%s: found %zu tokens, too few to predict one from another", path, all.count);
    free(start.ids);
    free(all.ids);
    return text;
}

static void measure_loss(sweep *sweep, const pieces *text, measures *out) {
    out->n_scored = text->tokens.count - text->count;
    out->loss = allocate(sweep->n_settings, sizeof(double));
    progress_begin("scoring");
    for (size_t start = 0, end = 0; start < text->count; start = end) {
        batch work = {0};
        for (; end < text->count && work.tokens.count < BATCH_TOKENS; end++) {
            const size_t sequence_start = work.tokens.count, length = piece_length(text, end);
            tokens_append(&work.tokens, text->tokens.ids + end * text->length, length);
            batch_end_sequence(&work, sequence_start, length - 1);
        }
        const size_t n_logprobs = work.total_scored * sweep->n_settings;
        float *logprobs = sweep_score(sweep, &work, (double)start / (double)text->count,
                                      (double)end / (double)text->count);
        for (size_t i = 0; i < n_logprobs; i++)
            out->loss[i % sweep->n_settings] -= logprobs[i] / (double)out->n_scored;
        free(logprobs);
    }
    progress_end();
}

/* One of the two models that are compared, and its logits for some positions. */
typedef struct {
    loopcd_session *session;
    float *z_1, *z_R, *guided;
    double *log_totals;
} side;

static side open_side(const loopcd_model *model, const sweep_pass *pass, size_t n_positions) {
    const size_t n_floats = n_positions * loopcd_model_vocab_size(model);
    return (side){new_session(model, pass->options),
                  contrasts_logits(model, pass->options) ? allocate(n_floats, sizeof(float)) : NULL,
                  allocate(n_floats, sizeof(float)), allocate(n_floats, sizeof(float)),
                  allocate(n_positions, sizeof(double))};
}

static void close_side(side *side) {
    loopcd_session_free(side->session);
    free(side->z_1);
    free(side->z_R);
    free(side->guided);
    free(side->log_totals);
}

static void guide_side(const side *side, const loopcd_options *setting, size_t n_positions) {
    char error[LOOPCD_ERROR_MAX];
    require(loopcd_session_configure(side->session, setting, error), error);
    require(loopcd_guide(side->session, side->z_1, side->z_R, n_positions, side->guided,
                         side->log_totals, NULL, 0, error),
            error);
    require(loopcd_session_configure(side->session, NULL, error), error);
}

/* KL(exact || quantised) of the guided logits at one position. */
static double divergence_at(const side sides[2], size_t position, size_t n_vocab) {
    double sum = 0;
    for (size_t v = position * n_vocab; v < (position + 1) * n_vocab; v++) {
        const double log_p = sides[0].guided[v] - sides[0].log_totals[position];
        const double log_q = sides[1].guided[v] - sides[1].log_totals[position];
        if (isfinite(log_p))
            sum += expf((float)log_p) * (log_p - log_q);
    }
    return sum;
}

static void compare_pass(const sweep *sweep, size_t index, const loopcd_model *exact,
                         const pieces *text, double *divergence) {
    char error[LOOPCD_ERROR_MAX];
    const sweep_pass *pass = &sweep->passes[index];
    const size_t n_vocab = loopcd_model_vocab_size(exact), most = positions_per_call(6 * n_vocab);
    const double n_tokens = (double)text->tokens.count;
    side sides[2] = {open_side(exact, pass, most), open_side(sweep->model, pass, most)};
    for (size_t at = 0, n = 0; at < text->tokens.count; at += n) {
        const size_t n_before = at % text->length;
        n = smaller(most, piece_length(text, at / text->length) - n_before);
        const double done = ((double)index + (double)at / n_tokens) / (double)sweep->n_passes;
        progress_span(done, done);
        for (side *side = sides; side < sides + 2; side++) {
            require(loopcd_session_truncate(side->session, n_before, error), error);
            require(loopcd_step(side->session, text->tokens.ids + at, n, n, side->z_1, side->z_R,
                                most * n_vocab, error),
                    error);
        }
        for (size_t s = 0; s < pass->n_settings; s++) {
            for (size_t i = 0; i < 2; i++)
                guide_side(&sides[i], sweep->settings[pass->settings[s]], n);
            for (size_t position = 0; position < n; position++)
                divergence[pass->settings[s]] += divergence_at(sides, position, n_vocab) / n_tokens;
        }
    }
    close_side(&sides[0]);
    close_side(&sides[1]);
}

static double *measure_divergence(const arguments *given, const sweep *sweep, const pieces *text) {
    if (sweep->several_references)
        wrong_call("--kl takes one reference loop, not a list");
    loopcd_options *options = scoring_options(given);
    set_option(options, "weights", "exact");
    set_option(options, "cache", "exact");
    loopcd_model *exact = open_model(given->operands[0], options);
    double *divergence = allocate(sweep->n_settings, sizeof(double));
    progress_begin("comparing with exact");
    for (size_t i = 0; i < sweep->n_passes; i++)
        compare_pass(sweep, i, exact, text, divergence);
    progress_end();
    loopcd_model_free(exact);
    loopcd_options_free(options);
    return divergence;
}

static void write_json(const sweep *sweep, const pieces *text, const measures *measures) {
    json_writer json = {.out = stdout};
    json_open(&json, NULL, '{');
    json_open(&json, "perplexity", '{');
    json_number(&json, "off", exp(measures->loss[0]));
    json_number(&json, "guided", exp(measures->loss[1]));
    json_close(&json, '}');
    if (measures->divergence) {
        json_open(&json, "kl", '{');
        json_number(&json, "off", measures->divergence[0]);
        json_number(&json, "guided", measures->divergence[1]);
        json_close(&json, '}');
    }
    json_open(&json, "settings", '[');
    for (size_t s = 1; s < sweep->n_settings; s++) {
        json_open(&json, NULL, '{');
        json_setting(&json, sweep, s);
        json_number(&json, "perplexity", exp(measures->loss[s]));
        if (measures->divergence)
            json_number(&json, "kl", measures->divergence[s]);
        json_close(&json, '}');
    }
    json_close(&json, ']');
    json_number(&json, "pieces", (double)text->count);
    json_number(&json, "scored_tokens", (double)measures->n_scored);
    json_number(&json, "seconds", measures->seconds);
    json_close(&json, '}');
}

static void print_report(const sweep *sweep, const pieces *text, const measures *measures) {
    printf("%zu tokens scored in %zu piece%s of up to %zu, in %.1f s; ", measures->n_scored,
           text->count, text->count == 1 ? "" : "s", text->length, measures->seconds);
    print_engine(sweep);
    putchar('\n');
    print_setting_heading();
    printf(" %12s%s\n", "perplexity", measures->divergence ? "  KL from exact" : "");
    for (size_t s = 0; s < sweep->n_settings; s++) {
        print_setting(sweep, s);
        printf(" %#12.6g", exp(measures->loss[s]));
        if (measures->divergence)
            printf(" %14.6f", measures->divergence[s]);
        putchar('\n');
    }
}

static int perplexity_main(const arguments *given) {
    text_buffer file = read_text_file(given->operands[1]);
    sweep sweep = open_sweep(given);
    pieces text = cut_text(given, &file, sweep.model);
    measures measures = {0};
    if (flag_value(given, "kl")) /* first, as it may be refused */
        measures.divergence = measure_divergence(given, &sweep, &text);
    const double start = loopcd_now();
    measure_loss(&sweep, &text, &measures);
    measures.seconds = loopcd_now() - start;
    if (flag_value(given, "json"))
        write_json(&sweep, &text, &measures);
    else
        print_report(&sweep, &text, &measures);

    free(measures.loss);
    free(measures.divergence);
    free(text.tokens.ids);
    free(file.data);
    close_sweep(&sweep);
    return 0;
}

const command perplexity_command = {
    .name = "perplexity",
    .operands = "MODEL FILE",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "Measure a text's perplexity, without guidance and with it.",
    .flags =
        (const flag[]){
            SWEEP_FLAGS,
            {"piece", "N", "Read the text in separate pieces of N tokens. Default: 512."},
            {"limit", "N", "Read only the first N pieces."},
            {"kl", NULL, "Also give the mean KL divergence from exact weights and cache."},
            FLAG_JSON,
            {0},
        },
    .main = perplexity_main,
};
