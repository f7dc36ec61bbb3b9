#include "common/model/own_model.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/intern.h"
#include "common/base/json.h"
#include "common/base/text.h"

#define START "{\"tables\":"

static json_t *describe(const char *name, size_t rows, size_t columns,
                        struct initializer initializer)
{
    return json_pack("{ss sI sI sf sf}", "name", name, "rows", (json_int_t)rows, "columns",
                     (json_int_t)columns, "center", (double)initializer.center, "radius",
                     (double)initializer.radius);
}

const char *own_model_format(const struct schema *schema, struct error *error)
{
    json_t *tables = json_array();
    json_t *tensors = json_array();
    int failed = 0;
    for (size_t i = 0; i < schema->table_count; i++) {
        const struct table_spec *t = &schema->tables[i];
        failed |= json_array_append_new(tables, describe(t->name, 0, t->width, t->initializer));
    }
    for (size_t i = 0; i < schema->tensor_count; i++) {
        const struct tensor_spec *t = &schema->tensors[i];
        failed |=
            json_array_append_new(tensors, describe(t->name, t->rows, t->columns, t->initializer));
    }
    json_t *object = json_pack("{so so}", "tables", tables, "tensors", tensors);
    char *text = failed ? NULL : json_dumps(object, JSON_COMPACT);
    json_decref(object);
    const char *kept = intern(text);
    free(text);
    if (!kept) {
        error_set(error, STATUS_INVALID, "the names of tables and tensors must be UTF-8");
    }
    return kept;
}

bool own_model_is_described(const char *text)
{
    return text && strncmp(text, START, strlen(START)) == 0;
}

static struct tensor_spec read_spec(const json_t *object)
{
    const char *name = json_string_value(json_object_get(object, "name"));
    struct tensor_spec spec = {.rows = json_count_at(object, "rows"),
                               .columns = json_count_at(object, "columns"),
                               .initializer = {(float)json_figure_at(object, "center"),
                                               (float)json_figure_at(object, "radius")}};
    text_format(spec.name, sizeof spec.name, "%s", name ? name : "");
    spec.kind = spec.columns ? TENSOR_WEIGHT : TENSOR_BIAS;
    return spec;
}

bool own_model_parse(struct schema *schema, const char *text, struct error *error)
{
    json_t *object = json_loads(text, 0, NULL);
    const json_t *tables = json_object_get(object, "tables");
    const json_t *tensors = json_object_get(object, "tensors");
    bool ok = json_array_size(tables) > 0;
    if (!ok) {
        error_set(error, STATUS_INVALID, "its list of tables is damaged");
    }
    for (size_t t = 0; ok && t < json_array_size(tables); t++) {
        struct tensor_spec spec = read_spec(json_array_get(tables, t));
        struct table_spec table = {.width = spec.columns, .initializer = spec.initializer};
        memcpy(table.name, spec.name, sizeof spec.name);
        ok = schema_add_table(schema, table, error);
    }
    for (size_t i = 0; ok && i < json_array_size(tensors); i++) {
        ok = schema_add_tensor(schema, read_spec(json_array_get(tensors, i)), error);
    }
    json_decref(object);
    return ok && schema_check(schema, error);
}
