/* Keeps a second job out of a folder of checkpoints, and shows pservers that they see one folder.
 */
#pragma once

#include <limits.h>

#include "common/base/thread.h"

/* A zeroed one is not held. It must not move while it is. */
struct folder_lock {
    int fd;
    char owner_path[PATH_MAX];
    struct thread renewer;
    struct monitor monitor; /* guards the rest */
    uint64_t token;
    bool releasing;
};

/* Takes the lock, unless it is held already, and leaves the token in the folder. A live holder is
 * a refusal. The lock of a dead one is waited for, up to `timeout_ms`. */
bool folder_lock_take(struct folder_lock *lock, const char *folder, uint64_t token,
                      uint64_t timeout_ms, struct error *error);
void folder_lock_release(struct folder_lock *lock);

/* Whether the holder has left this token. */
bool folder_lock_has_token(const char *folder, uint64_t token);
