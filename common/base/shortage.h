/* Whether this process is at a limit of its own. gRPC says nothing when it cannot have a socket or
 * a thread, and may then wait for ever. */
#pragma once

#include "common/base/error.h"

/* Makes the most of the limits. Call it before starting threads. */
void shortage_make_room(void);

struct shortage_probe {
    int statm_fd; /* -1 if the address space has no limit */
};

/* It lasts as long as the process. */
struct shortage_probe shortage_probe_open(void);

/* Fails, naming the limit, if there is no room for a connection or for a thread. It takes neither
 * a descriptor nor memory to find out. */
bool shortage_check(struct shortage_probe probe, struct error *error);
