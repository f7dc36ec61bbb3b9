/* The thread that ends a program which cannot end itself. The libraries do not start it.
 *
 * It logs what the other threads are blocked in (watch.h), and exits when
 *   - one has been blocked for the whole timeout;
 *   - the process has been out of descriptors or address space (shortage.h), with no progress,
 *     for as long;
 *   - the job is over, and the process does not get to its end;
 *   - the user has insisted with a second stop signal, and that has not been obeyed at once. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"

/* With `has_peers`, it leaves the process a few seconds past a deadline to tell them why. With
 * a timeout of WAIT_FOREVER, a blocked call ends the process only once it winds up. */
bool watchdog_start(uint64_t timeout_ms, bool has_peers, struct error *error);

/* For the handler of a stop signal. */
void watchdog_note_signal(int signal_number);

/* The exit status for the latest stop signal, or 0 if none has come. */
int watchdog_stop_status(void);

/* Whether a stop signal has come so long after the first that the user means "now". Ctrl-C reaches
 * a child of sounder run twice at once. */
bool watchdog_user_insists(void);

/* The job is over for this process, which has only to clean up and exit with this status, or to
 * start over. Calling it again changes only the status. */
void watchdog_wind_up(int exit_status);

/* The process has started over. */
void watchdog_resume(void);
