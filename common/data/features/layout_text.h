/* A layout as JSON text, which is how checkpoints, exports and the other trainers get it. */
#pragma once

#include "common/data/features/layout.h"

/* The text is interned. */
const char *layout_format(const struct layout *layout, struct error *error);

/* Fills in a zeroed layout and finishes it. Call layout_close() afterwards, also on failure. */
bool layout_parse(struct layout *layout, const char *text, struct error *error);

/* Fails, naming the first difference other than in their statistics. */
bool layout_match(const struct layout *saved, const struct layout *fresh, struct error *error);

/* "number (log)" */
struct role_text {
    char text[48];
};
struct role_text column_describe(const struct column *column);
