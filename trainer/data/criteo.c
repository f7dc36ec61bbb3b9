/* Criteo's click logs: a label, the numbers I1 to I13 and the categories C1 to C26, between tabs.
 *
 * parse_plain() takes lines exactly as Criteo wrote them, and is where the time goes. Any other
 * line falls to parse_any(), which gives the same values for the same data and names what is wrong.
 */
#include <pthread.h>

#include "trainer/data/cell.h"
#include "trainer/data/format.h"

enum {
    NUMBERS = 13,
    CATEGORIES = 26,
    COLUMNS = 1 + NUMBERS + CATEGORIES,
    CATEGORY_BYTES = 8,
    DIGITS_MAX = 15,
    TABULATED_NUMBERS = 8192,
};

struct example {
    float *label;
    float *numbers;
    uint64_t *keys;
};

static pthread_once_t tables_once = PTHREAD_ONCE_INIT;
static uint64_t seeds[CATEGORIES];
static uint64_t empty_keys[CATEGORIES];
static float scaled[TABULATED_NUMBERS];

static void make_tables(void)
{
    for (size_t c = 0; c < CATEGORIES; c++) {
        char name[8];
        text_format(name, sizeof name, "c%zu", c + 1);
        seeds[c] = column_seed(name);
        empty_keys[c] = category_key(seeds[c], span_of(""));
    }
    for (size_t n = 0; n < TABULATED_NUMBERS; n++) {
        scaled[n] = log_scale((double)n);
    }
}

struct column_name {
    char text[8];
};

static struct column_name column_name(size_t column)
{
    struct column_name name = {"label"};
    if (column > 0) {
        text_format(name.text, sizeof name.text, "%c%zu", column <= NUMBERS ? 'I' : 'C',
                    column <= NUMBERS ? column : column - NUMBERS);
    }
    return name;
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
    *value = number < TABULATED_NUMBERS ? scaled[number] : log_scale((double)number);
    if (negative) {
        *value = -*value;
    }
    return negative && number == 0 ? NULL : at;
}

/* Flattened, the hash is specialised for 8 bytes. */
__attribute__((flatten)) static bool parse_plain(struct span line, struct example out)
{
    const char *at = line.bytes;
    const char *end = at + line.length;
    if (*at != '0' && *at != '1') {
        return false;
    }
    *out.label = (float)(*at++ - '0');
    for (size_t n = 0; n < NUMBERS; n++) {
        at = parse_plain_number(at, end, &out.numbers[n]);
        if (!at) {
            return false;
        }
    }
    for (size_t c = 0; c < CATEGORIES; c++) {
        if (at == end || *at++ != '\t') {
            return false;
        }
        if (end - at >= CATEGORY_BYTES && is_plain_category(at)) {
            out.keys[c] = category_key(seeds[c], (struct span){at, CATEGORY_BYTES});
            at += CATEGORY_BYTES;
        } else {
            out.keys[c] = empty_keys[c];
        }
    }
    return at == end;
}

static bool split_cells(struct span line, const struct dialect *dialect, struct span *cells,
                        struct error *error)
{
    if (dialect->unlabelled) {
        cells[0] = span_of("0");
        return cells_split(line, dialect->separator, cells + 1, COLUMNS - 1,
                           "Criteo data without a label has 39 (13 numbers and 26 categories)",
                           error);
    }
    return cells_split(line, dialect->separator, cells, COLUMNS,
                       "Criteo data has 40 (a label, 13 numbers and 26 categories)", error);
}

static bool parse_cell(struct span cell, size_t column, struct example out, struct error *error)
{
    if (column == 0) {
        return cell_to_label(cell, out.label, error);
    }
    if (column <= NUMBERS) {
        double number = 0;
        bool ok = cell_to_number(cell, &number, error);
        out.numbers[column - 1] = log_scale(number);
        return ok;
    }
    if (memchr(cell.bytes, '\0', cell.length)) {
        return FAIL(error, STATUS_INVALID, "it holds a zero byte; is the file damaged?");
    }
    /* Criteo's categories are hexadecimal, so a word such as NA can only mean "missing". */
    size_t c = column - 1 - NUMBERS;
    out.keys[c] =
        cell_is_missing(cell) ? empty_keys[c] : category_key(seeds[c], cell_to_category(cell));
    return true;
}

static bool parse_any(struct span line, const struct dialect *dialect, struct example out,
                      struct error *error)
{
    struct span cells[COLUMNS];
    if (!split_cells(line, dialect, cells, error)) {
        return false;
    }
    for (size_t column = 0; column < COLUMNS; column++) {
        if (!parse_cell(cells[column], column, out, error)) {
            return FAIL_WITHIN(error, "column %s", column_name(column).text);
        }
    }
    return true;
}

static bool parse(struct span line, const struct dialect *dialect, struct batch *batch,
                  struct error *error)
{
    pthread_once(&tables_once, make_tables);
    struct keys *keys = &batch->groups[0].keys;
    size_t e = batch->examples;
    if (!ARRAY_RESIZE(&batch->labels, e + 1, error) ||
        !ARRAY_RESIZE(&batch->numbers, (e + 1) * NUMBERS, error) ||
        !ARRAY_RESIZE(keys, (e + 1) * CATEGORIES, error)) {
        return false;
    }
    struct example out = {batch->labels.items + e, batch->numbers.items + e * NUMBERS,
                          keys->items + e * CATEGORIES};
    return (dialect->separator == '\t' && !dialect->unlabelled && parse_plain(line, out)) ||
           parse_any(line, dialect, out, error);
}

static char commonest_separator(struct span line)
{
    char commonest = '\t';
    size_t most = 0;
    for (const char *separator = "\t,;|"; *separator; separator++) {
        size_t count = span_count(line, *separator);
        if (count > most) {
            most = count;
            commonest = *separator;
        }
    }
    return commonest;
}

/* A file may start with comments, a spreadsheet's "sep=" hint, and a header with Criteo's names. */
static bool begin(struct span line, struct dialect *dialect, bool *is_example, struct error *error)
{
    *is_example = false;
    if (line.bytes[0] == '#' ||
        (line.length <= 5 && span_is((struct span){line.bytes, MIN(line.length, 4)}, "sep="))) {
        return true;
    }
    dialect->separator = commonest_separator(line);
    struct span cells[COLUMNS];
    dialect->unlabelled &= span_count(line, dialect->separator) == COLUMNS - 2;
    if (!split_cells(line, dialect, cells, error)) {
        return false;
    }
    size_t named = 0;
    size_t misnamed = 0;
    for (size_t column = COLUMNS - 1; column > 0; column--) {
        bool right = span_is(cells[column], column_name(column).text);
        named += right;
        misnamed = right ? misnamed : column;
    }
    *is_example = named <= CATEGORIES / 2;
    return *is_example || !misnamed ||
           FAIL(error, STATUS_INVALID, "column %zu: the header has %s where %s belongs",
                misnamed + 1, span_quote(cells[misnamed]).text, column_name(misnamed).text);
}

const struct format FORMAT_CRITEO = {
    "criteo",
    "label; I1 to I13, each sign(x) * log1p(|x|); C1 to C26, each XXH3-64 of its text, seeded with "
    "XXH3-64 of its name in lower case",
    NUMBERS,
    {CATEGORIES},
    begin,
    parse};
