/* Writes a model as one file. */
#include "model.h"

#include "base/error.h"
#include "engine/bind.h"
#include "settings.h"
#include "tokenizer.h"

static size_t spell_packed_options(const loopcd_model *model, char *out, size_t capacity) {
    const loopcd_value *values = model->options->values;
    char weights[16], window[32];
    loopcd_option_spell(LOOPCD_OPTION_WEIGHTS, &values[LOOPCD_OPTION_WEIGHTS], NULL, weights,
                        sizeof weights, NULL);
    if (!model->network.shape.family->windowed)
        return loopcd_format(out, capacity, "{\"weights\":\"%s\"}", weights);
    loopcd_option_spell(LOOPCD_OPTION_WINDOW, &values[LOOPCD_OPTION_WINDOW], NULL, window,
                        sizeof window, NULL);
    return loopcd_format(out, capacity,
                         "{\"weights\":\"%s\",\"window\":\"%s\",\"substeps\":\"%zu\"}", weights,
                         window, model->network.shape.loops);
}

static int32_t write_packed(const loopcd_model *model, const char *path, loopcd_arena *scratch,
                            char *error) {
    char options[128];
    loopcd_packed_file files[LOOPCD_COUNT(model->files) + 2] = {
        {LOOPCD_PACKED_OPTIONS,
         {(const uint8_t *)options, spell_packed_options(model, options, sizeof options)}}};
    size_t n_files = 1;
    for (size_t i = 0; i < model->n_files; i++)
        files[n_files++] = (loopcd_packed_file){model->file_names[i], model->files[i]};
    if (model->tokenizer)
        LOOPCD_TRY(loopcd_tokenizer_export(model->tokenizer, scratch, &files[n_files++], error));

    loopcd_settings settings;
    LOOPCD_TRY(loopcd_settings_resolve(model, model->options, &settings, error));
    loopcd_tensor *tensors = NULL;
    size_t n_tensors = 0;
    LOOPCD_TRY(loopcd_network_export(&model->network, scratch, &tensors, &n_tensors, error));
    const loopcd_packing plan = {.files = files,
                                 .tensors = tensors,
                                 .n_files = n_files,
                                 .n_tensors = n_tensors,
                                 .team = &settings.team,
                                 .progress = model->options->progress.report,
                                 .user = model->options->progress.user};
    return loopcd_packed_write(path, &plan, &scratch->allocator, error);
}

int32_t loopcd_model_pack(const loopcd_model *model, const char *path, char *error) {
    if (!model || !path)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "%s is NULL", model ? "path" : "model");
    if (!model->loaded)
        return LOOPCD_FAIL(error, LOOPCD_BAD_ARGUMENT, "an inspected model has no weights to pack");
    loopcd_arena scratch = {.allocator = model->arena.allocator};
    const int32_t status = write_packed(model, path, &scratch, error);
    loopcd_arena_free(&scratch);
    return status;
}
