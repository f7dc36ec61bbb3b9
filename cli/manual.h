/* The man page and the bash completion of all three programs, on standard output. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct command_help {
    const char *word;
    const char *purpose;
    const char *usage; /* its first line is the synopsis */
};

void manual_print_page(const struct command_help *commands, size_t count);
void manual_print_completion(const struct command_help *commands, size_t count);

/* The options table, from which the Python package takes its keyword arguments. */
bool manual_print_json(void);
