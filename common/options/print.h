/* The options table as text on standard output. */
#pragma once

#include "common/options/options.h"

#include <stdio.h>

/* Every option, for --help. */
void print_help(void);

/* Every option's value and origin, as a job file, for --print-config. */
void print_config(const struct options *options);

/* Every option, as the Markdown of docs/options.md. */
void print_reference(void);

/* SOUNDER_NAME='text', with no line end. */
void print_assignment(FILE *stream, const struct option *option, const char *text);
