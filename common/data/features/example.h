/* One example as a format has read it, and its way into a batch. */
#pragma once

#include "common/data/features/feature_schema.h"
#include "common/data/formats/cell.h"

struct feature {
    uint64_t key;
    uint32_t slot; /* with a model file, the position of its input */
    float value;
};

/* One of a column's values, before a model file's inputs read it. */
struct noted_cell {
    struct cell cell;
    uint32_t count;    /* of the column's values, up to this one */
    uint32_t previous; /* where the one before it is */
};

#define NO_INPUT UINT32_MAX

/* Which of an example's features are those of one input. */
struct input_ids {
    uint32_t first;
    uint32_t count;
    uint32_t written;     /* in a list, or in a sequence before it was cut */
    uint32_t last_joined; /* scratch: of the first sequence of a join, the last that was read */
};

/* A zeroed one is ready. It keeps its memory from one example to the next. */
struct example {
    float label; /* NaN unless a model file has exactly one */
    float weight;
    uint64_t group;                           /* the key of an ignored --group-by column */
    struct doubles numbers;                   /* as they were written; NaN where missing */
    struct ARRAY_OF(struct feature) features; /* in any order of slots */
    struct chars spelling;                    /* scratch */
    struct indexes counts;                    /* likewise */

    struct cells items;  /* likewise */
    struct chars packed; /* likewise, a JSON line as a packed row */

    /* Where cells are noted before they are read. */
    struct ARRAY_OF(struct noted_cell) cells; /* the first is an empty one, with a count of 0 */
    struct indexes latest_cells;              /* by column */

    /* With a model file. */
    struct ARRAY_OF(struct input_ids) input_ids;
    struct floats labels;
    struct crossed crossed;
};

bool example_clear(struct example *example, const struct feature_schema *features,
                   struct error *error);
void example_close(struct example *example);

bool example_add_feature(struct example *example, struct feature feature, struct error *error);

bool example_forget_cells(struct example *example, const struct feature_schema *features,
                          struct error *error);

/* Where to note a column's next cell, to be read later. `cells` must have room. */
static inline struct cell *example_next_cell(struct example *example, size_t column)
{
    uint32_t *latest = &example->latest_cells.items[column];
    struct noted_cell *noted = &example->cells.items[example->cells.count];
    noted->count = example->cells.items[*latest].count + 1;
    noted->previous = *latest;
    *latest = (uint32_t)example->cells.count++;
    return &noted->cell;
}

static inline const struct noted_cell *example_latest_cell(const struct example *example,
                                                           size_t column)
{
    return &example->cells.items[example->latest_cells.items[column]];
}

static inline bool example_note_cell(struct example *example, size_t column, struct cell cell,
                                     struct error *error)
{
    TRY(ARRAY_RESERVE(&example->cells, example->cells.count + 1, error));
    *example_next_cell(example, column) = cell;
    return true;
}

/* Reads a value of a built-in model's column. `index` counts the column's values in this example.
 */
bool example_add_cell(struct example *example, const struct feature_schema *features,
                      const struct column *column, size_t index, struct cell cell,
                      struct error *error);

/* Sets example->items to the numbers in a cell of a table. */
bool example_split_numbers(struct example *example, const struct feature_schema *features,
                           struct cell cell, struct error *error);

/* These read values that must not be missing. */
bool example_read_weight(struct example *example, struct cell cell, struct error *error);
bool example_read_value(struct span word, float *value, struct error *error);

/* Transforms the numeric features, and adds the example to the batch. */
bool example_store(struct example *example, const struct feature_schema *features,
                   struct batch *batch, struct error *error);

/* For formats that take other columns too: the slot and the seed of a name's ids. */
struct destination {
    bool wanted;
    uint32_t slot;
    uint64_t seed;
};

struct destination example_destination(const struct feature_schema *features, struct span name);
