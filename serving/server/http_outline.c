#include "serving/server/http_outline.h"

#include <string.h>

enum {
    TENSOR_DEPTH = 3 /* the request, its list of inputs, and one of those */
};

const char *outline_skip_string(const char *quote, const char *end)
{
    for (const char *at = quote + 1; at < end; at++) {
        if (*at == '"') {
            return at + 1;
        }
        at += *at == '\\' && at + 1 < end;
    }
    return end;
}

static bool fail_for_depth(struct error *error)
{
    return FAIL(error, STATUS_INVALID, "the JSON is nested more than %d deep", JSON_DEPTH_MAX);
}

/* Moves *at from an array's opening bracket to just after the one that closes it. */
static bool skip_array(const char **at, const char *end, struct error *error)
{
    size_t depth = TENSOR_DEPTH;
    do {
        if (*at == end) {
            return FAIL(error, STATUS_INVALID, "the body is not JSON: it ends inside an array");
        }
        char byte = **at;
        *at = byte == '"' ? outline_skip_string(*at, end) : *at + 1;
        depth += byte == '[' || byte == '{';
        depth -= byte == ']' || byte == '}';
        if (depth > JSON_DEPTH_MAX) {
            return fail_for_depth(error);
        }
    } while (depth > TENSOR_DEPTH);
    return true;
}

/* The stand-in is an array that holds the omitted one's index. Every array at this depth is
 * omitted, so a client cannot forge one. */
static bool omit_array(struct outline *outline, struct span array, struct chars *kept,
                       struct error *error)
{
    char stand_in[INTEGER_BYTES + 2];
    text_format(stand_in, sizeof stand_in, "[%zu]", outline->arrays.count);
    size_t length = strlen(stand_in);
    TRY(ARRAY_APPEND(kept, stand_in, length, error));
    return ARRAY_PUSH(&outline->arrays, ((struct omitted_array){array, kept->count}), error);
}

/* It follows only strings and brackets, and leaves the rest of the grammar to Jansson. */
static bool write_outline(struct outline *outline, struct span text, struct chars *kept,
                          struct error *error)
{
    const char *end = text.bytes + text.length;
    size_t depth = 0;
    size_t values = 0;
    for (const char *at = text.bytes; at < end;) {
        const char *start = at;
        char byte = *at;
        values += byte == '[' || byte == '{' || byte == ',';
        if (byte == '[' && depth == TENSOR_DEPTH) {
            TRY(skip_array(&at, end, error));
            TRY(omit_array(outline, (struct span){start, (size_t)(at - start)}, kept, error));
        } else {
            at = byte == '"' ? outline_skip_string(at, end) : at + 1;
            depth += byte == '[' || byte == '{';
            depth -= depth > 0 && (byte == ']' || byte == '}');
            size_t length = MIN((size_t)(at - start), (size_t)OUTLINE_BYTES_MAX + 1);
            TRY(ARRAY_APPEND(kept, start, length, error));
        }
        if (depth > JSON_DEPTH_MAX) {
            return fail_for_depth(error);
        }
        if (kept->count > OUTLINE_BYTES_MAX || values > OUTLINE_VALUES_MAX) {
            return FAIL(error, STATUS_TOO_LARGE,
                        "apart from the tensors' data, the JSON may have %d MiB and %d values",
                        OUTLINE_BYTES_MAX >> 20, OUTLINE_VALUES_MAX);
        }
    }
    return true;
}

static size_t offset_in_text(const struct outline *outline, struct span text, size_t in_outline)
{
    for (size_t i = outline->arrays.count; i-- > 0;) {
        const struct omitted_array *array = &outline->arrays.items[i];
        if (array->outline_end <= in_outline) {
            size_t array_end = (size_t)(array->text.bytes - text.bytes) + array->text.length;
            return array_end + in_outline - array->outline_end;
        }
    }
    return in_outline;
}

bool outline_read(struct outline *outline, struct span text, struct error *error)
{
    if (text.length == 0) {
        return FAIL(error, STATUS_INVALID, "the request has no JSON in its body");
    }
    struct chars kept = {0};
    bool ok = write_outline(outline, text, &kept, error);
    if (ok) {
        json_error_t cause;
        outline->root = json_loadb(kept.items, kept.count, JSON_REJECT_DUPLICATES, &cause);
        if (!outline->root) {
            ok = FAIL(error, STATUS_INVALID, "the body is not JSON, at byte %zu: %s",
                      offset_in_text(outline, text, (size_t)cause.position), cause.text);
        }
    }
    free(kept.items);
    return ok;
}

void outline_close(struct outline *outline)
{
    json_decref(outline->root);
    free(outline->arrays.items);
    *outline = (struct outline){0};
}

struct span outline_array(const struct outline *outline, const json_t *tensor, const char *key)
{
    const json_t *index = json_array_get(json_object_get(tensor, key), 0);
    return index ? outline->arrays.items[json_integer_value(index)].text : (struct span){0};
}
