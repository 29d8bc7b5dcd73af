#include "option_table.h"

#include <string.h>

#define OPTION_QUOTE(text) #text
#define OPTION_LIMITS(least, most) #least ".." OPTION_QUOTE(most)
#define OPTION_ANY_SEED "0..18446744073709551615"
#define OPTION_ROW(id, name, type, scope, ...)                                                     \
    [LOOPCD_OPTION_##id] = {name, LOOPCD_TYPE_##type, LOOPCD_SCOPE_##scope, __VA_ARGS__}

static const loopcd_option_row option_rows[LOOPCD_N_OPTIONS] = {
    OPTION_ROW(WEIGHTS, "weights", CHOICE, MODEL, "int8|int4|exact", "int8",
               "Number format of the weights; exact is float32 arithmetic on the stored values."),
    OPTION_ROW(ISA, "isa", CHOICE, MODEL, "auto|portable|avx2|avx512|neon", "auto",
               "Instruction set of the kernels; auto is the fastest that the CPU has."),
    OPTION_ROW(AMX, "amx", CHOICE, MODEL, "auto|ask|off",
               "auto; ask in the command, the server and Python",
               "Intel's matrix unit, which speeds up prompts and never changes a result. auto uses "
               "it if Linux has given it to the process. ask requests it, after which the process "
               "can set up no signal stack under 12 kB."),
    OPTION_ROW(WINDOW, "window", RANGE, MODEL, "0..1023", "four layers from round(0.43 L)",
               "First and last of the L layers to loop, counted from 0, such as 15-18. "
               "Qwen3 and Llama only."),
    OPTION_ROW(SUBSTEPS, "substeps", INTEGER, MODEL, OPTION_LIMITS(1, LOOPCD_MAX_LOOPS), "8",
               "K: each loop moves the state 1/K of the way to the window's output. "
               "Qwen3 and Llama only."),

    OPTION_ROW(PRESET, "preset", CHOICE, SESSION, "generate|choice|math|half-depth",
               "generate; choice when scoring",
               "The paper's loops, guidance, reference and omega for a task. "
               "Options given explicitly win."),
    OPTION_ROW(LOOPS, "loops", INTEGER, SESSION, OPTION_LIMITS(1, LOOPCD_MAX_LOOPS),
               "from the preset, else the checkpoint's; for a window, substeps",
               "R: how many times the looped block runs for each token."),
    OPTION_ROW(GUIDANCE, "guidance", CHOICE, SESSION, "off|fixed|adaptive|hidden",
               "from the preset; off with one loop",
               "Contrast logits at a fixed strength, or at one that grows as the two best tokens "
               "draw level, or contrast hidden states. "
               "In the logits form the rule, fixed or adaptive, may change on a live session."),
    OPTION_ROW(REFERENCE, "reference", INTEGER, SESSION, OPTION_LIMITS(1, LOOPCD_MAX_LOOPS),
               "from the preset", "The early loop that is contrasted with the last; below R."),
    OPTION_ROW(REFERENCE_LAYER, "reference-layer", INTEGER, SESSION, "1..1024",
               "the end of the loop",
               "Tap the reference after this many layers of its loop, as DoLa does. "
               "For ablations: the paper found it harmful."),
    OPTION_ROW(TAPS, "taps", LIST, SESSION, OPTION_LIMITS(1, LOOPCD_MAX_LOOPS), "none",
               "Loops that keep a read-out history of their own, such as 1,2,4 or all, so that "
               "they can be tapped, or swept as references in scoring."),
    OPTION_ROW(CACHE, "cache", CHOICE, SESSION, "int8|exact", "exact if weights is, else int8",
               "Number format of the attention cache."),
    OPTION_ROW(CONTEXT, "context", INTEGER, SESSION, "1..2147483647", "the checkpoint's",
               "Most tokens in a session. Memory is taken as it fills."),
    OPTION_ROW(START, "start", CHOICE, SESSION, "noise|zero", "noise",
               "The state that enters the first loop. Huginn and Parcae only."),
    OPTION_ROW(START_SEED, "start-seed", INTEGER, SESSION, OPTION_ANY_SEED, "0",
               "Keys the start noise."),

    OPTION_ROW(OMEGA, "omega", REAL, REQUEST, "-100..100", "from the preset",
               "Strength of the contrast, or its cap when adaptive; a fixed -1 gives the reference "
               "alone. It may change on a live session in the logits form, but not when hidden."),
    OPTION_ROW(ALPHA, "alpha", REAL, REQUEST, "0..1", "0",
               "Forbid tokens whose unguided probability is below this share of the best one's."),
    OPTION_ROW(CONTRAST, "contrast", CHOICE, REQUEST, "full|orthogonal", "full",
               "Add the whole contrast of the logits, or only the part that re-ranks tokens."),
    OPTION_ROW(TEMPERATURE, "temperature", REAL, REQUEST, "0..100", "the publisher's, else 0",
               "Divides the guided logits before sampling; 0 is greedy."),
    OPTION_ROW(TOP_K, "top-k", INTEGER, REQUEST, "0..2147483647", "the publisher's, else 0",
               "Sample among this many of the likeliest tokens, and any tied with the last; "
               "0 keeps all."),
    OPTION_ROW(TOP_P, "top-p", REAL, REQUEST, "0..1", "the publisher's, else 1",
               "After top-k, keep the likeliest tokens that make up this probability."),
    OPTION_ROW(MIN_P, "min-p", REAL, REQUEST, "0..1", "the publisher's, else 0",
               "After top-p, drop tokens whose probability is below this share of the best one's."),
    OPTION_ROW(SEED, "seed", INTEGER, REQUEST, OPTION_ANY_SEED, "0",
               "Keys sampling alone; sample i of several uses seed + i."),
    OPTION_ROW(MAX_TOKENS, "max-tokens", INTEGER, REQUEST, "1..2147483647",
               "1024, or 8192 when thinking", "Most tokens to generate."),
    OPTION_ROW(STOP, "stop", TEXTS, REQUEST, "1..65536", "none",
               "Text that ends generation and is left out of it. May be given many times; the "
               "limit is on the bytes of all together."),
    OPTION_ROW(END_TOKENS, "end-tokens", CHOICE, REQUEST, "stop|ignore", "stop",
               "Whether the model's end tokens stop generation or are ordinary tokens."),
    OPTION_ROW(TOP_LOGPROBS, "top-logprobs", INTEGER, REQUEST,
               OPTION_LIMITS(0, LOOPCD_MAX_ALTERNATIVES), "0",
               "How many of the likeliest tokens to report beside each generated one."),
    OPTION_ROW(SYSTEM, "system", TEXT, REQUEST, "0..16777216", "the template's",
               "System message of a chat. The limit is in bytes."),
    OPTION_ROW(THINKING, "thinking", CHOICE, REQUEST, "on|off",
               "on where the checkpoint is trained for it",
               "Whether a chat reply begins with reasoning."),
    OPTION_ROW(PIPELINE, "pipeline", CHOICE, REQUEST, "on|off", "on",
               "Start later tokens from the guesses of early loops. Never changes a result."),
    OPTION_ROW(THREADS, "threads", INTEGER, REQUEST, "1..65536", "every CPU allowed",
               "Most threads to use; never more than the CPUs that affinity and quota allow."),
};

const loopcd_option_row *loopcd_option_row_of(loopcd_option option) {
    return &option_rows[option];
}

loopcd_option loopcd_option_find(const char *name) {
    size_t index = 0;
    while (index < LOOPCD_N_OPTIONS && strcmp(option_rows[index].name, name) != 0)
        index++;
    return (loopcd_option)index;
}

const char *loopcd_option_info(size_t index, const char *field) {
    static const char *const types[] = {"choice", "integer", "real", "range",
                                        "list",   "text",    "texts"};
    static const char *const scopes[] = {"model", "session", "request"};
    if (index >= LOOPCD_N_OPTIONS || !field)
        return NULL;
    const loopcd_option_row *row = &option_rows[index];
    const char *const fields[][2] = {{"name", row->name},           {"type", types[row->type]},
                                     {"values", row->values},       {"default", row->otherwise},
                                     {"scope", scopes[row->scope]}, {"help", row->help}};
    for (size_t i = 0; i < LOOPCD_COUNT(fields); i++)
        if (strcmp(fields[i][0], field) == 0)
            return fields[i][1];
    return NULL;
}
