/* loopcd info: a model's shape, the options that it ends up with, and what they cost. */
#include "commands.h"
#include "output.h"

#include <stdlib.h>
#include <string.h>

static const char *const shape_facts[] = {
    "family", "parameters",    "width",   "prelude-layers", "core-layers", "coda-layers",
    "chat",   "preset-source", "workers", "pass-bytes",     "token-bytes", "token-products",
    NULL};

typedef struct {
    size_t n_tokens, model_bytes, session_bytes;
    double flops;
    double unguided;   /* FLOPs with the same loops */
    double full_depth; /* FLOPs unguided, with the model's own loops */
} costs;

/* The options that have a value to read, ending in NULL. The caller frees the list. */
static const char **readable_options(void) {
    size_t n_options = 0, n_kept = 0;
    while (loopcd_option_info(n_options, "name"))
        n_options++;
    const char **names = allocate(n_options + 1, sizeof *names);
    for (size_t i = 0; i < n_options; i++)
        if (strncmp(loopcd_option_info(i, "type"), "text", 4) != 0)
            names[n_kept++] = loopcd_option_info(i, "name");
    return names;
}

static costs work_out_costs(const arguments *given, const loopcd_model *model) {
    char error[LOOPCD_ERROR_MAX];
    loopcd_options *options = given_options(given, NULL), *plain = given_options(given, "model");
    const size_t context = (size_t)fact_number(model, options, "context");
    costs costs = {.n_tokens = flag_count(given, "prompt-tokens", 1, smaller(context, 512))};
    require(loopcd_memory_needed(model, options, costs.n_tokens, &costs.model_bytes,
                                 &costs.session_bytes, error),
            error);
    set_number(options, "context", (double)costs.n_tokens);
    costs.flops = fact_number(model, options, "flops");
    set_number(plain, "context", (double)costs.n_tokens);
    set_option(plain, "guidance", "off");
    costs.full_depth = fact_number(model, plain, "flops");
    set_number(plain, "loops", fact_number(model, options, "loops"));
    costs.unguided = fact_number(model, plain, "flops");
    loopcd_options_free(options);
    loopcd_options_free(plain);
    return costs;
}

static void write_json(const loopcd_model *model, const loopcd_options *options,
                       const char *const *option_names, const costs *costs) {
    json_writer json = {.out = stdout};
    json_open(&json, NULL, '{');
    json_facts(&json, model, options, shape_facts);
    json_number(&json, "vocabulary", (double)loopcd_model_vocab_size(model));
    json_facts(&json, model, options, option_names);
    json_number(&json, "prompt_tokens", (double)costs->n_tokens);
    json_number(&json, "model_bytes", (double)costs->model_bytes);
    json_number(&json, "session_bytes", (double)costs->session_bytes);
    json_number(&json, "flops", costs->flops);
    json_number(&json, "flops_unguided", costs->unguided);
    json_number(&json, "flops_full_depth", costs->full_depth);
    json_close(&json, '}');
}

static void print_facts(const loopcd_model *model, const loopcd_options *options,
                        const char *const *names) {
    for (; *names; names++) {
        const fact value = get_fact(model, options, *names);
        if (*value.text)
            printf("  %-17s%s\n", *names, value.text);
    }
}

static void print_info(const loopcd_model *model, const loopcd_options *options,
                       const char *const *option_names, const costs *costs) {
    puts("Model");
    print_facts(model, options, shape_facts);
    printf("  %-17s%zu\n\nOptions\n", "vocabulary", loopcd_model_vocab_size(model));
    print_facts(model, options, option_names);
    printf("\nCost of %zu tokens\n", costs->n_tokens);
    printf("  %-17s%.1f MB for the model, %.1f MB for a session\n", "memory",
           (double)costs->model_bytes / 1e6, (double)costs->session_bytes / 1e6);
    printf("  %-17s%#.5g TFLOPs in one pass, with logits for every token\n", "arithmetic",
           costs->flops / 1e12);
    printf("  %-17s%.3fx the same loops unguided (%#.5g TFLOPs)\n", "",
           costs->flops / costs->unguided, costs->unguided / 1e12);
    if (costs->full_depth != costs->unguided)
        printf("  %-17s%.3fx the model's own depth unguided (%#.5g TFLOPs)\n", "",
               costs->flops / costs->full_depth, costs->full_depth / 1e12);
}

static int info_main(const arguments *given) {
    char error[LOOPCD_ERROR_MAX];
    /* The model gets only its own options, so that the baselines inherit no others. */
    loopcd_options *own = given_options(given, "model"), *options = given_options(given, NULL);
    loopcd_model *model = NULL;
    const char *path = given->operands[0];
    require_opened(path, loopcd_model_inspect(path, own, &model, error), error);
    const costs costs = work_out_costs(given, model);
    const char **option_names = readable_options();
    if (flag_value(given, "json"))
        write_json(model, options, option_names, &costs);
    else
        print_info(model, options, option_names, &costs);

    free(option_names);
    loopcd_model_free(model);
    loopcd_options_free(options);
    loopcd_options_free(own);
    return 0;
}

const command info_command = {
    .name = "info",
    .operands = "MODEL",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Show a model's shape, options, memory and FLOPs. Needs only its config.",
    .flags =
        (const flag[]){
            {"prompt-tokens", "N", "The length that memory and FLOPs are for. Default: 512."},
            FLAG_JSON,
            {0},
        },
    .main = info_main,
};
