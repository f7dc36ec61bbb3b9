#include "trainer/data/cell.h"

#include <ctype.h>
#include <float.h>
#include <math.h>

#include "common/base/array.h"

struct span cell_clean(struct span cell)
{
    cell = span_trim(cell);
    if (cell.length >= 2 && cell.bytes[0] == '"' && cell.bytes[cell.length - 1] == '"') {
        return span_trim((struct span){cell.bytes + 1, cell.length - 2});
    }
    return cell;
}

bool cells_split(struct span line, char separator, struct span *cells, size_t wanted,
                 const char *rule, struct error *error)
{
    size_t count = 0;
    size_t found = 0;
    for (struct span cell; span_split(&line, separator, &cell); count++) {
        cell = cell_clean(cell);
        found = count < wanted || cell.length > 0 ? count + 1 : found;
        if (count < wanted) {
            cells[count] = cell;
        }
    }
    return found == wanted ||
           FAIL(error, STATUS_INVALID, "column %zu: the line has %zu column%s, and %s",
                MIN(found, wanted) + 1, found, text_plural(found), rule);
}

bool cell_is_missing(struct span cell)
{
    static const char *const WORDS[] = {"", "NA", "N/A", "#N/A", "<NA>", "null", "None", "\\N"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
        if (span_is(cell, WORDS[i])) {
            return true;
        }
    }
    return false;
}

bool cell_to_label(struct span cell, float *label, struct error *error)
{
    double number = NAN;
    if (!span_to_double(cell, &number)) {
        number = NAN;
    }
    bool positive = number == 1 || span_is(cell, "true") || span_is(cell, "yes");
    bool negative = number == 0 || number == -1 || span_is(cell, "false") || span_is(cell, "no");
    *label = positive;
    return positive || negative ||
           FAIL(error, STATUS_INVALID, "%s is not a label (0 or 1)", span_quote(cell).text);
}

bool cell_to_number(struct span cell, double *number, struct error *error)
{
    if (span_to_double(cell, number)) {
        return fabs(*number) <= FLT_MAX ||
               FAIL(error, STATUS_INVALID, "%s is too large for a 32-bit float",
                    span_quote(cell).text);
    }
    *number = 0;
    return cell_is_missing(cell) ||
           FAIL(error, STATUS_INVALID, "%s is not a number", span_quote(cell).text);
}

float log_scale(double number)
{
    return (float)(number < 0 ? -log1p(-number) : log1p(fabs(number)));
}

struct span cell_to_category(struct span cell)
{
    size_t sign = cell.length > 0 && cell.bytes[0] == '-';
    size_t point = sign;
    while (point < cell.length && isdigit((unsigned char)cell.bytes[point])) {
        point++;
    }
    if (point == sign || point + 1 >= cell.length || cell.bytes[point] != '.') {
        return cell;
    }
    for (size_t i = point + 1; i < cell.length; i++) {
        if (cell.bytes[i] != '0') {
            return cell;
        }
    }
    return (struct span){cell.bytes, point};
}
