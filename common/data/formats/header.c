/* Each of the first lines is tried as the header with each separator. The one with the most
 * expected names wins, and among equals the first that is not a mere title. */
#include "common/data/formats/header.h"

#include <string.h>

#include "common/base/unicode.h"
#include "common/data/io/lines.h"

enum {
    TOP_LINES = 64
};

bool header_is_usual_label(struct span name)
{
    static const char *const NAMES[] = {"label",    "click",  "clicked", "clk",
                                        "is_click", "target", "y",       NULL};
    header_take_type(&name);
    return cell_find_word(name, NAMES) >= 0;
}

const char *const HEADER_TYPE_NAMES[] = {"token", "token_seq", "float", "float_seq", NULL};

enum header_type header_take_type(struct span *name)
{
    const char *colon = name->length > 0 ? memrchr(name->bytes, ':', name->length) : NULL;
    size_t length = colon ? (size_t)(colon - name->bytes) : 0;
    int type = length > 0 ? cell_find_word((struct span){colon + 1, name->length - length - 1},
                                           HEADER_TYPE_NAMES)
                          : -1;
    name->length = type < 0 ? name->length : length;
    return type < 0 ? HEADER_UNTYPED : (enum header_type)type;
}

bool header_is_remark(struct span line)
{
    size_t quotes = line.bytes[0] == '"';
    bool is_hint = line.length >= 4 + quotes && line.length <= 5 + 2 * quotes &&
                   span_is((struct span){line.bytes + quotes, 4}, "sep=");
    return line.bytes[0] == '#' || is_hint;
}

/* The names that a header may have. */
struct expected_names {
    const struct feature_schema *features;
    char label[COLUMN_NAME_BYTES]; /* folded; "" if none is given */
    bool takes_usual_label;
};

static struct expected_names expect_names(const struct feature_schema *features, const char *label)
{
    struct expected_names expected = {
        features, .takes_usual_label = !label && !feature_schema_find_role(features, ROLE_LABEL)};
    if (label) {
        text_normalize(span_of(label), true, expected.label, COLUMN_NAME_BYTES);
    }
    return expected;
}

static bool is_expected(struct span name, const struct expected_names *expected)
{
    char folded[COLUMN_NAME_BYTES];
    if (name.length == 0 || feature_schema_find(expected->features, name)) {
        return name.length > 0;
    }
    if (!*expected->label) {
        return expected->takes_usual_label && header_is_usual_label(name);
    }
    return text_normalize(name, true, folded, COLUMN_NAME_BYTES) &&
           strcmp(folded, expected->label) == 0;
}

/* Sets *filled to how many of the cells are not empty. */
static struct header read_candidate(struct span line, struct punctuation punctuation,
                                    const struct expected_names *expected, size_t *filled)
{
    /* NumPy and others write the header as a comment. */
    if (line.bytes[0] == '#' && line.length > 1 && line.bytes[1] != punctuation.separator) {
        line = (struct span){line.bytes + 1, line.length - 1};
    }
    struct header header = {.punctuation = punctuation, .line = line};
    bool has_number = false;
    *filled = 0;
    for (struct cell cell; header.cells <= COLUMNS_MAX && cells_next(&line, punctuation, &cell);
         header.cells++) {
        double number;
        header.known += is_expected(cell.text, expected);
        has_number |= span_to_double(cell.text, &number);
        *filled += cell.text.length > 0;
    }
    /* A value may happen to be a label's name, even several times. */
    header.known = expected->features->columns.count ? header.known : MIN(header.known, 1);
    header.known = header.known == 1 && has_number ? 0 : header.known;
    return header;
}

struct candidate {
    struct header header;
    size_t filled;
};

static void try_separator(struct span head, struct punctuation punctuation,
                          const struct expected_names *expected, struct candidate *best)
{
    struct lines lines = lines_of_text(head, punctuation);
    struct span line;
    for (size_t n = 0; n < TOP_LINES && lines_next_in_text(&lines, &line); n++) {
        size_t filled;
        struct header header = read_candidate(line, punctuation, expected, &filled);
        header.number = lines.number;
        /* With no name to go by, the most cells tell the separator. */
        if (header.known == 0) {
            filled = header_is_remark(line) ? 0 : header.cells;
        }
        /* A line that is much fuller shows that the one before was a title. */
        bool fuller = header.number == best->header.number || header.cells != best->header.cells
                          ? filled > best->filled
                          : filled >= 2 * best->filled && filled > best->filled;
        if (header.known > best->header.known || (header.known == best->header.known && fuller)) {
            *best = (struct candidate){header, filled};
        }
    }
}

struct header header_find(struct span head, const struct feature_schema *features,
                          const char *label)
{
    const char *given = features->separator.text;
    struct candidate best = {.header.punctuation = punctuation_of(given, features->quoting)};
    struct candidate hive = best;
    struct expected_names expected = expect_names(features, label);
    if (*given) {
        try_separator(head, best.header.punctuation, &expected, &best);
        return best.header;
    }
    for (const char *separator = "\t,;|"; *separator; separator++) {
        try_separator(head, (struct punctuation){*separator, features->quoting, ""}, &expected,
                      &best);
    }
    /* Other tables hold Hive's separator within their cells, so it must be the only one to fit. */
    size_t named = features->names.count;
    if (best.header.cells < 2 || (named > 0 && best.header.cells != named)) {
        try_separator(head, punctuation_of("\x01", features->quoting), &expected, &hive);
    }
    bool is_hive = hive.header.cells > 1 && (best.header.cells < 2 || hive.header.cells == named);
    return is_hive ? hive.header : best.header;
}
