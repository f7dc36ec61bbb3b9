/* Paddle's `ctr` format: deep ids, a tab, wide id:value items, a tab, the label. Items are between
 * spaces, and ids are whole numbers that are not hashed. */
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/data/formats/dialect.h"
#include "common/data/io/files.h"
#include "common/data/io/lines.h"

enum {
    DEEP,
    WIDE,
    LABEL,
    COLUMNS
};

static const char *const COLUMN_NAMES[] = {"deep", "wide", "label"};
static const char *const LIMIT_NAMES[] = {"dnn_input_dim", "lr_input_dim"};

static bool add_item(struct span item, size_t column, const struct dialect *dialect,
                     struct example *example, struct error *error)
{
    struct span whole = item;
    struct span digits;
    uint64_t id;
    uint64_t limit = dialect->id_limits[column];
    float value = 1;
    span_split(&item, ':', &digits);
    if (!span_to_unsigned(cell_without_zero_fraction(digits, '.'), &id) ||
        (item.bytes && column == DEEP)) {
        return FAIL(error, STATUS_INVALID, "%s is not an id", span_quote(whole).text);
    }
    if (limit && id >= limit) {
        return FAIL(error, STATUS_INVALID,
                    "id %" PRIu64 " is outside %s: %" PRIu64 " of " META_FILE, id,
                    LIMIT_NAMES[column], limit);
    }
    if (item.bytes && cell_is_usual_missing(item)) {
        return FAIL(error, STATUS_INVALID, "%s lacks its value", span_quote(whole).text);
    }
    /* Other models keep both columns in one table, so their ids must differ. */
    struct destination to = example_destination(dialect->features, span_of(COLUMN_NAMES[column]));
    uint64_t key = key_of_id(dialect->features->groups_apart ? id : id ^ to.seed);
    TRY(!item.bytes || example_read_value(item, &value, error));
    return !to.wanted || example_add_feature(example, (struct feature){key, to.slot, value}, error);
}

static bool parse_cell(struct span cell, size_t column, const struct dialect *dialect,
                       struct example *example, struct error *error)
{
    if (column == LABEL) {
        return dialect->purpose == FOR_PREDICTION ||
               label_read(&dialect->features->label, (struct cell){.text = cell}, &example->label,
                          error);
    }
    for (struct span item; span_next_word(&cell, &item);) {
        TRY(add_item(item, column, dialect, example, error));
    }
    return true;
}

static bool add_items(struct span name, const struct cells *items, const struct dialect *dialect,
                      struct example *example, struct error *error)
{
    size_t column = span_is(name, COLUMN_NAMES[DEEP]) ? DEEP : WIDE;
    for (size_t i = 0; i < items->count; i++) {
        if (!add_item(items->items[i].text, column, dialect, example, error)) {
            return FAIL_WITHIN(error, "column %s", COLUMN_NAMES[column]);
        }
    }
    return true;
}

/* Returns how many cells there are, without any empty ones past the last column. */
static size_t split_cells(struct span line, struct span cells[COLUMNS])
{
    size_t found = 0;
    struct cell cell;
    for (size_t count = 0;
         cells_next(&line, (struct punctuation){'\t', QUOTING_STANDARD, ""}, &cell); count++) {
        found = count < COLUMNS || cell.text.length > 0 ? count + 1 : found;
        if (count < COLUMNS) {
            cells[count] = cell.text;
        }
    }
    return found;
}

static bool parse(struct span line, const struct dialect *dialect, struct example *example,
                  struct error *error)
{
    struct span cells[COLUMNS] = {{0}};
    size_t found = split_cells(line, cells);
    if (found > COLUMNS || found < (dialect->purpose == FOR_PREDICTION ? LABEL : COLUMNS)) {
        return FAIL(
            error, STATUS_INVALID,
            "column %zu: the line has %zu column%s, and ctr data has 3 (deep ids, wide id:value "
            "items and a label, between tabs)",
            MIN(found, COLUMNS) + 1, found, text_plural(found));
    }
    for (size_t column = 0; column < COLUMNS; column++) {
        if (!parse_cell(cells[column], column, dialect, example, error)) {
            return FAIL_WITHIN(error, "column %s", COLUMN_NAMES[column]);
        }
    }
    return true;
}

static bool resembles(struct span line)
{
    struct span cells[COLUMNS];
    uint64_t id;
    struct span word;
    return split_cells(line, cells) == COLUMNS &&
           memchr(cells[WIDE].bytes, ':', cells[WIDE].length) &&
           !memchr(cells[LABEL].bytes, ':', cells[LABEL].length) &&
           (!span_next_word(&cells[DEEP], &word) || span_to_unsigned(word, &id));
}

static struct span clean(struct span text)
{
    struct cell cell = {.text = text};
    cells_next(&text, (struct punctuation){'\n', QUOTING_STANDARD, ""}, &cell);
    return cell.text;
}

static bool read_limit(struct span line, struct dialect *dialect, struct error *error)
{
    struct span value = line;
    struct span name;
    span_split(&value, memchr(line.bytes, ':', line.length) ? ':' : '=', &name);
    for (size_t column = DEEP; column <= WIDE; column++) {
        uint64_t *limit = &dialect->id_limits[column];
        if (span_is(clean(name), LIMIT_NAMES[column])) {
            struct span count =
                value.bytes ? cell_without_zero_fraction(clean(value), '.') : span_of("");
            if (!span_to_unsigned(count, limit) || *limit == 0) {
                return FAIL(error, STATUS_INVALID, "%s is not a count", span_quote(line).text);
            }
            return true;
        }
    }
    if (line.bytes[0] != '#') {
        return FAIL(error, STATUS_INVALID, "%s is neither \"%s: N\" nor \"%s: N\"",
                    span_quote(line).text, LIMIT_NAMES[DEEP], LIMIT_NAMES[WIDE]);
    }
    return true;
}

static bool read_limits(struct lines *lines, struct dialect *dialect, struct error *error)
{
    for (struct span line; lines_next(lines, &line, error);) {
        if (!line.bytes) {
            return true;
        }
        if (!read_limit(line, dialect, error)) {
            return FAIL_WITHIN(error, "%s:%" PRIu64, lines->name, lines->number);
        }
    }
    return false;
}

static bool begin(struct span head, struct dialect *dialect, struct error *error)
{
    (void)head;
    static const struct deadline DEADLINE = {.timeout_ms = 1000};
    char folder[PATH_MAX];
    char path[PATH_MAX + sizeof META_FILE];
    text_format(folder, sizeof folder, "%s", dialect->path);
    text_format(path, sizeof path, "%s/" META_FILE, dirname(folder));
    if (strcmp(dialect->path, STANDARD_INPUT) == 0 || access(path, F_OK) != 0) {
        return true;
    }
    struct lines lines = {0};
    struct source *source = source_create(path, NULL, UNSIZED, &DEADLINE, error);
    TRY(source);
    bool ok = lines_open(&lines, source, error) && read_limits(&lines, dialect, error);
    lines_close(&lines);
    return ok;
}

const struct format FORMAT_CTR = {.name = "ctr",
                                  .fixed_columns = {"deep", "wide"},
                                  .resembles = resembles,
                                  .begin = begin,
                                  .parse = parse,
                                  .add_items = add_items};
