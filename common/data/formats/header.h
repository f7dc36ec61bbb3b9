/* Finds where a table starts, and what separates its cells. */
#pragma once

#include "common/data/features/feature_schema.h"
#include "common/data/formats/cell.h"

struct header {
    struct punctuation punctuation;
    struct span line; /* with no bytes if the head has none that could be a table's */
    uint64_t number;
    size_t cells;
    size_t known; /* how many of them are expected names; with none, it may well be an example */
};

/* The header is the first line with the most expected names: the schema's columns and names, and
 * `label` or else the usual ones. So it may come after a title, or a spreadsheet's "sep=" hint. */
struct header header_find(struct span head, const struct feature_schema *features,
                          const char *label);

/* Whether a column of this name is taken for the label when none is given. */
bool header_is_usual_label(struct span name);

/* A comment or a hint, as may come before a table that has no header. */
bool header_is_remark(struct span line);

/* RecBole's files give each column's type in its name, as in "age:float". */
enum header_type {
    HEADER_TOKEN,
    HEADER_TOKENS,
    HEADER_FLOAT,
    HEADER_FLOATS,
    HEADER_UNTYPED,
};
extern const char *const HEADER_TYPE_NAMES[];

/* Takes the type off a name. */
enum header_type header_take_type(struct span *name);
