/* Bad input gives a status and a message that names the cause, and harms nothing. */
#include "synthetic.h"

static void check_refused(const file_set *files, const char *settings, int32_t status,
                          const char *words) {
    loopcd_options *options = options_of("threads=1 %s", settings);
    loopcd_model *model = (loopcd_model *)message;
    if (!GIVES(files_open(files, options, &model), status, words) && model)
        loopcd_model_free(model);
    else
        CHECK(!model);
    loopcd_options_free(options);
}

static void unimplemented_config_values_are_refused_by_name(void) {
    static const struct {
        size_t family;
        const char *key, *value;
    } cases[] = {
        {OURO, "model_type", "\"mamba\""},
        {OURO, "hidden_act", "\"gelu\""},
        {OURO, "rope_scaling", "{\"rope_type\": \"yarn\", \"factor\": 4}"},
        {OURO, "layer_types", "[\"full_attention\", \"sliding_attention\"]"},
        {QWEN3, "rope_scaling", "{\"type\": \"linear\", \"factor\": 2}"},
        {QWEN3, "rope_parameters", "{\"rope_type\": \"yarn\", \"rope_theta\": 1e6}"},
        {QWEN3, "attention_bias", "true"},
        {QWEN3, "use_sliding_window", "true, \"sliding_window\": 8, \"max_window_layers\": 2"},
        {QWEN3, "quantization_config", "{\"quant_method\": \"fp8\"}"},
        {LLAMA, "mlp_bias", "true"},
        {LLAMA, "hidden_act", "\"relu\""},
        {HUGINN, "block_class_name", "\"TransformerPreNormBlock\""},
        {HUGINN, "norm_class_name", "\"LayerNorm\""},
        {HUGINN, "mlp_class_name", "\"BaseMLP\""},
        {HUGINN, "nonlin_name", "\"GELU\""},
        {HUGINN, "injection_type", "\"add\""},
        {HUGINN, "state_init", "\"normal\""},
        {HUGINN, "init_strategy", "\"scaled\""},
        {HUGINN, "bias", "true"},
        {PARCAE, "block_class_name", "\"SandwichBlock\""},
        {PARCAE, "nonlin_name", "\"GELU\""},
        {PARCAE, "injection_type", "\"linear\""},
        {PARCAE, "init_strategy", "\"takase\""},
        {PARCAE, "mup_model_scaling_factor", "2"},
        {PARCAE, "prelude_norm", "false"},
        {PARCAE, "qk_norm", "false"},
        {PARCAE, "qk_bias", "true"},
        {PARCAE, "clip_qkv", "8"},
        {PARCAE, "logit_softcap", "15"},
        {PARCAE, "recurrent_num_attention_heads", "4"},
        {PARCAE, "recurrent_embedding_dimension", "128"},
        {PARCAE, "rope_settings", "{\"use_rope\": false, \"rope_base\": 50000}"},
        {PARCAE, "rope_settings", "{\"rope_condense_ratio\": 2, \"rope_base\": 50000}"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char member[128];
        snprintf(member, sizeof member, "\"%s\": %s", cases[i].key, cases[i].value);
        file_set files = files_read(fixture_folder(cases[i].family));
        files_amend_config(&files, member);
        check_refused(&files, "", LOOPCD_UNSUPPORTED, cases[i].key);
        files_free(&files);
    }
}

static void impossible_configs_are_refused(void) {
    static const char *const cases[][2] = {
        {"\"hidden_size\": 0", "hidden_size"},
        {"\"hidden_size\": \"96\"", "hidden_size"},
        {"\"hidden_size\": 1e12", "hidden_size"},
        {"\"num_hidden_layers\": -1", "num_hidden_layers"},
        {"\"num_hidden_layers\": 3", "model.layers.2."},
        {"\"num_key_value_heads\": 2", "heads"},
        {"\"head_dim\": 31", "head"},
        {"\"intermediate_size\": 200", "mlp."},
        {"\"vocab_size\": 521", "521"},
        {"\"total_ut_steps\": 0", "total_ut_steps"},
        {"\"rms_norm_eps\": -1", "rms_norm_eps"},
        {"\"rope_theta\": 0", "rope_theta"},
        {"\"a\": ]", "config.json"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        file_set files = files_read(fixture_folder(OURO));
        files_amend_config(&files, cases[i][0]);
        loopcd_model *model = NULL;
        const int32_t status = files_open(&files, NULL, &model);
        GIVES(status, status == LOOPCD_UNSUPPORTED ? status : LOOPCD_CORRUPT, cases[i][1]);
        loopcd_model_free(model);
        files_free(&files);
    }
}

static void unreadable_advice_is_not_ignored(void) {
    static const char *const cases[][2] = {
        {"{\"do_sample\": \"true\"}", "do_sample is \"true\"; expected true or false"},
        {"{\"do_sample\": 1}", "do_sample is 1"},
        {"{\"do_sample\": true, \"top_p\": 95}", "top_p is 95"},
        {"[{\"do_sample\": true}]", "generation_config.json: found an array"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        file_set files = files_read(fixture_folder(QWEN3));
        blob *file = files_find(&files, "generation_config.json");
        file->size = 0;
        blob_append(file, "%s", cases[i][0]);
        check_refused(&files, "", LOOPCD_CORRUPT, cases[i][1]);
        files_free(&files);
    }
}

static void missing_and_half_downloaded_files_are_named(void) {
    static const struct {
        size_t family;
        const char *name;
    } cases[] = {{OURO, "config.json"},
                 {OURO, "model.safetensors"},
                 {HUGINN, "model-00002-of-00004.safetensors"},
                 {PARCAE, "pytorch_model.bin"}};
    loopcd_model *model = NULL;
    GIVES(loopcd_model_open("test/nowhere", NULL, &model, message), LOOPCD_IO, "test/nowhere");
    for (size_t i = 0; i < COUNT(cases); i++) {
        file_set files = files_read(fixture_folder(cases[i].family));
        blob *file = files_find(&files, cases[i].name);
        file->size /= 2;
        check_refused(&files, "", LOOPCD_CORRUPT, cases[i].name);
        files.names[file - files.blobs] = "incomplete";
        char name[32];
        snprintf(name, sizeof name, "incomplete-%zu", i);
        const char *folder = files_write(&files, name);
        GIVES(loopcd_model_open(folder, NULL, &model, message), LOOPCD_IO, cases[i].name);

        files_free(&files);
    }
}

static void options_that_do_not_fit_the_model_are_named(void) {
    static const char *const cases[][2] = {{"reference=4", "reference"},
                                           {"loops=2 reference=2", "reference"},
                                           {"reference-layer=3", "reference-layer"},
                                           {"taps=1,5", "taps"},
                                           {"weights=int4", "weights"},
                                           {"window=0-1", "window"}};
    loopcd_model *model = fixture_open(LLAMA, "");
    for (size_t i = 0; i < COUNT(cases); i++) {
        loopcd_options *options = options_of("%s", cases[i][0]);
        loopcd_session *session = NULL;
        GIVES(loopcd_session_new(model, options, &session, message), LOOPCD_BAD_ARGUMENT,
              cases[i][1]);
        loopcd_session_free(session);
        loopcd_options_free(options);
    }
    loopcd_session_free(SESSION(model, "guidance=off reference=9 omega=3 start=zero"));
    GIVES(loopcd_model_get(model, NULL, "colour", NULL, NULL, 0, message), LOOPCD_BAD_ARGUMENT,
          "colour");
    char text[5];
    GIVES(loopcd_model_get(model, NULL, "family", NULL, text, sizeof text, message),
          LOOPCD_BUFFER_TOO_SMALL, "");
    loopcd_model_free(model);

    file_set files = files_read(fixture_folder(LLAMA));
    check_refused(&files, "window=3-5", LOOPCD_BAD_ARGUMENT, "window");
    files_free(&files);
}

static void bad_calls_leave_the_session_usable(void) {
    static float z_1[4 * VOCAB], z_R[4 * VOCAB];
    const int32_t good[] = {30, 31, 32, 33, 34, 35, 36}, high[] = {30, VOCAB}, low[] = {30, -7};
    loopcd_model *model = fixture_open(HUGINN, "");
    loopcd_session *s = SESSION(model, "context=8");
    GIVES(loopcd_begin(s, NULL, 0, message), LOOPCD_BAD_ARGUMENT, "");
    OK(loopcd_step(s, good, 2, 0, NULL, NULL, 0, message));
    GIVES(loopcd_step(s, high, 2, 1, z_1, z_R, VOCAB, message), LOOPCD_BAD_ARGUMENT, "520");
    GIVES(loopcd_step(s, low, 2, 1, z_1, z_R, VOCAB, message), LOOPCD_BAD_ARGUMENT, "-7");
    GIVES(loopcd_begin(s, high, 2, message), LOOPCD_BAD_ARGUMENT, "520");
    GIVES(loopcd_step(s, good, 7, 1, z_1, z_R, VOCAB, message), LOOPCD_CONTEXT_FULL, "8");
    GIVES(loopcd_begin(s, good, 7, message), LOOPCD_CONTEXT_FULL, "8");
    GIVES(loopcd_session_reserve(s, 9, message), LOOPCD_CONTEXT_FULL, "8");
    GIVES(loopcd_step(s, good, 2, 2, z_1, z_R, 2 * VOCAB - 1, message), LOOPCD_BUFFER_TOO_SMALL,
          "");
    GIVES(loopcd_step(s, good, 2, 3, z_1, z_R, COUNT(z_R), message), LOOPCD_BAD_ARGUMENT, "");
    GIVES(loopcd_step(s, NULL, 2, 1, z_1, z_R, VOCAB, message), LOOPCD_BAD_ARGUMENT, "");
    GIVES(loopcd_step(s, good, 2, 1, z_1, NULL, VOCAB, message), LOOPCD_BAD_ARGUMENT, "");
    GIVES(loopcd_step(s, good, SIZE_MAX, 0, NULL, NULL, 0, NULL) != LOOPCD_OK, true, "");
    GIVES(loopcd_session_truncate(s, 3, message), LOOPCD_BAD_ARGUMENT, "3");
    GIVES(loopcd_generate(s, good, 1, 0, NULL, NULL, message), LOOPCD_BAD_ARGUMENT, "");
    for (int32_t loop = -1; loop <= 9; loop++)
        if (loop != 1 && loop != 8)
            GIVES(loopcd_tap(s, good, 1, 1, &loop, 1, NULL, 0, z_R, VOCAB, message),
                  LOOPCD_BAD_ARGUMENT, "loop");
    loopcd_session *twice[] = {s, s};
    const size_t ones[] = {1, 1};
    GIVES(loopcd_step_many(twice, 2, good, ones, ones, z_1, z_R, COUNT(z_R), message),
          LOOPCD_BAD_ARGUMENT, "");
    GIVES(loopcd_advance(twice, 2, 0, message), LOOPCD_BAD_ARGUMENT, "");
    CHECK(history_is(s, good, 2) && goes_on_like_new(s, model, ""));
    OK(loopcd_step(s, good, 6, 1, z_1, z_R, VOCAB, message));
    loopcd_session_free(s);

    for (int hidden = 0; hidden < 2; hidden++) {
        s = SESSION(model, "guidance=%s", hidden ? "hidden" : "off");
        GIVES(loopcd_step(s, good, 1, 1, z_1, z_R, VOCAB, message), LOOPCD_BAD_ARGUMENT, "z_1");
        loopcd_session_free(s);
    }
    loopcd_model_free(model);
}

static void null_handles_are_refused(void) {
    loopcd_session *session = NULL;
    loopcd_model *model = NULL;
    const int32_t token = 0;
    const int32_t statuses[] = {
        loopcd_model_open(NULL, NULL, &model, NULL),
        loopcd_model_open(fixture_folder(OURO), NULL, NULL, NULL),
        loopcd_model_open_memory(NULL, NULL, NULL, 1, NULL, &model, NULL),
        loopcd_model_inspect(NULL, NULL, &model, NULL),
        loopcd_model_pack(NULL, "nowhere", NULL),
        loopcd_model_get(NULL, NULL, "loops", NULL, NULL, 0, NULL),
        loopcd_memory_needed(NULL, NULL, 1, NULL, NULL, NULL),
        loopcd_session_new(NULL, NULL, &session, NULL),
        loopcd_session_configure(NULL, NULL, NULL),
        loopcd_session_copy(NULL, &session, NULL),
        loopcd_session_truncate(NULL, 0, NULL),
        loopcd_session_reserve(NULL, 1, NULL),
        loopcd_session_get(NULL, "loops", NULL, NULL, 0, NULL),
        loopcd_step(NULL, &token, 1, 0, NULL, NULL, 0, NULL),
        loopcd_step_many(&session, 1, &token, (size_t[]){1}, (size_t[]){0}, NULL, NULL, 0, NULL),
        loopcd_tap(NULL, &token, 1, 0, &token, 1, NULL, 0, NULL, 0, NULL),
        loopcd_score(NULL, &token, NULL, NULL, 1, NULL, 1, NULL, NULL, 0, NULL),
        loopcd_guide(NULL, NULL, NULL, 0, NULL, NULL, NULL, 0, NULL),
        loopcd_sample(NULL, NULL, NULL, NULL),
        loopcd_begin(NULL, &token, 1, NULL),
        loopcd_advance(&session, 1, 0, NULL),
        loopcd_advance(NULL, 1, 0, NULL),
        loopcd_collect(NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
        loopcd_generate(NULL, &token, 1, 1, NULL, NULL, NULL)};
    for (size_t i = 0; i < COUNT(statuses); i++)
        CHECKF(statuses[i] == LOOPCD_BAD_ARGUMENT, "call %zu gave %d", i, statuses[i]);
    CHECK(loopcd_model_vocab_size(NULL) == 0 && loopcd_session_history(NULL, NULL) == 0);
    CHECK(!loopcd_model_tokenizer(NULL) && loopcd_alternatives(NULL, NULL, NULL, 0) == 0);
    loopcd_session_free(NULL);
    loopcd_model_free(NULL);
}

static void an_inspected_model_cannot_run(void) {
    loopcd_model *model = NULL;
    loopcd_session *session = NULL;
    OK(loopcd_model_inspect(fixture_folder(OURO), NULL, &model, message));
    CHECK(loopcd_model_vocab_size(model) == VOCAB && loopcd_model_tokenizer(model));
    GIVES(loopcd_session_new(model, NULL, &session, message), LOOPCD_BAD_ARGUMENT, "");
    GIVES(loopcd_model_pack(model, "test/nowhere/file", message), LOOPCD_BAD_ARGUMENT, "");
    loopcd_model_free(model);
}

/* Either opening or running must fail. The last number of the tensor is one that the tokens use. */
static void check_poisoned(const synthetic *made, const char *isa, const char *format,
                           const char *tensor) {
    const int32_t tokens[] = {1, (int32_t)made->shape.vocab - 1};
    float logits[VOCAB];
    loopcd_options *options = options_of("threads=1 isa=%s weights=%s max-tokens=2", isa, format);
    loopcd_model *model = NULL;
    const int32_t status = files_open(&made->files, options, &model);
    loopcd_options_free(options);
    if (status != LOOPCD_OK) {
        GIVES(status, LOOPCD_NOT_FINITE, tensor);
        return;
    }
    loopcd_session *session = session_with(model, NULL);
    reply out = {0};
    CHECKF(loopcd_step(session, tokens, 2, 1, NULL, logits, VOCAB, NULL) == LOOPCD_NOT_FINITE &&
               loopcd_generate(session, tokens, 2, 1, record_token, &out, NULL) ==
                   LOOPCD_NOT_FINITE,
           "%s in %s on %s", tensor, format, isa);
    CHECK(out.n_tokens == 0 && loopcd_session_history(session, NULL) == 0);
    loopcd_session_free(session);
    loopcd_model_free(model);
}

static void non_finite_weights_never_give_a_token(void) {
    static const model_shape shapes[] = {
        {OURO, 40, 1, 1, 40, 24, 37, 0, 1, 0, 2, STORE_F32, 1e-6, 1e4, .tied = false},
        {PARCAE, 48, 2, 2, 24, 24, 37, 0, 2, 0, 2, STORE_F32, 1e-6, 1e4, .tied = true}};
    static const char *const formats[] = {"exact", "int8", "int4"};
    static const float poisons[] = {NAN, INFINITY, -INFINITY};
    const char *isas[MOST_ISAS];
    const size_t n_isas = available_isas(isas);
    for (size_t s = 0; s < COUNT(shapes); s++) {
        synthetic *made = synthetic_new(&shapes[s]);
        for (size_t t = 0; t < made->n_tensors; t++) {
            const blob bytes = tensor_in(made->files.blobs[1], made->tensors[t].name);
            char *last = bytes.data + bytes.size - sizeof(float), saved[sizeof(float)];
            memcpy(saved, last, sizeof saved);
            for (size_t i = 0; i < COUNT(formats) * COUNT(poisons); i++) {
                memcpy(last, &poisons[i / COUNT(formats)], sizeof(float));
                for (size_t isa = 0; isa < n_isas; isa++)
                    check_poisoned(made, isas[isa], formats[i % COUNT(formats)],
                                   made->tensors[t].name);
            }
            memcpy(last, saved, sizeof saved);
        }
        synthetic_free(made);
    }
}

int main(void) {
    RUN(unimplemented_config_values_are_refused_by_name);
    RUN(impossible_configs_are_refused);
    RUN(unreadable_advice_is_not_ignored);
    RUN(missing_and_half_downloaded_files_are_named);
    RUN(options_that_do_not_fit_the_model_are_named);
    RUN(bad_calls_leave_the_session_usable);
    RUN(null_handles_are_refused);
    RUN(an_inspected_model_cannot_run);
    RUN(non_finite_weights_never_give_a_token);
    return check_finish();
}
