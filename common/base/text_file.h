/* Reads a small text file whole. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

/* Returns the text as a UTF-8 string whose lines end in '\n', for free(). */
char *text_file_read(const char *path, size_t bytes_max, struct error *error);
