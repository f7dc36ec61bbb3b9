#include "common/data/formats/packed_cell.h"

#include <float.h>
#include <math.h>

struct cell cell_of_integer(int64_t number, struct value_buffer *buffer)
{
    uint64_t magnitude = number < 0 ? -(uint64_t)number : (uint64_t)number;
    return (struct cell){text_put_integer(buffer->bytes + INTEGER_BYTES, magnitude, number < 0),
                         .decimal = '.'};
}

/* From 1e16 on, Python and others write a whole number with an exponent. */
struct cell cell_of_real(double number, struct value_buffer *buffer)
{
    if (fabs(number) < 1e16 && number == (double)(int64_t)number) {
        struct span text = text_put_integer(buffer->bytes + INTEGER_BYTES, (uint64_t)fabs(number),
                                            signbit(number) != 0);
        return (struct cell){text, .decimal = '.'};
    }
    memcpy(buffer->bytes, &number, sizeof number);
    return (struct cell){{buffer->bytes, sizeof number}, .decimal = '.', .kind = CELL_REAL};
}

/* Powers of ten up to 1e22 are exact, so one division rounds a decimal as strtod() would. */
static double round_to_digits(float number, int digits)
{
    static const double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    double magnitude = fabsf(number);
    for (size_t i = 0; magnitude < POWERS[digits] && i < COUNT_OF(POWERS); i++) {
        if (magnitude * POWERS[i] >= POWERS[digits - 1]) {
            return rint(number * POWERS[i]) / POWERS[i];
        }
    }
    char text[sizeof "-1.23456789e-45"];
    text_format(text, sizeof text, "%.*g", digits, number);
    return strtod(text, NULL);
}

/* A float holds every whole number up to 2^24, and any decimal of FLT_DIG digits. */
struct cell cell_of_float(float number, struct value_buffer *buffer)
{
    bool is_exact = !isfinite(number) || (fabsf(number) <= 0x1p24F && number == truncf(number));
    for (int digits = FLT_DIG; !is_exact && digits <= FLT_DECIMAL_DIG; digits++) {
        double rounded = round_to_digits(number, digits);
        if (fabs(rounded) <= FLT_MAX && (float)rounded == number) {
            return cell_of_real(rounded, buffer);
        }
    }
    return cell_of_real(number, buffer);
}

struct cell cell_of_half(uint16_t bits, struct value_buffer *buffer)
{
    int exponent = bits >> 10 & 31;
    float fraction = (float)(bits & 1023);
    float magnitude = exponent == 31 ? (fraction > 0 ? NAN : INFINITY)
                      : exponent > 0 ? ldexpf(1024 + fraction, exponent - 25)
                                     : ldexpf(fraction, -24);
    return cell_of_real(bits >> 15 ? -magnitude : magnitude, buffer);
}

bool packed_cell_add(struct chars *packed, struct cell cell, struct error *error)
{
    size_t end = packed->count + PACKED_CELL_HEAD_BYTES + cell.text.length;
    if (end > PACKED_ROW_BYTES_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the example's values take more than %d MiB",
                    PACKED_ROW_BYTES_MAX >> 20);
    }
    TRY(ARRAY_RESERVE(packed, end, error));
    uint32_t length = (uint32_t)cell.text.length;
    packed->items[packed->count] = (char)cell.kind;
    memcpy(packed->items + packed->count + 1, &length, sizeof length);
    array_copy(packed->items, end - length, cell.text.bytes, length, 1);
    packed->count = end;
    return true;
}

bool packed_list_add(struct chars *packed, struct cell item, struct error *error)
{
    return item.text.length == 0 || packed_cell_add(packed, item, error);
}

void packed_list_end(struct chars *packed, size_t start)
{
    uint32_t length = (uint32_t)(packed->count - start - PACKED_CELL_HEAD_BYTES);
    packed->items[start] = CELL_LIST;
    memcpy(packed->items + start + 1, &length, sizeof length);
}
