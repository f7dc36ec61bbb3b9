/* Log lines on standard error: "12:00:00 trainer 0: message". Any thread may log. A line is one
 * write(), so the lines of processes that share a terminal do not mix. */
#pragma once

#include "common/base/error.h"

/* Names this process in its lines. Call it before starting threads. */
void log_set_name(const char *format, ...) PRINTF_LIKE(1, 2);

/* Also appends every line to FOLDER/JOB_NAME.PROCESS-NAME.log, making the folder if need be. */
bool log_keep(const char *folder, const char *job_name, struct error *error);

void log_info(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_error(const char *format, ...) PRINTF_LIKE(1, 2);

/* Logs the error and returns the exit status that goes with it. */
int log_failure(const struct error *error);

/* The terminal's width, or 0 if standard error is not a terminal that can redraw a line. */
unsigned log_terminal_columns(void);

/* Draws over the terminal's last line, which the next log line replaces. */
void log_draw(const char *line);
