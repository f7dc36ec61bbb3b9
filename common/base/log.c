#include "common/base/log.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "common/base/output_file.h"

#define CLEAR_LINE "\r\033[K"

static char process_name[32] = "sounder";
static FILE *kept;

void log_set_name(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(process_name, sizeof process_name, format, arguments);
    va_end(arguments);
}

bool log_keep(const char *folder, const char *job_name, struct error *error)
{
    if (kept) {
        return true;
    }
    char path[PATH_MAX];
    text_format(path, sizeof path, "%s/", folder);
    char *name = path + strlen(path);
    text_append(path, sizeof path, "%s.%s.log", job_name, process_name);
    while ((name = strpbrk(name, " /"))) {
        *name = '-';
    }
    if (!output_make_folder(folder, error)) {
        return false;
    }
    kept = fopen(path, "ae");
    if (!kept) {
        return FAIL(error, STATUS_INVALID, "cannot write %s: %s", path, strerror(errno));
    }
    setbuf(kept, NULL);
    return true;
}

unsigned log_terminal_columns(void)
{
    const char *terminal = getenv("TERM");
    struct winsize size;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 ||
        (terminal && strcmp(terminal, "dumb") == 0)) {
        return 0;
    }
    return size.ws_col ? size.ws_col : 80;
}

static void write_line(const char *level, const char *format, va_list arguments)
{
    char message[2 * ERROR_MESSAGE_BYTES];
    vsnprintf(message, sizeof message, format, arguments);
    text_make_printable(message);

    time_t now = time(NULL);
    struct tm local;
    localtime_r(&now, &local);
    char line[sizeof message + 128];
    text_format(line, sizeof line, CLEAR_LINE "%02d:%02d:%02d %s: %s%s\n", local.tm_hour,
                local.tm_min, local.tm_sec, process_name, level, message);
    const char *plain = line + strlen(CLEAR_LINE);
    fputs(log_terminal_columns() ? line : plain, stderr);
    if (kept) {
        fputs(plain, kept);
    }
}

#define DEFINE_LEVEL(function, level)         \
    void function(const char *format, ...)    \
    {                                         \
        va_list arguments;                    \
        va_start(arguments, format);          \
        write_line(level, format, arguments); \
        va_end(arguments);                    \
    }

DEFINE_LEVEL(log_info, "")
DEFINE_LEVEL(log_warning, "warning: ")
DEFINE_LEVEL(log_error, "error: ")

int log_failure(const struct error *error)
{
    log_error("%s", error->message);
    return error_exit_status(error);
}

void log_draw(const char *line)
{
    fprintf(stderr, CLEAR_LINE "%s", line);
}
