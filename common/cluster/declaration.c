#include "common/cluster/declaration.h"

#include <string.h>

#include "common/base/array.h"
#include "common/base/text.h"

/* The fields that have one name in the schema and in its message. One list serves both directions.
 */
#define RULE_FIELDS(EACH, part)                                                     \
    EACH(part, lr), EACH(part, l2), EACH(part, all_rows), EACH(part, weight_decay), \
        EACH(part, momentum), EACH(part, ftrl_l1), EACH(part, ftrl_l2), EACH(part, ftrl_beta)
#define SCHEMA_FIELDS(EACH, part) \
    EACH(part, seed), EACH(part, statistics_rate), EACH(part, batches_per_step)
#define SCHEDULE_FIELDS(EACH, part)                                            \
    EACH(part, decay_steps), EACH(part, decay_rate), EACH(part, warmup_steps), \
        EACH(part, total_steps), EACH(part, first_step)
#define RETENTION_FIELDS(EACH, part)                                          \
    EACH(part, admit_count), EACH(part, sketch_bytes), EACH(part, ttl_steps), \
        EACH(part, memory_limit)
#define WRITE(part, field) message->field = (part)->field
#define READ(part, field) (part)->field = message->field

static void write_rule(Sounder__UpdateRule *message, const struct update_rule *rule)
{
    sounder__update_rule__init(message);
    message->optimizer = (char *)rule->optimizer->name;
    RULE_FIELDS(WRITE, rule);
}

static void write_table(struct table_message *room, const struct table_spec *table)
{
    Sounder__Table *message = &room->table;
    sounder__table__init(message);
    message->name = (char *)table->name;
    message->width = (uint32_t)table->width;
    message->center = table->initializer.center;
    message->radius = table->initializer.radius;
    message->frozen = table->frozen;
    message->memory_share = table->memory_share;
    if (table->rule.optimizer) {
        message->rule = &room->rule;
        write_rule(message->rule, &table->rule);
    }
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

bool declaration_init(struct declaration *declaration, const struct schema *schema,
                      struct error *error)
{
    Sounder__Declaration *message = &declaration->message;
    sounder__declaration__init(message);
    message->protocol = SOUNDER__PROTOCOL__PROTOCOL_VERSION;
    SCHEMA_FIELDS(WRITE, schema);
    SCHEDULE_FIELDS(WRITE, &schema->schedule);
    RETENTION_FIELDS(WRITE, &schema->retention);
    message->shape = (Sounder__Shape)schema->schedule.shape;
    message->dense_rule = &declaration->dense_rule;
    message->sparse_rule = &declaration->sparse_rule;
    write_rule(message->dense_rule, &schema->dense_rule);
    write_rule(message->sparse_rule, &schema->sparse_rule);

    declaration->tables = allocate(schema->table_count, sizeof *declaration->tables, error);
    declaration->tensors = allocate(schema->tensor_count, sizeof *declaration->tensors, error);
    message->tables = allocate(schema->table_count, sizeof(Sounder__Table *), error);
    message->tensors = allocate(schema->tensor_count, sizeof(Sounder__Tensor *), error);
    TRY(declaration->tables && declaration->tensors && message->tables && message->tensors);
    message->n_tables = schema->table_count;
    for (size_t i = 0; i < schema->table_count; i++) {
        message->tables[i] = &declaration->tables[i].table;
        write_table(&declaration->tables[i], &schema->tables[i]);
    }
    message->n_tensors = schema->tensor_count;
    for (size_t i = 0; i < schema->tensor_count; i++) {
        message->tensors[i] = &declaration->tensors[i];
        write_tensor(message->tensors[i], &schema->tensors[i]);
    }
    return true;
}

void declaration_close(struct declaration *declaration)
{
    free(declaration->message.tables);
    free(declaration->message.tensors);
    free(declaration->tables);
    free(declaration->tensors);
}

static bool read_rule(const Sounder__UpdateRule *message, struct update_rule *rule,
                      struct error *error)
{
    if (!message) {
        return FAIL(error, STATUS_INVALID, "the declaration lacks an update rule");
    }
    RULE_FIELDS(READ, rule);
    rule->optimizer = optimizer_find(message->optimizer);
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

static bool read_table(const Sounder__Table *message, struct schema *schema, struct error *error)
{
    struct table_spec table = {.width = message->width,
                               .initializer = {message->center, message->radius},
                               .frozen = message->frozen,
                               .memory_share = message->memory_share};
    TRY(read_name(message->name, table.name, error));
    if (message->rule && !read_rule(message->rule, &table.rule, error)) {
        return FAIL_WITHIN(error, "the table %s", span_quote(span_of(table.name)).text);
    }
    return schema_add_table(schema, table, error);
}

static bool read_tensor(const Sounder__Tensor *message, struct schema *schema, struct error *error)
{
    struct tensor_spec tensor = {.rows = message->rows,
                                 .columns = message->columns,
                                 .initializer = {message->center, message->radius},
                                 .kind = (enum tensor_kind)message->kind};
    TRY(read_name(message->name, tensor.name, error));
    return schema_add_tensor(schema, tensor, error);
}

bool declaration_to_schema(const Sounder__Declaration *message, struct schema *schema,
                           struct error *error)
{
    *schema = (struct schema){0};
    SCHEMA_FIELDS(READ, schema);
    SCHEDULE_FIELDS(READ, &schema->schedule);
    RETENTION_FIELDS(READ, &schema->retention);
    schema->schedule.shape = (enum schedule_shape)message->shape;
    TRY(read_rule(message->dense_rule, &schema->dense_rule, error));
    TRY(read_rule(message->sparse_rule, &schema->sparse_rule, error));
    for (size_t i = 0; i < message->n_tables; i++) {
        TRY(read_table(message->tables[i], schema, error));
    }
    for (size_t i = 0; i < message->n_tensors; i++) {
        TRY(read_tensor(message->tensors[i], schema, error));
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
