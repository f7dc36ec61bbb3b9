/* The arguments and environment of a child process. Options reach it as flags alone, already
 * gathered, so it reads no job file and no variable of ours again. No shell is involved. */
#pragma once

#include "common/options/options.h"

struct command_line {
    struct strings words;              /* a later flag overrides an earlier one */
    struct ARRAY_OF(char *) variables; /* borrowed from this process's environment */
};

/* `program` lies beside this executable. Call command_line_close() afterwards, also on failure. */
bool command_line_init(struct command_line *line, const char *program,
                       const struct options *options, struct error *error);
void command_line_close(struct command_line *line);

/* Ends both lists with NULL. */
bool command_line_finish(struct command_line *line, struct error *error);
