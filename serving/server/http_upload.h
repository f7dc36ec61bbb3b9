/* The body of a request, as it arrives. A large one has a mapping of its own, so that it takes only
 * the memory that has been counted for it, and gives all of that back. */
#pragma once

#include "common/base/array.h"
#include "common/base/text.h"

/* A zeroed one is empty. */
struct upload {
    struct span bytes;

    /* Private. */
    struct chars small;
    char *mapping;
};

/* Fails for more than REQUEST_BYTES_MAX. */
bool upload_check_size(uint64_t bytes, struct error *error);

bool upload_append(struct upload *upload, struct span piece, struct error *error);

/* Leaves it empty. */
void upload_close(struct upload *upload);
