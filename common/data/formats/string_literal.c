#include "common/data/formats/string_literal.h"

#include <ctype.h>
#include <utf8proc.h>

enum {
    HIGH_SURROGATES = 0xd800,
    LOW_SURROGATES = 0xdc00,
    SURROGATE_BITS = 10,
    PAIRS_START = 0x10000,
    CODE_POINT_MAX = 0x10ffff,
};

/* Takes \xHH, \uHHHH or \UHHHHHHHH off *rest, if it starts with one. */
static bool take_code(struct span *rest, uint32_t *code)
{
    TRY(rest->length >= 2 && rest->bytes[0] == '\\');
    char letter = rest->bytes[1];
    size_t count = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
    TRY(count > 0 && rest->length >= 2 + count);
    char digits[sizeof "HHHHHHHH"] = "";
    for (size_t i = 0; i < count; i++) {
        digits[i] = rest->bytes[2 + i];
        TRY(isxdigit((unsigned char)digits[i]));
    }
    *code = (uint32_t)strtoul(digits, NULL, 16);
    TRY(*code <= CODE_POINT_MAX);
    *rest = (struct span){rest->bytes + 2 + count, rest->length - 2 - count};
    return true;
}

/* JSON writes a character beyond U+FFFF as two surrogates. */
static bool take_character(struct span *rest, uint32_t *code)
{
    TRY(take_code(rest, code));
    struct span after = *rest;
    uint32_t low;
    if (*code >> SURROGATE_BITS == HIGH_SURROGATES >> SURROGATE_BITS && take_code(&after, &low) &&
        low >> SURROGATE_BITS == LOW_SURROGATES >> SURROGATE_BITS) {
        *code = PAIRS_START + ((*code - HIGH_SURROGATES) << SURROGATE_BITS) + low - LOW_SURROGATES;
        *rest = after;
    }
    return true;
}

/* In place, since no escape is shorter than what it stands for. Returns the new end. */
static char *undo_escapes(char *to, size_t length)
{
    static const char LETTERS[] = {'b', 'f', 'n', 'r', 't'};
    for (struct span rest = {to, length}; rest.length > 0;) {
        uint32_t code;
        if (take_character(&rest, &code)) {
            to += utf8proc_encode_char((utf8proc_int32_t)code, (utf8proc_uint8_t *)to);
            continue;
        }
        size_t skipped = rest.bytes[0] == '\\' && rest.length > 1;
        const char *letter = skipped ? memchr(LETTERS, rest.bytes[1], sizeof LETTERS) : NULL;
        *to++ = (char)(letter ? "\b\f\n\r\t"[letter - LETTERS] : rest.bytes[skipped]);
        rest = (struct span){rest.bytes + skipped + 1, rest.length - skipped - 1};
    }
    return to;
}

bool string_literal_decode(struct cell cell, struct chars *text, struct error *error)
{
    TRY(ARRAY_RESERVE(text, text->count + cell.text.length + 1, error));
    char *start = text->items + text->count;
    size_t length = 0;
    for (size_t i = 0; i < cell.text.length; i++) {
        i += cell.escape && cell.text.bytes[i] == cell.escape && i + 1 < cell.text.length;
        start[length++] = cell.text.bytes[i];
    }
    text->count = (size_t)(undo_escapes(start, length) - text->items);
    return true;
}
