/* CSV and TSV: a header or --columns names the cells, and a cell may be quoted as in RFC 4180.
 *
 * A file's separator, header, quoting and decimal mark are settled once, from its head. After that
 * each line is parsed on its own, so any thread may parse any line, in any order. */
#include "common/data/formats/table.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/data/formats/column_names.h"
#include "common/data/formats/header.h"
#include "common/data/formats/plain_cell.h"
#include "common/data/io/lines.h"

enum {
    SAMPLED_LINES = 2000
};

/* Empty cells past the last name do not count, since spreadsheets add them. */
static bool split_names(struct header header, struct strings *names, struct error *error)
{
    if (header.cells > COLUMNS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "line %" PRIu64 ": the limit is %d columns",
                    header.number, COLUMNS_MAX);
    }
    for (struct cell cell; cells_next(&header.line, header.punctuation, &cell);) {
        TRY(strings_add(names, cell.text.bytes, cell.text.length, error));
    }
    while (names->count > 0 && !*names->items[names->count - 1]) {
        free(names->items[--names->count]);
    }
    return true;
}

bool table_discover(struct span head, const char *label, struct feature_schema *features,
                    struct error *error)
{
    if (features->names.count > 0) {
        return column_names_add(&features->names, features, error);
    }
    struct header header = header_find(head, features, label);
    struct strings names = {0};
    bool ok = split_names(header, &names, error) && column_names_add(&names, features, error);
    strings_close(&names);
    return ok;
}

bool table_lacks_labels(size_t cells, const struct strings *names, const struct dialect *dialect)
{
    return dialect->purpose == FOR_PREDICTION &&
           cells + feature_schema_count_role(dialect->features, ROLE_LABEL) == names->count;
}

static size_t count_cells(struct span line, struct punctuation punctuation, size_t *filled)
{
    size_t count = 0;
    *filled = 0;
    for (struct cell cell; cells_next(&line, punctuation, &cell); count++) {
        *filled += cell.text.length > 0;
    }
    return count;
}

/* Lines above the header are passed over, so none of them may be an example. */
static bool check_above(struct span head, struct header header, struct error *error)
{
    struct lines lines = lines_of_text(head, header.punctuation);
    for (struct span line; lines_next_in_text(&lines, &line) && lines.number < header.number;) {
        size_t filled;
        if (count_cells(line, header.punctuation, &filled) == header.cells && header.cells > 2 &&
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
    TRY(check_above(head, header, error));
    dialect->header_line = header.number;
    dialect->has_header = true;
    dialect->padded_cells = header.cells;
    struct strings names = {0};
    bool ok = split_names(header, &names, error) && column_names_map(&names, false, dialect, error);
    strings_close(&names);
    return ok;
}

static bool begin_without_header(struct span head, const struct strings *names,
                                 struct dialect *dialect, struct error *error)
{
    struct lines lines = lines_of_text(head, dialect->punctuation);
    struct span line = {0};
    size_t filled;
    while (lines_next_in_text(&lines, &line) && header_is_remark(line) &&
           count_cells(line, dialect->punctuation, &filled) + 1 < MAX(names->count, 3)) {
        dialect->header_line = lines.number;
    }
    size_t cells = count_cells(line, dialect->punctuation, &filled);
    return column_names_map(names, table_lacks_labels(cells, names, dialect), dialect, error);
}

/* What the first examples say of a dialect. */
struct evidence {
    size_t faults; /* lines that do not fall into its cells */
    size_t first_cells;
    /* How many cells need each decimal mark: in the columns of numbers, and in the others. */
    size_t points[2];
    size_t commas[2];
    /* How many numbers have a point, or a comma, that could be either mark. */
    size_t unsure_points;
    size_t unsure_commas;
};

static struct evidence weigh(struct span head, const struct dialect *dialect,
                             struct punctuation punctuation)
{
    struct evidence evidence = {0};
    struct lines lines = lines_of_text(head, punctuation);
    for (struct span line; lines_next_in_text(&lines, &line) && lines.number < SAMPLED_LINES;) {
        size_t i = 0;
        bool misquoted = false;
        for (struct cell cell;
             lines.number > dialect->header_line && cells_next(&line, punctuation, &cell); i++) {
            const struct column *column = i < dialect->cells.count ? dialect->cells.items[i] : NULL;
            misquoted |= cell_is_misquoted(cell, punctuation);
            if (cell_has_mark(cell.text) && !(column && column->multi)) {
                bool other = !column || (column->role != ROLE_NUMBER &&
                                         column->role != ROLE_WEIGHT && !column->holds_numbers);
                char mark = cell_decimal_mark(cell.text);
                evidence.points[other] += mark == '.';
                evidence.commas[other] += mark == ',';
                evidence.unsure_points += !other && !mark && span_count(cell.text, '.') > 0;
                evidence.unsure_commas += !other && !mark && span_count(cell.text, ',') > 0;
            }
        }
        evidence.first_cells = evidence.first_cells ? evidence.first_cells : i;
        evidence.faults += misquoted || i != evidence.first_cells;
    }
    evidence.faults +=
        lines.number < SAMPLED_LINES && lines.next < head.length; /* a quote stayed open */
    return evidence;
}

static char likelier_mark(size_t points, size_t commas, char otherwise)
{
    char mark = commas > points ? ',' : '.';
    return (char)(points + commas > 0 ? mark : otherwise);
}

/* A category such as "41,52" may be a list of ids. So it cannot make a thousand of the number
 * "1.077", unless the separator says the same. */
static char mark_of_other_columns(struct evidence evidence, char separator)
{
    char mark = likelier_mark(evidence.points[1], evidence.commas[1], '\0');
    bool is_risky = mark == ',' ? evidence.unsure_points > 0 && separator != ';'
                                : evidence.unsure_commas > 0 && separator != ',';
    return (char)(is_risky || (evidence.points[1] > 0 && evidence.commas[1] > 0) ? '\0' : mark);
}

static void learn_from_examples(struct span head, struct dialect *dialect)
{
    const struct feature_schema *features = dialect->features;
    struct evidence evidence = weigh(head, dialect, dialect->punctuation);
    if (features->quoting == QUOTING_AUTO && evidence.faults > 0 &&
        memmem(head.bytes, head.length, "\\\"", 2)) {
        struct punctuation escaped = dialect->punctuation;
        escaped.quoting = QUOTING_BACKSLASH;
        struct evidence other = weigh(head, dialect, escaped);
        if (other.faults < evidence.faults) {
            dialect->punctuation = escaped;
            evidence = other;
        }
    }
    dialect->padded_cells = MAX(dialect->padded_cells, evidence.first_cells);
    dialect->decimal = features->decimal;
    if (!dialect->decimal) {
        dialect->decimal =
            likelier_mark(evidence.points[0], evidence.commas[0], features->usual_decimal);
    }
    if (!dialect->decimal) {
        dialect->decimal = mark_of_other_columns(evidence, dialect->punctuation.separator);
    }
}

bool table_begin(struct span head, const struct strings *names, struct dialect *dialect,
                 struct error *error)
{
    struct header header = header_find(head, dialect->features, NULL);
    /* Where the names are known, a header has most of them or comes first; a value may happen to be
     * one. */
    bool has_header =
        names->count == 0
            ? header.line.bytes != NULL
            : 2 * header.known > MIN(names->count, dialect->features->columns.count) ||
                  (header.known > 0 && header.number == 1);
    dialect->punctuation = header.punctuation;
    dialect->spans_lines = true;
    if (!(has_header ? begin_with_header(head, header, dialect, error)
                     : begin_without_header(head, names, dialect, error))) {
        return header.known > 0 ? false
                                : FAIL_WITHIN(error, "it seems to have no header (see --columns)");
    }
    learn_from_examples(head, dialect);
    dialect->takes_plain_cells =
        has_plain_cells(dialect->punctuation) && !feature_schema_missing(dialect->features);
    return true;
}

enum table_line table_classify(struct span line, const struct dialect *dialect)
{
    size_t named = 0;
    size_t others = 0;
    bool in_place = true;
    struct cell cell;
    for (size_t i = 0; others <= named + 1 && cells_next(&line, dialect->punctuation, &cell); i++) {
        const struct column *column = feature_schema_find(dialect->features, cell.text);
        double number;
        if (!column && span_to_double(cell.text, &number)) {
            return TABLE_EXAMPLE;
        }
        const struct column *read = dialect_reads(dialect, column) ? column : NULL;
        in_place &= read == (i < dialect->cells.count ? dialect->cells.items[i] : NULL);
        named += column != NULL;
        others += !column && !column_name_is_blank(cell.text);
    }
    bool is_header = named > others &&
                     2 * named >= MIN(dialect->features->columns.count, dialect->cells.count) &&
                     (in_place || named > 1);
    enum table_line header = in_place ? TABLE_SAME_HEADER : TABLE_OTHER_HEADER;
    return is_header ? header : TABLE_EXAMPLE;
}

static bool check_count(struct span line, const struct dialect *dialect, struct error *error)
{
    size_t wanted = dialect->cells.count;
    size_t found = 0;
    size_t count = 0;
    for (struct cell cell; cells_next(&line, dialect->punctuation, &cell); count++) {
        found = count < wanted || cell.text.length > 0 ? count + 1 : found;
    }
    found = count > dialect->padded_cells ? count : found;
    if (found != wanted) {
        return FAIL(error, STATUS_INVALID, "column %zu: the line has %zu column%s, not %zu",
                    MIN(found, wanted) + 1, found, text_plural(found), wanted);
    }
    return true;
}

/* A stray quote joins lines that are each an example. Skipping that as one bad line would lose
 * them. */
static bool check_joins(struct span line, const struct dialect *dialect, struct error *error)
{
    if (dialect->features->quoting != QUOTING_AUTO || !dialect->spans_lines ||
        !memchr(line.bytes, '\n', line.length)) {
        return true;
    }
    bool all_whole = dialect->cells.count > 1;
    for (struct span part; span_split(&line, '\n', &part);) {
        all_whole &= span_count(part, dialect->punctuation.separator) + 1 == dialect->cells.count;
    }
    if (all_whole) {
        return FAIL(error, STATUS_REFUSED,
                    "a quote joins lines that look like examples of their own; set "
                    "--quoting none or standard");
    }
    return true;
}

/* These two do what dialect_add_cell() would, where cells are noted and where they are read, where
 * that is simple; otherwise they fail and do nothing. */
static inline bool note_plain_cell(struct example *example, const struct dialect *dialect,
                                   const struct column *column, struct plain_text plain)
{
    bool is_point = !dialect->decimal && dialect->punctuation.separator == ',';
    TRY(example->cells.count < example->cells.capacity);
    *example_next_cell(example, (size_t)(column - dialect->features->columns.items)) =
        (struct cell){plain.text, .decimal = (char)(is_point ? '.' : dialect->decimal),
                      .is_spelt = plain_is_spelt(plain, dialect->decimal)};
    return true;
}

static inline bool add_plain_cell(struct example *example, const struct dialect *dialect,
                                  const struct column *column, struct plain_text cell)
{
    if (column->role == ROLE_CATEGORY) {
        TRY(!column->multi && plain_is_spelt(cell, dialect->decimal));
        TRY(example->features.count < MIN(example->features.capacity, EXAMPLE_IDS_MAX));
        example->features.items[example->features.count++] =
            (struct feature){category_key(column->seed, cell.text), column->slot, 1};
        return true;
    }
    TRY(column->role == ROLE_NUMBER && column->width > 0 && !column->multi);
    TRY(!cell.has_point || dialect->decimal == '.' ||
        (!dialect->decimal && dialect->punctuation.separator == ','));
    double number = NAN;
    TRY(cell.text.length == 0 || (span_to_double(cell.text, &number) && fabs(number) <= FLT_MAX));
    example->numbers.items[column->raw] = number;
    return true;
}

/* Takes cell i off *rest. A wrong count of cells explains any other fault, so it is the one to
 * report. */
static __attribute__((noinline)) bool parse_cell(struct span line, struct span *rest, size_t i,
                                                 const struct dialect *dialect,
                                                 struct example *example, struct error *error)
{
    const struct column *column = dialect->cells.items[i];
    struct cell cell;
    if (!cells_next(rest, dialect->punctuation, &cell)) {
        return check_count(line, dialect, error);
    }
    if (cell_is_misquoted(cell, dialect->punctuation)) {
        return FAIL(error, STATUS_INVALID,
                    "column %zu: its quote does not close at the end of a cell (see --quoting)",
                    i + 1);
    }
    /* Between commas, a bare point can only be a decimal one. */
    bool is_point = !dialect->decimal && dialect->punctuation.separator == ',' &&
                    !memchr(cell.text.bytes, ',', cell.text.length);
    cell.decimal = (char)(is_point ? '.' : dialect->decimal);
    if (column && !dialect_add_cell(dialect, example, column, 0, cell, error)) {
        TRY(check_count(line, dialect, error));
        return FAIL_WITHIN(error, "column %s", column->name);
    }
    return true;
}

static inline bool parse_cells(struct span line, const struct dialect *dialect, bool notes,
                               struct example *example, struct error *error)
{
    struct span rest = line;
    for (size_t i = 0; i < dialect->cells.count; i++) {
        const struct column *column = dialect->cells.items[i];
        struct span after = rest;
        struct plain_text cell;
        if (dialect->takes_plain_cells &&
            plain_cell_next(line, &after, dialect->punctuation, &cell) &&
            (!column || (notes ? note_plain_cell(example, dialect, column, cell)
                               : add_plain_cell(example, dialect, column, cell)))) {
            rest = after;
        } else {
            struct span unread = rest; /* so that `rest` can stay in registers */
            TRY(parse_cell(line, &unread, i, dialect, example, error));
            rest = unread;
        }
    }
    return !rest.bytes || check_count(line, dialect, error);
}

/* Flattened, each kind of schema has a loop of its own. */
__attribute__((flatten)) bool table_parse(struct span line, const struct dialect *dialect,
                                          struct example *example, struct error *error)
{
    TRY(check_joins(line, dialect, error));
    return dialect->notes_cells ? parse_cells(line, dialect, true, example, error)
                                : parse_cells(line, dialect, false, example, error);
}

static bool begin(struct span head, struct dialect *dialect, struct error *error)
{
    return table_begin(head, &dialect->features->names, dialect, error);
}

const struct format FORMAT_CSV = {.name = "csv",
                                  .is_table = true,
                                  .names_label = true,
                                  .transform = TRANSFORM_LOG,
                                  .discover = table_discover,
                                  .begin = begin,
                                  .parse = table_parse};
