/* A large output that takes its path's place only when it is whole, and otherwise leaves nothing.
 * A process has one draft at a time. If it handles stop signals, it must get to draft_close(). */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

struct draft_file {
    const char *path;
    int fd;
};

/* Sets aside `bytes` for it. Call draft_close() afterwards, also on failure. */
bool draft_open(struct draft_file *draft, const char *path, uint64_t bytes, struct error *error);

bool draft_write(const struct draft_file *draft, uint64_t offset, const void *bytes, size_t length,
                 struct error *error);
bool draft_read(const struct draft_file *draft, uint64_t offset, void *bytes, size_t length,
                struct error *error);

/* Gets it to the disk, and replaces the path atomically. */
bool draft_commit(struct draft_file *draft, struct error *error);
void draft_close(struct draft_file *draft);
