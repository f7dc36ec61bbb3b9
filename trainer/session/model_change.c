#include "trainer/session/model_change.h"

#include <string.h>

bool model_change_check_none(const struct feature_schema *saved, const struct model *model,
                             struct error *error)
{
    struct model earlier;
    bool ok = model_init(&earlier, model->settings, model->optimizer, saved, error);
    if (ok && earlier.fingerprint != model->fingerprint) {
        ok = FAIL(error, STATUS_REFUSED, "%s says something else than that job's model file did",
                  model->settings->name);
    }
    model_close(&earlier);
    return ok;
}

struct part_text {
    char text[3 * NAME_BYTES];
};

/* With all that shapes its stored values, or gives an unseen id its embedding. */
static struct part_text describe_table(const struct schema *schema, size_t t)
{
    struct part_text out = {"nothing"};
    if (t < schema->table_count) {
        const struct table_spec *table = &schema->tables[t];
        const struct update_rule *rule = schema_table_rule(schema, t);
        text_format(out.text, sizeof out.text, "the table %s (dim %zu, scale %g, %s)", table->name,
                    table->width, table->initializer.radius,
                    rule ? rule->optimizer->name : "frozen");
    }
    return out;
}

static struct part_text describe_tensor(const struct schema *schema, size_t i)
{
    struct part_text out = {"nothing"};
    if (i < schema->tensor_count) {
        const struct tensor_spec *tensor = &schema->tensors[i];
        text_format(out.text, sizeof out.text,
                    tensor->columns ? "the tensor %s [%zu, %zu]" : "the tensor %s [%zu]",
                    tensor->name, tensor->rows, tensor->columns);
    }
    return out;
}

static bool match_part(struct part_text there, struct part_text here, struct error *error)
{
    if (strcmp(there.text, here.text) != 0) {
        return FAIL(error, STATUS_REFUSED, "it has %s, where this model has %s", there.text,
                    here.text);
    }
    return true;
}

static bool match_parameters(const struct schema *there, const struct schema *here,
                             struct error *error)
{
    for (size_t t = 0; t < MAX(there->table_count, here->table_count); t++) {
        TRY(match_part(describe_table(there, t), describe_table(here, t), error));
    }
    for (size_t i = 0; i < MAX(there->tensor_count, here->tensor_count); i++) {
        TRY(match_part(describe_tensor(there, i), describe_tensor(here, i), error));
    }
    return true;
}

bool model_change_check_parameters(const struct feature_schema *saved, const struct model *model,
                                   struct error *error)
{
    struct model earlier;
    bool ok = model_init(&earlier, model->settings, model->optimizer, saved, error) &&
              match_parameters(&earlier.schema, &model->schema, error);
    model_close(&earlier);
    return ok;
}

static bool gathers_alike(const struct input *a, const struct input *b)
{
    return (input_standardizes(a) || a->buckets > 0) && strcmp(a->name, b->name) == 0 &&
           a->type == b->type && a->transform == b->transform && a->buckets == b->buckets &&
           a->length == b->length && strcmp(a->columns.items[0], b->columns.items[0]) == 0;
}

bool model_change_keep_statistics(struct inputs *inputs, const struct inputs *saved,
                                  struct error *error)
{
    for (size_t i = 0; i < inputs->list.count; i++) {
        struct input *input = &inputs->list.items[i];
        for (size_t j = 0; j < saved->list.count; j++) {
            const struct doubles *statistics = &saved->list.items[j].statistics;
            if (gathers_alike(input, &saved->list.items[j])) {
                input->statistics.count = 0;
                TRY(ARRAY_APPEND(&input->statistics, statistics->items, statistics->count, error));
            }
        }
    }
    return true;
}
