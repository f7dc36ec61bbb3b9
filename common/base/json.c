#include "common/base/json.h"

#include <math.h>
#include <string.h>

#include "common/base/output_file.h"
#include "common/base/text_file.h"

enum {
    JSON_BYTES_MAX = 256 << 20
};

json_t *json_figure(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

double json_figure_at(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

uint64_t json_count_at(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

json_t *json_read_file(const char *path, struct error *error)
{
    char *text = text_file_read(path, JSON_BYTES_MAX, error);
    if (!text) {
        error_prefix(error, "%s", path);
        return NULL;
    }
    json_error_t cause;
    json_t *value = json_loads(text, JSON_REJECT_DUPLICATES, &cause);
    if (!value) {
        error_set(error, STATUS_INVALID, "%s:%d: it is not JSON: %s", path, cause.line, cause.text);
    }
    free(text);
    return value;
}

bool json_write_file(json_t *value, const char *path, const struct deadline *deadline,
                     struct error *error)
{
    char *text = json_dumps(value, JSON_INDENT(2));
    json_decref(value);
    if (!text) {
        return FAIL(error, STATUS_FAILED, "out of memory");
    }
    size_t length = strlen(text);
    text[length] = '\n';
    bool ok = output_replace(path, (struct span){text, length + 1}, deadline, error);
    free(text);
    return ok;
}
