/* A line is one write(), so the lines of processes that share a terminal do not mix. */
#include "common/base/log.h"
#include "common/base/log_writer.h"
#include "common/base/watch.h"

#include <errno.h>
#include <fcntl.h>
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

static pthread_mutex_t name_lock = PTHREAD_MUTEX_INITIALIZER; /* the main thread alone sets it */
static char process_name[32];
static struct log_writer standard_error;
static struct log_writer kept;
static atomic_bool keeps; /* `kept` has started; the watchdog may be logging already */

bool log_start_writer(struct error *error)
{
    return log_writer_start(&standard_error, STDERR_FILENO, "standard error", error);
}

void log_flush(void)
{
    if (keeps) {
        log_writer_flush(&kept);
    }
    if (standard_error.thread.started) {
        log_writer_flush(&standard_error);
    }
}

bool log_keep(const char *folder, const char *job_name, struct error *error)
{
    if (keeps) {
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
    struct watch watch;
    watch_begin(&watch, WATCH_ACCESS, path);
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    watch_end(&watch);
    if (fd < 0) {
        return FAIL(error, STATUS_INVALID, "cannot write %s: %s", path, strerror(errno));
    }
    keeps = log_writer_start(&kept, fd, path, error);
    return keeps;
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

static void to_standard_error(const char *line, bool waits)
{
    if (standard_error.thread.started) {
        log_writer_add(&standard_error, line, waits);
    } else {
        log_write_now(STDERR_FILENO, line);
    }
}

static void add_line(int priority, char *message, bool waits)
{
    text_make_printable(message);

    time_t now = time(NULL);
    struct tm local;
    localtime_r(&now, &local);
    char line[2 * ERROR_MESSAGE_BYTES + 128];
    pthread_mutex_lock(&name_lock);
    text_format(line, sizeof line, CLEAR_LINE "%02d:%02d:%02d %s: %s\n", local.tm_hour,
                local.tm_min, local.tm_sec, process_name, message);
    pthread_mutex_unlock(&name_lock);
    const char *plain = line + strlen(CLEAR_LINE);
    if (writes_to_journal()) {
        char entry[sizeof line];
        text_format(entry, sizeof entry, "<%d>%s", priority, strchr(plain, ' ') + 1);
        to_standard_error(entry, waits);
    } else {
        to_standard_error(terminal_columns() ? line : plain, waits);
    }
    if (keeps) {
        log_writer_add(&kept, plain, waits);
    }
}

static void write_line(int priority, char *message)
{
    add_line(priority, message, true);
}

static void post_line(int priority, char *message)
{
    add_line(priority, message, false);
}

static void draw(const char *line)
{
    char cleared[ERROR_MESSAGE_BYTES];
    text_format(cleared, sizeof cleared, CLEAR_LINE "%s", line);
    to_standard_error(cleared, false);
}

void log_set_name(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    pthread_mutex_lock(&name_lock);
    vsnprintf(process_name, sizeof process_name, format, arguments);
    pthread_mutex_unlock(&name_lock);
    va_end(arguments);
    if (!standard_error.thread.started) {
        log_listen((struct log_listener){write_line, post_line, terminal_columns, draw});
    }
}
