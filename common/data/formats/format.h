/* Chooses among the data formats, and reads lines in any of them. Any thread may call. */
#pragma once

#include "common/data/formats/dialect.h"

/* NULL if there is none of that name. */
const struct format *format_find(const char *name);

/* The format that most of the head's first lines resemble, other than a table; or NULL. */
const struct format *format_resembled(struct span head);

/* Adds the columns that the head shows to a schema that has its format. */
bool format_discover(struct span head, const char *label, struct feature_schema *features,
                     struct error *error);

/* Fills in the rest of a dialect_of() some text, unless the head is blank. */
bool format_learn_dialect(struct span head, struct dialect *dialect, struct error *error);

bool format_read_example(struct span line, const struct dialect *dialect, struct example *example,
                         struct error *error);

/* Only notes the cells of the named columns that the dialect reads, for example_latest_cell(). On
 * failure, those before the fault are noted. */
bool format_note_cells(struct span line, const struct dialect *dialect, struct example *example,
                       struct error *error);

/* Appends a record as a line that a person can read, without its end. */
bool format_append_text(struct span line, const struct dialect *dialect, struct chars *text,
                        struct error *error);

/* Adds a line's example to a batch that feature_schema_begin_batch() has prepared, or leaves that
 * as it was. `scratch` is the caller's. */
bool format_read_line(struct span line, const struct dialect *dialect, struct example *scratch,
                      struct batch *batch, struct error *error);

/* False also for a line that cannot be read. */
bool format_is_negative(struct span line, const struct dialect *dialect, struct example *scratch);
