#include "common/data/formats/format.h"

#include <string.h>

#include "common/data/formats/criteo.h"
#include "common/data/formats/folder_columns.h"
#include "common/data/formats/input_cells.h"
#include "common/data/formats/json_lines.h"
#include "common/data/formats/prepared_row.h"
#include "common/data/io/lines.h"

enum {
    VOTING_LINES = 50
};

/* Of two that the lines resemble equally, the earlier is chosen. */
static const struct format *const FORMATS[] = {
    &FORMAT_CRITEO, &FORMAT_CSV,  &FORMAT_CTR,       &FORMAT_LIBFFM,     &FORMAT_LIBSVM,
    &FORMAT_VW,     &FORMAT_SLOT, &FORMAT_MULTISLOT, &FORMAT_JSON_LINES, &FORMAT_PARQUET};

const struct format *format_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        if (strcmp(FORMATS[i]->name, strcmp(name, "tsv") == 0 ? "csv" : name) == 0) {
            return FORMATS[i];
        }
    }
    return NULL;
}

static bool next_uncommented(struct lines *lines, struct span *line)
{
    while (lines_next_in_text(lines, line)) {
        if (line->bytes[0] != '#') {
            return true;
        }
    }
    return false;
}

const struct format *format_resembled(struct span head)
{
    struct lines lines = lines_of_text(head, NO_CELLS);
    size_t votes[COUNT_OF(FORMATS)] = {0};
    size_t voters = 0;
    for (struct span line; voters < VOTING_LINES && next_uncommented(&lines, &line); voters++) {
        for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
            votes[i] += FORMATS[i]->resembles && FORMATS[i]->resembles(line);
        }
    }
    size_t best = 0;
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++) {
        best = votes[i] > votes[best] ? i : best;
    }
    return votes[best] > 0 && 2 * votes[best] >= voters ? FORMATS[best] : NULL;
}

bool format_discover(struct span head, const char *label, struct feature_schema *features,
                     struct error *error)
{
    const struct format *format = features->format;
    for (size_t i = 0; i < COUNT_OF(format->fixed_columns) && format->fixed_columns[i]; i++) {
        TRY(feature_schema_add(features, span_of(format->fixed_columns[i]), error));
    }
    if (format->discover) {
        TRY(format->discover(head, label, features, error));
    }
    struct lines lines = lines_of_text(head, NO_CELLS);
    for (struct span line; format->discover_line && next_uncommented(&lines, &line);) {
        TRY(format->discover_line(line, features, error));
    }
    return true;
}

/* A model that was trained on a table reads it in any format. */
static const struct format *format_of_text(struct span head, const struct feature_schema *features)
{
    if (!features->format->is_table) {
        return features->format;
    }
    if (json_lines_resemble(head, features)) {
        return &FORMAT_JSON_LINES;
    }
    if (!features->format->has_types) {
        return features->format;
    }
    return features->names.count == 0 && criteo_resembles(head, features) ? &FORMAT_CRITEO
                                                                          : &FORMAT_CSV;
}

bool format_learn_dialect(struct span head, struct dialect *dialect, struct error *error)
{
    const struct format *format = dialect->format = format_of_text(head, dialect->features);
    return !format->begin || !lines_any_in_text(head) || format->begin(head, dialect, error);
}

static bool parse(struct span line, const struct dialect *dialect, struct example *example,
                  struct error *error)
{
    TRY(example_clear(example, dialect->features, error));
    TRY(!(dialect->notes_cells || dialect->format->has_types) ||
        example_forget_cells(example, dialect->features, error));
    TRY(dialect->folder_cells.count == 0 || folder_columns_read(dialect, example, error));
    return dialect->format->parse(line, dialect, example, error);
}

bool format_read_example(struct span line, const struct dialect *dialect, struct example *example,
                         struct error *error)
{
    if (dialect->format == &FORMAT_PARQUET && row_is_prepared(line)) {
        example->label = prepared_row_label(line);
        return true;
    }
    TRY(parse(line, dialect, example, error));
    return dialect->notes_cells ? input_cells_read(dialect, example, error)
                                : dialect->purpose == FOR_PREDICTION ||
                                      label_settle(&dialect->features->label, &example->label,
                                                   example->weight, error);
}

bool format_note_cells(struct span line, const struct dialect *dialect, struct example *example,
                       struct error *error)
{
    struct dialect noting = *dialect;
    noting.notes_cells = true;
    return parse(line, &noting, example, error);
}

bool format_append_text(struct span line, const struct dialect *dialect, struct chars *text,
                        struct error *error)
{
    return dialect->format == &FORMAT_PARQUET
               ? json_lines_append_row(line, dialect->features, text, error)
               : ARRAY_APPEND(text, line.bytes, line.length, error);
}

bool format_read_line(struct span line, const struct dialect *dialect, struct example *scratch,
                      struct batch *batch, struct error *error)
{
    if (dialect->is_plain_criteo && criteo_read_plain(line, batch)) {
        return true;
    }
    if (dialect->format == &FORMAT_PARQUET && row_is_prepared(line)) {
        return prepared_row_store(line, dialect->features, batch, error);
    }
    TRY(format_read_example(line, dialect, scratch, error));
    return example_store(scratch, dialect->features, batch, error);
}

bool format_is_negative(struct span line, const struct dialect *dialect, struct example *scratch)
{
    if (dialect->is_plain_criteo && line.length > 1 && line.bytes[1] == '\t' &&
        (line.bytes[0] == '0' || line.bytes[0] == '1')) {
        return line.bytes[0] == '0';
    }
    struct error unused;
    return format_read_example(line, dialect, scratch, &unused) && scratch->label == 0;
}
