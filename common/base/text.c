#include "common/base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/base/array.h"

static const char NO_BREAK_SPACE[2] = {'\xc2', '\xa0'};

struct span span_of(const char *string)
{
    return (struct span){string, strlen(string)};
}

struct span span_trim(struct span text)
{
    const char *start = text.bytes;
    const char *end = start + text.length;
    while (start < end) {
        if (isspace((unsigned char)*start)) {
            start++;
        } else if (isspace((unsigned char)end[-1])) {
            end--;
        } else if (end - start >= 2 && memcmp(start, NO_BREAK_SPACE, 2) == 0) {
            start += 2;
        } else if (end - start >= 2 && memcmp(end - 2, NO_BREAK_SPACE, 2) == 0) {
            end -= 2;
        } else {
            break;
        }
    }
    return (struct span){start, (size_t)(end - start)};
}

bool span_is(struct span text, const char *word)
{
    return text.length == strlen(word) && strncasecmp(text.bytes, word, text.length) == 0;
}

size_t span_count(struct span text, char byte)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++) {
        count += text.bytes[i] == byte;
    }
    return count;
}

bool span_split(struct span *rest, char separator, struct span *item)
{
    TRY(rest->bytes);
    const char *end = memchr(rest->bytes, separator, rest->length);
    *item = (struct span){rest->bytes, end ? (size_t)(end - rest->bytes) : rest->length};
    *rest = end ? (struct span){end + 1, rest->length - item->length - 1} : (struct span){0};
    return true;
}

bool span_next_word(struct span *rest, struct span *word)
{
    size_t begin = 0;
    while (begin < rest->length && (rest->bytes[begin] == ' ' || rest->bytes[begin] == '\t')) {
        begin++;
    }
    size_t end = begin;
    while (end < rest->length && rest->bytes[end] != ' ' && rest->bytes[end] != '\t') {
        end++;
    }
    if (begin == end) {
        return false;
    }
    *word = (struct span){rest->bytes + begin, end - begin};
    *rest = (struct span){rest->bytes + end, rest->length - end};
    return true;
}

bool span_to_unsigned(struct span text, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < text.length; i++) {
        unsigned digit = (unsigned)(text.bytes[i] - '0');
        if (digit > 9 || __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, digit, value)) {
            return false;
        }
    }
    return text.length > 0;
}

/* Up to 15 digits and a power of ten are exact as doubles, so one division rounds as strtod() does.
 */
static bool read_short_decimal(struct span text, double *value)
{
    static const double POWERS[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    bool negative = text.length > 0 && text.bytes[0] == '-';
    TRY(text.length > negative && text.length - negative < COUNT_OF(POWERS));
    int64_t digits = 0;
    size_t decimals = 0;
    for (size_t at = negative; at < text.length; at++) {
        int digit = text.bytes[at] - '0';
        if (digit >= 0 && digit <= 9) {
            digits = digits * 10 + digit;
        } else {
            TRY(text.bytes[at] == '.' && decimals == 0 && at + 1 < text.length);
            decimals = text.length - at - 1;
        }
    }
    double magnitude = decimals ? (double)digits / POWERS[decimals] : (double)digits;
    *value = negative ? -magnitude : magnitude;
    return true;
}

bool span_to_double(struct span text, double *value)
{
    if (read_short_decimal(text, value)) {
        return true;
    }
    char copy[128];
    if (text.length == 0 || text.length >= sizeof copy) {
        return false;
    }
    memcpy(copy, text.bytes, text.length);
    copy[text.length] = '\0';
    char *end;
    *value = strtod(copy, &end);
    return end == copy + text.length && strspn(copy, "0123456789+-.eE") == text.length;
}

struct quoted span_quote(struct span text)
{
    enum {
        SHOWN_BYTES = 64
    };
    char shown[SHOWN_BYTES + 1] = "";
    for (size_t i = 0; i < MIN(text.length, SHOWN_BYTES); i++) {
        shown[i] = (char)(text.bytes[i] ? text.bytes[i] : '?');
    }
    struct quoted quoted;
    text_format(quoted.text, sizeof quoted.text, "\"%s%s\"", shown,
                text.length > SHOWN_BYTES ? "..." : "");
    return quoted;
}

void text_append(char *string, size_t capacity, const char *format, ...)
{
    size_t used = strlen(string);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(string + used, capacity - used, format, arguments);
    va_end(arguments);
}

void text_format(char *string, size_t capacity, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(string, capacity, format, arguments);
    va_end(arguments);
}

/* The length of the printable UTF-8 character at `at`, or 0 if there is none. */
static size_t printable_length(const unsigned char *at)
{
    static const uint32_t SMALLEST[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    if (*at < 0xc0 || *at >= 0xf8) {
        return *at >= ' ' && *at < 0x7f;
    }
    size_t length = 2U + (*at >= 0xe0) + (*at >= 0xf0);
    uint32_t code = *at & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (at[i] & 0x3fU);
    }
    bool surrogate = code >= 0xd800 && code < 0xe000;
    return code >= SMALLEST[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

/* The value is a 53-bit integer over a power of two, so 128 bits hold its product with a power of
 * ten exactly. Outside the bounds, printf gives an exponent or may round up to 1. */
char *text_put_nine_digits(char *to, double value)
{
    __extension__ typedef unsigned __int128 wide;
    if (!(value >= 1e-4 && value < 0.999999999)) {
        return to + snprintf(to, NINE_DIGITS_BYTES, "%.9g", value);
    }
    int exponent;
    wide scaled = (wide)(uint64_t)(frexp(value, &exponent) * 0x1p53) * 1000000000;
    int shift = 53 - exponent;
    size_t places = 9;
    for (; scaled >> shift < 100000000; places++) {
        scaled *= 10;
    }
    wide odd = scaled >> shift & 1; /* a tie goes to the even neighbour */
    uint32_t digits = (uint32_t)((scaled + ((wide)1 << (shift - 1)) - 1 + odd) >> shift);
    for (; digits % 10 == 0; digits /= 10) {
        places--;
    }
    char *fraction = stpcpy(to, "0.");
    for (size_t i = places; i > 0; i--, digits /= 10) {
        fraction[i - 1] = (char)('0' + digits % 10);
    }
    return fraction + places;
}

void text_make_printable(char *string)
{
    while (*string) {
        size_t length = printable_length((const unsigned char *)string);
        if (length == 0) {
            *string++ = '?';
        }
        string += length;
    }
}

bool span_is_ascii(struct span text)
{
    unsigned char all = 0;
    for (size_t i = 0; i < text.length; i++) {
        all |= (unsigned char)text.bytes[i];
    }
    return all < 0x80;
}

size_t text_distance(const char *a, const char *b)
{
    enum {
        LENGTH_MAX = 63
    };
    size_t a_length = strnlen(a, LENGTH_MAX);
    size_t b_length = strnlen(b, LENGTH_MAX);
    size_t row[LENGTH_MAX + 1];
    for (size_t j = 0; j <= LENGTH_MAX; j++) {
        row[j] = j;
    }
    for (size_t i = 1; i <= a_length; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            size_t replace = diagonal + (a[i - 1] != b[j - 1]);
            size_t insert_or_delete = MIN(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = MIN(replace, insert_or_delete);
        }
    }
    return row[b_length];
}

const char *text_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

void text_format_shortest(char *string, size_t capacity, double number)
{
    for (int digits = 15; digits <= 17; digits++) {
        text_format(string, capacity, "%.*g", digits, number);
        if (strtod(string, NULL) == number) {
            return;
        }
    }
}
