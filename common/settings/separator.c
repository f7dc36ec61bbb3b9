#include "common/settings/separator.h"

#include <string.h>
#include <utf8proc.h>

#include "common/base/array.h"
#include "common/base/text.h"

/* '\0' if the text is no name or escape. Hive's documents write \001. */
static char find_named(const char *text)
{
    static const char *const NAMES[][2] = {{"tab", "\t"},      {"\\t", "\t"}, {"comma", ","},
                                           {"semicolon", ";"}, {"bar", "|"},  {"space", " "}};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++) {
        if (span_is(span_trim(span_of(text)), NAMES[i][0])) {
            return NAMES[i][1][0];
        }
    }
    if (strlen(text) != 4 || text[0] != '\\') {
        return '\0';
    }
    bool is_hexadecimal = text[1] == 'x';
    char *end;
    long code = strtol(text + 1 + is_hexadecimal, &end, is_hexadecimal ? 16 : 8);
    return (char)(!*end && code > 0 && code < 0x80 ? code : 0);
}

bool separator_parse(const char *text, struct separator *separator, struct error *error)
{
    *separator = (struct separator){{find_named(text)}};
    utf8proc_int32_t code;
    if (!*separator->text &&
        utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &code) == (ssize_t)strlen(text)) {
        text_format(separator->text, sizeof separator->text, "%s", text);
    }
    bool is_valid = *separator->text ? !strchr("\r\n\"", *separator->text)
                                     : span_is(span_trim(span_of(text)), "auto");
    if (!is_valid) {
        return FAIL(error, STATUS_INVALID,
                    "%s is not one of auto|tab|comma|semicolon|bar|space, an escape such as \\x01, "
                    "or one character other than a quote or a line break",
                    span_quote(span_of(text)).text);
    }
    return true;
}

bool list_separator_parse(const char *text, char *separator, size_t capacity)
{
    const char named[] = {find_named(text), '\0'};
    text = *named ? named : text;
    TRY(strlen(text) < capacity);
    text_format(separator, capacity, "%s", text);
    return true;
}

struct separator separator_escape(const char *separator)
{
    struct separator escaped;
    unsigned char first = (unsigned char)*separator;
    if (first <= ' ' || first == 0x7f) {
        text_format(escaped.text, sizeof escaped.text, first == '\t' ? "tab" : "\\x%02x", first);
    } else {
        text_format(escaped.text, sizeof escaped.text, "%s", separator);
    }
    return escaped;
}
