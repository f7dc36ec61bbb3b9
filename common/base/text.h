/* Small tools for text that users wrote. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/base/error.h"

/* A borrowed run of bytes with no terminator. */
struct span {
    const char *bytes;
    size_t length;
};

struct span span_of(const char *string);

/* Without the white space, no-break spaces included, at either end. */
struct span span_trim(struct span text);

/* Compares without regard to ASCII case. */
bool span_is(struct span text, const char *word);

size_t span_count(struct span text, char byte);

/* Takes the text up to the next separator off *rest. False once nothing is left. */
bool span_split(struct span *rest, char separator, struct span *item);

/* Likewise the next word between spaces and tabs. */
bool span_next_word(struct span *rest, struct span *word);

/* Reads decimal digits and nothing else. */
bool span_to_unsigned(struct span text, uint64_t *value);

/* Reads a number in decimal notation. Overflow gives an infinity; "nan" and "inf" are refused. */
bool span_to_double(struct span text, double *value);

/* The start of some text in double quotes, for a message: `span_quote(cell).text`. */
struct quoted {
    char text[96];
};
struct quoted span_quote(struct span text);

/* Formats onto the end of a string, and cuts what does not fit. */
void text_append(char *string, size_t capacity, const char *format, ...) PRINTF_LIKE(3, 4);

/* Formats into a buffer, and cuts what does not fit. */
void text_format(char *string, size_t capacity, const char *format, ...) PRINTF_LIKE(3, 4);

/* With the fewest digits that read back as the same number. */
void text_format_shortest(char *string, size_t capacity, double number);

/* Writes a whole number in decimal so that it ends at `end`, and returns it. */
enum {
    INTEGER_BYTES = sizeof "-18446744073709551615"
};
static inline struct span text_put_integer(char *end, uint64_t magnitude, bool is_negative)
{
    char *first = end;
    do {
        *--first = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude > 0);
    if (is_negative) {
        *--first = '-';
    }
    return (struct span){first, (size_t)(end - first)};
}

/* Writes what printf's "%.9g" would, and is much faster for a usual probability. `to` has room for
 * NINE_DIGITS_BYTES. Returns the text's end, where there may be no terminator. */
enum {
    NINE_DIGITS_BYTES = sizeof "-1.23456789e-308"
};
char *text_put_nine_digits(char *to, double value);

/* Replaces control characters and broken UTF-8 with '?', so that text cannot drive a terminal,
 * forge a log line or spoil a protobuf string. */
void text_make_printable(char *string);

bool span_is_ascii(struct span text);

/* The number of single-character edits between the first 63 bytes of two names. */
size_t text_distance(const char *a, const char *b);

/* "" for one, "s" otherwise. */
const char *text_plural(uint64_t count);
