/* What a data format provides, and the dialect that it learns of each file: its separator, header
 * and order of columns. A "head" is the first lines of a file. Any thread may call a format's
 * functions. To add a format, define a struct format and list it in format.c. */
#pragma once

#include <inttypes.h>

#include "common/data/features/example.h"
#include "common/data/io/source.h"
#include "common/data/io/text_range.h"

enum purpose {
    FOR_TRAINING,
    FOR_TESTING,
    FOR_PREDICTION,
};

/* A column that a folder's name gives, as in "region=eu/". */
struct folder_cell {
    const struct column *column;
    char *value;
};

/* How one file writes its format. */
struct dialect {
    const char *path;
    const struct feature_schema *features;
    enum purpose purpose;
    const struct format *format; /* a table may come in any format of tables */
    struct text_range *range;    /* that its lines are numbered from; NULL for the whole file */
    uint64_t header_line;        /* examples come after it; 0 if there is none */
    bool has_header;
    struct punctuation punctuation;
    size_t padded_cells;    /* a line may have this many, if those past the last column are empty */
    char decimal;           /* 0 if it is unknown */
    bool spans_lines;       /* a quoted cell may */
    bool is_plain_criteo;   /* and the schema takes all of it as it is */
    bool takes_plain_cells; /* by the fast path of plain_cell.h */
    bool lacks_weights;     /* as data to evaluate on may */
    bool notes_cells;       /* in the example, and does not read them */
    struct ARRAY_OF(struct folder_cell) folder_cells;
    struct ARRAY_OF(const struct column *) cells; /* by position; NULL for one that is not read */
    uint64_t id_limits[2]; /* of the ctr format's two columns; 0 if there is none */
};

static inline void dialect_close(struct dialect *dialect)
{
    for (size_t i = 0; i < dialect->folder_cells.count; i++) {
        free(dialect->folder_cells.items[i].value);
    }
    free(dialect->folder_cells.items);
    free(dialect->cells.items);
}

/* As it is before anything has been learnt of the file. */
static inline struct dialect dialect_of(const char *path, const struct feature_schema *features,
                                        enum purpose purpose)
{
    return (struct dialect){path, features, purpose, features->format,
                            .notes_cells = feature_schema_has_inputs(features)};
}

/* Prediction needs no label and no weight, so those may be absent or blank. */
static inline bool dialect_reads_role(const struct dialect *dialect, const struct column *column)
{
    if (!column || column->role == ROLE_IGNORED || column->role == ROLE_INPUT) {
        return column && column == dialect->features->group && dialect->purpose == FOR_TESTING;
    }
    return dialect->purpose != FOR_PREDICTION ||
           (column->role != ROLE_LABEL && column->role != ROLE_WEIGHT);
}

static inline bool dialect_reads(const struct dialect *dialect, const struct column *column)
{
    return (column && (column->serves_feature || column->is_kept)) ||
           dialect_reads_role(dialect, column);
}

/* For a format, with each value of a column that it reads. `index` counts them. */
static inline bool dialect_add_cell(const struct dialect *dialect, struct example *example,
                                    const struct column *column, size_t index, struct cell cell,
                                    struct error *error)
{
    const struct feature_schema *features = dialect->features;
    cell.missing = feature_schema_missing(features);
    if (dialect->notes_cells) {
        return example_note_cell(example, (size_t)(column - features->columns.items), cell, error);
    }
    return !dialect_reads_role(dialect, column) ||
           example_add_cell(example, features, column, index, cell, error);
}

/* One that is not read is missing in every example, and its columns may be absent. */
static inline bool dialect_reads_input(const struct dialect *dialect, const struct input *input)
{
    return !input->unused && (dialect->purpose != FOR_PREDICTION || !input_is_label(input));
}

struct format {
    const char *name;
    bool is_table;     /* a cell for each column, and the columns named once */
    bool has_types;    /* a table whose values are numbers, lists and so on, and not only text */
    bool names_label;  /* the label and the numeric features are among the named columns */
    bool keeps_case;   /* in the names of columns */
    bool takes_others; /* ids of columns that inference did not see share one more slot */
    bool has_weights;
    enum transform transform;

    /* For detection; tables have a rule of their own. */
    bool (*resembles)(struct span line);
    /* A format finds its columns by any of the next three, in this order. */
    const char *fixed_columns[2];
    /* Adds the columns that a head shows, which may be empty. `label` is a name or NULL. */
    bool (*discover)(struct span head, const char *label, struct feature_schema *features,
                     struct error *error);
    /* Adds those of one line. It gets each line of the head that is not a comment. */
    bool (*discover_line)(struct span line, struct feature_schema *features, struct error *error);
    /* Fills in the rest of a dialect, from a head with some line in it. It may be NULL. */
    bool (*begin)(struct span head, struct dialect *dialect, struct error *error);
    /* Reads a line into a cleared example. Errors name the column. */
    bool (*parse)(struct span line, const struct dialect *dialect, struct example *example,
                  struct error *error);
    /* Of a format that is not a table: adds one column's items, which are words as a line has them
     * but without the column's name. Errors name the column. */
    bool (*add_items)(struct span name, const struct cells *items, const struct dialect *dialect,
                      struct example *example, struct error *error);
};

/* What decides where its lines end, and which of them are blank. */
static inline struct punctuation dialect_quoting(const struct dialect *dialect)
{
    return dialect->spans_lines ? dialect->punctuation : (struct punctuation){0};
}

static inline bool dialect_keeps_empty_rows(const struct dialect *dialect)
{
    return dialect->purpose == FOR_PREDICTION && dialect->format->is_table &&
           !dialect->format->has_types;
}

extern const struct format FORMAT_CRITEO;
extern const struct format FORMAT_CSV;
extern const struct format FORMAT_SLOT;
extern const struct format FORMAT_MULTISLOT;
extern const struct format FORMAT_CTR;
extern const struct format FORMAT_LIBSVM;
extern const struct format FORMAT_LIBFFM;
extern const struct format FORMAT_VW;
extern const struct format FORMAT_JSON_LINES;
extern const struct format FORMAT_PARQUET;

/* Such as "train.tsv:1812". Parquet's records are numbered by their rows, from 1. */
static inline struct line_name dialect_line_name(const struct dialect *dialect, uint64_t line)
{
    if (dialect->format != &FORMAT_PARQUET) {
        return line_name(files_display_name(dialect->path), dialect->range, line);
    }
    struct line_name name;
    text_format(name.text, sizeof name.text, "%s: row %" PRIu64, dialect->path, line);
    return name;
}
