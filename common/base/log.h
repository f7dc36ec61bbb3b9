/* Log lines. Any thread may log. The lines go to one listener, and nowhere until there is one, so
 * a library prints nothing of its own accord. */
#pragma once

#include "common/base/error.h"

struct log_listener {
    /* `priority` is syslog's. The message starts with any "warning: ", and may be changed. */
    void (*write)(int priority, char *message);
    /* The same, but it need not be written yet. If it is NULL, `write` serves. */
    void (*post)(int priority, char *message);
    /* These are NULL where there is no terminal. */
    unsigned (*columns)(void);
    void (*draw)(const char *line);
};

/* Call it before starting threads. */
void log_listen(struct log_listener chosen);

void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* log_info() for the training loop: it does not wait for the line to be written. */
void log_step(const char *format, ...) PRINTF_LIKE(1, 2);

/* Logs the error and returns the exit status that goes with it. */
int log_failure(const struct error *error);

/* The terminal's width, or 0 if standard error is not a terminal that can redraw a line. */
unsigned log_terminal_columns(void);

/* Draws over the terminal's last line, which the next log line replaces. */
void log_draw(const char *line);

/* ---- The programs' listener, in log_stderr.c ---- */

/* Sends the lines to standard error, as "12:00:00 NAME: message". The first call comes before any
 * thread starts. */
void log_set_name(const char *format, ...) PRINTF_LIKE(1, 2);

/* From here on a thread writes the lines, so a blocked stream holds up nothing but log_flush(),
 * which must come before the process exits. Call it before starting other threads. */
bool log_start_writer(struct error *error);
void log_flush(void);

/* Also appends every line to FOLDER/JOB_NAME.NAME.log, making the folder if need be. */
bool log_keep(const char *folder, const char *job_name, struct error *error);
