#include "serving/server/tensor.h"

#include <inttypes.h>

const struct tensor_type_facts TENSOR_TYPE_FACTS[TENSOR_TYPES] = {
    [TENSOR_BOOL] = {"BOOL", 1},     [TENSOR_UINT8] = {"UINT8", 1},
    [TENSOR_UINT16] = {"UINT16", 2}, [TENSOR_UINT32] = {"UINT32", 4},
    [TENSOR_UINT64] = {"UINT64", 8}, [TENSOR_INT8] = {"INT8", 1},
    [TENSOR_INT16] = {"INT16", 2},   [TENSOR_INT32] = {"INT32", 4},
    [TENSOR_INT64] = {"INT64", 8},   [TENSOR_FP16] = {"FP16", 2},
    [TENSOR_FP32] = {"FP32", 4},     [TENSOR_FP64] = {"FP64", 8},
    [TENSOR_BYTES] = {"BYTES", 0},
};

bool tensor_type_parse(struct span tensor, struct span name, enum tensor_type *type,
                       struct error *error)
{
    for (*type = 0; *type < TENSOR_TYPES; ++*type) {
        if (span_equals(name, TENSOR_TYPE_FACTS[*type].name)) {
            return true;
        }
    }
    return FAIL(error, STATUS_INVALID,
                "input %s: the datatype %s is not BYTES, BOOL, INT8 to INT64, UINT8 to UINT64, or "
                "FP16 to FP64",
                span_quote(tensor).text, span_quote(name).text);
}

static bool check_texts(struct span contents, size_t elements, struct error *error)
{
    size_t at = 0;
    size_t found = 0;
    for (uint32_t length; at + sizeof length <= contents.length; found++) {
        memcpy(&length, contents.bytes + at, sizeof length);
        at += sizeof length + length;
    }
    if (at != contents.length) {
        return FAIL(error, STATUS_INVALID,
                    "its contents end within an element; each is a length of 4 bytes, and then "
                    "that many bytes");
    }
    if (found != elements) {
        return FAIL(error, STATUS_INVALID, "it has %zu element%s, but its shape says %zu", found,
                    text_plural(found), elements);
    }
    return true;
}

bool tensor_check(const struct input_tensor *tensor, struct error *error)
{
    if (tensor->dimensions < 1 || tensor->dimensions > TENSOR_DIMENSIONS_MAX) {
        return FAIL(error, STATUS_INVALID, "its shape has %zu dimensions, and not 1 or 2",
                    tensor->dimensions);
    }
    for (size_t d = 0; d < tensor->dimensions; d++) {
        if (tensor->shape[d] < 0) {
            return FAIL(error, STATUS_INVALID, "its shape has the negative size %" PRId64,
                        tensor->shape[d]);
        }
    }
    if (tensor_length(tensor) > REQUEST_EXAMPLES_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "its shape has %zu examples, and the limit is %d",
                    tensor_length(tensor), REQUEST_EXAMPLES_MAX);
    }
    if (tensor_width(tensor) > EXAMPLE_IDS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE,
                    "its shape has %zu values for each example, and the limit is %d",
                    tensor_width(tensor), EXAMPLE_IDS_MAX);
    }
    size_t elements = tensor_length(tensor) * tensor_width(tensor);
    if (tensor->type == TENSOR_BYTES) {
        return check_texts(tensor->contents, elements, error);
    }
    const struct tensor_type_facts *type = &TENSOR_TYPE_FACTS[tensor->type];
    if (tensor->contents.length != elements * type->bytes) {
        return FAIL(error, STATUS_INVALID,
                    "its shape says %zu element%s of %s, which is %zu bytes, but it has %zu bytes",
                    elements, text_plural(elements), type->name, elements * type->bytes,
                    tensor->contents.length);
    }
    return true;
}

struct cell tensor_next_cell(enum tensor_type type, const char **next, struct value_buffer *buffer)
{
    if (type == TENSOR_BYTES) {
        return cell_of_text(tensor_next_text(next));
    }
    union {
        uint64_t bits;
        float fp32;
        double fp64;
    } element = {0};
    size_t bytes = TENSOR_TYPE_FACTS[type].bytes;
    memcpy(&element, *next, bytes);
    *next += bytes;
    uint64_t sign = (uint64_t)1 << (8 * bytes - 1);
    switch (type) {
    case TENSOR_BOOL:
        return cell_of_text(span_of(element.bits ? "true" : "false"));
    case TENSOR_INT8:
    case TENSOR_INT16:
    case TENSOR_INT32:
    case TENSOR_INT64:
        return cell_of_integer((int64_t)((element.bits ^ sign) - sign), buffer);
    case TENSOR_FP16:
        return cell_of_half((uint16_t)element.bits, buffer);
    case TENSOR_FP32:
        return cell_of_float(element.fp32, buffer);
    case TENSOR_FP64:
        return cell_of_real(element.fp64, buffer);
    default:
        return cell_of_text(text_put_integer(buffer->bytes + INTEGER_BYTES, element.bits, false));
    }
}
