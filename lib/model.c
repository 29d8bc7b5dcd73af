/* Opens models. */
#include "model.h"

#include "base/error.h"
#include "base/system.h"
#include "engine/load.h"
#include "settings.h"
#include "tokenizer.h"

/* A packed file's options are defaults, but for `weights`, which it cannot change. */
static int32_t read_packed_options(loopcd_model *model, loopcd_arena *scratch, char *error) {
    static const char *const names[] = {"weights", "window", "substeps"};
    const loopcd_json *stored;
    LOOPCD_TRY(
        loopcd_checkpoint_json(model->checkpoint, LOOPCD_PACKED_OPTIONS, scratch, &stored, error));
    const loopcd_value asked = model->options->values[LOOPCD_OPTION_WEIGHTS];
    for (size_t i = 0; i < LOOPCD_COUNT(names); i++) {
        const loopcd_json *value = loopcd_json_get(stored, names[i]);
        if (i > 0 && (!value || model->options->values[loopcd_option_find(names[i])].set))
            continue;
        char text[LOOPCD_JSON_BRIEF] = "";
        if (value && value->type == LOOPCD_JSON_STRING)
            loopcd_format(text, sizeof text, "%.*s", (int)value->size, value->text);
        if (loopcd_options_set(model->options, names[i], text, error) != LOOPCD_OK)
            return LOOPCD_FAIL(error, LOOPCD_CORRUPT, "%s is damaged: its option %s is \"%s\"",
                               loopcd_checkpoint_name(model->checkpoint), names[i], text);
        if (i == 0 && asked.set &&
            asked.integer != model->options->values[LOOPCD_OPTION_WEIGHTS].integer)
            return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT,
                               "%s was packed with weights %s; for others, open its folder",
                               loopcd_checkpoint_name(model->checkpoint), text);
    }
    return LOOPCD_OK;
}

static int32_t pick_kernels(loopcd_model *model, char *error) {
    const loopcd_value *isa = &model->options->values[LOOPCD_OPTION_ISA];
    char name[16] = "auto";
    if (isa->set)
        LOOPCD_TRY(loopcd_option_spell(LOOPCD_OPTION_ISA, isa, NULL, name, sizeof name, error));
    loopcd_value *amx = &model->options->values[LOOPCD_OPTION_AMX];
    if (!amx->set)
        *amx = (loopcd_value){.set = true, .integer = LOOPCD_AMX_AUTO};
    if (amx->integer == LOOPCD_AMX_ASK)
        loopcd_ask_for_amx();
    model->network.kernels = loopcd_kernels_find(name, amx->integer != LOOPCD_AMX_OFF);
    if (!model->network.kernels)
        return LOOPCD_FAIL(error, LOOPCD_UNSUPPORTED,
                           "option isa is %s, which this CPU lacks; its best is %s", name,
                           loopcd_kernels_at(0)->name);
    model->network.floats = model->network.kernels->floats;
    model->network.scans = loopcd_scans_for(model->network.kernels->register_bits);
    return loopcd_options_set(model->options, "isa", model->network.kernels->name, error);
}

/* Writes back what was chosen, so that sessions inherit it. */
static void settle_model_options(loopcd_model *model) {
    const loopcd_shape *shape = &model->network.shape;
    loopcd_value *values = model->options->values;
    if (!values[LOOPCD_OPTION_WEIGHTS].set)
        values[LOOPCD_OPTION_WEIGHTS] = (loopcd_value){.set = true, .integer = LOOPCD_WEIGHTS_INT8};
    model->network.format = (size_t)values[LOOPCD_OPTION_WEIGHTS].integer;
    if (shape->family->windowed) {
        values[LOOPCD_OPTION_WINDOW] =
            (loopcd_value){.set = true,
                           .integer = loopcd_first_layer(shape, LOOPCD_CORE),
                           .last = loopcd_first_layer(shape, LOOPCD_CODA) - 1};
        values[LOOPCD_OPTION_SUBSTEPS] = (loopcd_value){.set = true, .integer = shape->loops};
    }
}

static int32_t keep_file(loopcd_model *model, const char *name, char *error) {
    LOOPCD_TRY(
        loopcd_checkpoint_file(model->checkpoint, name, &model->files[model->n_files], error));
    if (model->files[model->n_files].data)
        model->file_names[model->n_files++] = name;
    return LOOPCD_OK;
}

typedef struct {
    loopcd_model *model;
    loopcd_arena scratch;
    const loopcd_json *config;
    loopcd_settings settings;
    char *error;
} opening;

/* Reads the config, and finds the other small files. */
static int32_t describe_model(opening *call) {
    loopcd_model *model = call->model;
    loopcd_checkpoint *checkpoint = model->checkpoint;
    char *error = call->error;
    LOOPCD_TRY(
        loopcd_checkpoint_json(checkpoint, "config.json", &call->scratch, &call->config, error));
    if (!call->config)
        return LOOPCD_FAIL(error, LOOPCD_IO, "%s has no config.json",
                           loopcd_checkpoint_name(checkpoint));
    if (loopcd_checkpoint_is_packed(checkpoint))
        LOOPCD_TRY(read_packed_options(model, &call->scratch, error));
    LOOPCD_TRY(loopcd_shape_read(call->config, model->options, &model->network.shape, error));
    LOOPCD_TRY(pick_kernels(model, error));
    settle_model_options(model);
    LOOPCD_TRY(loopcd_network_lay_out(&model->network, &model->arena, error));

    LOOPCD_TRY(keep_file(model, "config.json", error));
    LOOPCD_TRY(keep_file(model, "generation_config.json", error));
    for (const char *const *name = loopcd_tokenizer_files; *name; name++)
        LOOPCD_TRY(keep_file(model, *name, error));
    return LOOPCD_OK;
}

static int32_t read_tokenizer_and_advice(void *argument) {
    opening *call = argument;
    loopcd_model *model = call->model;
    const loopcd_json *generation;
    LOOPCD_TRY(loopcd_tokenizer_load(model->checkpoint, &model->arena.allocator, &model->tokenizer,
                                     call->error));
    LOOPCD_TRY(loopcd_checkpoint_json(model->checkpoint, "generation_config.json", &call->scratch,
                                      &generation, call->error));
    return loopcd_model_read_advice(model, call->config, generation, call->error);
}

static int32_t load_weights(void *argument) {
    opening *call = argument;
    loopcd_model *model = call->model;
    return loopcd_network_load(&model->network, model->checkpoint, &model->arena,
                               &call->settings.team, model->options,
                               (loopcd_errand){read_tokenizer_and_advice, call}, call->error);
}

static int32_t fill_model(opening *call, const loopcd_options *options) {
    loopcd_model *model = call->model;
    LOOPCD_TRY(
        loopcd_options_merge(NULL, options, &model->arena.allocator, &model->options, call->error));
    LOOPCD_TRY(describe_model(call));
    /* Options that no session could use are refused before the long part. */
    LOOPCD_TRY(loopcd_settings_resolve(model, model->options, &call->settings, call->error));
    return model->loaded ? loopcd_team_gather(&call->settings.team, load_weights, call)
                         : read_tokenizer_and_advice(call);
}

static loopcd_allocator allocator_from(const loopcd_options *options) {
    return options ? options->allocator : (loopcd_allocator){NULL, NULL, NULL};
}

/* Takes the checkpoint, also on failure. */
static int32_t make_model(loopcd_checkpoint *checkpoint, const loopcd_options *options, bool load,
                          loopcd_model **out, char *error) {
    const loopcd_allocator allocator = allocator_from(options);
    loopcd_model *model = loopcd_alloc_zeroed(&allocator, 1, sizeof *model);
    if (!model) {
        loopcd_checkpoint_free(checkpoint);
        return LOOPCD_NO_MEMORY(error, "the model");
    }
    model->arena.allocator = allocator;
    model->checkpoint = checkpoint;
    model->loaded = load;
    opening call = {.model = model, .scratch.allocator = allocator, .error = error};
    const int32_t status = fill_model(&call, options);
    loopcd_arena_free(&call.scratch);
    if (status == LOOPCD_OK)
        *out = model;
    else
        loopcd_model_free(model);
    return status;
}

static int32_t open_model_at(const char *path, const loopcd_options *options, bool load,
                             loopcd_model **out, char *error) {
    if (out)
        *out = NULL;
    if (!path || !out)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "%s is NULL", path ? "out" : "path");
    const loopcd_allocator allocator = allocator_from(options);
    loopcd_checkpoint *checkpoint;
    LOOPCD_TRY(loopcd_checkpoint_open(path, &allocator, &checkpoint, error));
    return make_model(checkpoint, options, load, out, error);
}

int32_t loopcd_model_open(const char *path, const loopcd_options *options, loopcd_model **out,
                          char *error) {
    return open_model_at(path, options, true, out, error);
}

int32_t loopcd_model_inspect(const char *path, const loopcd_options *options, loopcd_model **out,
                             char *error) {
    return open_model_at(path, options, false, out, error);
}

int32_t loopcd_model_open_memory(const char *const *names, const void *const *contents,
                                 const size_t *sizes, size_t n_files, const loopcd_options *options,
                                 loopcd_model **out, char *error) {
    if (!out)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "out is NULL");
    *out = NULL;
    const loopcd_allocator allocator = allocator_from(options);
    loopcd_checkpoint *checkpoint;
    LOOPCD_TRY(loopcd_checkpoint_open_memory(names, contents, sizes, n_files, &allocator,
                                             &checkpoint, error));
    return make_model(checkpoint, options, true, out, error);
}

void loopcd_model_free(loopcd_model *model) {
    if (!model)
        return;
    const loopcd_allocator allocator = model->arena.allocator;
    loopcd_tokenizer_free(model->tokenizer);
    loopcd_checkpoint_free(model->checkpoint);
    loopcd_options_free(model->options);
    loopcd_arena_free(&model->arena);
    loopcd_release(&allocator, model);
}

size_t loopcd_model_vocab_size(const loopcd_model *model) {
    return model ? model->network.shape.n_vocab : 0;
}

const loopcd_tokenizer *loopcd_model_tokenizer(const loopcd_model *model) {
    return model ? model->tokenizer : NULL;
}
