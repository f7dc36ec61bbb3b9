/* A value has one meaning and a category one spelling, whichever tool saved the file, so that its
 * id is the same in training and in serving. docs/scoring.md states these rules for users: they are
 * part of the export format, and must not change. An ambiguous number is refused, never guessed. */
#include "common/data/formats/cell.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <string.h>

#include "common/base/unicode.h"
#include "common/data/formats/plain_cell.h"
#include "common/data/formats/string_literal.h"

enum {
    NUMBER_BYTES = 128
};

struct punctuation punctuation_of(const char *separator, enum quoting quoting)
{
    struct punctuation punctuation = {*separator, quoting, ""};
    text_format(punctuation.continuation, sizeof punctuation.continuation, "%s",
                *separator ? separator + 1 : "");
    return punctuation;
}

static size_t skip_spaces(struct span text, size_t at, struct punctuation punctuation)
{
    while (at < text.length && text.bytes[at] == ' ' && punctuation.separator != ' ') {
        at++;
    }
    return at;
}

static bool is_separator_at(struct span text, size_t at, struct punctuation punctuation)
{
    TRY(text.bytes[at] == punctuation.separator);
    size_t more = strlen(punctuation.continuation);
    return more < text.length - at &&
           memcmp(text.bytes + at + 1, punctuation.continuation, more) == 0;
}

static char escape_of(struct punctuation punctuation)
{
    return punctuation.quoting == QUOTING_BACKSLASH ? '\\' : '"';
}

/* Where the quoted text that goes on at `at` closes, or the length of the text. */
static size_t closing_quote(struct span text, size_t at, char escape)
{
    for (; at < text.length; at++) {
        if (text.bytes[at] == escape && at + 1 < text.length &&
            (escape != '"' || text.bytes[at + 1] == '"')) {
            at++;
        } else if (text.bytes[at] == '"') {
            return at;
        }
    }
    return text.length;
}

/* A separator is at `end`, unless the text ends there. */
static struct span take_until(struct span *rest, size_t end, struct punctuation punctuation)
{
    struct span taken = {rest->bytes, end};
    size_t next = end + 1 + strlen(punctuation.continuation);
    *rest = end < rest->length ? (struct span){rest->bytes + next, rest->length - next}
                               : (struct span){0};
    return taken;
}

/* Quotes that do not span the whole cell are part of its text. */
bool cells_next(struct span *rest, struct punctuation punctuation, struct cell *cell)
{
    if (!rest->bytes) {
        return false;
    }
    char escape = escape_of(punctuation);
    size_t open = skip_spaces(*rest, 0, punctuation);
    if (open < rest->length && rest->bytes[open] == '"' && punctuation.quoting != QUOTING_NONE) {
        size_t close = closing_quote(*rest, open + 1, escape);
        size_t end = skip_spaces(*rest, close + 1, punctuation);
        if (end == rest->length ||
            (end < rest->length && is_separator_at(*rest, end, punctuation))) {
            *cell =
                (struct cell){span_trim((struct span){rest->bytes + open + 1, close - open - 1}),
                              .quoted = true, .escape = escape};
            take_until(rest, end, punctuation);
            return true;
        }
    }
    size_t end = 0;
    while (end < rest->length && !is_separator_at(*rest, end, punctuation)) {
        end += escape == '\\' && rest->bytes[end] == escape && end + 1 < rest->length ? 2 : 1;
    }
    *cell = (struct cell){span_trim(take_until(rest, end, punctuation)),
                          .escape = (char)(escape == '\\' ? escape : '\0')};
    return true;
}

bool cells_end_in_quotes(struct span line, struct punctuation punctuation, bool starts_in_quotes)
{
    struct cell cell;
    char escape = escape_of(punctuation);
    if (starts_in_quotes) {
        size_t close = closing_quote(line, 0, escape);
        if (close == line.length) {
            return true;
        }
        while (close < line.length && !is_separator_at(line, close, punctuation)) {
            close++;
        }
        take_until(&line, close, punctuation);
    }
    bool may_quote = line.length > 0 && punctuation.quoting != QUOTING_NONE;
    const char *last_quote = may_quote ? memrchr(line.bytes, '"', line.length) : NULL;
    for (struct span rest = line; last_quote && rest.bytes && rest.bytes <= last_quote;) {
        struct plain_text plain;
        if (has_plain_cells(punctuation) && plain_cell_next(line, &rest, punctuation, &plain)) {
            continue;
        }
        size_t open = skip_spaces(rest, 0, punctuation);
        if (open < rest.length && rest.bytes[open] == '"' &&
            closing_quote(rest, open + 1, escape) == rest.length) {
            return true;
        }
        cells_next(&rest, punctuation, &cell);
    }
    return false;
}

bool cell_is_misquoted(struct cell cell, struct punctuation punctuation)
{
    struct span text = cell.text;
    return !cell.quoted && text.length > 0 && text.bytes[0] == '"' &&
           punctuation.quoting != QUOTING_NONE &&
           (span_count(text, '"') % 2 || text.bytes[text.length - 1] == '"');
}

int cell_find_word(struct span cell, const char *const *words)
{
    for (int i = 0; words[i]; i++) {
        if (span_is(cell, words[i])) {
            return i;
        }
    }
    return -1;
}

bool cell_is_usual_missing(struct span cell)
{
    static const char *const WORDS[] = {"NA", "N/A", "#N/A", "<NA>", "null", "None", "\\N", NULL};
    return cell.length == 0 || (cell_may_be_missing_word(cell) && cell_find_word(cell, WORDS) >= 0);
}

static struct span spell_real(double number, struct real_text *digits)
{
    digits->text[0] = '\0';
    if (!isnan(number)) {
        text_format_shortest(digits->text, sizeof digits->text, number);
    }
    return span_of(digits->text);
}

bool cell_make_text(struct cell *cell, struct real_text *digits, struct error *error)
{
    if (cell->kind == CELL_LIST) {
        return FAIL(error, STATUS_INVALID, "it holds a list, where one value is expected");
    }
    if (cell->kind == CELL_REAL) {
        *cell = (struct cell){spell_real(cell_real(*cell), digits), .decimal = '.',
                              .missing = cell->missing};
    }
    return true;
}

bool cell_is_missing(struct cell cell)
{
    if (!cell.missing && cell.kind == CELL_TEXT) {
        return cell_is_usual_missing(cell.text);
    }
    if (!cell.missing || cell.kind == CELL_LIST) {
        return cell.kind == CELL_REAL && isnan(cell_real(cell));
    }
    struct real_text digits;
    struct span text = cell.kind == CELL_REAL ? spell_real(cell_real(cell), &digits)
                                              : cell_without_zero_fraction(cell.text, cell.decimal);
    for (size_t i = 0; i < cell.missing->count; i++) {
        if (span_is(text, cell.missing->items[i])) {
            return true;
        }
    }
    return text.length == 0;
}

static size_t skip_digits(struct span text, size_t at)
{
    while (at < text.length && isdigit((unsigned char)text.bytes[at])) {
        at++;
    }
    return at;
}

/* The other mark may group the digits before the decimal one in threes. */
static bool read_number(struct span cell, char decimal, double *number)
{
    char group = decimal == ',' ? '.' : ',';
    char plain[NUMBER_BYTES];
    if (cell.length >= sizeof plain) {
        return false;
    }
    size_t sign = cell.length > 0 && (cell.bytes[0] == '-' || cell.bytes[0] == '+');
    size_t at = skip_digits(cell, sign);
    size_t length = at;
    array_copy(plain, 0, cell.bytes, at, 1);
    bool may_group = at > sign && at - sign <= 3 && cell.bytes[sign] != '0';
    for (; may_group && at < cell.length && cell.bytes[at] == group &&
           skip_digits(cell, at + 1) == at + 4;
         at += 4) {
        array_copy(plain, length, cell.bytes + at + 1, 3, 1);
        length += 3;
    }
    for (; at < cell.length; at++) {
        if (cell.bytes[at] == group) {
            return false;
        }
        plain[length++] = (char)(cell.bytes[at] == decimal ? '.' : cell.bytes[at]);
    }
    return span_to_double((struct span){plain, length}, number);
}

bool cell_has_mark(struct span cell)
{
    return memchr(cell.bytes, '.', cell.length) || memchr(cell.bytes, ',', cell.length);
}

char cell_decimal_mark(struct span cell)
{
    double number;
    bool by_point = read_number(cell, '.', &number);
    bool by_comma = read_number(cell, ',', &number);
    char mark = by_point ? '.' : ',';
    return (char)(by_point == by_comma ? '\0' : mark);
}

static bool explain_non_number(struct span text, struct error *error)
{
    const char *advice = "";
    if (cell_decimal_mark(text)) {
        advice = " with this file's decimal mark (see --decimal)";
    } else if (span_is(text, "nan") || span_is(text, "?") || span_is(text, "-") ||
               cell_is_usual_missing(text)) {
        advice = "; if it means that the value is missing, list it in --missing";
    }
    return FAIL(error, STATUS_INVALID, "%s is not a number%s", span_quote(text).text, advice);
}

bool cell_to_number(struct cell cell, double *number, struct error *error)
{
    if (cell_is_missing(cell)) {
        *number = NAN;
        return true;
    }
    if (cell.kind == CELL_REAL && fabs(cell_real(cell)) <= FLT_MAX) {
        *number = cell_real(cell);
        return true;
    }
    struct real_text digits;
    TRY(cell_make_text(&cell, &digits, error));
    struct span text = cell.text;
    char decimal = cell.decimal;
    if (!decimal) {
        decimal = (char)(cell_has_mark(text) ? cell_decimal_mark(text) : '.');
    }
    if (!decimal && read_number(text, '.', number)) {
        return FAIL(error, STATUS_INVALID,
                    "the mark in %s may be for decimals or thousands; set --decimal comma or point",
                    span_quote(text).text);
    }
    if (!decimal || !read_number(text, decimal, number)) {
        *number = span_is(text, "true");
        return span_is(text, "true") || span_is(text, "false") || explain_non_number(text, error);
    }
    if (!(fabs(*number) <= FLT_MAX)) {
        return FAIL(error, STATUS_INVALID, "%s is too large for a 32-bit float",
                    span_quote(text).text);
    }
    return true;
}

/* From 1 up, log(1 + x) is within a few last bits of log1p(x), and several times faster. The two
 * round to one float unless they are next to the midpoint of two. */
static float log1p_as_float(double x)
{
    enum {
        DROPPED_BITS = DBL_MANT_DIG - FLT_MANT_DIG,
        MARGIN = 64
    };
    if (x >= 1) {
        double near = log(1 + x);
        uint64_t bits;
        memcpy(&bits, &near, sizeof bits);
        if ((bits + MARGIN - (1U << (DROPPED_BITS - 1))) % (1U << DROPPED_BITS) > 2ULL * MARGIN) {
            return (float)near;
        }
    }
    return (float)log1p(x);
}

float log_scale(double number)
{
    float magnitude = log1p_as_float(fabs(number));
    return number < 0 ? -magnitude : magnitude;
}

/* Where the mark is in a cell of digits, a point or a comma, and more digits; or else 0. */
static size_t find_fraction(struct span cell)
{
    size_t sign = cell.length > 0 && cell.bytes[0] == '-';
    size_t mark = skip_digits(cell, sign);
    bool found = mark > sign && mark + 1 < cell.length &&
                 (cell.bytes[mark] == '.' || cell.bytes[mark] == ',') &&
                 skip_digits(cell, mark + 1) == cell.length;
    return found ? mark : 0;
}

/* Three zeros may be a thousand: after a comma unless that is the decimal mark, and else after a
 * point. */
struct span cell_without_zero_fraction(struct span cell, char decimal)
{
    size_t mark = find_fraction(cell);
    bool zeros =
        mark > 0 && !(cell.bytes[mark] == (decimal == ',' ? '.' : ',') && cell.length - mark == 4);
    for (size_t i = mark + 1; zeros && i < cell.length; i++) {
        zeros = cell.bytes[i] == '0';
    }
    return zeros ? (struct span){cell.bytes, mark} : cell;
}

static bool needs_respelling(struct span text)
{
    bool needs = false;
    for (size_t i = 0; i < text.length; i++) {
        unsigned char byte = (unsigned char)text.bytes[i];
        needs |= byte >= 0x80 || byte == '"' || byte == '\\' || byte == ',' || byte == '\r' ||
                 byte == '\0';
    }
    return needs;
}

/* A whole number with its thousands grouped, or as R writes 1e+05. */
static bool is_dressed_up_integer(struct span text, char decimal, double *number)
{
    bool grouped = decimal && memchr(text.bytes, decimal == ',' ? '.' : ',', text.length);
    bool scientific = text.length == 5 && text.bytes[1] == 'e' && text.bytes[2] == '+';
    TRY(grouped || scientific);
    TRY(read_number(text, (char)(decimal ? decimal : '.'), number));
    return fabs(*number) < 1e15 && *number == floor(*number);
}

static bool spell_typed(struct cell cell, struct chars *scratch, struct span *category,
                        struct error *error)
{
    struct real_text digits;
    TRY(cell_make_text(&cell, &digits, error));
    scratch->count = 0;
    TRY(ARRAY_APPEND(scratch, digits.text, sizeof digits.text, error));
    *category = span_of(cell_is_missing(cell) ? "" : scratch->items);
    return true;
}

static bool spell_text(struct cell cell, struct chars *scratch, struct span *category,
                       struct error *error)
{
    struct span text =
        cell_is_missing(cell) ? span_of("") : cell_without_zero_fraction(cell.text, cell.decimal);
    double number;
    *category = text;
    if (is_dressed_up_integer(text, cell.decimal, &number)) {
        TRY(ARRAY_RESERVE(scratch, NUMBER_BYTES, error));
        text_format(scratch->items, NUMBER_BYTES, "%.0f", number);
        *category = span_of(scratch->items);
        return true;
    }
    if (!needs_respelling(text)) {
        return true;
    }
    if (memchr(text.bytes, '\0', text.length)) {
        return FAIL(error, STATUS_INVALID, "it holds a zero byte; is the file damaged?");
    }
    /* Composing can triple the length. */
    scratch->count = 0;
    TRY(ARRAY_RESERVE(scratch, 4 * text.length + 1, error));
    size_t mark = find_fraction(text);
    size_t length = 0;
    for (size_t i = 0; i < text.length; i++) {
        i += text.bytes[i] == cell.escape && i + 1 < text.length;
        char byte = (char)(mark && i == mark ? '.' : text.bytes[i]);
        scratch->items[length++] = (char)(byte == '\r' ? '\n' : byte);
        i += byte == '\r' && i + 1 < text.length && text.bytes[i + 1] == '\n';
    }
    char *composed = scratch->items + length;
    if (!text_normalize((struct span){scratch->items, length}, false, composed, 3 * length + 1)) {
        return FAIL(error, STATUS_INVALID,
                    "%s is not UTF-8; name the file's encoding, as in --pipe-command 'iconv -f "
                    "cp1252 -t utf-8'",
                    span_quote(text).text);
    }
    *category = span_of(composed);
    return true;
}

static bool spell_string_literal(struct cell cell, struct chars *scratch, struct span *category,
                                 struct error *error)
{
    struct chars decoded = {0};
    bool ok = string_literal_decode(cell, &decoded, error);
    struct cell plain = {span_trim((struct span){decoded.items, decoded.count}),
                         .decimal = cell.decimal, .missing = cell.missing};
    ok = ok && spell_text(plain, scratch, category, error);
    /* The category may lie in the decoded text, which must then outlive this call. */
    if (ok && category->bytes == plain.text.bytes) {
        free(scratch->items);
        *scratch = decoded;
    } else {
        free(decoded.items);
    }
    return ok;
}

bool cell_to_category(struct cell cell, struct chars *scratch, struct span *category,
                      struct error *error)
{
    if (cell.kind != CELL_TEXT) {
        return spell_typed(cell, scratch, category, error);
    }
    return cell.is_string_literal ? spell_string_literal(cell, scratch, category, error)
                                  : spell_text(cell, scratch, category, error);
}
