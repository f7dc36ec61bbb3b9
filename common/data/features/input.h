/* A model file's features and labels, as the data sees them: what each reads from an example, and
 * where that goes in a batch. */
#pragma once

#include "common/base/array.h"
#include "common/base/limits.h"
#include "common/settings/data.h"

enum {
    INPUTS_MAX = 4096,
    CROSSED_COLUMNS_MAX = 8,
    SEQUENCE_LENGTH_MAX = 4096,
    BUCKETS_MAX = 4096,
    SEPARATOR_BYTES = 8,
};

enum input_type {
    INPUT_CATEGORY,
    INPUT_LIST,
    INPUT_SEQUENCE,
    INPUT_CROSS,
    INPUT_NUMBER,
    INPUT_BUCKET,
    INPUT_VECTOR,
    INPUT_TIME,
    INPUT_LABEL,  /* a binary head's */
    INPUT_TARGET, /* a regression head's */
};

enum time_part {
    TIME_HOUR,
    TIME_WEEKDAY,
    TIME_HOUR_OF_WEEK,
};

struct input {
    char name[NAME_BYTES]; /* of the feature, or of a label's head */
    enum input_type type;
    struct strings columns; /* one, but for a cross */

    char table[NAME_BYTES];          /* which seeds the keys of its ids; "" if it has none */
    char separator[SEPARATOR_BYTES]; /* of a list, sequence or vector; "" for --multi-separator */
    bool means;                      /* a list's values are divided by their count */
    bool weighted;                   /* a list's items are id:weight */
    uint32_t length;                 /* that a sequence keeps; a vector's size; otherwise 1 */
    uint32_t as_long_as; /* the first input that a sequence is joined with, which may be itself */
    enum transform transform; /* of a number, a vector or a target */
    uint32_t buckets;         /* 0 if the file gives the boundaries */
    enum time_part part;
    /* Each number's mean and deviation to standardise it, or the ascending edges of the buckets. */
    struct doubles statistics;

    uint32_t group; /* of its ids: there is one for each table */
    uint32_t place; /* its slot in that group, or its first column of the numbers or the labels */
    bool unused;    /* by the outputs in hand, so its columns may be absent; it is not saved */
};

/* A zeroed one is empty. */
struct inputs {
    const char *model;                  /* the model file's text, interned */
    struct ARRAY_OF(struct input) list; /* the features in the file's order, and then the labels */
    struct indexes slots;               /* of each group */
    size_t numbers;                     /* in an example */
    size_t labels;
};

static inline bool input_has_ids(const struct input *input)
{
    return input->table[0] != '\0';
}

void inputs_close(struct inputs *inputs);

/* Fails, naming an input that differs, unless a batch of the one is a batch of the other.
 * Statistics that were gathered from data do not count. */
bool inputs_match(const struct inputs *saved, const struct inputs *fresh, struct error *error);
