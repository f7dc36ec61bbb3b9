/* Counts, column by column, the ids that a model has no embedding for. A few are normal. If all of
 * a column's are unknown, it is spelt in another way than in training, or is another column. */
#pragma once

#include "common/model/model.h"

enum {
    UNKNOWN_IDS_RUN_MAX = 128
};

/* Says how many of up to UNKNOWN_IDS_RUN_MAX keys a table holds. They are in any order, and may
 * repeat. */
struct known_keys {
    size_t (*count)(const void *context, size_t table, const uint64_t *keys, size_t count);
    const void *context;
};

/* Of a column of categories or, with a model file, of a feature that reads some. */
struct column_ids {
    const char *name;
    uint64_t values;  /* that were looked up; a missing value is none */
    uint64_t unknown; /* of those */
    uint64_t missing;
    bool knows_missing; /* training saw a missing value too */

    size_t group;
    size_t slot;
    size_t table;
    uint64_t missing_key;
};

/* For one thread at a time. A zeroed one is closed. */
struct unknown_ids {
    struct ARRAY_OF(struct column_ids) columns;
    struct known_keys known;
    /* Set it to stop counting a column once one of its values is known. That is enough for
     * column_ids_are_all_unknown(), and costs next to nothing. */
    bool stops_at_known;
};

/* `model` outlives it, and has its outputs chosen. Call unknown_ids_close() afterwards, also on
 * failure. */
bool unknown_ids_init(struct unknown_ids *counts, const struct model *model,
                      struct known_keys known, struct error *error);
void unknown_ids_close(struct unknown_ids *counts);

void unknown_ids_add_batch(struct unknown_ids *counts, const struct batch *batch);

/* What to tell the user of the columns that gave no known id. Each is empty if there are none. */
struct id_warnings {
    char unknown[ERROR_MESSAGE_BYTES];
    char missing[ERROR_MESSAGE_BYTES];
};
struct id_warnings unknown_ids_warnings(const struct unknown_ids *counts);

static inline bool column_ids_are_all_unknown(const struct column_ids *column)
{
    return column->values > 0 && column->unknown == column->values;
}
