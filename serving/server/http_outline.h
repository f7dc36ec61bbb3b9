/* The outline of a request's JSON: all of it but the arrays in its tensors' objects.
 *
 * Jansson refuses integers beyond 2^63, which hashed ids often are, and takes some 40 to 200 bytes
 * for each value. So it is given only the outline, whose size is limited, and http_elements.h reads
 * the arrays. */
#pragma once

#include <jansson.h>

#include "common/base/array.h"
#include "common/base/text.h"

enum {
    JSON_DEPTH_MAX = 16,
    OUTLINE_BYTES_MAX = 1 << 20,
    OUTLINE_VALUES_MAX = 65536,
};

struct omitted_array {
    struct span text;   /* with its brackets */
    size_t outline_end; /* where its stand-in ends in the outline's text */
};

/* A zeroed one is empty. */
struct outline {
    json_t *root;
    struct ARRAY_OF(struct omitted_array) arrays;
};

/* `text` outlives it. Call outline_close() afterwards, also on failure. */
bool outline_read(struct outline *outline, struct span text, struct error *error);
void outline_close(struct outline *outline);

/* The text of a member of a tensor's object, or an empty span if that is no array. */
struct span outline_array(const struct outline *outline, const json_t *tensor, const char *key);

/* Given a string's opening quote, returns what follows its closing one, or `end` if it has none. */
const char *outline_skip_string(const char *quote, const char *end);
