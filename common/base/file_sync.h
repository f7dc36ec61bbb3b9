/* Gets a large file to the disk in steps, each of which counts as progress (watch.h). One fsync()
 * of gigabytes could not be told from a stall. */
#pragma once

#include "common/base/error.h"

/* fsync(). `path` is for messages. */
bool file_sync(int fd, const char *path, struct error *error);

/* Call it before close(). Where that waits for the data to reach a server, as on NFS and SMB, this
 * sends the data first. Elsewhere it does nothing. */
bool file_prepare_close(int fd, const char *path, struct error *error);
