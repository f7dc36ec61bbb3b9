#include "trainer/data/cell.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <string.h>

enum {
    NUMBER_BYTES = 128
};

static size_t skip_spaces(struct span text, size_t at)
{
    while (at < text.length && text.bytes[at] == ' ') {
        at++;
    }
    return at;
}

/* Where the quoted text that goes on at `at` closes, or the length of the text. */
static size_t closing_quote(struct span text, size_t at)
{
    for (; at < text.length; at += text.bytes[at] == '"' ? 2 : 1) {
        if (text.bytes[at] == '"' && (at + 1 == text.length || text.bytes[at + 1] != '"')) {
            return at;
        }
    }
    return text.length;
}

/* Quotes that do not span the whole cell are part of its text. */
bool cells_next(struct span *rest, char separator, struct cell *cell)
{
    size_t open = skip_spaces(*rest, 0);
    if (open < rest->length && rest->bytes[open] == '"') {
        size_t close = closing_quote(*rest, open + 1);
        size_t end = skip_spaces(*rest, close + 1);
        if (end == rest->length || (end < rest->length && rest->bytes[end] == separator)) {
            *cell = (struct cell){
                span_trim((struct span){rest->bytes + open + 1, close - open - 1}), true};
            *rest = end < rest->length
                        ? (struct span){rest->bytes + end + 1, rest->length - end - 1}
                        : (struct span){0};
            return true;
        }
    }
    struct span text;
    if (!span_split(rest, separator, &text)) {
        return false;
    }
    *cell = (struct cell){span_trim(text), false};
    return true;
}

bool cells_end_in_quotes(struct span line, char separator, bool starts_in_quotes)
{
    struct cell cell;
    if (starts_in_quotes) {
        size_t close = closing_quote(line, 0);
        if (close == line.length) {
            return true;
        }
        line = (struct span){line.bytes + close + 1, line.length - close - 1};
        span_split(&line, separator, &cell.text);
    }
    for (; line.bytes; cells_next(&line, separator, &cell)) {
        size_t open = skip_spaces(line, 0);
        if (open < line.length && line.bytes[open] == '"' &&
            closing_quote(line, open + 1) == line.length) {
            return true;
        }
    }
    return false;
}

bool cell_is_missing(struct span cell)
{
    static const char *const WORDS[] = {"NA", "N/A", "#N/A", "<NA>", "null", "None", "\\N"};
    bool may_be = cell.length >= 2 && cell.length <= 4 && strchr("nN#<\\", cell.bytes[0]);
    for (size_t i = 0; may_be && i < COUNT_OF(WORDS); i++) {
        if (span_is(cell, WORDS[i])) {
            return true;
        }
    }
    return cell.length == 0;
}

bool cell_to_label(struct span cell, const char *positive, float *label, struct error *error)
{
    if (*positive) {
        char folded[NUMBER_BYTES];
        *label = text_normalize(cell_without_zero_fraction(cell), true, folded, sizeof folded) &&
                 strcmp(folded, positive) == 0;
        return *label > 0 || !cell_is_missing(cell) ||
               FAIL(error, STATUS_INVALID, "the label is missing");
    }
    double number = NAN;
    if (!span_to_double(cell_without_zero_fraction(cell), &number)) {
        number = NAN;
    }
    bool yes = number == 1 || span_is(cell, "true") || span_is(cell, "yes");
    bool no = number == 0 || number == -1 || span_is(cell, "false") || span_is(cell, "no");
    *label = yes;
    return yes || no ||
           FAIL(error, STATUS_INVALID, "%s is not a label (0 or 1, or see --positive)",
                span_quote(cell).text);
}

static size_t skip_digits(struct span text, size_t at)
{
    while (at < text.length && isdigit((unsigned char)text.bytes[at])) {
        at++;
    }
    return at;
}

static size_t skip_sign(struct span text)
{
    return text.length > 0 && (text.bytes[0] == '-' || text.bytes[0] == '+');
}

/* The other mark may group the digits before the decimal one in threes. */
static bool read_number(struct span cell, char decimal, double *number)
{
    char group = decimal == ',' ? '.' : ',';
    char plain[NUMBER_BYTES];
    if (cell.length >= sizeof plain) {
        return false;
    }
    size_t sign = skip_sign(cell);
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

char cell_decimal_mark(struct span cell)
{
    double number;
    bool by_point = read_number(cell, '.', &number);
    bool by_comma = read_number(cell, ',', &number);
    return (char)(by_point == by_comma ? '\0' : by_point ? '.' : ',');
}

bool cell_to_number(struct span cell, char decimal, double *number, struct error *error)
{
    if (cell_is_missing(cell)) {
        *number = NAN;
        return true;
    }
    if (!decimal) {
        decimal = (char)(memchr(cell.bytes, ',', cell.length) ? cell_decimal_mark(cell) : '.');
    }
    if (!decimal && read_number(cell, '.', number)) {
        return FAIL(error, STATUS_INVALID,
                    "the comma in %s may mark decimals or thousands; set --decimal comma or point",
                    span_quote(cell).text);
    }
    if (!decimal || !read_number(cell, decimal, number)) {
        return FAIL(error, STATUS_INVALID, "%s is not a number%s", span_quote(cell).text,
                    cell_decimal_mark(cell) ? " with this file's decimal mark (see --decimal)"
                                            : "");
    }
    return fabs(*number) <= FLT_MAX ||
           FAIL(error, STATUS_INVALID, "%s is too large for a 32-bit float", span_quote(cell).text);
}

float log_scale(double number)
{
    return (float)(number < 0 ? -log1p(-number) : log1p(fabs(number)));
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

/* "1,000" may be a thousand, so it keeps its zeros. */
struct span cell_without_zero_fraction(struct span cell)
{
    size_t mark = find_fraction(cell);
    bool zeros = mark > 0 && !(cell.bytes[mark] == ',' && cell.length - mark == 4);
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
        needs |= byte >= 0x80 || byte == '"' || byte == ',' || byte == '\r' || byte == '\0';
    }
    return needs;
}

bool cell_to_category(struct cell cell, struct chars *scratch, struct span *category,
                      struct error *error)
{
    struct span text =
        cell_is_missing(cell.text) ? span_of("") : cell_without_zero_fraction(cell.text);
    *category = text;
    if (!needs_respelling(text)) {
        return true;
    }
    if (memchr(text.bytes, '\0', text.length)) {
        return FAIL(error, STATUS_INVALID, "it holds a zero byte; is the file damaged?");
    }
    /* Composing can triple the length. */
    scratch->count = 0;
    if (!ARRAY_RESERVE(scratch, 4 * text.length + 1, error)) {
        return false;
    }
    size_t mark = find_fraction(text);
    size_t length = 0;
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.bytes[i];
        char next = (char)(i + 1 < text.length ? text.bytes[i + 1] : '\0');
        scratch->items[length++] = (char)(byte == '\r' ? '\n' : mark && i == mark ? '.' : byte);
        i += (byte == '\r' && next == '\n') || (cell.quoted && byte == '"' && next == '"');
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
