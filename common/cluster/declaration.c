#include "common/cluster/declaration.h"

#include <string.h>

#include "common/base/text.h"

static void write_rule(Sounder__UpdateRule *message, const struct update_rule *rule)
{
    sounder__update_rule__init(message);
    message->optimizer = (char *)rule->optimizer->name;
    message->lr = rule->lr;
    message->l2 = rule->l2;
    message->all_rows = rule->all_rows;
    message->weight_decay = rule->weight_decay;
    message->momentum = rule->momentum;
    message->ftrl_l1 = rule->ftrl_l1;
    message->ftrl_l2 = rule->ftrl_l2;
    message->ftrl_beta = rule->ftrl_beta;
}

static void write_table(Sounder__Table *message, const struct table_spec *table)
{
    sounder__table__init(message);
    message->name = (char *)table->name;
    message->width = (uint32_t)table->width;
    message->center = table->initializer.center;
    message->radius = table->initializer.radius;
}

static void write_tensor(Sounder__Tensor *message, const struct tensor_spec *tensor)
{
    sounder__tensor__init(message);
    message->name = (char *)tensor->name;
    message->rows = (uint32_t)tensor->rows;
    message->columns = (uint32_t)tensor->columns;
    message->center = tensor->initializer.center;
    message->radius = tensor->initializer.radius;
    message->kind = (Sounder__Kind)tensor->kind;
}

void declaration_init(struct declaration *declaration, const struct schema *schema)
{
    Sounder__Declaration *message = &declaration->message;
    sounder__declaration__init(message);
    message->protocol = SOUNDER__PROTOCOL__PROTOCOL_VERSION;
    message->seed = schema->seed;
    message->decay_steps = schema->schedule.decay_steps;
    message->decay_rate = schema->schedule.decay_rate;
    message->warmup_steps = schema->schedule.warmup_steps;
    message->total_steps = schema->schedule.total_steps;
    message->shape = (Sounder__Shape)schema->schedule.shape;
    message->statistics_rate = schema->statistics_rate;
    message->first_step = schema->schedule.first_step;
    message->admit_count = schema->retention.admit_count;
    message->sketch_bytes = schema->retention.sketch_bytes;
    message->ttl_steps = schema->retention.ttl_steps;
    message->memory_limit = schema->retention.memory_limit;
    message->batches_per_step = schema->batches_per_step;
    message->dense_rule = &declaration->dense_rule;
    message->sparse_rule = &declaration->sparse_rule;
    write_rule(message->dense_rule, &schema->dense_rule);
    write_rule(message->sparse_rule, &schema->sparse_rule);

    message->n_tables = schema->table_count;
    message->tables = declaration->table_list;
    for (size_t i = 0; i < schema->table_count; i++) {
        message->tables[i] = &declaration->tables[i];
        write_table(message->tables[i], &schema->tables[i]);
    }
    message->n_tensors = schema->tensor_count;
    message->tensors = declaration->tensor_list;
    for (size_t i = 0; i < schema->tensor_count; i++) {
        message->tensors[i] = &declaration->tensors[i];
        write_tensor(message->tensors[i], &schema->tensors[i]);
    }
}

static bool read_rule(const Sounder__UpdateRule *message, struct update_rule *rule,
                      struct error *error)
{
    if (!message) {
        return FAIL(error, STATUS_INVALID, "the declaration lacks an update rule");
    }
    *rule = (struct update_rule){.optimizer = optimizer_find(message->optimizer),
                                 .lr = message->lr,
                                 .l2 = message->l2,
                                 .all_rows = message->all_rows,
                                 .weight_decay = message->weight_decay,
                                 .momentum = message->momentum,
                                 .ftrl_l1 = message->ftrl_l1,
                                 .ftrl_l2 = message->ftrl_l2,
                                 .ftrl_beta = message->ftrl_beta};
    if (!rule->optimizer) {
        return FAIL(error, STATUS_INVALID, "there is no optimizer %s",
                    span_quote(span_of(message->optimizer)).text);
    }
    return true;
}

static bool read_name(const char *text, char name[NAME_BYTES], struct error *error)
{
    text_format(name, NAME_BYTES, "%s", text);
    if (strlen(text) >= NAME_BYTES) {
        return FAIL(error, STATUS_TOO_LARGE, "the name %s is over %d bytes",
                    span_quote(span_of(text)).text, NAME_BYTES - 1);
    }
    return true;
}

bool declaration_to_schema(const Sounder__Declaration *message, struct schema *schema,
                           struct error *error)
{
    if (message->n_tables > TABLES_MAX || message->n_tensors > TENSORS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the limits are %d tables and %d tensors", TABLES_MAX,
                    TENSORS_MAX);
    }
    *schema = (struct schema){.seed = message->seed,
                              .schedule = {.decay_steps = message->decay_steps,
                                           .decay_rate = message->decay_rate,
                                           .warmup_steps = message->warmup_steps,
                                           .total_steps = message->total_steps,
                                           .shape = (enum schedule_shape)message->shape,
                                           .first_step = message->first_step},
                              .retention = {.admit_count = message->admit_count,
                                            .sketch_bytes = message->sketch_bytes,
                                            .ttl_steps = message->ttl_steps,
                                            .memory_limit = message->memory_limit},
                              .statistics_rate = message->statistics_rate,
                              .batches_per_step = message->batches_per_step,
                              .table_count = message->n_tables,
                              .tensor_count = message->n_tensors};
    TRY(read_rule(message->dense_rule, &schema->dense_rule, error));
    TRY(read_rule(message->sparse_rule, &schema->sparse_rule, error));
    for (size_t i = 0; i < message->n_tables; i++) {
        const Sounder__Table *table = message->tables[i];
        schema->tables[i] = (struct table_spec){"", table->width, {table->center, table->radius}};
        TRY(read_name(table->name, schema->tables[i].name, error));
    }
    for (size_t i = 0; i < message->n_tensors; i++) {
        const Sounder__Tensor *tensor = message->tensors[i];
        schema->tensors[i] = (struct tensor_spec){.rows = tensor->rows,
                                                  .columns = tensor->columns,
                                                  .initializer = {tensor->center, tensor->radius},
                                                  .kind = (enum tensor_kind)tensor->kind};
        TRY(read_name(tensor->name, schema->tensors[i].name, error));
    }
    return schema_check(schema, error);
}

bool check_same_job(uint32_t protocol, const char *job_name, uint32_t servers,
                    const char *our_job_name, uint32_t our_servers, struct error *error)
{
    if (protocol != SOUNDER__PROTOCOL__PROTOCOL_VERSION) {
        return FAIL(error, STATUS_REFUSED, "this pserver speaks protocol %d, not %u",
                    SOUNDER__PROTOCOL__PROTOCOL_VERSION, protocol);
    }
    if (strcmp(job_name, our_job_name) != 0) {
        return FAIL(error, STATUS_REFUSED, "this pserver belongs to the job \"%s\", not %s",
                    our_job_name, span_quote(span_of(job_name)).text);
    }
    if (servers != our_servers) {
        return FAIL(error, STATUS_REFUSED, "this job's --endpoints lists %u pserver%s, not %u",
                    our_servers, text_plural(our_servers), servers);
    }
    return true;
}
