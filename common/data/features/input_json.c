/* An input's settings are left out where they are those of a zeroed one, so that thousands of
 * inputs fit in FEATURE_SCHEMA_BYTES_MAX. */
#include "common/data/features/input_json.h"

#include <string.h>

#include "common/base/intern.h"
#include "common/data/features/feature_schema.h"

static bool put_text(json_t *object, const char *key, const char *text)
{
    return !*text || json_object_set_new(object, key, json_string(text)) == 0;
}

static bool put_word(json_t *object, const char *key, const char *const *words, unsigned position)
{
    return put_text(object, key, position ? words[position] : "");
}

static bool put_count(json_t *object, const char *key, uint32_t count)
{
    return count == 0 || json_object_set_new(object, key, json_integer(count)) == 0;
}

static bool put_flag(json_t *object, const char *key, bool flag)
{
    return !flag || json_object_set_new(object, key, json_true()) == 0;
}

/* Takes over `item`, and starts the array if there is none. */
static bool append(json_t *object, const char *key, json_t *item)
{
    if (!json_object_get(object, key)) {
        json_object_set_new(object, key, json_array());
    }
    return json_array_append_new(json_object_get(object, key), item) == 0;
}

static bool write_input(json_t *object, const struct input *input)
{
    TRY(put_text(object, "name", input->name));
    TRY(put_word(object, "type", INPUT_TYPE_NAMES, input->type));
    for (size_t i = 0; i < input->columns.count; i++) {
        TRY(append(object, "columns", json_string(input->columns.items[i])));
    }
    TRY(put_text(object, "table", input->table));
    TRY(put_text(object, "separator", input->separator));
    TRY(put_flag(object, "means", input->means));
    TRY(put_flag(object, "weighted", input->weighted));
    TRY(put_count(object, "length", input->length));
    TRY(put_count(object, "as_long_as", input->as_long_as));
    TRY(put_word(object, "transform", TRANSFORM_NAMES, input->transform));
    TRY(put_count(object, "buckets", input->buckets));
    TRY(put_word(object, "part", TIME_PART_NAMES, input->part));
    for (size_t i = 0; i < input->statistics.count; i++) {
        TRY(append(object, "statistics", json_real(input->statistics.items[i])));
    }
    TRY(put_count(object, "group", input->group));
    return put_count(object, "place", input->place);
}

static bool write_inputs(json_t *object, const struct inputs *inputs)
{
    const char *model = inputs->model ? inputs->model : "";
    TRY(strlen(model) <= MODEL_TEXT_BYTES_MAX && put_text(object, "model", model));
    for (size_t i = 0; i < inputs->list.count; i++) {
        json_t *item = json_object();
        TRY(append(object, "list", item) && write_input(item, &inputs->list.items[i]));
    }
    for (size_t g = 0; g < inputs->slots.count; g++) {
        TRY(append(object, "slots", json_integer(inputs->slots.items[g])));
    }
    TRY(put_count(object, "numbers", (uint32_t)inputs->numbers));
    return put_count(object, "labels", (uint32_t)inputs->labels);
}

json_t *inputs_to_json(const struct inputs *inputs)
{
    json_t *object = json_object();
    if (!write_inputs(object, inputs)) {
        json_decref(object);
        return NULL;
    }
    return object;
}

static bool take_text(const json_t *value, char *text, size_t capacity)
{
    const char *string = value ? json_string_value(value) : "";
    TRY(string && strlen(string) < capacity);
    text_format(text, capacity, "%s", string);
    return true;
}

static bool take_word(const json_t *value, const char *const *words, unsigned *position)
{
    const char *word = value ? json_string_value(value) : words[0];
    for (*position = 0; word && words[*position]; ++*position) {
        if (strcmp(words[*position], word) == 0) {
            return true;
        }
    }
    return false;
}

static bool take_count(const json_t *value, uint32_t *count)
{
    *count = (uint32_t)json_integer_value(value);
    return !value || (json_is_integer(value) && json_integer_value(value) == *count);
}

static bool read_lists(struct input *input, const json_t *object, struct error *error)
{
    const json_t *columns = json_object_get(object, "columns");
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const char *name = json_string_value(json_array_get(columns, i));
        TRY(name && strings_add(&input->columns, name, strlen(name), error));
    }
    const json_t *statistics = json_object_get(object, "statistics");
    for (size_t i = 0; i < json_array_size(statistics); i++) {
        const json_t *number = json_array_get(statistics, i);
        TRY(json_is_number(number));
        TRY(ARRAY_PUSH(&input->statistics, json_number_value(number), error));
    }
    return true;
}

static bool read_input(struct input *input, const json_t *object, struct error *error)
{
    unsigned type;
    unsigned transform;
    unsigned part;
    TRY(take_word(json_object_get(object, "type"), INPUT_TYPE_NAMES, &type));
    TRY(take_word(json_object_get(object, "transform"), TRANSFORM_NAMES, &transform));
    TRY(take_word(json_object_get(object, "part"), TIME_PART_NAMES, &part));
    input->type = (enum input_type)type;
    input->transform = (enum transform)transform;
    input->part = (enum time_part)part;
    input->means = json_is_true(json_object_get(object, "means"));
    input->weighted = json_is_true(json_object_get(object, "weighted"));
    TRY(take_text(json_object_get(object, "name"), input->name, sizeof input->name));
    TRY(take_text(json_object_get(object, "table"), input->table, sizeof input->table));
    TRY(take_text(json_object_get(object, "separator"), input->separator, SEPARATOR_BYTES));
    TRY(take_count(json_object_get(object, "length"), &input->length));
    TRY(take_count(json_object_get(object, "as_long_as"), &input->as_long_as));
    TRY(take_count(json_object_get(object, "buckets"), &input->buckets));
    TRY(take_count(json_object_get(object, "group"), &input->group));
    TRY(take_count(json_object_get(object, "place"), &input->place));
    return read_lists(input, object, error);
}

bool inputs_from_json(struct inputs *inputs, json_t *object, struct error *error)
{
    const char *model = "";
    json_t *list;
    TRY(json_unpack(object, "{s?s so}", "model", &model, "list", &list) == 0);
    TRY(strlen(model) <= MODEL_TEXT_BYTES_MAX);
    TRY(json_array_size(list) >= 1 && json_array_size(list) <= INPUTS_MAX);
    for (size_t i = 0; i < json_array_size(list); i++) {
        TRY(ARRAY_PUSH(&inputs->list, (struct input){0}, error));
        TRY(read_input(&inputs->list.items[i], json_array_get(list, i), error));
    }
    const json_t *slots = json_object_get(object, "slots");
    TRY(ARRAY_RESIZE(&inputs->slots, json_array_size(slots), error));
    for (size_t g = 0; g < inputs->slots.count; g++) {
        TRY(take_count(json_array_get(slots, g), &inputs->slots.items[g]));
    }
    inputs->numbers = json_count_at(object, "numbers");
    inputs->labels = json_count_at(object, "labels");
    inputs->model = intern(model);
    return inputs->model || !*model;
}
