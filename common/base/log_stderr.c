/* A line is one write(), so the lines of processes that share a terminal do not mix. */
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
#include <time.h>
#include <unistd.h>

#include "common/base/output_file.h"

#define CLEAR_LINE "\r\033[K"

static char process_name[32];
static FILE *kept;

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

static unsigned terminal_columns(void)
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

static void write_line(int priority, char *message)
{
    text_make_printable(message);

    time_t now = time(NULL);
    struct tm local;
    localtime_r(&now, &local);
    char line[2 * ERROR_MESSAGE_BYTES + 128];
    text_format(line, sizeof line, CLEAR_LINE "%02d:%02d:%02d %s: %s\n", local.tm_hour,
                local.tm_min, local.tm_sec, process_name, message);
    const char *plain = line + strlen(CLEAR_LINE);
    if (writes_to_journal()) {
        fprintf(stderr, "<%d>%s", priority, strchr(plain, ' ') + 1);
    } else {
        fputs(terminal_columns() ? line : plain, stderr);
    }
    if (kept) {
        fputs(plain, kept);
    }
}

static void draw(const char *line)
{
    fprintf(stderr, CLEAR_LINE "%s", line);
}

void log_set_name(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(process_name, sizeof process_name, format, arguments);
    va_end(arguments);
    log_listen(
        (struct log_listener){.write = write_line, .columns = terminal_columns, .draw = draw});
}
