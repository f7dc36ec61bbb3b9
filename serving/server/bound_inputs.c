#include "serving/server/bound_inputs.h"

#include "common/data/formats/dialect.h"

static bool check_use(const struct input_tensor *tensor, struct column_use use, struct error *error)
{
    TRY(tensor_check(tensor, error));
    size_t width = tensor_width(tensor);
    if (use.as_one && width != 1) {
        return FAIL(error, STATUS_INVALID, "its shape is [%zu, %zu], and not [n] or [n, 1]",
                    tensor_length(tensor), width);
    }
    if (use.width > 0 && width != use.width && !(tensor->type == TENSOR_BYTES && width == 1)) {
        return FAIL(error, STATUS_INVALID, "its shape is [%zu, %zu], and not [n, %" PRIu32 "]",
                    tensor_length(tensor), width, use.width);
    }
    return true;
}

static bool fail_repeated(struct error *error)
{
    return FAIL(error, STATUS_INVALID, "the request has it twice");
}

/* libffm's fields are numbers. */
static bool takes_other(const struct feature_schema *features, struct span name)
{
    TRY(features->format->takes_others && !features->closed && name.length > 0);
    return features->format != &FORMAT_LIBFFM ||
           (span_to_unsigned(name, &(uint64_t){0}) && (name.bytes[0] != '0' || name.length == 1));
}

static bool bind_other(struct bound_inputs *bound, const struct feature_schema *features,
                       const struct input_tensor *tensor, struct error *error)
{
    struct span name = tensor->name;
    if (!features->format->is_table && !features->format->names_label && span_is(name, "label")) {
        return true;
    }
    if (!takes_other(features, name)) {
        return FAIL(error, STATUS_INVALID, "the model has no such input");
    }
    for (size_t i = 0; i < bound->list.count; i++) {
        struct span earlier = bound->list.items[i].tensor->name;
        if (earlier.length == name.length && memcmp(earlier.bytes, name.bytes, name.length) == 0) {
            return fail_repeated(error);
        }
    }
    TRY(check_use(tensor, (struct column_use){.as_text = true}, error));
    return ARRAY_PUSH(&bound->list, (struct bound_input){.tensor = tensor}, error);
}

static bool bind_tensor(struct bound_inputs *bound, const struct feature_schema *features,
                        const struct column_uses *uses, const struct input_tensor *tensor,
                        struct error *error)
{
    const struct column *column =
        tensor->name.length > 0 ? feature_schema_find(features, tensor->name) : NULL;
    if (!column) {
        return bind_other(bound, features, tensor, error);
    }
    size_t c = (size_t)(column - features->columns.items);
    if (!uses->items[c].is_read) {
        return true;
    }
    if (!bound->absent.items[c].is_read) {
        return fail_repeated(error);
    }
    bound->absent.items[c].is_read = false;
    TRY(check_use(tensor, uses->items[c], error));
    struct bound_input input = {tensor, column, .holds_numbers = uses->items[c].as_numbers};
    return ARRAY_PUSH(&bound->list, input, error);
}

static bool count_examples(struct bound_inputs *bound, struct error *error)
{
    const struct input_tensor *longer = NULL;
    for (size_t i = 0; i < bound->list.count; i++) {
        struct bound_input *input = &bound->list.items[i];
        size_t length = tensor_length(input->tensor);
        input->next = input->tensor->contents.bytes;
        input->is_repeated = length == 1;
        longer = longer || input->is_repeated ? longer : input->tensor;
        if (!input->is_repeated && length != tensor_length(longer)) {
            return FAIL(error, STATUS_INVALID,
                        "input %s has length %zu and input %s has %zu; they must be equal, or 1",
                        span_quote(input->tensor->name).text, length, span_quote(longer->name).text,
                        tensor_length(longer));
        }
    }
    bound->examples = longer ? tensor_length(longer) : 1;
    return true;
}

/* Otherwise a small request could ask for any amount of work. */
static bool check_repeated_bytes(const struct bound_inputs *bound, struct error *error)
{
    size_t bytes = 0;
    for (size_t i = 0; i < bound->list.count; i++) {
        const struct bound_input *input = &bound->list.items[i];
        bytes += input->is_repeated ? input->tensor->contents.length * bound->examples : 0;
        if (bytes > REQUEST_REPEATED_BYTES_MAX) {
            return FAIL(error, STATUS_TOO_LARGE,
                        "input %s: repeated for %zu examples, the inputs of length 1 are past the "
                        "limit of %d MiB",
                        span_quote(input->tensor->name).text, bound->examples,
                        REQUEST_REPEATED_BYTES_MAX >> 20);
        }
    }
    return true;
}

bool bound_inputs_match(struct bound_inputs *bound, const struct feature_schema *features,
                        const struct column_uses *uses, const struct inference_request *request,
                        struct error *error)
{
    if (request->inputs.count > REQUEST_TENSORS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the request has more than %d inputs",
                    REQUEST_TENSORS_MAX);
    }
    bound->list.count = bound->absent.count = 0;
    TRY(ARRAY_APPEND(&bound->absent, uses->items, uses->count, error));
    for (size_t i = 0; i < request->inputs.count; i++) {
        const struct input_tensor *tensor = &request->inputs.items[i];
        if (!bind_tensor(bound, features, uses, tensor, error)) {
            return FAIL_WITHIN(error, "input %s", span_quote(tensor->name).text);
        }
    }
    for (size_t c = 0; c < uses->count; c++) {
        if (bound->absent.items[c].is_read) {
            return FAIL(error, STATUS_INVALID, "the request lacks the input \"%s\"",
                        features->columns.items[c].name);
        }
    }
    TRY(count_examples(bound, error));
    return check_repeated_bytes(bound, error);
}

void bound_inputs_close(struct bound_inputs *bound)
{
    free(bound->list.items);
    free(bound->absent.items);
}
