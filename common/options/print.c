#include "common/options/print.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/options/value.h"

enum {
    HELP_INDENT = 26,
    HELP_COLUMNS = 100
};

struct value_text option_usage(const struct option *option)
{
    struct value_text usage;
    text_format(usage.text, sizeof usage.text, "--%s", option->name);
    if (option->choices) {
        text_append(usage.text, sizeof usage.text, " %s", value_choices(option).text);
    } else if (option->placeholder) {
        text_append(usage.text, sizeof usage.text, " %s", option->placeholder);
    } else if (option->type != OPTION_SWITCH) {
        text_append(usage.text, sizeof usage.text, option->type == OPTION_INTEGER ? " N" : " X");
    }
    return usage;
}

static const char *default_of(const struct option *option)
{
    return option->derived ? option->derived : option->fallback;
}

struct help_text option_help(const struct option *option)
{
    struct help_text help;
    text_format(help.text, sizeof help.text, "%s", option->help);
    if (option->alias) {
        text_append(help.text, sizeof help.text, " Also --%s.", option->alias);
    }
    if (default_of(option)) {
        text_append(help.text, sizeof help.text, " Default: %s.", default_of(option));
    }
    return help;
}

static void print_wrapped(const char *text, int column)
{
    struct span rest = span_of(text);
    for (struct span word; span_split(&rest, ' ', &word);) {
        if (column + 1 + (int)word.length > HELP_COLUMNS) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%.*s", MAX(HELP_INDENT - column, 1), "", (int)word.length, word.bytes);
    }
    putchar('\n');
}

void print_option(const struct option *option, const char *meaning)
{
    int column = printf("  %s", option_usage(option).text);
    print_wrapped(meaning, column < HELP_INDENT ? column : HELP_COLUMNS);
}

bool print_matching(const char *word)
{
    const char *group = NULL;
    const char *printed_group = NULL;
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        group = option->group ? option->group : group;
        struct help_text help = option_help(option);
        char text[2 * sizeof help];
        text_format(text, sizeof text, "%s\n%s\n%s\n%s", group, option_usage(option).text,
                    option_variable(option).text + strlen(VARIABLE_PREFIX), help.text);
        if (!strcasestr(text, word)) {
            continue;
        }
        if (group != printed_group) {
            printf("%s%s:\n", printed_group ? "\n" : "", group);
            printed_group = group;
        }
        print_option(option, help.text);
    }
    return printed_group != NULL;
}

void print_shell_word(FILE *stream, const char *text)
{
    static const char PLAIN[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+.,:/@%";
    if (text[strspn(text, PLAIN)] == '\0') {
        fputs(text, stream);
        return;
    }
    fputc('\'', stream);
    for (; *text; text++) {
        if (*text == '\'') {
            fputs("'\\''", stream);
        } else {
            fputc(*text, stream);
        }
    }
    fputc('\'', stream);
}

void print_assignment(FILE *stream, const struct option *option, const char *text)
{
    fprintf(stream, "%s=", option_variable(option).text);
    print_shell_word(stream, text);
}

void print_config(const struct options *options)
{
    static const char *const ORIGINS[] = {[ORIGIN_PADDLE_FILE] = "job file",
                                          [ORIGIN_PADDLE_ENVIRONMENT] = "environment",
                                          [ORIGIN_FILE] = "job file",
                                          [ORIGIN_ENVIRONMENT] = "environment",
                                          [ORIGIN_FLAG] = "flag"};
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (option->flag_only || strcmp(option->name, "config") == 0) {
            continue;
        }
        const struct setting *setting = &options->settings[option - OPTIONS];
        char origin[PATH_MAX] = "default";
        if (options_given(options, option->name)) {
            text_format(origin, sizeof origin, "%s %s", ORIGINS[setting->origin], setting->where);
            text_make_printable(origin);
        }
        struct value_text scratch;
        print_assignment(stdout, option, options_text(options, option, &scratch));
        printf(" # %s\n", origin);
    }
}

static void print_cell(const char *text)
{
    for (; *text; text++) {
        if (*text == '|') {
            putchar('\\');
        }
        putchar(*text);
    }
}

void print_reference(void)
{
    puts("# Options\n\n"
         "<!-- `make docs` writes this page from common/options/table.c. -->\n\n"
         "Every program accepts every option, and [warns](running.md#options-with-no-effect) of "
         "one that has no effect.\n[Running jobs](running.md#options-and-job-files) has "
         "the syntax of flags, variables and job files.");
    for (const struct option *option = OPTIONS; option < OPTIONS + OPTION_COUNT; option++) {
        if (option->group) {
            printf("\n## %s\n\n| flag | variable | default | meaning |\n|---|---|---|---|\n",
                   option->group);
        }
        fputs("| `", stdout);
        print_cell(option_usage(option).text);
        fputs("` | ", stdout);
        if (!option->flag_only) {
            printf("`%s`", option_variable(option).text);
        }
        if (option->communicator) {
            fputs(", `" COMMUNICATOR_PREFIX, stdout);
            for (const char *c = option->name; *c; c++) {
                putchar(*c == '-' ? '_' : *c);
            }
            putchar('`');
        }
        printf(" | %s | ", default_of(option) ? default_of(option) : "");
        print_cell(option->help);
        if (option->alias) {
            printf(" Also `--%s`.", option->alias);
        }
        puts(" |");
    }
}
