/* The fixtures against what their publishers' code computes, and the promise of identical bits. */
#include "support.h"

enum { N_TOKENS = 20, N_PROMPT = 8, N_GREEDY = 24, N_LOGITS = N_TOKENS * VOCAB };

typedef void fixture_check(const loopcd_model *model, blob expected, const int32_t *tokens,
                           const char *label);

static void on_every_fixture_and_isa(fixture_check *check) {
    const char *isas[MOST_ISAS];
    const size_t n_isas = available_isas(isas);
    for (size_t family = 0; family < N_FAMILIES; family++) {
        const blob expected = blob_read("%s/expected.safetensors", fixture_folder(family));
        const blob settings = blob_read("%s/expected.json", fixture_folder(family));
        int32_t tokens[N_TOKENS], loops = 0;
        memcpy(tokens, tensor_in(expected, "tokens").data, sizeof tokens);
        CHECK(numbers_under(settings.data, "loops", &loops, 1) == 1);
        for (size_t i = 0; i < n_isas; i++) {
            char label[64];
            snprintf(label, sizeof label, "%s on %s", families[family], isas[i]);
            loopcd_options *options = fixture_options(family, NULL, "weights=exact start=zero");
            options_add(options, "isa=%s end-tokens=ignore max-tokens=%d", isas[i], N_GREEDY);
            loopcd_model *model = model_with(fixture_folder(family), options);
            CHECK(loopcd_model_vocab_size(model) == VOCAB);
            CHECK(model_number(model, "", "loops") == loops);
            CHECK(strcmp(model_text(model, "", "family"), families[family]) == 0);
            CHECK(strcmp(model_text(model, "", "isa"), isas[i]) == 0);
            check(model, expected, tokens, label);
            loopcd_model_free(model);
        }
        free(expected.data);
        free(settings.data);
    }
}

static void check_logits(const loopcd_model *model, blob expected, const int32_t *tokens,
                         const char *label) {
    static const char *const cases[][3] = {
        {"guidance=fixed reference=1", "z_1", "z_R"},
        {"guidance=adaptive reference=2", "z_2", "z_R"},
        {"guidance=off", NULL, "z_R"},
        {"guidance=hidden reference=1 omega=0.5", NULL, "hidden"}};
    static float found[2][N_LOGITS], wanted[N_LOGITS];
    for (size_t c = 0; c < COUNT(cases); c++) {
        const char *const *names = &cases[c][1];
        loopcd_session *session = SESSION(model, "%s", cases[c][0]);
        step_in_chunks(session, tokens, N_TOKENS, N_TOKENS, VOCAB, names[0] ? found[0] : NULL,
                       found[1]);
        for (size_t i = names[0] ? 0 : 1; i < 2; i++) {
            memcpy(wanted, tensor_in(expected, names[i]).data, sizeof wanted);
            const double gap = largest_gap(found[i], wanted, N_LOGITS);
            CHECKF(gap <= 5e-4, "%s, %s: %s is off by %g", label, cases[c][0], names[i], gap);
        }
        loopcd_session_free(session);
    }
}

static void check_continuations(const loopcd_model *model, blob expected, const int32_t *tokens,
                                const char *label) {
    static const char *const cases[][2] = {{"greedy_off", "guidance=off"},
                                           {"greedy_fixed", "guidance=fixed omega=0.5"},
                                           {"greedy_adaptive", "guidance=adaptive omega=1"},
                                           {"greedy_hidden", "guidance=hidden omega=0.5"}};
    for (size_t c = 0; c < COUNT(cases); c++) {
        loopcd_session *session = SESSION(model, "reference=1 %s", cases[c][1]);
        const reply found = generate_reply(session, tokens, N_PROMPT);
        const blob wanted = tensor_in(expected, cases[c][0]);
        CHECKF(found.n_tokens == N_GREEDY && memcmp(found.tokens, wanted.data, wanted.size) == 0,
               "%s: %s", label, cases[c][0]);
        loopcd_session_free(session);
    }
}

static void logits_match_the_publishers(void) {
    on_every_fixture_and_isa(check_logits);
}

static void continuations_match_the_publishers(void) {
    on_every_fixture_and_isa(check_continuations);
}

/* The long one gives each of three workers a band of rows. */
enum { SHORT_PROMPT = 18, LONG_PROMPT = 151 };

static void check_same_bits(const loopcd_model *model, size_t n, const char *label) {
    enum { N = LONG_PROMPT };
    static const struct {
        size_t workers, chunk;
        loopcd_executor_fn *executor;
    } splits[] = {{1, N, run_backwards},  {1, 1, run_backwards}, {2, 7, run_backwards},
                  {2, N, run_on_threads}, {3, 1, run_backwards}, {3, N, run_on_threads}};
    static float logits[2][2][N * VOCAB];
    int32_t tokens[N];
    random_tokens(1, tokens, N);
    for (size_t i = 0; i < COUNT(splits); i++) {
        size_t most_tasks = 0;
        loopcd_options *options = options_of("threads=3");
        OK(loopcd_options_set_executor(options, splits[i].executor, &most_tasks,
                                       splits[i].workers));
        loopcd_session *session = session_with(model, options);
        step_in_chunks(session, tokens, n, splits[i].chunk, VOCAB, logits[i > 0][0],
                       logits[i > 0][1]);
        CHECK(most_tasks <= splits[i].workers);
        for (size_t z = 0; z < 2 && i > 0; z++)
            CHECKF(same_bits(logits[0][z], logits[1][z], n * VOCAB),
                   "%s: %zu workers, chunks of %zu", label, splits[i].workers, splits[i].chunk);
        loopcd_session_free(session);
    }
}

static void bits_do_not_depend_on_workers_or_chunks(void) {
    static const char *const formats[] = {"int8", "int4", "exact"};
    const char *isas[MOST_ISAS];
    const size_t n_isas = available_isas(isas);
    for (size_t family = 0; family < N_FAMILIES; family++) {
        for (size_t i = 0; i < n_isas * COUNT(formats); i++) {
            char settings[64], label[96];
            snprintf(settings, sizeof settings, "loops=2 isa=%s weights=%s", isas[i % n_isas],
                     formats[i / n_isas]);
            snprintf(label, sizeof label, "%s %s", families[family], settings);
            loopcd_model *model = fixture_open(family, settings);
            check_same_bits(model, i == 0 ? LONG_PROMPT : SHORT_PROMPT, label);
            loopcd_model_free(model);
        }
    }
}

static void start_noise_follows_its_seed(void) {
    static const char *const starts[] = {"", "start=noise start-seed=0 seed=9", "start-seed=1",
                                         "start=zero"};
    const int32_t token = 30;
    for (size_t family = 0; family < N_FAMILIES; family++) {
        loopcd_model *model = fixture_open(family, "loops=2");
        float logits[COUNT(starts)][VOCAB];
        for (size_t i = 0; i < COUNT(starts); i++) {
            loopcd_session *session = SESSION(model, "%s", starts[i]);
            OK(loopcd_step(session, &token, 1, 1, NULL, logits[i], VOCAB, message));
            const bool differs = i >= 2 && (family == HUGINN || family == PARCAE);
            CHECKF(same_bits(logits[0], logits[i], VOCAB) != differs, "%s %s", families[family],
                   starts[i]);
            loopcd_session_free(session);
        }
        loopcd_model_free(model);
    }
}

int main(void) {
    RUN(logits_match_the_publishers);
    RUN(continuations_match_the_publishers);
    RUN(bits_do_not_depend_on_workers_or_chunks);
    RUN(start_noise_follows_its_seed);
    return check_finish();
}
