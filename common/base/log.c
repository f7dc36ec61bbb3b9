#include "common/base/log.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <syslog.h>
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
    TRY(output_make_folder(folder, error));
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

/* systemd says in JOURNAL_STREAM which file is the journal. */
static bool writes_to_journal(void)
{
    const char *stream = getenv("JOURNAL_STREAM");
    struct stat status;
    char own[48] = "";
    if (stream && fstat(STDERR_FILENO, &status) == 0) {
        text_format(own, sizeof own, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    }
    return stream && strcmp(stream, own) == 0;
}

static void write_line(int priority, const char *level, const char *format, va_list arguments)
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
    if (writes_to_journal()) {
        fprintf(stderr, "<%d>%s", priority, strchr(plain, ' ') + 1);
    } else {
        fputs(log_terminal_columns() ? line : plain, stderr);
    }
    if (kept) {
        fputs(plain, kept);
    }
}

#define DEFINE_LEVEL(function, priority, level)         \
    void function(const char *format, ...)              \
    {                                                   \
        va_list arguments;                              \
        va_start(arguments, format);                    \
        write_line(priority, level, format, arguments); \
        va_end(arguments);                              \
    }

DEFINE_LEVEL(log_info, LOG_INFO, "")
DEFINE_LEVEL(log_warning, LOG_WARNING, "warning: ")
DEFINE_LEVEL(log_error, LOG_ERR, "error: ")

int log_failure(const struct error *error)
{
    log_error("%s", error->message);
    return error_exit_status(error);
}

void log_draw(const char *line)
{
    fprintf(stderr, CLEAR_LINE "%s", line);
}
