#include "serving/server/http_elements.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "common/data/formats/cell.h"
#include "serving/server/http_outline.h"

/* ---- Arrays ---- */

struct cursor {
    const char *at;
    const char *end;
};

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

/* Passes over white space, and then over `byte` if that is next. */
static bool take(struct cursor *cursor, char byte)
{
    while (cursor->at < cursor->end && is_space(*cursor->at)) {
        cursor->at++;
    }
    bool found = cursor->at < cursor->end && *cursor->at == byte;
    cursor->at += found;
    return found;
}

/* A string with its quotes, or else whatever comes before the next delimiter. */
static struct span take_scalar(struct cursor *cursor)
{
    if (take(cursor, '"')) {
        const char *quote = cursor->at - 1;
        cursor->at = outline_skip_string(quote, cursor->end);
        return (struct span){quote, (size_t)(cursor->at - quote)};
    }
    const char *start = cursor->at;
    while (cursor->at < cursor->end && *cursor->at != ',' && *cursor->at != ']' &&
           !is_space(*cursor->at)) {
        cursor->at++;
    }
    return (struct span){start, (size_t)(cursor->at - start)};
}

static bool take_closing(struct cursor *cursor, struct error *error)
{
    if (!take(cursor, ']')) {
        return FAIL(error, STATUS_INVALID, "a comma or ] should come before %s",
                    span_quote((struct span){cursor->at, (size_t)(cursor->end - cursor->at)}).text);
    }
    return true;
}

bool elements_read_shape(struct span array, struct input_tensor *tensor, struct error *error)
{
    struct cursor cursor = {array.bytes + 1, array.bytes + array.length};
    tensor->dimensions = 0;
    if (take(&cursor, ']')) {
        return true;
    }
    do {
        struct span text = take_scalar(&cursor);
        uint64_t size;
        if (!span_to_unsigned(text, &size) || size > INT64_MAX) {
            return FAIL(error, STATUS_INVALID, "its shape has %s, which is not a size",
                        span_quote(text).text);
        }
        if (tensor->dimensions < TENSOR_DIMENSIONS_MAX) {
            tensor->shape[tensor->dimensions] = (int64_t)size;
        }
        tensor->dimensions++;
    } while (take(&cursor, ','));
    return take_closing(&cursor, error);
}

/* ---- Elements ---- */

struct writer {
    enum tensor_type type; /* that the client declared */
    bool writes_text;      /* the elements go out as BYTES */
    struct chars *contents;
    size_t count;
};

static bool is_float(enum tensor_type type)
{
    return type == TENSOR_FP32 || type == TENSOR_FP64;
}

static bool put(struct writer *writer, const void *bytes, size_t length, struct error *error)
{
    if (writer->contents->count + length > REQUEST_BYTES_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "in binary form, the tensors take more than %d MiB",
                    REQUEST_BYTES_MAX >> 20);
    }
    return ARRAY_APPEND(writer->contents, bytes, length, error);
}

static bool put_text(struct writer *writer, struct span text, struct error *error)
{
    uint32_t length = (uint32_t)text.length;
    TRY(put(writer, &length, sizeof length, error));
    return put(writer, text.bytes, text.length, error);
}

static bool fail_for_type(const struct writer *writer, struct span text, struct error *error)
{
    bool is_string = text.length >= 2 && text.bytes[0] == '"';
    struct span shown = is_string ? (struct span){text.bytes + 1, text.length - 2} : text;
    return FAIL(error, STATUS_INVALID, "element %zu, %s%s, is not %s", writer->count,
                is_string ? "the string " : "", span_quote(shown).text,
                writer->type == TENSOR_BYTES ? "a string or a whole number"
                                             : TENSOR_TYPE_FACTS[writer->type].name);
}

static bool put_string(struct writer *writer, struct span text, struct error *error)
{
    if (text.length < 2) {
        return fail_for_type(writer, text, error);
    }
    if (!memchr(text.bytes, '\\', text.length)) {
        return put_text(writer, (struct span){text.bytes + 1, text.length - 2}, error);
    }
    json_error_t cause;
    json_t *string = json_loadb(text.bytes, text.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &cause);
    if (!string) {
        return FAIL(error, STATUS_INVALID, "element %zu: %s", writer->count, cause.text);
    }
    bool ok = put_text(writer, (struct span){json_string_value(string), json_string_length(string)},
                       error);
    json_decref(string);
    return ok;
}

/* NaN is not JSON, but Python's encoders write it for the gaps in a column of any type. */
static bool is_missing(struct span text)
{
    return span_equals(text, "null") || span_equals(text, "NaN");
}

static bool may_have_missing(struct span array)
{
    return memmem(array.bytes, array.length, "null", 4) ||
           memmem(array.bytes, array.length, "NaN", 3);
}

static bool put_float(struct writer *writer, struct span text, struct error *error)
{
    double value = NAN;
    double largest = writer->type == TENSOR_FP32 ? FLT_MAX : DBL_MAX;
    if (!is_missing(text) && (!span_to_double(text, &value) || fabs(value) > largest)) {
        return fail_for_type(writer, text, error);
    }
    if (writer->type == TENSOR_FP32) {
        float narrow = (float)value;
        return put(writer, &narrow, sizeof narrow, error);
    }
    return put(writer, &value, sizeof value, error);
}

/* *bits gets its two's complement. False if the type cannot hold it; BYTES holds any as text. */
static bool parse_integer(struct span text, enum tensor_type type, uint64_t *bits)
{
    if (type == TENSOR_BOOL) {
        *bits = span_equals(text, "true");
        return *bits || span_equals(text, "false");
    }
    bool is_negative = text.length > 0 && text.bytes[0] == '-';
    uint64_t magnitude;
    TRY(span_to_unsigned((struct span){text.bytes + is_negative, text.length - is_negative},
                         &magnitude));
    *bits = is_negative ? 0 - magnitude : magnitude;
    if (type == TENSOR_BYTES) {
        return true;
    }
    uint64_t largest = UINT64_MAX >> (64 - 8 * TENSOR_TYPE_FACTS[type].bytes);
    if (type >= TENSOR_INT8 && type <= TENSOR_INT64) {
        return magnitude <= largest / 2 + is_negative;
    }
    return magnitude <= (is_negative ? 0 : largest);
}

static bool put_element(struct writer *writer, struct span text, struct error *error)
{
    if (is_float(writer->type)) {
        return put_float(writer, text, error);
    }
    if (writer->writes_text && is_missing(text)) {
        return put_text(writer, span_of(""), error);
    }
    if (writer->type == TENSOR_BYTES && text.length > 0 && text.bytes[0] == '"') {
        return put_string(writer, text, error);
    }
    struct span whole = cell_without_zero_fraction(text, '.');
    uint64_t bits;
    if (!parse_integer(whole, writer->type, &bits)) {
        return fail_for_type(writer, text, error);
    }
    return writer->writes_text ? put_text(writer, whole, error)
                               : put(writer, &bits, TENSOR_TYPE_FACTS[writer->type].bytes, error);
}

/* Starts after the array's opening bracket. */
static bool put_row(struct writer *writer, struct cursor *cursor, struct error *error)
{
    if (take(cursor, ']')) {
        return true;
    }
    do {
        TRY(put_element(writer, take_scalar(cursor), error));
        writer->count++;
    } while (take(cursor, ','));
    return take_closing(cursor, error);
}

static bool put_rows(struct writer *writer, struct cursor *cursor, uint64_t width,
                     struct error *error)
{
    size_t row = 0;
    do {
        size_t before = writer->count;
        if (!take(cursor, '[')) {
            return FAIL(error, STATUS_INVALID, "row %zu of its data is not an array", row);
        }
        TRY(put_row(writer, cursor, error));
        size_t length = writer->count - before;
        if (length != width) {
            return FAIL(error, STATUS_INVALID,
                        "row %zu of its data has %zu element%s, and its shape says %ju", row,
                        length, text_plural(length), (uintmax_t)width);
        }
        row++;
    } while (take(cursor, ','));
    return take_closing(cursor, error);
}

bool elements_read_data(struct span array, struct input_tensor *tensor, struct chars *contents,
                        struct error *error)
{
    if (tensor->dimensions == 0 || tensor->dimensions > TENSOR_DIMENSIONS_MAX) {
        return true; /* inference_run() says what is wrong with the shape */
    }
    struct writer writer = {tensor->type == TENSOR_FP16 ? TENSOR_FP32 : tensor->type,
                            .contents = contents};
    writer.writes_text =
        writer.type == TENSOR_BYTES || (!is_float(writer.type) && may_have_missing(array));
    tensor->type = writer.writes_text ? TENSOR_BYTES : writer.type;

    uint64_t width = tensor->dimensions == 2 ? (uint64_t)tensor->shape[1] : 1;
    struct cursor cursor = {array.bytes + 1, array.bytes + array.length};
    struct cursor ahead = cursor;
    TRY(take(&ahead, '[') ? put_rows(&writer, &cursor, width, error)
                          : put_row(&writer, &cursor, error));
    uint64_t expected;
    if (!__builtin_mul_overflow((uint64_t)tensor->shape[0], width, &expected) &&
        writer.count != expected) {
        return FAIL(error, STATUS_INVALID, "its data has %zu element%s, and its shape says %ju",
                    writer.count, text_plural(writer.count), (uintmax_t)expected);
    }
    return true;
}
