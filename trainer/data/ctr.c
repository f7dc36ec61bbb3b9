/* Paddle's `ctr` format: deep ids, a tab, wide id:value items, a tab, the label. Items are between
 * spaces, and ids are whole numbers that are not hashed. */
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <unistd.h>

#include "trainer/data/cell.h"
#include "trainer/data/files.h"
#include "trainer/data/format.h"
#include "trainer/data/lines.h"

enum {
    DEEP,
    WIDE,
    LABEL,
    COLUMNS
};

static const char *const COLUMN_NAMES[] = {"deep", "wide", "label"};
static const char *const LIMIT_NAMES[] = {"dnn_input_dim", "lr_input_dim"};

static bool add_item(struct span item, size_t column, uint64_t limit, struct id_group *group,
                     struct error *error)
{
    struct span whole = item;
    struct span digits;
    uint64_t id;
    double value = 1;
    span_split(&item, ':', &digits);
    if (!span_to_unsigned(cell_to_category(digits), &id) || (item.bytes && column == DEEP)) {
        return FAIL(error, STATUS_INVALID, "%s is not an id", span_quote(whole).text);
    }
    if (limit && id >= limit) {
        return FAIL(error, STATUS_INVALID,
                    "id %" PRIu64 " is outside %s: %" PRIu64 " of " META_FILE, id,
                    LIMIT_NAMES[column], limit);
    }
    if (item.bytes && cell_is_missing(item)) {
        return FAIL(error, STATUS_INVALID, "%s lacks its value", span_quote(whole).text);
    }
    return (!item.bytes || cell_to_number(item, &value, error)) &&
           ARRAY_PUSH(&group->keys, key_of_id(id), error) &&
           ARRAY_PUSH(&group->values, (float)value, error);
}

static bool parse_cell(struct span cell, size_t column, const struct dialect *dialect,
                       struct batch *batch, struct error *error)
{
    if (column == LABEL) {
        float label;
        return cell_to_label(cell, &label, error) && ARRAY_PUSH(&batch->labels, label, error);
    }
    struct id_group *group = &batch->groups[column];
    for (struct span item; span_split(&cell, ' ', &item);) {
        if (item.length > 0 && !add_item(item, column, dialect->id_limits[column], group, error)) {
            return false;
        }
    }
    if (group->keys.count > BATCH_IDS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the batch has more than %d ids", BATCH_IDS_MAX);
    }
    return ARRAY_PUSH(&group->ends, (uint32_t)group->keys.count, error);
}

static bool parse(struct span line, const struct dialect *dialect, struct batch *batch,
                  struct error *error)
{
    struct span cells[COLUMNS] = {[LABEL] = {"0", 1}};
    if (!cells_split(line, '\t', cells, COLUMNS - (size_t)dialect->unlabelled,
                     "ctr data has 3 (deep ids, wide id:value items and a label, between tabs)",
                     error)) {
        return false;
    }
    for (size_t column = 0; column < COLUMNS; column++) {
        if (!parse_cell(cells[column], column, dialect, batch, error)) {
            return FAIL_WITHIN(error, "column %s", COLUMN_NAMES[column]);
        }
    }
    return true;
}

static bool read_limit(struct span line, struct dialect *dialect, struct error *error)
{
    struct span value = line;
    struct span name;
    span_split(&value, memchr(line.bytes, ':', line.length) ? ':' : '=', &name);
    for (size_t column = DEEP; column <= WIDE; column++) {
        uint64_t *limit = &dialect->id_limits[column];
        if (span_is(cell_clean(name), LIMIT_NAMES[column])) {
            return (value.bytes && span_to_unsigned(cell_to_category(cell_clean(value)), limit) &&
                    *limit > 0) ||
                   FAIL(error, STATUS_INVALID, "%s is not a count", span_quote(line).text);
        }
    }
    return line.bytes[0] == '#' ||
           FAIL(error, STATUS_INVALID, "%s is neither \"%s: N\" nor \"%s: N\"",
                span_quote(line).text, LIMIT_NAMES[DEEP], LIMIT_NAMES[WIDE]);
}

static bool read_limits(struct dialect *dialect, struct error *error)
{
    static const struct patience PATIENCE = {.timeout_ms = 1000};
    char folder[PATH_MAX];
    char path[PATH_MAX + sizeof META_FILE];
    text_format(folder, sizeof folder, "%s", dialect->path);
    text_format(path, sizeof path, "%s/" META_FILE, dirname(folder));
    if (strcmp(dialect->path, STANDARD_INPUT) == 0 || access(path, F_OK) != 0) {
        return true;
    }
    struct lines lines = {0};
    struct span line;
    bool ok = lines_open(&lines, path, &PATIENCE, error);
    while (ok && (ok = lines_next(&lines, &line, error)) && line.bytes) {
        ok = read_limit(line, dialect, error) ||
             FAIL_WITHIN(error, "%s:%" PRIu64, path, lines.number);
    }
    lines_close(&lines);
    return ok;
}

static bool begin(struct span line, struct dialect *dialect, bool *is_example, struct error *error)
{
    *is_example = line.bytes[0] != '#';
    dialect->unlabelled &= span_count(line, '\t') == 1;
    return !*is_example || read_limits(dialect, error);
}

const struct format FORMAT_CTR = {"ctr", "deep ids; wide id:value items; label", 0, {1, 1}, begin,
                                  parse};
