/* What can be asked of a model or a session. */
#include "session.h"

#include "base/error.h"
#include "engine/load.h"
#include "tokenizer.h"

#include <math.h>
#include <string.h>

static double count_parameters(const loopcd_network *network) {
    double total = 0;
    for (size_t i = 0, layer; i < network->n_weights; i++) {
        const loopcd_weight *weight = &network->weights[i];
        const bool tied =
            loopcd_weight_role(network, i, &layer) == LOOPCD_HEAD && network->shape.tied;
        if (weight->kind != LOOPCD_ABSENT && !tied)
            total += (double)weight->matrix.n_out * (double)weight->matrix.n_in;
    }
    return total;
}

/* The paper counts layers and head, attention over the whole square, and no injection matrix. */
static double count_flops(const loopcd_network *network, const loopcd_settings *settings) {
    const loopcd_shape *shape = &network->shape;
    const double n = (double)loopcd_setting(settings, LOOPCD_OPTION_CONTEXT);
    double layer = 2 * n * (double)(shape->n_heads * shape->head_width);
    for (loopcd_role role = LOOPCD_QUERY; role <= LOOPCD_DOWN; role++) {
        const loopcd_weight *weight = loopcd_weight_of(network, 0, role);
        if (weight->kind != LOOPCD_ABSENT)
            layer += (double)weight->matrix.n_out * (double)weight->matrix.n_in;
    }
    return 2 * n *
           (layer * (double)loopcd_plan_slots(&settings->plan, shape) +
            (double)(1 + settings->plan.n_taps) * loopcd_head_load(network).products);
}

static int32_t give_fact(const char *name, const char *word, double value, double *number,
                         char *text, size_t capacity, char *error) {
    if (number)
        *number = word ? NAN : value;
    if (text && (word ? loopcd_format(text, capacity, "%s", word)
                      : loopcd_format(text, capacity, "%llu",
                                      (unsigned long long)fmin(value, 1e19))) >= capacity)
        return LOOPCD_FAIL(error, LOOPCD_BUFFER_TOO_SMALL,
                           "the value of %s does not fit in %zu bytes", name, capacity);
    return LOOPCD_OK;
}

/* `tally` is NULL for a model. */
static int32_t get_fact(const loopcd_model *model, const loopcd_settings *settings,
                        const loopcd_tally *tally, const char *name, double *number, char *text,
                        size_t capacity, char *error) {
    if (!name)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "name is NULL");
    const loopcd_option option = loopcd_option_find(name);
    if (option != LOOPCD_N_OPTIONS)
        return loopcd_option_spell(option, &settings->values[option], number, text, capacity,
                                   error);

    const loopcd_network *network = &model->network;
    const loopcd_shape *shape = &network->shape;
    const loopcd_load prelude = loopcd_stage_load(network, LOOPCD_PRELUDE);
    const loopcd_load core = loopcd_stage_load(network, LOOPCD_CORE);
    const loopcd_load coda = loopcd_stage_load(network, LOOPCD_CODA);
    const double loops = (double)settings->plan.loops;
    const bool chats = model->tokenizer && loopcd_tokenizer_describe(model->tokenizer)->has_chat;
    char ends[LOOPCD_MAX_END_TOKENS * 12] = "";
    for (size_t i = 0, size = 0; i < model->n_end_tokens; i++)
        size += loopcd_format(ends + size, sizeof ends - size, "%s%d", i ? "," : "",
                              (int)model->end_tokens[i]);
    const loopcd_tally counts = tally ? *tally : (loopcd_tally){0};
    const struct {
        const char *name, *word;
        double value;
        bool of_session;
    } facts[] = {
        {.name = "family", .word = shape->family->name},
        {.name = "chat", .word = chats ? "on" : "off"},
        {.name = "uses-amx", .word = network->kernels->amx ? "on" : "off"},
        {.name = "ends", .word = ends},
        {.name = "preset-source", .word = settings->published ? "paper" : "ours"},
        {.name = "parameters", .value = count_parameters(network)},
        {.name = "width", .value = (double)shape->width},
        {.name = "prelude-layers", .value = (double)shape->n_layers[LOOPCD_PRELUDE]},
        {.name = "core-layers", .value = (double)shape->n_layers[LOOPCD_CORE]},
        {.name = "coda-layers", .value = (double)shape->n_layers[LOOPCD_CODA]},
        {.name = "workers", .value = (double)settings->team.n_workers},
        {.name = "flops", .value = count_flops(network, settings)},
        {.name = "pass-bytes", .value = core.bytes},
        {.name = "token-bytes",
         .value =
             prelude.bytes + loops * core.bytes + coda.bytes + loopcd_head_load(network).bytes},
        {.name = "token-products",
         .value = prelude.products + loops * core.products +
                  (double)(1 + settings->plan.n_taps) * coda.products},
        {.name = "passes", .value = (double)counts.passes, .of_session = true},
        {.name = "guesses", .value = (double)counts.guesses, .of_session = true},
        {.name = "agreed", .value = (double)counts.agreed, .of_session = true},
        {.name = "copied", .value = (double)counts.copied, .of_session = true},
    };
    for (size_t i = 0; i < LOOPCD_COUNT(facts); i++)
        if (strcmp(name, facts[i].name) == 0 && (tally || !facts[i].of_session))
            return give_fact(name, facts[i].word, facts[i].value, number, text, capacity, error);
    return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "a %s has no option or fact called \"%s\"",
                       tally ? "session" : "model", name);
}

static int32_t settle_for_model(const loopcd_model *model, const loopcd_options *options,
                                loopcd_options **merged, loopcd_settings *settings, char *error) {
    if (!model)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "model is NULL");
    return loopcd_settings_make(model, model->options, options, NULL, &model->arena.allocator,
                                merged, settings, error);
}

int32_t loopcd_model_get(const loopcd_model *model, const loopcd_options *options, const char *name,
                         double *number, char *text, size_t capacity, char *error) {
    loopcd_options *merged;
    loopcd_settings settings;
    LOOPCD_TRY(settle_for_model(model, options, &merged, &settings, error));
    const int32_t status = get_fact(model, &settings, NULL, name, number, text, capacity, error);
    loopcd_options_free(merged);
    return status;
}

int32_t loopcd_session_get(const loopcd_session *session, const char *name, double *number,
                           char *text, size_t capacity, char *error) {
    if (!session)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "session is NULL");
    return get_fact(session->model, &session->settings, &session->pipeline.tally, name, number,
                    text, capacity, error);
}

static size_t count_model_bytes(const loopcd_model *model) {
    size_t bytes = sizeof *model + sizeof *model->options + model->arena.bytes +
                   loopcd_checkpoint_bytes(model->checkpoint);
    if (model->tokenizer)
        bytes += loopcd_tokenizer_describe(model->tokenizer)->bytes;
    if (!model->loaded)
        bytes += loopcd_load_bytes(&model->network, loopcd_checkpoint_is_packed(model->checkpoint));
    return bytes;
}

int32_t loopcd_memory_needed(const loopcd_model *model, const loopcd_options *options,
                             size_t n_tokens, size_t *model_bytes, size_t *session_bytes,
                             char *error) {
    loopcd_options *merged;
    loopcd_settings settings;
    LOOPCD_TRY(settle_for_model(model, options, &merged, &settings, error));
    loopcd_options_free(merged);
    const size_t context = loopcd_setting(&settings, LOOPCD_OPTION_CONTEXT);
    if (n_tokens > context)
        return LOOPCD_FAIL(error, LOOPCD_CONTEXT_FULL, "%zu tokens do not fit in a context of %zu",
                           n_tokens, context);
    if (model_bytes)
        *model_bytes = count_model_bytes(model);
    if (session_bytes)
        *session_bytes = loopcd_session_bytes(model, &settings, n_tokens);
    return LOOPCD_OK;
}
