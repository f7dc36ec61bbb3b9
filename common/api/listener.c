/* The libraries' own common/base/log.h, which prints nothing. */
#include <stdarg.h>
#include <stdio.h>

#include "common/api/sounder.h"
#include "common/base/log.h"
#include "common/base/text.h"

static void (*listening)(const char *line);

void sounder_listen(void (*listener)(const char *line))
{
    listening = listener;
}

#define DEFINE_LEVEL(function, level)                                                        \
    void function(const char *format, ...)                                                   \
    {                                                                                        \
        char line[2 * ERROR_MESSAGE_BYTES] = level;                                          \
        va_list arguments;                                                                   \
        va_start(arguments, format);                                                         \
        vsnprintf(line + sizeof(level) - 1, sizeof line - sizeof(level), format, arguments); \
        va_end(arguments);                                                                   \
        log_draw(line);                                                                      \
    }

DEFINE_LEVEL(log_info, "")
DEFINE_LEVEL(log_warning, "warning: ")
DEFINE_LEVEL(log_error, "error: ")

int log_failure(const struct error *error)
{
    log_error("%s", error->message);
    return error_exit_status(error);
}

unsigned log_terminal_columns(void)
{
    return 0;
}

void log_draw(const char *line)
{
    if (listening) {
        listening(line);
    }
}
