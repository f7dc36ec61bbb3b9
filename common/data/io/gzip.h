/* Decompresses gzip archives, which may be joined end to end and padded with zeros. */
#pragma once

#include "common/base/text.h"

struct gzip;

struct gzip *gzip_create(struct error *error);
void gzip_destroy(struct gzip *gzip);

/* Takes bytes off *input, which may be cut anywhere. *length is 0 only once that is used up. */
bool gzip_read(struct gzip *gzip, struct span *input, char *output, size_t capacity, size_t *length,
               struct error *error);

/* For when the input has ended, and gzip_read() gives no more. */
bool gzip_check_end(const struct gzip *gzip, struct error *error);
