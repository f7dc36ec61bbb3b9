/* Whole reads and writes at an offset. `path` is for the watchdog; errors give only the cause. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

bool file_read_at(int fd, const char *path, uint64_t offset, void *bytes, size_t length,
                  struct error *error);
bool file_write_at(int fd, const char *path, uint64_t offset, const void *bytes, size_t length,
                   struct error *error);
