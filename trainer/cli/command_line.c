#include "trainer/cli/command_line.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#include "common/options/paddle.h"

/* Paths go one to a flag, since the kernel limits the length of a single argument. */
static bool add_option(struct command_line *line, const struct option *option, const char *text,
                       struct error *error)
{
    struct span rest = span_of(text);
    bool ok = true;
    for (struct span item;
         ok && span_split(&rest, option->type == OPTION_PATHS ? '\n' : '\0', &item);) {
        ok = item.length == 0 || strings_format(&line->words, error, "--%s=%.*s", option->name,
                                                (int)item.length, item.bytes);
    }
    return ok;
}

bool command_line_init(struct command_line *line, const char *program,
                       const struct options *options, struct error *error)
{
    *line = (struct command_line){0};
    char self[PATH_MAX];
    size_t length = sizeof self;
    if (uv_exepath(self, &length) != 0) {
        return FAIL(error, STATUS_FAILED, "cannot find this program's own folder");
    }
    bool ok = strings_format(&line->words, error, "%s/%s", dirname(self), program);
    for (size_t i = 0; ok && i < OPTION_COUNT; i++) {
        const struct option *option = &OPTIONS[i];
        if (options_given(options, option->name) && strcmp(option->name, "config") != 0) {
            ok = add_option(line, option, options->settings[i].text, error);
        }
    }
    for (char **entry = environ; ok && *entry; entry++) {
        if (strncmp(*entry, VARIABLE_PREFIX, strlen(VARIABLE_PREFIX)) != 0 &&
            !paddle_knows((struct span){*entry, strcspn(*entry, "=")})) {
            ok = ARRAY_PUSH(&line->variables, *entry, error);
        }
    }
    return ok;
}

void command_line_close(struct command_line *line)
{
    strings_close(&line->words);
    free(line->variables.items);
}

bool command_line_finish(struct command_line *line, struct error *error)
{
    return ARRAY_PUSH(&line->words, NULL, error) && ARRAY_PUSH(&line->variables, NULL, error);
}
