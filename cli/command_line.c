#include "cli/command_line.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#include "common/options/paddle.h"

bool command_line_init(struct command_line *line, const char *program,
                       const struct options *options, struct error *error)
{
    *line = (struct command_line){0};
    char self[PATH_MAX];
    size_t length = sizeof self;
    if (uv_exepath(self, &length) != 0) {
        return FAIL(error, STATUS_FAILED, "cannot find this program's own folder");
    }
    TRY(strings_format(&line->words, error, "%s/%s", dirname(self), program));
    TRY(options_list_flags(options, &line->words, error));
    for (char **entry = environ; *entry; entry++) {
        if (strncmp(*entry, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) != 0 &&
            !paddle_knows((struct span){*entry, strcspn(*entry, "=")})) {
            TRY(ARRAY_PUSH(&line->variables, *entry, error));
        }
    }
    return true;
}

void command_line_close(struct command_line *line)
{
    strings_close(&line->words);
    free(line->variables.items);
}

bool command_line_finish(struct command_line *line, struct error *error)
{
    TRY(ARRAY_PUSH(&line->words, NULL, error));
    return ARRAY_PUSH(&line->variables, NULL, error);
}
