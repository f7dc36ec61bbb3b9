/* CSV and TSV: a header or --columns names the cells, and a cell may be quoted as in RFC 4180. */
#include "trainer/data/table.h"

#include <inttypes.h>
#include <string.h>

#include "trainer/data/header.h"
#include "trainer/data/lines.h"

enum {
    SAMPLED_LINES = 2000
};

/* pandas gives its row numbers no name, and calls them this once it has read them back. */
static bool is_nameless(struct span name)
{
    return name.length == 0 || (name.length > 9 && memcmp(name.bytes, "Unnamed: ", 9) == 0);
}

/* Empty cells past the last name do not count, since spreadsheets add them. */
static bool split_names(struct header header, struct strings *names, struct error *error)
{
    if (header.cells > COLUMNS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "line %" PRIu64 ": the limit is %d columns",
                    header.number, COLUMNS_MAX);
    }
    bool ok = true;
    for (struct cell cell; ok && cells_next(&header.line, header.separator, &cell);) {
        ok = strings_add(names, cell.text.bytes, cell.text.length, error);
    }
    while (names->count > 0 && !*names->items[names->count - 1]) {
        free(names->items[--names->count]);
    }
    return ok;
}

static bool add_columns(const struct strings *names, struct layout *layout, struct error *error)
{
    bool ok = true;
    for (size_t i = 0; ok && i < names->count; i++) {
        ok = is_nameless(span_of(names->items[i])) ||
             layout_add(layout, span_of(names->items[i]), error);
    }
    return ok;
}

bool table_discover(struct span head, const char *label, struct layout *layout, struct error *error)
{
    if (layout->names.count > 0) {
        return add_columns(&layout->names, layout, error);
    }
    struct header header = header_find(head, layout, label);
    struct strings names = {0};
    bool ok = split_names(header, &names, error) && add_columns(&names, layout, error);
    strings_close(&names);
    return ok;
}

static bool check_all_there(struct dialect *dialect, const bool *there, struct error *error)
{
    const struct layout *layout = dialect->layout;
    for (size_t i = 0; i < layout->columns.count; i++) {
        const struct column *column = &layout->columns.items[i];
        if (!there[i] && dialect_reads(dialect, column)) {
            return FAIL(error, STATUS_INVALID, "it has no column %s", column->name);
        }
    }
    return true;
}

bool table_map_names(const struct strings *names, bool unlabelled, struct dialect *dialect,
                     struct error *error)
{
    const struct layout *layout = dialect->layout;
    bool there[COLUMNS_MAX] = {false};
    for (size_t i = 0; i < names->count; i++) {
        const struct column *column = layout_find(layout, span_of(names->items[i]));
        if (column && column->role == ROLE_LABEL && unlabelled) {
            continue;
        }
        if (column && column->role != ROLE_IGNORED && there[column - layout->columns.items]) {
            return FAIL(error, STATUS_INVALID, "it has two columns called %s", column->name);
        }
        if (column) {
            there[column - layout->columns.items] = true;
        }
        if (!ARRAY_PUSH(&dialect->cells, dialect_reads(dialect, column) ? column : NULL, error)) {
            return false;
        }
    }
    return check_all_there(dialect, there, error);
}

static size_t count_cells(struct span line, char separator, size_t *filled)
{
    size_t count = 0;
    *filled = 0;
    for (struct cell cell; cells_next(&line, separator, &cell); count++) {
        *filled += cell.text.length > 0;
    }
    return count;
}

/* Lines above the header are passed over, so none of them may be an example. */
static bool check_above(struct span head, struct header header, struct error *error)
{
    struct lines lines = lines_of_text(head, header.separator);
    for (struct span line; lines_next_in_text(&lines, &line) && lines.number < header.number;) {
        size_t filled;
        if (count_cells(line, header.separator, &filled) == header.cells && header.cells > 2 &&
            filled > MAX(2, header.cells / 2) && !header_is_remark(line)) {
            return FAIL(error, STATUS_INVALID,
                        "line %" PRIu64
                        " looks like an example, but the header is on line %" PRIu64,
                        lines.number, header.number);
        }
    }
    return true;
}

static bool begin_with_header(struct span head, struct header header, struct dialect *dialect,
                              struct error *error)
{
    dialect->header_line = header.number;
    dialect->header_bytes = header.line.length;
    dialect->header_hash = hash_bytes(header.line.bytes, header.line.length, 0);
    struct strings names = {0};
    bool ok = check_above(head, header, error) && split_names(header, &names, error) &&
              table_map_names(&names, false, dialect, error);
    strings_close(&names);
    return ok;
}

static bool begin_without_header(struct span head, const struct strings *names,
                                 struct dialect *dialect, struct error *error)
{
    struct lines lines = lines_of_text(head, dialect->separator);
    struct span line = {0};
    while (lines_next_in_text(&lines, &line) && header_is_remark(line)) {
        dialect->header_line = lines.number;
    }
    size_t filled;
    dialect->unlabelled = dialect->purpose == FOR_PREDICTION &&
                          count_cells(line, dialect->separator, &filled) + 1 == names->count;
    return table_map_names(names, dialect->unlabelled, dialect, error);
}

/* One mark that some of the numbers need, and none contradicts. */
static char find_decimal_mark(struct span head, const struct dialect *dialect)
{
    bool seen[2] = {false, false};
    struct lines lines = lines_of_text(head, dialect->separator);
    for (struct span line; lines_next_in_text(&lines, &line) && lines.number < SAMPLED_LINES;) {
        struct cell cell;
        for (size_t i = 0; lines.number > dialect->header_line && i < dialect->cells.count &&
                           cells_next(&line, dialect->separator, &cell);
             i++) {
            const struct column *column = dialect->cells.items[i];
            bool marked = memchr(cell.text.bytes, '.', cell.text.length) ||
                          memchr(cell.text.bytes, ',', cell.text.length);
            if (marked && column && (column->role == ROLE_NUMBER || column->role == ROLE_WEIGHT)) {
                seen[0] |= cell_decimal_mark(cell.text) == '.';
                seen[1] |= cell_decimal_mark(cell.text) == ',';
            }
        }
    }
    return (char)(seen[0] == seen[1] ? '\0' : seen[0] ? '.' : ',');
}

bool table_begin(struct span head, const struct strings *names, struct dialect *dialect,
                 struct error *error)
{
    struct header header = header_find(head, dialect->layout, NULL);
    /* Where the names are known, a header has most of them; a value may happen to be one. */
    bool has_header = names->count > 0
                          ? 2 * header.known > MIN(names->count, dialect->layout->columns.count)
                          : header.line.bytes != NULL;
    dialect->separator = header.separator;
    dialect->spans_lines = true;
    if (!(has_header ? begin_with_header(head, header, dialect, error)
                     : begin_without_header(head, names, dialect, error))) {
        return header.known > 0 ? false
                                : FAIL_WITHIN(error, "it seems to have no header (see --columns)");
    }
    dialect->decimal = (char)(dialect->layout->decimal ? dialect->layout->decimal
                                                       : find_decimal_mark(head, dialect));
    return true;
}

static bool check_count(struct span line, const struct dialect *dialect, struct error *error)
{
    size_t wanted = dialect->cells.count;
    size_t found = 0;
    struct cell cell;
    for (size_t count = 0; cells_next(&line, dialect->separator, &cell); count++) {
        found = count < wanted || cell.text.length > 0 ? count + 1 : found;
    }
    return found == wanted ||
           FAIL(error, STATUS_INVALID, "column %zu: the line has %zu column%s, not %zu",
                MIN(found, wanted) + 1, found, text_plural(found), wanted);
}

/* A wrong count of cells explains any other fault, so it is the one to report. */
bool table_parse(struct span line, const struct dialect *dialect, struct example *example,
                 struct error *error)
{
    struct span rest = line;
    for (size_t i = 0; i < dialect->cells.count; i++) {
        const struct column *column = dialect->cells.items[i];
        struct cell cell;
        if (!cells_next(&rest, dialect->separator, &cell)) {
            return check_count(line, dialect, error);
        }
        if (!cell.quoted && cell.text.length > 0 && cell.text.bytes[0] == '"' &&
            span_count(cell.text, '"') % 2) {
            return FAIL(error, STATUS_INVALID,
                        "column %zu: its quote does not close at the end of a cell", i + 1);
        }
        if (column &&
            !example_add_cell(example, dialect->layout, column, 0, cell, dialect->decimal, error)) {
            return check_count(line, dialect, error) &&
                   FAIL_WITHIN(error, "column %s", column->name);
        }
    }
    return !rest.bytes || check_count(line, dialect, error);
}

static bool begin(struct span head, struct dialect *dialect, struct error *error)
{
    return table_begin(head, &dialect->layout->names, dialect, error);
}

const struct format FORMAT_CSV = {"csv",
                                  .is_table = true,
                                  .names_label = true,
                                  .transform = TRANSFORM_LOG,
                                  .discover = table_discover,
                                  .begin = begin,
                                  .parse = table_parse};
