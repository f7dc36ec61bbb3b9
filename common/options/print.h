/* The options table as text on standard output. */
#pragma once

#include "common/options/options.h"
#include "common/options/value.h"

#include <stdio.h>

/* "--dim N", and the sentences that go with it. */
struct value_text option_usage(const struct option *option);
struct help_text {
    char text[1024];
};
struct help_text option_help(const struct option *option);

/* The option's usage, and `meaning` beside it, wrapped for a terminal. */
void print_option(const struct option *option, const char *meaning);

/* The options whose name, group or meaning contains `word`. False if there is none. */
bool print_matching(const char *word);

/* Every option's value and origin, as a job file, for --print-config. */
void print_config(const struct options *options);

/* Every option, as the Markdown of docs/options.md. */
void print_reference(void);

/* In quotes, if a shell would need them. */
void print_shell_word(FILE *stream, const char *text);

/* SOUNDER_NAME='text', with no line end. */
void print_assignment(FILE *stream, const struct option *option, const char *text);
