#include "sweep.h"

#include "progress.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_SETTINGS = 1024 };

/* A flag's values, each terminated. An absent flag has one, NULL, which leaves its option unset. */
typedef struct {
    text_buffer text;
    const char **values;
    size_t count;
} value_list;

static value_list split_flag(const arguments *given, const char *name) {
    const char *typed = flag_value(given, name);
    value_list list = {.values = allocate(typed ? strlen(typed) + 1 : 1, sizeof(char *))};
    if (!typed) {
        list.count = 1;
        return list;
    }
    text_append(&list.text, typed, strlen(typed));
    for (char *at = list.text.data; at;) {
        list.values[list.count++] = at + strspn(at, " ");
        at = strchr(at, ',');
        if (at)
            *at++ = '\0';
    }
    return list;
}

static void free_list(value_list *list) {
    free(list->text.data);
    free(list->values);
}

static loopcd_options *new_setting(const char *form, const char *reference, const char *omega) {
    loopcd_options *options = new_options();
    set_option(options, "guidance", form);
    set_option(options, "reference", reference);
    set_option(options, "omega", omega);
    return options;
}

static void list_settings(sweep *sweep, const arguments *given) {
    value_list forms = split_flag(given, "guidance"), references = split_flag(given, "reference"),
               omegas = split_flag(given, "omega");
    const double most = (double)forms.count * (double)references.count * (double)omegas.count;
    if (most > MOST_SETTINGS)
        wrong_call("the lists make %.0f settings, expected at most %d", most, MOST_SETTINGS);
    sweep->settings = allocate((size_t)most + 1, sizeof(loopcd_options *));
    sweep->settings[sweep->n_settings++] = new_setting("off", NULL, NULL);
    for (size_t f = 0; f < forms.count; f++) {
        if (forms.count > 1 && !strcmp(forms.values[f], "off"))
            continue; /* it is there already */
        for (size_t r = 0; r < references.count; r++)
            for (size_t w = 0; w < omegas.count; w++)
                sweep->settings[sweep->n_settings++] =
                    new_setting(forms.values[f], references.values[r], omegas.values[w]);
    }
    if (sweep->n_settings == 1)
        sweep->settings[sweep->n_settings++] = new_setting("off", NULL, NULL);
    sweep->several_references = references.count > 1;
    free_list(&forms);
    free_list(&references);
    free_list(&omegas);
}

static sweep_pass *add_pass(sweep *sweep) {
    sweep_pass *pass = &sweep->passes[sweep->n_passes++];
    pass->settings = allocate(sweep->n_settings, sizeof(size_t));
    return pass;
}

/* The pass's last setting shapes its cache; the read-outs of other reference loops are tapped. */
static void start_pass(sweep *sweep, sweep_pass *pass, const char *taps) {
    const loopcd_model *model = sweep->model;
    const loopcd_options *last = sweep->settings[pass->settings[pass->n_settings - 1]];
    const fact form = get_fact(model, last, "guidance"),
               reference = get_fact(model, last, "reference"),
               omega = get_fact(model, last, "omega");
    const bool guided = strcmp(form.text, "off") != 0;
    pass->options = new_setting(form.text, guided ? reference.text : NULL,
                                strcmp(form.text, "hidden") ? NULL : omega.text);
    if (taps && guided && strcmp(form.text, "hidden") != 0)
        set_option(pass->options, "taps", taps);
    pass->session = new_session(model, pass->options);
}

loopcd_options *scoring_options(const arguments *given) {
    loopcd_options *options = given_options(given, NULL);
    if (!flag_value(given, "preset"))
        set_option(options, "preset", "choice");
    return options;
}

sweep open_sweep(const arguments *given) {
    sweep sweep = {0};
    list_settings(&sweep, given);
    loopcd_options *options = scoring_options(given);
    sweep.model = open_model(given->operands[0], options);
    loopcd_options_free(options);

    sweep.passes = allocate(sweep.n_settings, sizeof(sweep_pass));
    sweep_pass *shared = add_pass(&sweep);
    for (size_t i = 0; i < sweep.n_settings; i++) {
        const bool hidden = fact_is(sweep.model, sweep.settings[i], "guidance", "hidden");
        sweep_pass *pass = hidden ? add_pass(&sweep) : shared;
        pass->settings[pass->n_settings++] = i;
    }
    const char *taps = sweep.several_references ? flag_value(given, "reference") : NULL;
    for (size_t i = 0; i < sweep.n_passes; i++)
        start_pass(&sweep, &sweep.passes[i], taps);
    return sweep;
}

void close_sweep(sweep *sweep) {
    for (size_t i = 0; i < sweep->n_passes; i++) {
        loopcd_session_free(sweep->passes[i].session);
        loopcd_options_free(sweep->passes[i].options);
        free(sweep->passes[i].settings);
    }
    for (size_t i = 0; i < sweep->n_settings; i++)
        loopcd_options_free(sweep->settings[i]);
    free(sweep->passes);
    free(sweep->settings);
    loopcd_model_free(sweep->model);
}

static void span_pass(const sweep *sweep, size_t pass, double from, double to) {
    const double share = (to - from) / (double)sweep->n_passes;
    progress_span(from + share * (double)pass, from + share * (double)(pass + 1));
}

void sweep_read(sweep *sweep, const int32_t *tokens, size_t n_tokens) {
    char error[LOOPCD_ERROR_MAX];
    for (size_t i = 0; n_tokens > 0 && i < sweep->n_passes; i++) {
        span_pass(sweep, i, 0, 1);
        require(loopcd_step(sweep->passes[i].session, tokens, n_tokens, 0, NULL, NULL, 0, error),
                error);
    }
}

void batch_end_sequence(batch *batch, size_t start, size_t n_scored) {
    const size_t count = batch->count + 1;
    batch->lengths = reserve(batch->lengths, &batch->lengths_capacity, count, sizeof(size_t));
    batch->n_scored = reserve(batch->n_scored, &batch->scored_capacity, count, sizeof(size_t));
    batch->lengths[batch->count] = batch->tokens.count - start;
    batch->n_scored[batch->count++] = n_scored;
    batch->total_scored += n_scored;
}

float *sweep_score(sweep *sweep, batch *work, double from, double to) {
    char error[LOOPCD_ERROR_MAX];
    const size_t capacity = work->total_scored * sweep->n_settings;
    float *all = allocate(capacity, sizeof *all), *some = allocate(capacity, sizeof *some);
    const loopcd_options **settings = allocate(sweep->n_settings, sizeof(loopcd_options *));
    for (size_t p = 0; p < sweep->n_passes; p++) {
        const sweep_pass *pass = &sweep->passes[p];
        for (size_t s = 0; s < pass->n_settings; s++)
            settings[s] = sweep->settings[pass->settings[s]];
        span_pass(sweep, p, from, to);
        require(loopcd_score(pass->session, work->tokens.ids, work->lengths, work->n_scored,
                             work->count, settings, pass->n_settings, some, NULL, capacity, error),
                error);
        for (size_t t = 0; t < work->total_scored; t++)
            for (size_t s = 0; s < pass->n_settings; s++)
                all[t * sweep->n_settings + pass->settings[s]] = some[t * pass->n_settings + s];
    }
    free(settings);
    free(some);
    free(work->tokens.ids);
    free(work->lengths);
    free(work->n_scored);
    *work = (batch){0};
    return all;
}

void json_setting(json_writer *json, const sweep *sweep, size_t setting) {
    json_facts(json, sweep->model, sweep->settings[setting],
               (const char *[]){"guidance", "reference", "omega", NULL});
}

#define SETTING_COLUMNS "%-8s %4s %6s"

void print_setting_heading(void) {
    printf(SETTING_COLUMNS, "guidance", "ref", "omega");
}

void print_setting(const sweep *sweep, size_t setting) {
    const loopcd_options *options = sweep->settings[setting];
    if (fact_is(sweep->model, options, "guidance", "off"))
        printf(SETTING_COLUMNS, "off", "", "");
    else
        printf(SETTING_COLUMNS, get_fact(sweep->model, options, "guidance").text,
               get_fact(sweep->model, options, "reference").text,
               get_fact(sweep->model, options, "omega").text);
}

void print_engine(const sweep *sweep) {
    text_buffer line = {0};
    describe_engine(&line, sweep->model, sweep->settings[0]);
    puts(line.data);
    free(line.data);
}
