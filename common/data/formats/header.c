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
    return cell_find_word(name, NAMES) >= 0;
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

struct header header_find(struct span head, const struct feature_schema *features,
                          const char *label)
{
    struct header best = {{features->separator, features->quoting}, .cells = 0};
    size_t best_filled = 0;
    struct expected_names expected = expect_names(features, label);
    const char only[] = {features->separator, '\0'};
    for (const char *separator = *only ? only : "\t,;|"; *separator; separator++) {
        struct punctuation punctuation = {*separator, features->quoting};
        struct lines lines = lines_of_text(head, punctuation);
        struct span line;
        for (size_t n = 0; n < TOP_LINES && lines_next_in_text(&lines, &line); n++) {
            size_t filled;
            struct header header = read_candidate(line, punctuation, &expected, &filled);
            header.number = lines.number;
            /* With no name to go by, the most cells tell the separator. */
            if (header.known == 0) {
                filled = header_is_remark(line) ? 0 : header.cells;
            }
            /* A line that is much fuller shows that the one before was a title. */
            bool fuller = header.number == best.number || header.cells != best.cells
                              ? filled > best_filled
                              : filled >= 2 * best_filled && filled > best_filled;
            if (header.known > best.known || (header.known == best.known && fuller)) {
                best = header;
                best_filled = filled;
            }
        }
    }
    return best;
}
