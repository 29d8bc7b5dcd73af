#include "model.h"

#include "platform.h"
#include "progress.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool is_missing(const char *path) {
    FILE *file = open_file(path, "rb");
    if (file)
        fclose(file);
    return !file && errno == ENOENT;
}

void require_opened(const char *path, int32_t status, const char *error) {
    if (status == LOOPCD_IO && is_missing(path))
        fail("%s; MODEL is a folder or a packed file, and examples/demo/download.sh fetches one "
             "from Hugging Face",
             error);
    require(status, error);
}

loopcd_model *open_model(const char *path, const loopcd_options *options) {
    char error[LOOPCD_ERROR_MAX];
    loopcd_model *model = NULL;
    catch_interrupts();
    progress_begin("loading");
    require_opened(path, loopcd_model_open(path, options, &model, error), error);
    progress_end();
    return model;
}

loopcd_session *new_session(const loopcd_model *model, const loopcd_options *options) {
    char error[LOOPCD_ERROR_MAX];
    loopcd_session *session = NULL;
    require(loopcd_session_new(model, options, &session, error), error);
    return session;
}

const loopcd_tokenizer *tokenizer_of(const loopcd_model *model) {
    const loopcd_tokenizer *tokenizer = loopcd_model_tokenizer(model);
    if (!tokenizer)
        fail("the model has no tokenizer.json, so it cannot read text; it runs on --tokens alone");
    return tokenizer;
}

fact get_fact(const loopcd_model *model, const loopcd_options *options, const char *name) {
    char error[LOOPCD_ERROR_MAX];
    fact value = {0};
    require(
        loopcd_model_get(model, options, name, &value.number, value.text, sizeof value.text, error),
        error);
    return value;
}

double fact_number(const loopcd_model *model, const loopcd_options *options, const char *name) {
    return get_fact(model, options, name).number;
}

bool fact_is(const loopcd_model *model, const loopcd_options *options, const char *name,
             const char *text) {
    return !strcmp(get_fact(model, options, name).text, text);
}

double session_number(const loopcd_session *session, const char *name) {
    char error[LOOPCD_ERROR_MAX];
    double number = 0;
    require(loopcd_session_get(session, name, &number, NULL, 0, error), error);
    return number;
}

bool contrasts_logits(const loopcd_model *model, const loopcd_options *options) {
    return fact_is(model, options, "guidance", "adaptive") ||
           fact_is(model, options, "guidance", "fixed");
}

size_t positions_per_call(size_t floats) {
    const size_t fitting = ((size_t)32 << 20) / floats;
    return fitting > 0 ? smaller(fitting, 128) : 1;
}

bool reference_is_inside_loop(const loopcd_model *model) {
    return fact_number(model, NULL, "reference-layer") < fact_number(model, NULL, "core-layers");
}

void describe_guidance(text_buffer *out, const loopcd_model *model) {
    const fact form = get_fact(model, NULL, "guidance");
    if (!strcmp(form.text, "off")) {
        text_format(out, "no guidance");
        return;
    }
    text_format(out, "%s guidance (%s %s, reference loop %s", form.text,
                strcmp(form.text, "adaptive") ? "omega" : "cap",
                get_fact(model, NULL, "omega").text, get_fact(model, NULL, "reference").text);
    if (reference_is_inside_loop(model))
        text_format(out, " after layer %s", get_fact(model, NULL, "reference-layer").text);
    text_format(out, ")");
}

void describe_engine(text_buffer *out, const loopcd_model *model, const loopcd_options *options) {
    const double loops = fact_number(model, options, "loops"),
                 workers = fact_number(model, options, "workers");
    const fact window = get_fact(model, options, "window");
    text_format(out, "%.0f loop%s%s%s, %s, %s%s, %.0f thread%s", loops, loops == 1 ? "" : "s",
                *window.text ? " of layers " : "", window.text,
                get_fact(model, options, "weights").text, get_fact(model, options, "isa").text,
                fact_is(model, options, "uses-amx", "on") ? " with AMX" : "", workers,
                workers == 1 ? "" : "s");
}

void print_setup(FILE *out, const loopcd_model *model) {
    text_buffer line = {0};
    describe_guidance(&line, model);
    text_format(&line, ", ");
    describe_engine(&line, model, NULL);
    fputs(line.data, out);
    free(line.data);
}
