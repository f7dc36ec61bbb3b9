/* The feature schema is a model's input: the columns that it takes from each example, and what it
 * makes of them. It is worked out once (inference.h), belongs to the model, and is read-only from
 * then on. */
#pragma once

#include "common/base/text.h"
#include "common/data/batch.h"
#include "common/data/features/input_layout.h"
#include "common/data/features/label.h"
#include "common/settings/separator.h"

enum {
    COLUMNS_MAX = 4096,
    COLUMN_NAME_BYTES = 128,
    EXAMPLE_IDS_MAX = 65536,
};

enum role {
    ROLE_CATEGORY,
    ROLE_NUMBER,
    ROLE_LABEL,
    ROLE_WEIGHT,
    ROLE_IGNORED,
    ROLE_INPUT, /* of a model file's features */
};

extern const char *const ROLE_NAMES[];
extern const char *const TRANSFORM_NAMES[];

struct column {
    char name[COLUMN_NAME_BYTES]; /* as it was written */
    char folded[COLUMN_NAME_BYTES];
    enum role role;
    bool multi;               /* a cell of a table holds several categories, or numbers */
    enum transform transform; /* of a number */
    uint32_t width;           /* how many numbers */
    /* Each number's mean and deviation to standardise it, or the ascending edges of the buckets. */
    struct doubles statistics;

    /* 0, or if a continued job added it, the number of that change. Its embeddings then count as
     * what they have moved from their initial values, and its ids are apart from those of any
     * earlier namesake. */
    uint64_t added;

    uint64_t identity; /* a hash of the folded name */
    uint64_t seed;     /* of its ids */
    uint64_t missing_key;
    uint32_t slot;   /* of a category or a bucket */
    uint32_t raw;    /* where its numbers are in a struct example */
    uint32_t number; /* and in a batch */

    /* With a model file. Its label may also be a feature, and its weight may be either. */
    bool serves_feature;
    bool holds_numbers;

    /* These are not saved. */
    bool is_kept;     /* by --keep, so it is read whatever its role */
    bool is_declared; /* by --categorical, so its values draw no warning */
    bool is_folder;   /* inference found it only in a folder's name */
    bool needs_name;  /* such a one that is unused, unless an option has its very name */
};

/* A model reads text by the rules that it was first trained under, since they decide its ids. */
enum reading_rules {
    READING_1 = 1,
    READING_2, /* "[1, 2]" is a list, and Vowpal Wabbit's nameless features are numbered */
};

/* A zeroed one has no columns. */
struct feature_schema {
    const struct format *format;
    struct ARRAY_OF(struct column) columns; /* in order of name, once it is finished */
    struct label_rule label;
    enum reading_rules reading;
    struct strings missing; /* the spellings of a missing value; empty for the usual ones */
    char multi_separator[8];
    bool means;            /* several ids in a slot are pooled by their mean, not their sum */
    bool closed;           /* a column that is not listed is ignored */
    bool groups_apart;     /* each slot is a group of ids, which are not hashed: the ctr model's */
    char usual_decimal;    /* of the first training file, for one that does not show its own */
    struct strings names;  /* of the columns of a file that has no header */
    double negative_share; /* of all negatives, in what the model was trained on */
    uint64_t changes;      /* how often columns have been added or dropped */
    struct inputs inputs;  /* a model file's; otherwise empty, and the columns' roles decide */

    /* How to read a file, where that cannot be told from it. They are not saved. */
    struct separator separator;
    enum quoting quoting;
    char decimal;

    const struct column *group; /* of --group-by, or NULL; it is not saved either */
    struct indexes kept;        /* the positions of --keep's columns, in its order; likewise */
    bool keeps_crossed;         /* in each batch, so that crosses can be made anew; likewise */

    /* Set by feature_schema_finish(). */
    size_t slots[ID_GROUPS_MAX]; /* zeros with a model file, whose `inputs` have them */
    struct input_layout layout;
    const struct column *weight; /* with a model file; or NULL */
    size_t numbers;              /* at least 1 */
    size_t raw_numbers;
    uint32_t other_slot; /* for ids outside the columns, in a format that has such */
    bool ragged;         /* a slot may hold any number of ids, with values */
    bool weighted;
    uint32_t *lookup; /* a hash table of the columns, once there is one */
};

void feature_schema_close(struct feature_schema *features);

/* Gives the column of that name, which is added as a category if it is new. It moves when another
 * is. */
struct column *feature_schema_add(struct feature_schema *features, struct span name,
                                  struct error *error);

void column_set_added(struct column *column, uint64_t change);

/* These give NULL if there is none. */
struct column *feature_schema_find(const struct feature_schema *features, struct span name);
struct column *feature_schema_find_role(const struct feature_schema *features, enum role role);

size_t feature_schema_count_role(const struct feature_schema *features, enum role role);

/* Sorts the columns, so that their order in a file does not matter, and gives each its place. With
 * a model file, its inputs decide every role but the weight's. */
bool feature_schema_finish(struct feature_schema *features, struct error *error);

/* Takes the job's options on how to read a file. */
bool feature_schema_take_hints(struct feature_schema *features,
                               const struct column_settings *settings, struct error *error);

/* Takes --missing, which then belongs to the model. */
bool feature_schema_take_missing(struct feature_schema *features,
                                 const struct column_settings *settings, struct error *error);

/* For a finished schema. `name` may be NULL. */
bool feature_schema_group_by(struct feature_schema *features, const char *name,
                             struct error *error);

/* For a finished schema with no --group-by, whose columns then move. */
bool feature_schema_keep(struct feature_schema *features, const struct strings *names,
                         struct error *error);

/* Empties a batch, and gives it this schema's groups of ids. Examples can then be added. */
bool feature_schema_begin_batch(const struct feature_schema *features, struct batch *batch,
                                struct error *error);

static inline bool feature_schema_has_inputs(const struct feature_schema *features)
{
    return features->inputs.list.count > 0;
}

/* As a cell has it. */
static inline const struct strings *feature_schema_missing(const struct feature_schema *features)
{
    return features->missing.count > 0 ? &features->missing : NULL;
}

/* Of a list or a sequence; "" if none was given. */
static inline const char *feature_schema_separator(const struct feature_schema *features,
                                                   const struct input *input)
{
    return *input->separator ? input->separator : features->multi_separator;
}

static inline bool column_has_slot(const struct column *column)
{
    return column->role == ROLE_CATEGORY ||
           (column->role == ROLE_NUMBER && column->transform == TRANSFORM_BUCKET);
}
