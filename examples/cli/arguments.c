#include "arguments.h"

#include "progress.h"
#include "suggestion.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static bool is_named(const char *name, const char *typed, size_t size) {
    return strlen(name) == size && memcmp(name, typed, size) == 0;
}

static const flag *find_flag(const command *command, const char *typed, size_t size) {
    for (const flag *own = command->flags; own->name; own++)
        if (is_named(own->name, typed, size))
            return own;
    return NULL;
}

/* A field of the option with this name, or NULL if there is none. */
static const char *option_field(const char *typed, size_t size, const char *field) {
    const char *name = NULL;
    for (size_t i = 0; (name = loopcd_option_info(i, "name")); i++)
        if (is_named(name, typed, size))
            return loopcd_option_info(i, field);
    return NULL;
}

/* An option's choices, or else its type. */
static const char *option_values(const char *name) {
    const char *type = option_field(name, strlen(name), "type");
    return strcmp(type, "choice") ? type : option_field(name, strlen(name), "values");
}

/* A prompt may begin with a dash, as "-5 + 3" and "- a list" do. */
static bool looks_like_flag(const char *word) {
    const size_t dashes = strspn(word, "-");
    return (dashes == 1 || dashes == 2) && isalpha((unsigned char)word[dashes]) &&
           word[strcspn(word, "= \n")] != ' ' && word[strcspn(word, "= \n")] != '\n';
}

static _Noreturn void refuse_flag(const command *command, const char *word) {
    const char *typed = word + strspn(word, "-"), *name = NULL;
    const int size = (int)strcspn(word, "=");
    suggestion meant = {.typed = typed, .size = strcspn(typed, "=")};
    for (const flag *own = command->flags; own->name; own++)
        consider_name(&meant, own->name);
    for (size_t i = 0; (name = loopcd_option_info(i, "name")); i++)
        consider_name(&meant, name);
    if (meant.name)
        wrong_call("%s has no flag %.*s; did you mean --%s?", command->name, size, word,
                   meant.name);
    wrong_call("%s has no flag %.*s; usage: loopcd %s %s (--help lists the flags)", command->name,
               size, word, command->name, command->operands);
}

/* The flag or option that a word such as --name or --name=value names, or NULL. */
static const char *flag_name(const command *command, const char *word) {
    if (strncmp(word, "--", 2) != 0)
        return NULL;
    const size_t size = strcspn(word + 2, "=");
    const flag *own = find_flag(command, word + 2, size);
    return own ? own->name : option_field(word + 2, size, "name");
}

/* Reads the flag at words[0], and returns how many words it took. */
static int parse_flag(const command *command, char **words, argument *out) {
    const char *name = flag_name(command, words[0]), *equals = strchr(words[0], '=');
    if (!name)
        refuse_flag(command, words[0]);
    const flag *own = find_flag(command, name, strlen(name));
    *out = (argument){name, equals ? equals + 1 : "", !own};
    const bool is_switch = own && !own->value;
    if (is_switch && equals)
        wrong_call("--%s takes no value", name);
    if (is_switch || equals)
        return 1;
    if (!words[1] || flag_name(command, words[1]))
        wrong_call("--%s needs a value (%s)", name, own ? own->value : option_values(name));
    out->value = words[1];
    return 2;
}

arguments parse_arguments(const command *command, int argc, char **argv) {
    arguments given = {.flags = allocate((size_t)argc, sizeof(argument))};
    size_t n_operands = 0;
    bool flags_ended = false;
    for (int i = 0; i < argc;) {
        const char *word = argv[i];
        if (!flags_ended && (!strcmp(word, "--help") || !strcmp(word, "-h"))) {
            given.help = true;
            return given;
        }
        if (!flags_ended && looks_like_flag(word)) {
            i += parse_flag(command, argv + i, &given.flags[given.n_flags++]);
            continue;
        }
        if (!flags_ended && !strcmp(word, "--"))
            flags_ended = true;
        else if (n_operands < command->most_operands)
            given.operands[n_operands++] = word;
        else
            wrong_call(
                "unexpected argument '%s' (text with spaces needs quotes); usage: loopcd %s %s",
                word, command->name, command->operands);
        i++;
    }
    if (n_operands < command->least_operands)
        wrong_call("too few arguments; usage: loopcd %s %s", command->name, command->operands);
    loopcd_options_free(given_options(&given, NULL)); /* a bad value is refused before any work */
    return given;
}

const char *flag_value(const arguments *given, const char *name) {
    for (size_t i = given->n_flags; i-- > 0;)
        if (!strcmp(given->flags[i].name, name))
            return given->flags[i].value;
    return NULL;
}

size_t flag_count(const arguments *given, const char *name, size_t least, size_t otherwise) {
    const char *value = flag_value(given, name);
    if (!value)
        return otherwise;
    char *end = NULL;
    const unsigned long long count = strtoull(value, &end, 10);
    if (!isdigit((unsigned char)*value) || *end || count < least || count > INT32_MAX)
        wrong_call("--%s: found '%s', expected a whole number from %zu to %d", name, value, least,
                   INT32_MAX);
    return (size_t)count;
}

loopcd_options *new_options(void) {
    loopcd_options *options = loopcd_options_new(NULL, NULL, NULL);
    if (!options)
        fail("out of memory");
    loopcd_options_set_progress(options, progress_report, NULL);
    return options;
}

loopcd_options *given_options(const arguments *given, const char *scope) {
    loopcd_options *options = new_options();
    if (!flag_value(given, "amx"))
        set_option(options, "amx", "ask");
    for (size_t i = 0; i < given->n_flags; i++) {
        const argument *one = &given->flags[i];
        if (one->is_option &&
            (!scope || !strcmp(scope, option_field(one->name, strlen(one->name), "scope"))))
            set_option(options, one->name, one->value);
    }
    return options;
}

void set_option(loopcd_options *options, const char *name, const char *value) {
    char error[LOOPCD_ERROR_MAX];
    require(loopcd_options_set(options, name, value, error), error);
}

void set_number(loopcd_options *options, const char *name, double value) {
    char error[LOOPCD_ERROR_MAX];
    require(loopcd_options_set_number(options, name, value, error), error);
}

void default_to_greedy(const arguments *given, loopcd_options *options) {
    static const char *const sampling[] = {"temperature", "top-k", "top-p", "min-p"};
    for (size_t i = 0; i < COUNT(sampling); i++)
        if (flag_value(given, sampling[i]))
            return;
    set_number(options, "temperature", 0);
}
