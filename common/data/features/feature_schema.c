/* Slots and numeric features are numbered in the order of their columns' case-folded names, and an
 * id hashes its column's name. So the model does not depend on the order or the letter case of the
 * columns in any file. Names are looked up for every word of some formats, hence the hash table. */
#include "common/data/features/feature_schema.h"

#include <string.h>

#include "common/base/unicode.h"
#include "common/data/formats/dialect.h"

enum {
    LOOKUP_ENTRIES = 2 * COLUMNS_MAX
};

const char *const ROLE_NAMES[] = {"category", "number", "label", "weight",
                                  "ignored",  "input",  NULL};
const char *const TRANSFORM_NAMES[] = {"log", "standardize", "bucket", "none", NULL};

void feature_schema_close(struct feature_schema *features)
{
    for (size_t i = 0; i < features->columns.count; i++) {
        free(features->columns.items[i].statistics.items);
    }
    free(features->columns.items);
    free(features->lookup);
    free(features->kept.items);
    strings_close(&features->names);
    strings_close(&features->missing);
    inputs_close(&features->inputs);
    input_layout_close(&features->layout);
    *features = (struct feature_schema){0};
}

/* The entry that holds 1 + the column's position, or the free one where that belongs. */
static uint32_t *look_up(const struct feature_schema *features, uint64_t seed)
{
    uint32_t *entries = features->lookup;
    size_t at = seed % LOOKUP_ENTRIES;
    while (entries[at] && features->columns.items[entries[at] - 1].identity != seed) {
        at = (at + 1) % LOOKUP_ENTRIES;
    }
    return &entries[at];
}

static struct column *find_seed(const struct feature_schema *features, uint64_t seed)
{
    uint32_t entry = features->columns.count ? *look_up(features, seed) : 0;
    return entry ? &features->columns.items[entry - 1] : NULL;
}

static bool fold(const struct feature_schema *features, struct span name,
                 char folded[COLUMN_NAME_BYTES])
{
    /* A header may be written as a comment, so a # is no part of a name. */
    size_t hash = features->format->is_table && name.length > 1 && name.bytes[0] == '#';
    return name.length < COLUMN_NAME_BYTES &&
           text_normalize((struct span){name.bytes + hash, name.length - hash},
                          !features->format->keeps_case, folded, COLUMN_NAME_BYTES);
}

struct column *feature_schema_find(const struct feature_schema *features, struct span name)
{
    char folded[COLUMN_NAME_BYTES];
    struct column *column = find_seed(features, hash_bytes(name.bytes, name.length, 0));
    return column || !fold(features, name, folded) ? column
                                                   : find_seed(features, column_seed(folded));
}

struct column *feature_schema_find_role(const struct feature_schema *features, enum role role)
{
    for (size_t i = 0; i < features->columns.count; i++) {
        if (features->columns.items[i].role == role) {
            return &features->columns.items[i];
        }
    }
    return NULL;
}

size_t feature_schema_count_role(const struct feature_schema *features, enum role role)
{
    size_t count = 0;
    for (size_t i = 0; i < features->columns.count; i++) {
        count += features->columns.items[i].role == role;
    }
    return count;
}

void column_set_added(struct column *column, uint64_t change)
{
    column->added = change;
    column->seed = column->identity + change;
    column->missing_key = category_key(column->seed, span_of(""));
}

struct column *feature_schema_add(struct feature_schema *features, struct span name,
                                  struct error *error)
{
    struct column *known = feature_schema_find(features, name);
    if (known) {
        return known;
    }
    struct column column = {.transform = features->format->transform, .width = 1};
    if (!fold(features, name, column.folded)) {
        error_set(error, STATUS_INVALID, "the column name %s is not UTF-8 text of under %d bytes",
                  span_quote(name).text, COLUMN_NAME_BYTES);
        return NULL;
    }
    if (features->columns.count == COLUMNS_MAX) {
        error_set(error, STATUS_TOO_LARGE, "the limit is %d columns", COLUMNS_MAX);
        return NULL;
    }
    array_copy(column.name, 0, name.bytes, name.length, 1);
    column.identity = column_seed(column.folded);
    column_set_added(&column, 0);
    if (!features->lookup) {
        features->lookup = allocate(LOOKUP_ENTRIES, sizeof(uint32_t), error);
    }
    if (!features->lookup || !ARRAY_PUSH(&features->columns, column, error)) {
        return NULL;
    }
    *look_up(features, column.identity) = (uint32_t)features->columns.count;
    return &features->columns.items[features->columns.count - 1];
}

/* C2 comes before C10. */
static int compare_columns(const void *a, const void *b)
{
    return strverscmp(((const struct column *)a)->folded, ((const struct column *)b)->folded);
}

static void serve_input(struct column *column, const struct input *input)
{
    column->serves_feature |= !input_is_label(input);
    column->holds_numbers |= input_raw_numbers(input) > 0 || input->type == INPUT_TARGET;
    column->multi |= input_lists_ids(input) || input->type == INPUT_VECTOR;
    if (column->role != ROLE_WEIGHT) {
        column->role = column->serves_feature ? ROLE_INPUT : ROLE_LABEL;
    }
}

static bool place_inputs(struct feature_schema *features, struct error *error)
{
    input_layout_close(&features->layout);
    TRY(input_layout_init(&features->layout, &features->inputs, error));
    for (size_t i = 0; i < features->columns.count; i++) {
        struct column *column = &features->columns.items[i];
        column->role = column->role == ROLE_WEIGHT ? ROLE_WEIGHT : ROLE_IGNORED;
        column->multi = false;
        column->width = 1;
    }
    for (size_t i = 0; i < features->inputs.list.count; i++) {
        const struct input *input = &features->inputs.list.items[i];
        for (size_t c = 0; c < input->columns.count; c++) {
            struct column *column = feature_schema_find(features, span_of(input->columns.items[c]));
            if (!column) {
                input_report_absent(input, input->columns.items[c], &(struct strings){0}, error);
                return false;
            }
            features->layout.bindings[i].columns[c] = (uint32_t)(column - features->columns.items);
            serve_input(column, input);
        }
    }
    features->weight = feature_schema_find_role(features, ROLE_WEIGHT);
    features->weighted = features->weight != NULL;
    features->closed = true;
    features->numbers = MAX(features->inputs.numbers, 1);
    features->raw_numbers = features->layout.raw_numbers;
    return true;
}

static bool place_columns(struct feature_schema *features, struct error *error)
{
    uint32_t slots = 0;
    uint32_t numbers = 0;
    uint32_t raw = 0;
    features->ragged = !features->format->is_table;
    features->weighted = features->format->has_weights;
    for (uint32_t i = 0; i < features->columns.count && raw <= NUMBERS_MAX; i++) {
        struct column *column = &features->columns.items[i];
        bool is_number = column->role == ROLE_NUMBER;
        column->slot = slots;
        column->raw = raw;
        column->number = numbers;
        slots += column_has_slot(column);
        raw += is_number ? column->width : 0;
        numbers += is_number && !column_has_slot(column) ? column->width : 0;
        features->ragged |= column->multi && column->role == ROLE_CATEGORY;
        features->weighted |= column->role == ROLE_WEIGHT;
    }
    if (raw > NUMBERS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the limit is %d numeric features in an example",
                    NUMBERS_MAX);
    }
    /* A model needs some of each, so it gets a slot that is empty or a numeric feature of 0. */
    features->other_slot = slots;
    features->ragged |= slots == 0;
    slots += features->format->takes_others && !features->closed;
    features->slots[0] = features->groups_apart ? 1 : MAX(slots, 1);
    features->slots[1] = features->groups_apart;
    features->numbers = MAX(numbers, 1);
    features->raw_numbers = raw;
    if (features->groups_apart && slots != 2) {
        return FAIL(error, STATUS_INVALID, "the ctr model needs both of its columns");
    }
    if (slots + numbers == 0) {
        return FAIL(error, STATUS_INVALID, "no column is left to learn from");
    }
    return true;
}

bool feature_schema_finish(struct feature_schema *features, struct error *error)
{
    if (features->columns.count > 0) {
        qsort(features->columns.items, features->columns.count, sizeof(struct column),
              compare_columns);
        memset(features->lookup, 0, LOOKUP_ENTRIES * sizeof(uint32_t));
    }
    for (uint32_t i = 0; i < features->columns.count; i++) {
        *look_up(features, features->columns.items[i].identity) = i + 1;
    }
    return feature_schema_has_inputs(features) ? place_inputs(features, error)
                                               : place_columns(features, error);
}

bool feature_schema_take_hints(struct feature_schema *features,
                               const struct column_settings *settings, struct error *error)
{
    static const char DECIMALS[] = {'\0', '.', ','};
    bool is_tsv = settings->format && strcmp(settings->format, "tsv") == 0;
    TRY(separator_parse(settings->separator ? settings->separator : "auto", &features->separator,
                        error));
    if (is_tsv && !*features->separator.text) {
        features->separator = (struct separator){"\t"};
    }
    /* A model that was trained on lists with no separator may meet them as text. */
    if (settings->multi_separator && !*features->multi_separator &&
        !list_separator_parse(settings->multi_separator, features->multi_separator,
                              sizeof features->multi_separator) &&
        (settings->multi || feature_schema_has_inputs(features))) {
        return FAIL(error, STATUS_INVALID, "--multi-separator may have up to %zu bytes",
                    sizeof features->multi_separator - 1);
    }
    features->quoting = (enum quoting)settings->quoting;
    features->decimal = DECIMALS[settings->decimal];
    if (!settings->names) {
        return true;
    }
    strings_close(&features->names);
    struct span rest = span_of(settings->names);
    for (struct span name; span_split(&rest, ',', &name);) {
        name = span_trim(name);
        TRY(strings_add(&features->names, name.bytes, name.length, error));
    }
    return true;
}

bool feature_schema_take_missing(struct feature_schema *features,
                                 const struct column_settings *settings, struct error *error)
{
    strings_close(&features->missing);
    struct span rest = settings->missing ? span_of(settings->missing) : (struct span){0};
    for (struct span spelling; span_split(&rest, ',', &spelling);) {
        spelling = span_trim(spelling);
        TRY(strings_add(&features->missing, spelling.bytes, spelling.length, error));
    }
    return true;
}

bool feature_schema_group_by(struct feature_schema *features, const char *name, struct error *error)
{
    const struct column *column = features->group =
        name ? feature_schema_find(features, span_trim(span_of(name))) : NULL;
    if (name && !column) {
        return FAIL(error, STATUS_INVALID, "--group-by: --train has no column %s",
                    span_quote(span_of(name)).text);
    }
    if (column && column->role != ROLE_CATEGORY && column->multi) {
        return FAIL(error, STATUS_INVALID,
                    "--group-by needs a category, and %s holds several values", column->name);
    }
    if (column && column->role != ROLE_CATEGORY && column->role != ROLE_INPUT &&
        (column->role != ROLE_IGNORED || !features->format->names_label)) {
        return FAIL(error, STATUS_INVALID, "--group-by needs a category, and %s is the %s",
                    column->name, ROLE_NAMES[column->role]);
    }
    return true;
}

bool feature_schema_keep(struct feature_schema *features, const struct strings *names,
                         struct error *error)
{
    for (size_t i = 0; i < names->count; i++) {
        size_t known = features->columns.count;
        struct column *column = feature_schema_add(features, span_of(names->items[i]), error);
        TRY(column);
        column->role = features->columns.count > known ? ROLE_IGNORED : column->role;
        column->is_kept = true;
    }
    TRY(feature_schema_finish(features, error));
    for (size_t i = 0; i < names->count; i++) {
        const struct column *column = feature_schema_find(features, span_of(names->items[i]));
        TRY(ARRAY_PUSH(&features->kept, (uint32_t)(column - features->columns.items), error));
    }
    return true;
}

bool feature_schema_begin_batch(const struct feature_schema *features, struct batch *batch,
                                struct error *error)
{
    const struct indexes *slots = &features->inputs.slots;
    bool has_inputs = feature_schema_has_inputs(features);
    size_t built_in = features->slots[1] ? 2 : 1;
    TRY(batch_size_groups(batch, has_inputs ? slots->count : built_in, error));
    for (size_t g = 0; g < batch->group_count; g++) {
        batch->groups[g].slots = has_inputs ? slots->items[g] : features->slots[g];
    }
    batch_clear(batch);
    return true;
}
