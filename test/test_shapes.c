/* Checkpoints with awkward shapes, against the reference forward pass. */
#include "synthetic.h"

typedef struct {
    model_shape shape;
    size_t n_tokens;
} shape_case;

/* family, width, heads, KV heads, head width, inner, vocabulary; prelude, core, coda, loops */
static const shape_case cases[] = {
    {{OURO, 40, 1, 1, 40, 100, 97, 0, 2, 0, 3, STORE_F16, 1e-2, 1e4, .tied = false}, 21},
    {{OURO, 100, 6, 2, 24, 33, 131, 0, 1, 0, 2, STORE_BF16, 1e-6, 1e6, .tied = true}, 70},
    {{OURO, 1064, 2, 1, 96, 72, 67, 0, 1, 0, 2, STORE_BF16, 1e-6, 1e6, .tied = false}, 9},
    {{HUGINN, 72, 3, 3, 24, 100, 101, 1, 2, 1, 3, STORE_F32, 1e-1, 5e4, .tied = true}, 19},
    {{HUGINN, 96, 1, 1, 96, 40, 65, 0, 1, 0, 2, STORE_BF16, 1e-6, 300, .tied = true}, 35},
    {{PARCAE, 120, 3, 3, 40, 72, 99, 2, 2, 2, 3, STORE_F16, 1e-2, 700, .tied = true}, 18},
    {{PARCAE, 48, 2, 2, 24, 136, 63, 0, 2, 0, 2, STORE_F32, 1e-5, 5e4, .tied = true}, 33},
    {{QWEN3, 72, 5, 1, 40, 1064, 129, 0, 2, 1, 3, STORE_F32, 5e-2, 1e6, .tied = true}, 13},
    {{QWEN3, 100, 4, 2, 24, 40, 257, 2, 1, 0, 2, STORE_F16, 1e-6, 50, .rope_parameters = true}, 17},
    {{LLAMA, 40, 2, 1, 24, 24, 37, 1, 1, 1, 2, STORE_BF16, 1e-5, 5e5, .llama3 = true}, 300},
    {{LLAMA, 512, 2, 2, 128, 256, 33, 0, 1, 0, 2, STORE_F16, 1e-5, 900, false, true, true}, 12},
};

/* The size of the difference, as a share of the size of `wanted`. */
static double relative_error(const float *found, const float *wanted, size_t n) {
    double error = 0, size = 0;
    for (size_t i = 0; i < n; i++) {
        error += ((double)found[i] - wanted[i]) * ((double)found[i] - wanted[i]);
        size += (double)wanted[i] * wanted[i];
    }
    return sqrt(error / size);
}

static void write_reference(synthetic *made, const int32_t *tokens, size_t n, size_t loop,
                            size_t n_layers, float *logits) {
    double *states = reference_states(made, tokens, n, loop, n_layers);
    reference_logits(made, tokens, n, states, logits);
    free(states);
}

static int32_t *tokens_for(const shape_case *test) {
    int32_t *tokens = must_alloc(test->n_tokens, sizeof *tokens);
    uint64_t state = test->n_tokens;
    for (size_t i = 0; i < test->n_tokens; i++)
        tokens[i] =
            (int32_t)(i == 1 ? test->shape.vocab - 1 : random_below(&state, test->shape.vocab));
    return tokens;
}

/* Rounding to 8 bits costs a product about 1% and to 4 bits about 10%, and the errors of some
 * dozens of products add as squares. A misplaced weight or scale costs about 100%. */
static const struct {
    const char *settings;
    double tolerance;
} formats[] = {{"weights=exact", 2e-5},
               {"weights=exact cache=int8", 0.03},
               {"weights=int8", 0.08},
               {"weights=int4", 0.6}};

static void check_format(const synthetic *made, const char *settings, const int32_t *tokens,
                         size_t n, const float *wanted, double tolerance) {
    const size_t vocab = made->shape.vocab, size = n * vocab;
    float *whole = must_alloc(4 * size, sizeof *whole), *pieces = whole + 2 * size;
    loopcd_model *model = synthetic_open(made, settings);
    loopcd_options *options = options_of("threads=3");
    OK(loopcd_options_set_executor(options, run_on_threads, NULL, 3));
    loopcd_session *first = session_with(model, options), *second = session_with(model, NULL);
    step_in_chunks(first, tokens, n, n, vocab, whole, whole + size);
    step_in_chunks(second, tokens, n, n > 100 ? 7 : 1, vocab, pieces, pieces + size);
    const double error = relative_error(whole, wanted, 2 * size);
    const char *family = families[made->shape.family];
    CHECKF(error <= tolerance, "%s %zu, %s: off by %g", family, made->shape.width, settings, error);
    CHECKF(same_bits(whole, pieces, 2 * size), "%s %zu, %s", family, made->shape.width, settings);
    loopcd_session_free(first);
    loopcd_session_free(second);
    loopcd_model_free(model);
    free(whole);
}

static void logits_match_the_reference(void) {
    const char *isas[MOST_ISAS];
    const size_t n_isas = available_isas(isas);
    for (size_t c = 0; c < COUNT(cases); c++) {
        const model_shape *shape = &cases[c].shape;
        const size_t n = cases[c].n_tokens, size = n * shape->vocab;
        synthetic *made = synthetic_new(shape);
        int32_t *tokens = tokens_for(&cases[c]);
        float *wanted = must_alloc(2 * size, sizeof *wanted);
        write_reference(made, tokens, n, 1, shape->core, wanted);
        write_reference(made, tokens, n, shape->loops, shape->core, wanted + size);
        for (size_t i = 0; i < n_isas * COUNT(formats); i++) {
            char settings[96];
            snprintf(settings, sizeof settings, "guidance=fixed reference=1 isa=%s %s",
                     isas[i % n_isas], formats[i / n_isas].settings);
            check_format(made, settings, tokens, n, wanted, formats[i / n_isas].tolerance);
        }
        free(wanted);
        free(tokens);
        synthetic_free(made);
    }
}

/* Each stored file is this model, packed with int4 layers and an int8 head. Its MLP has a whole
 * block and a part of one. A change to a number format must raise the version and add a file. */
static const shape_case packed_case = {
    {LLAMA, 40, 2, 1, 24, 528, 37, 0, 1, 0, 2, STORE_BF16, 1e-5, 1e4, .tied = true}, 12};

static void check_stored_file(const char *path) {
    enum { SIZE = 12 * 37 };
    const size_t n = packed_case.n_tokens;
    float stored[SIZE], fresh[SIZE], wanted[SIZE];
    int32_t *tokens = tokens_for(&packed_case);
    synthetic *made = synthetic_new(&packed_case.shape);
    loopcd_model *models[] = {model_with(path, options_of("threads=1")),
                              synthetic_open(made, "weights=int4")};
    for (size_t i = 0; i < COUNT(models); i++) {
        loopcd_session *session = session_with(models[i], NULL);
        step_in_chunks(session, tokens, n, n, packed_case.shape.vocab, NULL, i ? fresh : stored);
        loopcd_session_free(session);
        loopcd_model_free(models[i]);
    }
    write_reference(made, tokens, n, 2, 1, wanted);
    /* Rounding may come to be done better, so the two need only be about equally good. */
    CHECK(relative_error(stored, wanted, SIZE) < 1.25 * relative_error(fresh, wanted, SIZE));
    synthetic_free(made);
    free(tokens);
}

static void packed_files_of_every_version_run(void) {
    check_stored_file("test/fixtures/packed/version-1.loopcd");
    check_stored_file("test/fixtures/packed/version-2.loopcd");
}

typedef void method_check(synthetic *made, const loopcd_model *model, const int32_t *tokens,
                          size_t n, float *found, float *wanted);

/* Each family once, with three loops of two layers. */
static void on_deep_cases(method_check *check) {
    for (size_t c = 0; c < COUNT(cases); c++) {
        if (cases[c].shape.loops != 3)
            continue;
        const size_t n = cases[c].n_tokens;
        synthetic *made = synthetic_new(&cases[c].shape);
        loopcd_model *model = synthetic_open(made, "weights=exact");
        int32_t *tokens = tokens_for(&cases[c]);
        float *found = must_alloc(3 * n * (made->shape.vocab + made->shape.width), sizeof *found);
        float *wanted = must_alloc(n * made->shape.vocab, sizeof *wanted);
        check(made, model, tokens, n, found, wanted);
        free(wanted);
        free(found);
        free(tokens);
        loopcd_model_free(model);
        synthetic_free(made);
    }
}

static void check_taps(synthetic *made, const loopcd_model *model, const int32_t *tokens, size_t n,
                       float *found, float *wanted) {
    static const int32_t loops[] = {2, 3, 1};
    const size_t vocab = made->shape.vocab, width = made->shape.width, n_first = 5;
    const size_t n_out = n - n_first - 1;
    float *states = found + 3 * n * vocab;
    loopcd_session *session = SESSION(model, "taps=all guidance=hidden omega=0.5");
    OK(loopcd_step(session, tokens, n_first, 0, NULL, NULL, 0, message));
    OK(loopcd_tap(session, tokens + n_first, n - n_first, n_out, loops, 3, states,
                  3 * n_out * width, found, 3 * n_out * vocab, message));
    for (size_t k = 0; k < 3; k++) {
        double *h = reference_states(made, tokens, n, (size_t)loops[k], 2);
        reference_logits(made, tokens, n, h, wanted);
        for (size_t out = 0; out < n_out; out++) {
            const size_t row = 3 * out + k, position = n - n_out + out;
            CHECK(largest_gap(found + row * vocab, wanted + position * vocab, vocab) <= 5e-4);
            for (size_t j = 0; j < width; j++)
                CHECK(fabs(states[row * width + j] - h[position * width + j]) <= 5e-4);
        }
        free(h);
    }
    loopcd_session_free(session);
}

static void check_reference_layer(synthetic *made, const loopcd_model *model, const int32_t *tokens,
                                  size_t n, float *found, float *wanted) {
    const size_t vocab = made->shape.vocab;
    for (size_t i = 0; i < 4; i++) {
        const size_t loop = 1 + i / 2, layer = 1 + i % 2;
        loopcd_session *session = SESSION(model, "reference=%zu reference-layer=%zu", loop, layer);
        step_in_chunks(session, tokens, n, 7, vocab, found, found + n * vocab);
        write_reference(made, tokens, n, loop, layer, wanted);
        CHECKF(largest_gap(found, wanted, n * vocab) <= 5e-4, "%s, loop %zu, layer %zu",
               families[made->shape.family], loop, layer);
        write_reference(made, tokens, n, 3, 2, wanted);
        CHECK(largest_gap(found + n * vocab, wanted, n * vocab) <= 5e-4);
        loopcd_session_free(session);
    }
}

static void check_hidden_form(synthetic *made, const loopcd_model *model, const int32_t *tokens,
                              size_t n, float *found, float *wanted) {
    for (size_t layer = 1; layer <= 2; layer++) {
        double *early = reference_states(made, tokens, n, 2, layer);
        double *mixed = reference_states(made, tokens, n, 3, 2);
        for (size_t i = 0; i < n * made->shape.width; i++)
            mixed[i] += 0.75 * (mixed[i] - early[i]);
        reference_logits(made, tokens, n, mixed, wanted);
        loopcd_session *session =
            SESSION(model, "guidance=hidden omega=0.75 reference=2 reference-layer=%zu", layer);
        step_in_chunks(session, tokens, n, 7, made->shape.vocab, NULL, found);
        CHECKF(largest_gap(found, wanted, n * made->shape.vocab) <= 5e-4, "%s, layer %zu",
               families[made->shape.family], layer);
        loopcd_session_free(session);
        free(early);
        free(mixed);
    }
}

/* A window keeps its step of 1/K when it stops early. */
static void check_fewer_loops(synthetic *made, const loopcd_model *model, const int32_t *tokens,
                              size_t n, float *found, float *wanted) {
    for (size_t loops = 1; loops <= 2; loops++) {
        loopcd_session *session = SESSION(model, "loops=%zu", loops);
        step_in_chunks(session, tokens, n, n, made->shape.vocab, NULL, found);
        write_reference(made, tokens, n, loops, 2, wanted);
        CHECK(largest_gap(found, wanted, n * made->shape.vocab) <= 5e-4);
        loopcd_session_free(session);
    }
}

static void taps_match_the_reference(void) {
    on_deep_cases(check_taps);
}

static void a_reference_layer_matches_the_reference(void) {
    on_deep_cases(check_reference_layer);
}

static void the_hidden_form_matches_the_reference(void) {
    on_deep_cases(check_hidden_form);
}

static void fewer_loops_match_the_reference(void) {
    on_deep_cases(check_fewer_loops);
}

int main(void) {
    RUN(logits_match_the_reference);
    RUN(packed_files_of_every_version_run);
    RUN(taps_match_the_reference);
    RUN(a_reference_layer_matches_the_reference);
    RUN(the_hidden_form_matches_the_reference);
    RUN(fewer_loops_match_the_reference);
    return check_finish();
}
