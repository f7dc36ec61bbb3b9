#include "common/data/features/layout.h"

#include <string.h>

#include "common/base/unicode.h"
#include "common/data/formats/cell.h"
#include "common/data/formats/format.h"

enum {
    LOOKUP_ENTRIES = 2 * COLUMNS_MAX
};

const char *const ROLE_NAMES[] = {"category", "number", "label", "weight", "ignored", NULL};
const char *const TRANSFORM_NAMES[] = {"log", "standardize", "bucket", "none", NULL};

void layout_close(struct layout *layout)
{
    for (size_t i = 0; i < layout->columns.count; i++) {
        free(layout->columns.items[i].statistics.items);
    }
    free(layout->columns.items);
    free(layout->lookup.items);
    strings_close(&layout->names);
    *layout = (struct layout){0};
}

/* The entry that holds 1 + the column's position, or the free one where that belongs. */
static uint32_t *look_up(const struct layout *layout, uint64_t seed)
{
    uint32_t *entries = layout->lookup.items;
    size_t at = seed % LOOKUP_ENTRIES;
    while (entries[at] && layout->columns.items[entries[at] - 1].identity != seed) {
        at = (at + 1) % LOOKUP_ENTRIES;
    }
    return &entries[at];
}

static struct column *find_seed(const struct layout *layout, uint64_t seed)
{
    uint32_t entry = layout->columns.count ? *look_up(layout, seed) : 0;
    return entry ? &layout->columns.items[entry - 1] : NULL;
}

static void index_columns(struct layout *layout)
{
    memset(layout->lookup.items, 0, LOOKUP_ENTRIES * sizeof(uint32_t));
    for (uint32_t i = 0; i < layout->columns.count; i++) {
        *look_up(layout, layout->columns.items[i].identity) = i + 1;
    }
}

static bool fold(const struct layout *layout, struct span name, char folded[COLUMN_NAME_BYTES])
{
    /* A header may be written as a comment, so a # is no part of a name. */
    size_t hash = layout->format->is_table && name.length > 1 && name.bytes[0] == '#';
    return name.length < COLUMN_NAME_BYTES &&
           text_normalize((struct span){name.bytes + hash, name.length - hash},
                          !layout->format->keeps_case, folded, COLUMN_NAME_BYTES);
}

struct column *layout_find(const struct layout *layout, struct span name)
{
    char folded[COLUMN_NAME_BYTES];
    struct column *column = find_seed(layout, hash_bytes(name.bytes, name.length, 0));
    return column || !fold(layout, name, folded) ? column : find_seed(layout, column_seed(folded));
}

struct column *layout_find_role(const struct layout *layout, enum role role)
{
    for (size_t i = 0; i < layout->columns.count; i++) {
        if (layout->columns.items[i].role == role) {
            return &layout->columns.items[i];
        }
    }
    return NULL;
}

void column_set_added(struct column *column, uint64_t change)
{
    column->added = change;
    column->seed = column->identity + change;
    column->missing_key = category_key(column->seed, span_of(""));
}

struct column *layout_add(struct layout *layout, struct span name, struct error *error)
{
    struct column *known = layout_find(layout, name);
    if (known) {
        return known;
    }
    struct column column = {.transform = layout->format->transform, .width = 1};
    if (!fold(layout, name, column.folded)) {
        error_set(error, STATUS_INVALID, "the column name %s is not UTF-8 text of under %d bytes",
                  span_quote(name).text, COLUMN_NAME_BYTES);
        return NULL;
    }
    if (layout->columns.count == COLUMNS_MAX) {
        error_set(error, STATUS_TOO_LARGE, "the limit is %d columns", COLUMNS_MAX);
        return NULL;
    }
    array_copy(column.name, 0, name.bytes, name.length, 1);
    column.identity = column_seed(column.folded);
    column_set_added(&column, 0);
    if (!ARRAY_RESERVE(&layout->lookup, LOOKUP_ENTRIES, error) ||
        !ARRAY_PUSH(&layout->columns, column, error)) {
        return NULL;
    }
    if (layout->columns.count == 1) {
        index_columns(layout);
    }
    *look_up(layout, column.identity) = (uint32_t)layout->columns.count;
    return &layout->columns.items[layout->columns.count - 1];
}

/* C2 comes before C10. */
static int compare_columns(const void *a, const void *b)
{
    return strverscmp(((const struct column *)a)->folded, ((const struct column *)b)->folded);
}

bool layout_finish(struct layout *layout, struct error *error)
{
    if (layout->columns.count > 0) {
        qsort(layout->columns.items, layout->columns.count, sizeof(struct column), compare_columns);
        index_columns(layout);
    }
    uint32_t slots = 0;
    uint32_t numbers = 0;
    uint32_t raw = 0;
    layout->ragged = !layout->format->is_table;
    layout->weighted = layout->format->has_weights;
    for (size_t i = 0; i < layout->columns.count && raw <= NUMBERS_MAX; i++) {
        struct column *column = &layout->columns.items[i];
        bool is_number = column->role == ROLE_NUMBER;
        column->slot = slots;
        column->raw = raw;
        column->number = numbers;
        slots += column_has_slot(column);
        raw += is_number ? column->width : 0;
        numbers += is_number && !column_has_slot(column) ? column->width : 0;
        layout->ragged |= column->multi && column->role == ROLE_CATEGORY;
        layout->weighted |= column->role == ROLE_WEIGHT;
    }
    if (raw > NUMBERS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the limit is %d numbers in an example", NUMBERS_MAX);
    }
    /* A model needs some of each, so it gets a slot that is empty or a number that is 0. */
    layout->other_slot = slots;
    layout->ragged |= slots == 0;
    slots += layout->format->takes_others && !layout->closed;
    layout->slots[0] = layout->groups_apart ? 1 : MAX(slots, 1);
    layout->slots[1] = layout->groups_apart;
    layout->numbers = MAX(numbers, 1);
    layout->raw_numbers = raw;
    if (layout->groups_apart && slots != 2) {
        return FAIL(error, STATUS_INVALID, "the ctr model needs both of its columns");
    }
    return slots + numbers > 0 || FAIL(error, STATUS_INVALID, "no column is left to learn from");
}

bool layout_take_hints(struct layout *layout, const struct job *job, struct error *error)
{
    static const char SEPARATORS[] = {'\0', '\t', ',', ';', '|'};
    static const char DECIMALS[] = {'\0', '.', ','};
    bool is_tsv = job->format && strcmp(job->format, "tsv") == 0;
    layout->separator = SEPARATORS[job->separator ? job->separator : is_tsv];
    layout->quoting = (enum quoting)job->quoting;
    layout->decimal = DECIMALS[job->decimal];
    if (!job->columns) {
        return true;
    }
    strings_close(&layout->names);
    struct span rest = span_of(job->columns);
    bool ok = true;
    for (struct span name; ok && span_split(&rest, ',', &name);) {
        name = span_trim(name);
        ok = strings_add(&layout->names, name.bytes, name.length, error);
    }
    return ok;
}

bool layout_group_by(struct layout *layout, const char *name, struct error *error)
{
    const struct column *column = layout->group =
        name ? layout_find(layout, span_trim(span_of(name))) : NULL;
    if (name && !column) {
        return FAIL(error, STATUS_INVALID, "--group-by: --train has no column %s",
                    span_quote(span_of(name)).text);
    }
    return !column || column->role == ROLE_CATEGORY ||
           (column->role == ROLE_IGNORED && layout->format->names_label) ||
           FAIL(error, STATUS_INVALID, "--group-by needs a category, and %s is the %s",
                column->name, ROLE_NAMES[column->role]);
}
