#include "common/data/formats/arrow_column.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>

__extension__ typedef __int128 int128;

enum {
    DAY_SECONDS = 86400,
    UUID_BYTES = 16,
    HEXADECIMAL_BYTES_MAX = 32,
    DECIMAL_SCALE_MAX = 38,
};

/* By the start of the format's string. A date in milliseconds has a scale of 3. */
static const struct {
    const char *format;
    struct arrow_type type;
} TYPES[] = {
    {"n", {.kind = ARROW_NULL}},
    {"b", {.kind = ARROW_BOOLEAN}},
    {"c", {ARROW_SIGNED, .width = 1}},
    {"s", {ARROW_SIGNED, .width = 2}},
    {"i", {ARROW_SIGNED, .width = 4}},
    {"l", {ARROW_SIGNED, .width = 8}},
    {"C", {ARROW_UNSIGNED, .width = 1}},
    {"S", {ARROW_UNSIGNED, .width = 2}},
    {"I", {ARROW_UNSIGNED, .width = 4}},
    {"L", {ARROW_UNSIGNED, .width = 8}},
    {"e", {ARROW_REAL, .width = 2}},
    {"f", {ARROW_REAL, .width = 4}},
    {"g", {ARROW_REAL, .width = 8}},
    {"u", {ARROW_TEXT, .width = 4}},
    {"z", {ARROW_TEXT, .width = 4}},
    {"U", {ARROW_TEXT, .width = 8}},
    {"Z", {ARROW_TEXT, .width = 8}},
    {"vu", {.kind = ARROW_TEXT_VIEW}},
    {"vz", {.kind = ARROW_TEXT_VIEW}},
    {"w:", {.kind = ARROW_FIXED_BYTES}},
    {"d:", {ARROW_DECIMAL, .width = 16}},
    {"tdD", {ARROW_DATE, .width = 4}},
    {"tdm", {ARROW_DATE, .width = 8, .scale = 3}},
    {"tts", {ARROW_TIME, .width = 4}},
    {"ttm", {ARROW_TIME, .width = 4, .scale = 3}},
    {"ttu", {ARROW_TIME, .width = 8, .scale = 6}},
    {"ttn", {ARROW_TIME, .width = 8, .scale = 9}},
    {"tss:", {ARROW_TIMESTAMP, .width = 8}},
    {"tsm:", {ARROW_TIMESTAMP, .width = 8, .scale = 3}},
    {"tsu:", {ARROW_TIMESTAMP, .width = 8, .scale = 6}},
    {"tsn:", {ARROW_TIMESTAMP, .width = 8, .scale = 9}},
    {"tD", {ARROW_SIGNED, .width = 8}}, /* a duration, in its own unit */
};

/* `parameters` are "PRECISION,SCALE" and maybe ",BITS". */
static bool take_decimal_parameters(struct arrow_type *type, const char *parameters)
{
    char *end = strchr(parameters, ',');
    TRY(end);
    long scale = strtol(end + 1, &end, 10);
    type->scale = (int)scale;
    type->width = *end == ',' ? (int)strtol(end + 1, NULL, 10) / 8 : type->width;
    return scale >= 0 && scale <= DECIMAL_SCALE_MAX;
}

static bool find_type(struct arrow_type *type, const char *format)
{
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        size_t length = strlen(TYPES[i].format);
        if (strncmp(format, TYPES[i].format, length) == 0) {
            *type = TYPES[i].type;
            type->has_zone = type->kind == ARROW_TIMESTAMP && format[length];
            if (type->kind == ARROW_FIXED_BYTES) {
                type->width = (int)strtol(format + length, NULL, 10);
            }
            return type->kind != ARROW_DECIMAL || take_decimal_parameters(type, format + length);
        }
    }
    return false;
}

static bool read_type(struct arrow_type *type, const struct ArrowSchema *schema)
{
    struct arrow_type index = {0};
    TRY(!schema->dictionary ||
        (find_type(&index, schema->format) && !schema->dictionary->dictionary));
    TRY(find_type(type, (schema->dictionary ? schema->dictionary : schema)->format));
    type->index_width = index.width;
    type->has_signed_indexes = index.kind == ARROW_SIGNED;
    return true;
}

static const char *describe(const char *format)
{
    static const char *const WORDS[][2] = {{"+m", "maps"},      {"+s", "structs"},
                                           {"+l", "lists"},     {"+L", "lists"},
                                           {"+w", "lists"},     {"+u", "unions"},
                                           {"ti", "intervals"}, {"d:", "decimals of such a scale"}};
    for (size_t i = 0; i < COUNT_OF(WORDS); i++) {
        if (strncmp(format, WORDS[i][0], 2) == 0) {
            return WORDS[i][1];
        }
    }
    return "values of an unknown type";
}

bool arrow_column_init(struct arrow_column *column, const struct ArrowSchema *schema,
                       struct error *error)
{
    const char *format = schema->format;
    *column = (struct arrow_column){.is_list = format[0] == '+' && strchr("lLw", format[1])};
    if (column->is_list && format[1] == 'w') {
        column->list_length = strtol(format + strlen("+w:"), NULL, 10);
    } else if (column->is_list) {
        column->offset_width = format[1] == 'l' ? 4 : 8;
    }
    const struct ArrowSchema *value = column->is_list ? schema->children[0] : schema;
    if (!read_type(&column->value, value)) {
        return FAIL(error, STATUS_INVALID, "it holds %s%s, which cannot be a feature",
                    column->is_list ? "lists of " : "", describe(value->format));
    }
    return true;
}

static bool fail_damaged(struct error *error)
{
    return FAIL(error, STATUS_REFUSED, "its values are damaged");
}

static uint64_t unsigned_at(const struct ArrowArray *array, int width, int64_t i)
{
    return (uint64_t)arrow_integer(array, width, i) & UINT64_MAX >> (64 - 8 * width);
}

static struct cell real_at(const struct ArrowArray *array, int width, int64_t i,
                           struct value_buffer *buffer)
{
    if (width == sizeof(double)) {
        return cell_of_real(((const double *)array->buffers[1])[array->offset + i], buffer);
    }
    return width == sizeof(float)
               ? cell_of_float(((const float *)array->buffers[1])[array->offset + i], buffer)
               : cell_of_half((uint16_t)unsigned_at(array, width, i), buffer);
}

/* Sixteen bytes are written as a UUID, and other short runs in hexadecimal. */
static struct span spell_bytes(struct span bytes, struct value_buffer *buffer)
{
    if (bytes.length > HEXADECIMAL_BYTES_MAX) {
        return bytes;
    }
    char *end = buffer->bytes;
    for (size_t i = 0; i < bytes.length; i++) {
        if (bytes.length == UUID_BYTES && i >= 4 && i <= 10 && i % 2 == 0) {
            *end++ = '-';
        }
        *end++ = "0123456789abcdef"[(unsigned char)bytes.bytes[i] >> 4];
        *end++ = "0123456789abcdef"[bytes.bytes[i] & 15];
    }
    return (struct span){buffer->bytes, (size_t)(end - buffer->bytes)};
}

static bool spell_decimal(const struct arrow_type *type, const struct ArrowArray *array, int64_t i,
                          struct value_buffer *buffer, struct span *text, struct error *error)
{
    int128 halves[2] = {0};
    if ((size_t)type->width < sizeof(int128)) {
        halves[0] = arrow_integer(array, type->width, i);
    } else {
        memcpy(halves, (const char *)array->buffers[1] + (array->offset + i) * type->width,
               MIN((size_t)type->width, sizeof halves));
    }
    bool is_negative = halves[0] < 0;
    if ((size_t)type->width > sizeof(int128) && halves[1] != -is_negative) {
        return FAIL(error, STATUS_INVALID, "the decimal has more than 38 digits");
    }
    char *end = buffer->bytes + sizeof buffer->bytes;
    char *first = end;
    for (int digits = 0; halves[0] != 0 || digits <= type->scale; digits++, halves[0] /= 10) {
        if (digits > 0 && digits == type->scale) {
            *--first = '.';
        }
        *--first = (char)('0' + abs((int)(halves[0] % 10)));
    }
    if (is_negative) {
        *--first = '-';
    }
    *text = (struct span){first, (size_t)(end - first)};
    return true;
}

/* As Python writes one, in UTC: "2026-12-01 09:30:00.250000+00:00". */
static bool spell_time(const struct arrow_type *type, int64_t count, struct value_buffer *buffer,
                       struct span *text, struct error *error)
{
    int64_t per_second = 1;
    for (int digit = 0; digit < type->scale; digit++) {
        per_second *= 10;
    }
    count *= type->kind == ARROW_DATE && type->scale == 0 ? DAY_SECONDS : 1;
    int64_t fraction = (count % per_second + per_second) % per_second;
    time_t seconds = count / per_second - (count % per_second < 0);
    struct tm time;
    if (!gmtime_r(&seconds, &time)) {
        return FAIL(error, STATUS_INVALID, "the time is beyond any calendar");
    }
    char *bytes = buffer->bytes;
    *bytes = '\0';
    if (type->kind != ARROW_TIME) {
        text_format(bytes, sizeof *buffer, "%04ld-%02d-%02d", time.tm_year + 1900L, time.tm_mon + 1,
                    time.tm_mday);
    }
    if (type->kind != ARROW_DATE) {
        text_append(bytes, sizeof *buffer, "%s%02d:%02d:%02d", *bytes ? " " : "", time.tm_hour,
                    time.tm_min, time.tm_sec);
    }
    int64_t nanoseconds = type->kind == ARROW_DATE ? 0 : fraction * (1000000000 / per_second);
    if (nanoseconds > 0) {
        bool is_fine = nanoseconds % 1000 != 0;
        text_append(bytes, sizeof *buffer, ".%0*" PRId64, is_fine ? 9 : 6,
                    is_fine ? nanoseconds : nanoseconds / 1000);
    }
    text_append(bytes, sizeof *buffer, "%s", type->has_zone ? "+00:00" : "");
    *text = span_of(bytes);
    return true;
}

static bool spell(const struct arrow_type *type, const struct ArrowArray *array, int64_t i,
                  struct value_buffer *buffer, struct span *text, struct error *error)
{
    const char *values = array->buffers[1];
    int64_t at = array->offset + i;
    switch (type->kind) {
    case ARROW_BOOLEAN:
        *text = span_of(values[at >> 3] >> (at & 7) & 1 ? "true" : "false");
        return true;
    case ARROW_SIGNED:
        *text = cell_of_integer(arrow_integer(array, type->width, i), buffer).text;
        return true;
    case ARROW_UNSIGNED:
        *text = text_put_integer(buffer->bytes + INTEGER_BYTES, unsigned_at(array, type->width, i),
                                 false);
        return true;
    case ARROW_TEXT: {
        int64_t first = arrow_integer(array, type->width, i);
        size_t length = (size_t)(arrow_integer(array, type->width, i + 1) - first);
        *text = (struct span){length > 0 ? (const char *)array->buffers[2] + first : "", length};
        return true;
    }
    case ARROW_TEXT_VIEW:
        *text = arrow_view_text(array, values + at * ARROW_VIEW_BYTES);
        return true;
    case ARROW_FIXED_BYTES:
        *text = spell_bytes((struct span){values + at * type->width, (size_t)type->width}, buffer);
        return true;
    case ARROW_DECIMAL:
        return spell_decimal(type, array, i, buffer, text, error);
    default:
        return spell_time(type, arrow_integer(array, type->width, i), buffer, text, error);
    }
}

bool arrow_value(const struct arrow_type *type, const struct ArrowArray *array, int64_t i,
                 struct value_buffer *buffer, struct cell *cell, struct error *error)
{
    if (type->index_width > 0 && arrow_is_valid(array, i)) {
        i = type->has_signed_indexes ? arrow_integer(array, type->index_width, i)
                                     : (int64_t)unsigned_at(array, type->index_width, i);
        array = array->dictionary;
        TRY((i >= 0 && i < array->length) || fail_damaged(error));
    }
    if (type->kind == ARROW_NULL || !arrow_is_valid(array, i)) {
        *cell = cell_of_real(NAN, buffer);
        return true;
    }
    if (type->kind == ARROW_REAL) {
        *cell = real_at(array, type->width, i, buffer);
        return true;
    }
    struct span text;
    TRY(spell(type, array, i, buffer, &text, error));
    *cell = cell_of_text(text);
    return true;
}

bool arrow_column_pack(const struct arrow_column *column, const struct ArrowArray *array, int64_t i,
                       struct chars *packed, struct error *error)
{
    struct value_buffer buffer;
    struct cell cell;
    if (!column->is_list) {
        TRY(arrow_value(&column->value, array, i, &buffer, &cell, error));
        return packed_cell_add(packed, cell, error);
    }
    size_t start = packed->count;
    TRY(packed_cell_add(packed, (struct cell){0}, error));
    if (!arrow_is_valid(array, i)) {
        return true;
    }
    int width = column->offset_width;
    int64_t first =
        width ? arrow_integer(array, width, i) : (array->offset + i) * column->list_length;
    int64_t end = width ? arrow_integer(array, width, i + 1) : first + column->list_length;
    TRY((first >= 0 && end <= array->children[0]->length) || fail_damaged(error));
    for (int64_t item = first; item < end; item++) {
        TRY(arrow_value(&column->value, array->children[0], item, &buffer, &cell, error));
        TRY(packed_list_add(packed, cell, error));
    }
    packed_list_end(packed, start);
    return true;
}
