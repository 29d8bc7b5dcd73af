/* loopcd pack: a model as one file that opens at once. */
#include "commands.h"
#include "output.h"
#include "platform.h"
#include "progress.h"

#include <string.h>

static bool has_checkpoint_extension(const char *path) {
    static const char *const extensions[] = {".safetensors", ".bin", ".pt", ".json", ".jinja"};
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < COUNT(extensions); i++)
        if (!strcmp(extension, extensions[i]))
            return true;
    return false;
}

/* Packing into a model's own folder must not replace the files that it came from. */
static bool is_checkpoint_file(const char *path) {
    if (!has_checkpoint_extension(path))
        return false;
    FILE *file = open_file(path, "rb");
    if (!file)
        return false;
    const bool empty = fgetc(file) == EOF;
    fclose(file);
    loopcd_model *packed = NULL;
    const bool is_packed = loopcd_model_inspect(path, NULL, &packed, NULL) == LOOPCD_OK;
    loopcd_model_free(packed);
    return !empty && !is_packed;
}

static int pack_main(const arguments *given) {
    char error[LOOPCD_ERROR_MAX];
    const char *path = given->operands[1];
    if (is_checkpoint_file(path))
        fail("%s exists and is not a packed model: choose another name, or remove it first", path);
    loopcd_options *options = given_options(given, NULL);
    loopcd_model *model = open_model(given->operands[0], options);
    progress_begin("writing");
    require(loopcd_model_pack(model, path, error), error);
    progress_end();
    if (flag_value(given, "json")) {
        json_writer json = {.out = stdout};
        json_open(&json, NULL, '{');
        json_facts(&json, model, NULL,
                   (const char *[]){"family", "parameters", "weights", "window", "substeps", NULL});
        json_close(&json, '}');
    }
    fprintf(stderr, "wrote %s, with %s weights\n", path, get_fact(model, NULL, "weights").text);
    loopcd_model_free(model);
    loopcd_options_free(options);
    return 0;
}

const command pack_command = {
    .name = "pack",
    .operands = "MODEL OUT",
    .least_operands = 2,
    .most_operands = 2,
    .summary = "Write the quantised weights, config, window and tokenizer to one file.",
    .flags = (const flag[]){FLAG_JSON, {0}},
    .main = pack_main,
};
