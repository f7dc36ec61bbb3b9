#include "common/options/value.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/base/address.h"
#include "common/settings/separator.h"

bool value_to_switch(struct span text, bool *value)
{
    static const char *const WORDS[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
        if (span_is(text, WORDS[i])) {
            *value = i % 2;
            return true;
        }
    }
    return false;
}

/* Also takes 1e6 and 512.0, while a double holds them exactly. */
static bool to_whole(struct span text, uint64_t *value)
{
    double number;
    if (span_to_unsigned(text, value)) {
        return true;
    }
    if (!span_to_double(text, &number) || number < 0 || number > 0x1p53 ||
        number != floor(number)) {
        return false;
    }
    /* Where "1.000" is not one, it is a thousand. */
    const char *point = memchr(text.bytes, '.', text.length);
    *value = (uint64_t)number;
    return !point || text.bytes + text.length - point != 4 || memcmp(point, ".000", 4) != 0;
}

static bool parse_integer(const struct option *option, struct span text, uint64_t *value,
                          struct error *error)
{
    if (!to_whole(text, value) || *value < (uint64_t)option->min ||
        *value > (uint64_t)option->max) {
        return FAIL(error, STATUS_INVALID, "%s is not a whole number from %.0f to %.0f",
                    span_quote(text).text, option->min, option->max);
    }
    return true;
}

static bool parse_number(const struct option *option, struct span text, double *value,
                         struct error *error)
{
    if (!span_to_double(text, value) || *value < option->min || *value > option->max) {
        return FAIL(error, STATUS_INVALID, "%s is not a number from %g to %g%s",
                    span_quote(text).text, option->min, option->max,
                    memchr(text.bytes, ',', text.length) ? " (write a decimal point)" : "");
    }
    return true;
}

/* 512M, 512MB and 512MiB are the same. */
static bool parse_bytes(const struct option *option, struct span text, uint64_t *value,
                        struct error *error)
{
    static const char UNITS[] = "KMGT";
    struct span number = text;
    for (const char *suffix = "bi"; *suffix && number.length > 0; suffix++) {
        number.length -= tolower((unsigned char)number.bytes[number.length - 1]) == *suffix;
    }
    const char *unit = number.length
                           ? strchr(UNITS, toupper((unsigned char)number.bytes[number.length - 1]))
                           : NULL;
    double bytes = 0;
    bool ok = span_to_double(span_trim((struct span){number.bytes, number.length - (unit != NULL)}),
                             &bytes);
    bytes = ldexp(bytes, unit ? 10 * (int)(unit - UNITS + 1) : 0);
    if (!ok || bytes < option->min || bytes > option->max) {
        return FAIL(error, STATUS_INVALID, "%s is not a size from %.0fK to %.0fG, such as 512M",
                    span_quote(text).text, option->min / 0x1p10, option->max / 0x1p30);
    }
    *value = (uint64_t)bytes;
    return true;
}

static bool parse_choice(const struct option *option, struct span text, void *field,
                         struct error *error)
{
    for (int i = 0; option->choices[i]; i++) {
        if (!span_is(text, option->choices[i])) {
            continue;
        }
        if (option->type == OPTION_ENUM) {
            *(int *)field = i;
        } else {
            *(const char **)field = option->choices[i];
        }
        return true;
    }
    return FAIL(error, STATUS_INVALID, "%s is not one of %s", span_quote(text).text,
                value_choices(option).text);
}

static bool add_width(const struct option *option, struct span item, struct indexes *widths,
                      struct error *error)
{
    uint64_t width;
    if (widths->count == HIDDEN_LAYERS_MAX) {
        return FAIL(error, STATUS_INVALID, "the limit is %d layers", HIDDEN_LAYERS_MAX);
    }
    TRY(parse_integer(option, item, &width, error));
    return ARRAY_PUSH(widths, (uint32_t)width, error);
}

static bool add_address(struct span item, struct strings *list, struct error *error)
{
    struct address address;
    if (list->count == SERVERS_MAX) {
        return FAIL(error, STATUS_INVALID, "the limit is %d addresses", SERVERS_MAX);
    }
    for (size_t i = 0; i < list->count; i++) {
        if (span_is(item, list->items[i])) {
            return FAIL(error, STATUS_INVALID, "%s is listed twice", list->items[i]);
        }
    }
    TRY(address_parse(item, &address, error));
    return strings_add(list, item.bytes, item.length, error);
}

/* Paths are split only where flags were joined, since a comma may be part of a file's name. */
static bool parse_list(const struct option *option, struct span text, void *field,
                       struct error *error)
{
    bool paths = option->type == OPTION_PATHS;
    for (struct span item; span_split(&text, paths ? '\n' : ',', &item);) {
        if (span_trim(item).length == 0) {
            continue;
        }
        if (paths) {
            TRY(strings_add(field, item.bytes, item.length, error));
        } else if (option->type == OPTION_WIDTHS) {
            TRY(add_width(option, span_trim(item), field, error));
        } else {
            TRY(add_address(span_trim(item), field, error));
        }
    }
    return true;
}

bool value_parse(const struct option *option, const char *text, struct job *job,
                 struct error *error)
{
    void *field = (char *)job + option->offset;
    if (!text) {
        if (option->type == OPTION_INTEGER || option->type == OPTION_BYTES) {
            *(uint64_t *)field = UNSET;
        }
        return true;
    }
    struct span trimmed = span_trim(span_of(text));
    struct address address;
    switch (option->type) {
    case OPTION_SWITCH:
        if (!value_to_switch(trimmed, field)) {
            return FAIL(error, STATUS_INVALID, "%s is neither true nor false",
                        span_quote(trimmed).text);
        }
        return true;
    case OPTION_INTEGER:
        return parse_integer(option, trimmed, field, error);
    case OPTION_BYTES:
        return parse_bytes(option, trimmed, field, error);
    case OPTION_NUMBER:
        return parse_number(option, trimmed, field, error);
    case OPTION_NAME:
    case OPTION_ENUM:
        if (option->takes_path && model_name_is_path(text)) {
            *(const char **)field = text;
            return true;
        }
        return parse_choice(option, trimmed, field, error);
    case OPTION_CHARACTER:
        *(const char **)field = text;
        return separator_parse(text, &(struct separator){""}, error);
    case OPTION_TEXT:
    case OPTION_ADDRESS:
        *(const char **)field = text;
        return option->type == OPTION_TEXT || address_parse(span_of(text), &address, error);
    default:
        return parse_list(option, span_of(text), field, error);
    }
}

void value_close(const struct option *option, struct job *job)
{
    void *field = (char *)job + option->offset;
    if (option->type == OPTION_ADDRESSES || option->type == OPTION_PATHS) {
        strings_close(field);
    } else if (option->type == OPTION_WIDTHS) {
        free(((struct indexes *)field)->items);
        *(struct indexes *)field = (struct indexes){0};
    }
}

struct value_text value_format(const struct option *option, const struct job *job)
{
    const void *field = (const char *)job + option->offset;
    struct value_text out = {""};
    const char *word = NULL;
    switch (option->type) {
    case OPTION_SWITCH:
        word = *(const bool *)field ? "true" : "false";
        break;
    case OPTION_INTEGER:
    case OPTION_BYTES:
        if (*(const uint64_t *)field != UNSET) {
            text_format(out.text, sizeof out.text, "%" PRIu64, *(const uint64_t *)field);
        }
        break;
    case OPTION_NUMBER:
        if (*(const double *)field != 0 || option->fallback ||
            strcmp(option->derived, "none") != 0) {
            text_format_shortest(out.text, sizeof out.text, *(const double *)field);
        }
        break;
    case OPTION_ENUM:
        word = option->choices[*(const int *)field];
        break;
    case OPTION_WIDTHS: {
        const struct indexes *widths = field;
        for (size_t i = 0; i < widths->count; i++) {
            text_append(out.text, sizeof out.text, "%s%u", i ? "," : "", widths->items[i]);
        }
        break;
    }
    case OPTION_ADDRESSES:
    case OPTION_PATHS:
        break;
    default:
        word = *(const char *const *)field;
    }
    if (word) {
        text_format(out.text, sizeof out.text, "%s", word);
    }
    return out;
}

struct value_text value_choices(const struct option *option)
{
    struct value_text out = {""};
    for (size_t i = 0; option->choices[i]; i++) {
        text_append(out.text, sizeof out.text, "%s%s", i ? "|" : "", option->choices[i]);
    }
    return out;
}
