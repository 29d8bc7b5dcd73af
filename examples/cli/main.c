/* The loopcd command: picks a subcommand and runs it. */
#include "commands.h"
#include "platform.h"
#include "suggestion.h"

#include <stdlib.h>
#include <string.h>

static const command *const commands[] = {
    &run_command,   &chat_command,     &explain_command, &score_command, &perplexity_command,
    &bench_command, &tokenize_command, &info_command,    &pack_command,  &options_command,
};

static void print_overview(FILE *out) {
    fputs("usage: loopcd COMMAND MODEL [ARGUMENT] [--FLAG VALUE]...\n\n"
          "Runs looped transformers and decodes them with LoopCD. MODEL is a publisher's folder\n"
          "or a packed file.\n\n",
          out);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(out, "  %-12s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'loopcd COMMAND --help' lists the flags, and 'loopcd --version' gives the version.\n",
          out);
}

static const command *find_command(const char *name) {
    suggestion meant = {.typed = name, .size = strlen(name)};
    for (size_t i = 0; i < COUNT(commands); i++) {
        if (!strcmp(name, commands[i]->name))
            return commands[i];
        consider_name(&meant, commands[i]->name);
    }
    if (meant.name)
        wrong_call("there is no command '%s'; did you mean '%s'?", name, meant.name);
    wrong_call("there is no command '%s'; see 'loopcd --help'", name);
}

static int dispatch(int argc, char **argv) {
    if (argc == 0) {
        print_overview(stderr);
        return 2;
    }
    if (!strcmp(argv[0], "--version")) {
        printf("loopcd %s\n", loopcd_version());
        return 0;
    }
    if (!strcmp(argv[0], "--help") || !strcmp(argv[0], "-h") || !strcmp(argv[0], "help")) {
        if (argc > 1)
            print_help(find_command(argv[1]));
        else
            print_overview(stdout);
        return 0;
    }
    const command *command = find_command(argv[0]);
    const arguments given = parse_arguments(command, argc - 1, argv + 1);
    int status = 0;
    if (given.help)
        print_help(command);
    else
        status = command->main(&given);
    free(given.flags);
    return status;
}

int main(int argc, char **argv) {
    platform_start(&argc, &argv);
    const int status = dispatch(argc > 0 ? argc - 1 : 0, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail("cannot write to standard output");
    return status;
}
