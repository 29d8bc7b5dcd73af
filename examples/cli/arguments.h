/* The command line. A subcommand declares its own flags; every library option is a flag too. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "common.h"

typedef struct {
    const char *name;
    const char *value; /* what the help calls it; NULL for a switch */
    const char *help;
} flag;

typedef struct arguments arguments;

typedef struct {
    const char *name;
    const char *operands; /* for the usage line */
    size_t least_operands, most_operands;
    const char *summary;
    const flag *flags; /* ends with a NULL name. One named as an option takes that option's place */
    int (*main)(const arguments *given);
} command;

typedef struct {
    const char *name, *value;
    bool is_option;
} argument;

struct arguments {
    const char *operands[2]; /* NULL where absent */
    argument *flags;
    size_t n_flags;
    bool help;
};

#define FLAG_JSON                                                                                  \
    { "json", NULL, "Write the result as one JSON object." }

/* The caller frees `flags`. */
arguments parse_arguments(const command *command, int argc, char **argv);

/* The last value given for a flag or an option, "" for a switch, or NULL. */
const char *flag_value(const arguments *given, const char *name);

/* A flag's value as a whole number from `least` on, or `otherwise` if it is absent. */
size_t flag_count(const arguments *given, const char *name, size_t least, size_t otherwise);

/* Empty options that report progress. */
loopcd_options *new_options(void);

/* The same, holding the options given, of one scope or, for NULL, of all. */
loopcd_options *given_options(const arguments *given, const char *scope);

void set_option(loopcd_options *options, const char *name, const char *value);
void set_number(loopcd_options *options, const char *name, double value);

/* Decodes greedily, whatever the publisher advises, unless a sampling flag is given. */
void default_to_greedy(const arguments *given, loopcd_options *options);

#endif
