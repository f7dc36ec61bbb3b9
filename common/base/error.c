#include "common/base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/text.h"

void error_set(struct error *error, enum status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
}

void error_prefix(struct error *error, const char *format, ...)
{
    struct error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    text_append(error->message, sizeof error->message, ": %s", cause.message);
}

int error_exit_status(const struct error *error)
{
    switch (error->status) {
    case STATUS_OK:
        return EXIT_DONE;
    case STATUS_INVALID:
    case STATUS_TOO_LARGE:
    case STATUS_REFUSED:
    case STATUS_DENIED:
    case STATUS_NO_METHOD:
        return EXIT_FATAL;
    default:
        return EXIT_RETRY;
    }
}
