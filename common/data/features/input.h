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
    NUMBERS_MAX = 16384, /* in an example */
    MODEL_TEXT_BYTES_MAX = 256 << 10,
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

extern const char *const INPUT_TYPE_NAMES[];
extern const char *const TIME_PART_NAMES[];

struct input {
    char name[NAME_BYTES]; /* of the feature, or of a label's head */
    enum input_type type;
    struct strings columns; /* one, but for a cross */

    char table[NAME_BYTES];          /* which seeds the keys of its ids; "" if it has none */
    char separator[SEPARATOR_BYTES]; /* of a list, sequence or vector; "" for the usual one */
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

static inline bool input_lists_ids(const struct input *input)
{
    return input->type == INPUT_LIST || input->type == INPUT_SEQUENCE;
}

static inline bool input_gives_numbers(const struct input *input)
{
    return input->type == INPUT_NUMBER || input->type == INPUT_VECTOR;
}

static inline bool input_is_label(const struct input *input)
{
    return input->type == INPUT_LABEL || input->type == INPUT_TARGET;
}

static inline bool input_standardizes(const struct input *input)
{
    return input_gives_numbers(input) && input->transform == TRANSFORM_STANDARDIZE;
}

/* How many numbers a feature reads, whether they stay numbers or become an id. */
static inline size_t input_raw_numbers(const struct input *input)
{
    return input_gives_numbers(input) ? input->length
                                      : input->type == INPUT_BUCKET || input->type == INPUT_TIME;
}

/* Says that the data, whose columns have these names, lacks one that the input reads. */
void input_report_absent(const struct input *input, const char *column, const struct strings *names,
                         struct error *error);

void inputs_close(struct inputs *inputs);

/* Fails, naming an input that differs, unless a batch of the one is a batch of the other.
 * Statistics that were gathered from data do not count. */
bool inputs_match(const struct inputs *saved, const struct inputs *fresh, struct error *error);
