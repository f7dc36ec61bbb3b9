/* The sounder tool: picks a subcommand. */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/manual.h"
#include "common/base/log.h"
#include "common/options/help.h"
#include "common/options/print.h"

static const struct {
    const char *word;
    const struct program *program;
    const char *purpose;
} COMMANDS[] = {
    {"run", &COMMAND_RUN, "train on this host, in one process or on a local cluster"},
    {"compare", &COMMAND_COMPARE, "check that a cluster's losses match one process's"},
    {"grid", &COMMAND_GRID, "try each combination of some options' values, and rank them"},
    {"status", &COMMAND_STATUS, "show a running cluster"},
    {"export", &COMMAND_EXPORT, "write a checkpoint's weights as a safetensors file"},
    {"predict", &COMMAND_PREDICT, "score examples with a saved model"},
    {"evaluate", &COMMAND_EVALUATE, "judge a saved model: by segment, by column, against another"},
    {"serve", &COMMAND_SERVE, "score requests over gRPC and HTTP, and follow a job's updates"},
    {"lookup", &COMMAND_LOOKUP, "print the embeddings of some values of a column"},
    {"inspect", &COMMAND_INSPECT, "show how a data file will be read"},
    {"model", &COMMAND_MODEL, "check a model, and show its tables, layers and shapes"},
    {"synth", &COMMAND_SYNTH, "write synthetic Criteo-format data"},
};

static void print_usage(FILE *stream)
{
    fputs("Usage: sounder COMMAND [OPTION]...\n\n", stream);
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        fprintf(stream, "  %-12s%s\n", COMMANDS[i].word, COMMANDS[i].purpose);
    }
    fputs("  checkpoint  verify or list the checkpoints in a folder\n"
          "  options     list every option, or those that mention a word\n\n"
          "sounder COMMAND --help shows examples and the main options.\n",
          stream);
}

static int print_manual(const char *form)
{
    struct command_help commands[COUNT_OF(COMMANDS) + 1] = {
        {"checkpoint", "verify or list the checkpoints in a folder",
         "Usage: sounder checkpoint verify|list DIR\n"}};
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        commands[i + 1] = (struct command_help){COMMANDS[i].word, COMMANDS[i].purpose,
                                                COMMANDS[i].program->usage};
    }
    if (!form) {
        print_reference();
    } else if (strcmp(form, "--man") == 0) {
        manual_print_page(commands, COUNT_OF(commands));
    } else if (strcmp(form, "--bash") == 0) {
        manual_print_completion(commands, COUNT_OF(commands));
    } else if (strcmp(form, "--json") == 0) {
        return manual_print_json() ? EXIT_DONE : EXIT_RETRY;
    } else if (strcmp(form, "--help") == 0 || strcmp(form, "-h") == 0) {
        help_print(
            "options",
            "Usage: sounder options [WORD | --man | --bash | --json]\n"
            "Prints every option as Markdown or, with WORD, those that mention it.\n"
            "--man prints the manual page, --bash the shell's completion, and --json the table.\n");
    } else if (!print_matching(form)) {
        log_error("no option mentions %s (nearest: --%s)", span_quote(span_of(form)).text,
                  option_nearest(span_of(form + strspn(form, "-")))->name);
        return EXIT_FATAL;
    }
    return EXIT_DONE;
}

/* Only the flag counts, since a job file may hold the key for sounder grid alone. */
static bool has_grid_flag(char *const *arguments)
{
    bool found = false;
    for (; *arguments; arguments++) {
        found |= strcmp(*arguments, "--grid") == 0 || strncmp(*arguments, "--grid=", 7) == 0;
    }
    return found;
}

int main(int argc, char **argv)
{
    log_set_name("sounder");
    const char *word = argc > 1 ? argv[1] : "";
    if (strcmp(word, "run") == 0 && has_grid_flag(argv + 2)) {
        word = "grid";
    }
    /* What follows these words is the value of a flag. */
    bool has_operand = argc > 2 && strncmp(argv[2], "--", 2) != 0 && strcmp(argv[2], "-h") != 0;
    if (has_operand && strcmp(word, "inspect") == 0) {
        argv[1] = "--input";
        return program_main(word, &COMMAND_INSPECT, argv + 1);
    }
    if (has_operand && strcmp(word, "model") == 0) {
        argv[1] = "--model";
        return program_main(word, &COMMAND_MODEL, argv + 1);
    }
    if (strcmp(word, "lookup") == 0) {
        return command_lookup(argv + 2);
    }
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++) {
        if (strcmp(word, COMMANDS[i].word) == 0) {
            return program_main(word, COMMANDS[i].program, argv + 2);
        }
    }
    if (strcmp(word, "checkpoint") == 0) {
        return command_checkpoint(argv + 2);
    }
    if (strcmp(word, "options") == 0) {
        return print_manual(argv[2]);
    }
    if (strcmp(word, "--version") == 0) {
        return program_main("run", &COMMAND_RUN, argv + 1);
    }
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_usage(stdout);
        return EXIT_DONE;
    }
    if (*word) {
        log_error("%s is not a command", span_quote(span_of(word)).text);
    }
    print_usage(stderr);
    return EXIT_FATAL;
}
