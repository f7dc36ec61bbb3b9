/* The fast path for Arrow arrays. Where every example has one id in each slot, a run of rows is
 * hashed and transformed a column at a time, into records that a batch only has to copy. The bits
 * are those of packed_row.h, which is left any row with a fault in it. */
#pragma once

#include "common/data/features/values.h"
#include "common/data/formats/arrow_column.h"
#include "common/data/formats/dialect.h"

enum {
    PREPARED_ROWS_MAX = 256,
    PREPARED_MARK = UINT16_MAX, /* where a packed row has its first column */
};

/* The example's numeric features and then its keys follow it. */
struct prepared_head {
    uint16_t mark; /* 0 if the row has a fault */
    float label;
    float weight;
};

/* A zeroed one is empty. */
struct prepared_rows {
    size_t count;
    size_t row_bytes;
    struct chars bytes;
    struct example scratch;
};

/* The keys of the entries of a column's latest dictionary. A zeroed one is empty. */
struct dictionary_keys {
    const void *source; /* the dictionary's buffer of values */
    bool has_faults;
    bool is_bypassed; /* its owner sets this where too few rows would use the keys */
    struct keys keys;
};

bool prepared_rows_suit(const struct dialect *dialect);

/* Starts up to PREPARED_ROWS_MAX rows, with the cells that the file's folders give. */
bool prepared_rows_begin(struct prepared_rows *rows, const struct dialect *dialect, size_t count,
                         struct error *error);

/* Fills in a column from the array's values from `first` on. `known` is the column's own, and is
 * shown each of its arrays in turn. */
void prepared_rows_add(struct prepared_rows *rows, const struct dialect *dialect,
                       const struct column *column, const struct arrow_type *type,
                       const struct ArrowArray *array, int64_t first,
                       struct dictionary_keys *known);
void prepared_rows_close(struct prepared_rows *rows);

/* Writes the key of the number's bucket, or else the transformed number as a float. */
static inline void prepared_put_number(char *to, const struct column *column, double number)
{
    if (column_has_slot(column)) {
        memcpy(to, &(uint64_t){bucket_key(column->seed, &column->statistics, number)},
               sizeof(uint64_t));
    } else {
        float value = transform_number(number, column->transform, column->statistics.items, 0);
        memcpy(to, &value, sizeof value);
    }
}

static inline struct span prepared_rows_at(const struct prepared_rows *rows, size_t i)
{
    return (struct span){rows->bytes.items + i * rows->row_bytes, rows->row_bytes};
}

/* For a record that is either packed or prepared. */
static inline bool row_is_prepared(struct span row)
{
    return row.length >= 2 && memcmp(row.bytes, &(uint16_t){PREPARED_MARK}, 2) == 0;
}

static inline float prepared_row_label(struct span row)
{
    struct prepared_head head;
    memcpy(&head, row.bytes, sizeof head);
    return head.label;
}

bool prepared_row_store(struct span row, const struct feature_schema *features, struct batch *batch,
                        struct error *error);
