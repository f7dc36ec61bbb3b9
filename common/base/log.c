#include "common/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <syslog.h>

static struct log_listener listener;

void log_listen(struct log_listener chosen)
{
    listener = chosen;
}

static void tell(int priority, bool waits, const char *prefix, const char *format,
                 va_list arguments)
{
    char message[2 * ERROR_MESSAGE_BYTES];
    char *end = stpcpy(message, prefix);
    vsnprintf(end, sizeof message - strlen(prefix), format, arguments);
    if (!waits && listener.post) {
        listener.post(priority, message);
    } else if (listener.write) {
        listener.write(priority, message);
    }
}

#define DEFINE_LEVEL(function, priority, waits, prefix)   \
    void function(const char *format, ...)                \
    {                                                     \
        va_list arguments;                                \
        va_start(arguments, format);                      \
        tell(priority, waits, prefix, format, arguments); \
        va_end(arguments);                                \
    }

DEFINE_LEVEL(log_info, LOG_INFO, true, "")
DEFINE_LEVEL(log_step, LOG_INFO, false, "")
DEFINE_LEVEL(log_warning, LOG_WARNING, true, "warning: ")
DEFINE_LEVEL(log_error, LOG_ERR, true, "error: ")

int log_failure(const struct error *error)
{
    log_error("%s", error->message);
    return error_exit_status(error);
}

unsigned log_terminal_columns(void)
{
    return listener.columns ? listener.columns() : 0;
}

void log_draw(const char *line)
{
    if (listener.draw) {
        listener.draw(line);
    }
}
