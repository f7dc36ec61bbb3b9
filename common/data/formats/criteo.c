/* Criteo's logs are a table, and table.c can read any of their lines. The fast path here takes only
 * a line exactly as Criteo wrote it, and gives the same bits as table.c would. */
#include "common/data/formats/criteo.h"

#include <ctype.h>
#include <pthread.h>
#include <string.h>

#include "common/data/features/values.h"
#include "common/data/formats/header.h"
#include "common/data/formats/table.h"
#include "common/simd/criteo_avx2.h"
#include "common/simd/simd.h"

enum {
    NUMBERS = CRITEO_NUMBERS,
    CATEGORIES = CRITEO_CATEGORIES,
    COLUMNS = 1 + NUMBERS + CATEGORIES,
    CATEGORY_BYTES = CRITEO_CATEGORY_BYTES,
    DIGITS_MAX = 15,
};

static pthread_once_t tables_once = PTHREAD_ONCE_INIT;
static char names[COLUMNS][8] = {"label"};
static struct criteo_tables tables;

static void make_tables(void)
{
    for (size_t i = 1; i < COLUMNS; i++) {
        text_format(names[i], sizeof names[i], "%c%zu", i <= NUMBERS ? 'I' : 'C',
                    i <= NUMBERS ? i : i - NUMBERS);
    }
    for (size_t c = 0; c < CATEGORIES; c++) {
        char name[8];
        text_format(name, sizeof name, "c%zu", c + 1);
        tables.seeds[c] = column_seed(name);
        tables.flips[c] = criteo_flip(tables.seeds[c]);
        tables.empty_keys[c] = category_key(tables.seeds[c], span_of(""));
    }
    log_table_init();
}

/* Whether all 8 bytes are ASCII from '0' up: no tab, space, quote or point. */
static bool is_plain_category(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return (((word - 0x3030303030303030) | word) & 0x8080808080808080) == 0;
}

/* Reads a tab and a whole number. Returns where they end, or NULL. */
static const char *parse_plain_number(const char *at, const char *end, float *value)
{
    if (end - at < DIGITS_MAX + 2 || *at++ != '\t') {
        return NULL;
    }
    bool negative = *at == '-';
    const char *digits = at + negative;
    uint64_t number = 0;
    for (at = digits; (unsigned)(*at - '0') <= 9 && at < digits + DIGITS_MAX - 1; at++) {
        number = number * 10 + (unsigned)(*at - '0');
    }
    *value = log_scale_whole(number);
    if (negative) {
        *value = -*value;
    }
    return negative && number == 0 ? NULL : at;
}

/* Flattened, the hash is specialised for 8 bytes. */
__attribute__((flatten)) static bool parse_plain(struct span line, float *label, float *numbers,
                                                 uint64_t *keys)
{
    const char *at = line.bytes;
    const char *end = at + line.length;
    TRY(line.length >= COLUMNS && (*at == '0' || *at == '1') && at[1] == '\t');
    *label = (float)(*at++ - '0');
#ifdef __x86_64__
    uint64_t found[NUMBERS];
    if (simd != &SIMD_PORTABLE && criteo_parse_avx2(&tables, line, found, keys)) {
#pragma GCC unroll 13
        for (size_t n = 0; n < NUMBERS; n++) {
            /* A branch on the sign would often be guessed wrong. */
            union {
                float value;
                uint32_t bits;
            } number = {log_scale_whole((uint32_t)found[n])};
            number.bits |= (uint32_t)(found[n] >> 32);
            numbers[n] = number.value;
        }
        return true;
    }
#endif
    for (size_t n = 0; n < NUMBERS; n++) {
        at = parse_plain_number(at, end, &numbers[n]);
        TRY(at);
    }
    for (size_t c = 0; c < CATEGORIES; c++) {
        if (at == end || *at++ != '\t') {
            return false;
        }
        if (end - at >= CATEGORY_BYTES && is_plain_category(at)) {
            keys[c] = category_key(tables.seeds[c], (struct span){at, CATEGORY_BYTES});
            at += CATEGORY_BYTES;
        } else {
            keys[c] = tables.empty_keys[c];
        }
    }
    return at == end;
}

bool criteo_read_plain(struct span line, struct batch *batch)
{
    struct keys *keys = &batch->groups[0].keys;
    size_t e = batch->examples;
    struct error unused;
    TRY(ARRAY_RESERVE(&batch->labels, e + 1, &unused));
    TRY(ARRAY_RESERVE(&batch->numbers, (e + 1) * NUMBERS, &unused));
    TRY(ARRAY_RESERVE(keys, (e + 1) * CATEGORIES, &unused));
    TRY(parse_plain(line, batch->labels.items + e, batch->numbers.items + e * NUMBERS,
                    keys->items + e * CATEGORIES));
    batch->examples = batch->labels.count = e + 1;
    batch->numbers.count = (e + 1) * NUMBERS;
    keys->count = (e + 1) * CATEGORIES;
    return true;
}

static bool add_features(struct feature_schema *features, struct error *error)
{
    pthread_once(&tables_once, make_tables);
    for (size_t i = 1; i < COLUMNS; i++) {
        struct column *column = feature_schema_add(features, span_of(names[i]), error);
        TRY(column);
        column->role = i <= NUMBERS ? ROLE_NUMBER : ROLE_CATEGORY;
    }
    return true;
}

bool criteo_take_roles(struct feature_schema *features, struct error *error)
{
    pthread_once(&tables_once, make_tables);
    for (size_t i = 1; i < COLUMNS; i++) {
        if (!feature_schema_find(features, span_of(names[i]))) {
            return true;
        }
    }
    return add_features(features, error);
}

static bool is_value(struct span cell)
{
    size_t digits = 0;
    for (size_t i = 0; i < cell.length; i++) {
        digits += isxdigit((unsigned char)cell.bytes[i]) || strchr("-.", cell.bytes[i]);
    }
    double number;
    return cell_is_usual_missing(cell) || span_to_double(cell, &number) ||
           (digits == cell.length && digits >= CATEGORY_BYTES);
}

bool criteo_resembles(struct span head, const struct feature_schema *hints)
{
    struct feature_schema features = {&FORMAT_CRITEO, .separator = hints->separator};
    struct error unused;
    struct header header = {0};
    if (add_features(&features, &unused)) {
        header = header_find(head, &features, "");
    }
    feature_schema_close(&features);
    size_t values = 0;
    for (struct cell cell; cells_next(&header.line, header.punctuation, &cell);) {
        values += is_value(cell.text);
    }
    return header.known == COLUMNS - 1 || (header.known == 0 && header.cells >= COLUMNS - 1 &&
                                           header.cells <= COLUMNS + 2 && values > COLUMNS / 2);
}

/* A header may call the label something else, and have further columns. */
static bool discover(struct span head, const char *label, struct feature_schema *features,
                     struct error *error)
{
    TRY(add_features(features, error));
    return header_find(head, features, label).known > COLUMNS / 2
               ? table_discover(head, label, features, error)
               : feature_schema_add(features, span_of("label"), error) != NULL;
}

/* Whether the schema takes every column as the fast path reads it. */
static bool is_plain(const struct dialect *dialect)
{
    const struct feature_schema *features = dialect->features;
    const struct column *const *cells = dialect->cells.items;
    TRY(dialect->punctuation.separator == '\t' && dialect->cells.count == COLUMNS);
    TRY(label_rule_is_usual(&features->label) && !feature_schema_missing(features) &&
        dialect->folder_cells.count == 0 && !features->ragged && !features->weighted);
    TRY(!features->group || dialect->purpose != FOR_TESTING);
    for (size_t i = 1; i < COLUMNS; i++) {
        TRY(cells[i] && !cells[i]->added && span_is(span_of(cells[i]->folded), names[i]));
        TRY(cells[i]->role == (i <= NUMBERS ? ROLE_NUMBER : ROLE_CATEGORY));
        TRY(i > NUMBERS || (cells[i]->transform == TRANSFORM_LOG && !cells[i]->multi));
    }
    return !cells[0] || cells[0]->role == ROLE_LABEL;
}

static bool begin(struct span head, struct dialect *dialect, struct error *error)
{
    pthread_once(&tables_once, make_tables);
    const struct feature_schema *features = dialect->features;
    /* A model file may take its labels from any of the columns. */
    bool keeps_name =
        feature_schema_has_inputs(features) && feature_schema_find(features, span_of(names[0]));
    const struct column *label = keeps_name ? NULL : feature_schema_find_role(features, ROLE_LABEL);
    char *in_order[COLUMNS];
    for (size_t i = 0; i < COLUMNS; i++) {
        in_order[i] = i == 0 && label ? (char *)label->name : names[i];
    }
    TRY(table_begin(
        head, features->names.count ? &features->names : &(struct strings){in_order, COLUMNS, 0},
        dialect, error));
    dialect->spans_lines = false;
    dialect->is_plain_criteo = is_plain(dialect);
    return true;
}

const struct format FORMAT_CRITEO = {.name = "criteo",
                                     .is_table = true,
                                     .names_label = true,
                                     .transform = TRANSFORM_LOG,
                                     .discover = discover,
                                     .begin = begin,
                                     .parse = table_parse};
