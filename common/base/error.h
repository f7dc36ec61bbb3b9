/* Failures. A function that can fail returns false (or NULL) and fills the caller's struct error;
 * callers add context on the way up, and only main() turns it into an exit status. */
#pragma once

#include <stdbool.h>

enum status {
    STATUS_OK,
    STATUS_INVALID,     /* bad options, input or request; divergence */
    STATUS_TOO_LARGE,   /* past a stated limit */
    STATUS_REFUSED,     /* well formed, but it contradicts the job */
    STATUS_UNAVAILABLE, /* a connection broke; the same request may be sent again */
    STATUS_FAILED,      /* anything else: a deadline, a full disk, no memory */
    STATUS_DENIED,      /* the caller lacks the token */
    STATUS_NO_METHOD,
    STATUS_NO_SERVICE,
};

enum exit_status {
    EXIT_DONE = 0,
    EXIT_RETRY = 1, /* a restart may help */
    EXIT_FATAL = 2, /* a restart cannot help */
    EXIT_SIGNAL_BASE = 128,
    /* Plus the job's recoveries so far. It never leaves the process: program_main() runs the
     * program again. */
    EXIT_START_OVER = 256,
};

enum {
    ERROR_MESSAGE_BYTES = 1024
};

struct error {
    enum status status;
    char message[ERROR_MESSAGE_BYTES];
};

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

void error_set(struct error *error, enum status status, const char *format, ...) PRINTF_LIKE(3, 4);

/* Puts "context: " before the message. */
void error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

int error_exit_status(const struct error *error);

/* For `return FAIL(...)`. Macros, so that the static analyser sees the false. */
#define FAIL(error, status, ...) (error_set(error, status, __VA_ARGS__), false)
#define FAIL_WITHIN(error, ...) (error_prefix(error, __VA_ARGS__), false)

/* One step of a function that returns bool: if the step has failed, so does the function, with the
 * error as the step left it. It frees nothing, so a function that owns resources runs its steps in
 * another. */
#define TRY(step)         \
    do {                  \
        if (!(step)) {    \
            return false; \
        }                 \
    } while (0)
