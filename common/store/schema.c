#include "common/store/schema.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/base/array.h"

bool schema_add_table(struct schema *schema, struct table_spec table, struct error *error)
{
    if (schema->table_count == TABLES_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the limit is %d tables", TABLES_MAX);
    }
    if (schema->table_count == schema->table_capacity) {
        TRY(array_grow(&schema->tables, &schema->table_capacity, schema->table_count, sizeof table,
                       schema->table_count + 1, error));
    }
    schema->tables[schema->table_count++] = table;
    return true;
}

bool schema_add_tensor(struct schema *schema, struct tensor_spec tensor, struct error *error)
{
    if (schema->tensor_count == TENSORS_MAX) {
        return FAIL(error, STATUS_TOO_LARGE, "the limit is %d tensors", TENSORS_MAX);
    }
    if (schema->tensor_count == schema->tensor_capacity) {
        TRY(array_grow(&schema->tensors, &schema->tensor_capacity, schema->tensor_count,
                       sizeof tensor, schema->tensor_count + 1, error));
    }
    schema->tensors[schema->tensor_count++] = tensor;
    return true;
}

bool schema_copy(struct schema *copy, const struct schema *schema, struct error *error)
{
    *copy = *schema;
    copy->tables = allocate(schema->table_count, sizeof *copy->tables, error);
    copy->tensors = allocate(schema->tensor_count, sizeof *copy->tensors, error);
    copy->table_capacity = schema->table_count;
    copy->tensor_capacity = schema->tensor_count;
    TRY(copy->tables && copy->tensors);
    array_copy(copy->tables, 0, schema->tables, schema->table_count, sizeof *copy->tables);
    array_copy(copy->tensors, 0, schema->tensors, schema->tensor_count, sizeof *copy->tensors);
    return true;
}

void schema_close(struct schema *schema)
{
    free(schema->tables);
    free(schema->tensors);
    schema->tables = NULL;
    schema->tensors = NULL;
    schema->table_count = schema->table_capacity = 0;
    schema->tensor_count = schema->tensor_capacity = 0;
}

const struct update_rule *schema_table_rule(const struct schema *schema, size_t index)
{
    const struct table_spec *table = &schema->tables[index];
    if (table->frozen) {
        return NULL;
    }
    return table->rule.optimizer ? &table->rule : &schema->sparse_rule;
}

size_t tensor_size(const struct tensor_spec *tensor)
{
    return tensor->rows * MAX(tensor->columns, 1);
}

size_t schema_dense_count(const struct schema *schema)
{
    size_t count = 0;
    for (size_t i = 0; i < schema->tensor_count; i++) {
        count += tensor_size(&schema->tensors[i]);
    }
    return count;
}

bool rule_decays_lazily(const struct update_rule *rule)
{
    return rule->all_rows && strcmp(rule->optimizer->name, "sgd") == 0;
}

static bool check_rule(const struct update_rule *rule, struct error *error)
{
    const double factors[] = {rule->lr,      rule->l2,      rule->weight_decay, rule->momentum,
                              rule->ftrl_l1, rule->ftrl_l2, rule->ftrl_beta};
    for (size_t i = 0; i < COUNT_OF(factors); i++) {
        if (!(factors[i] >= 0 && isfinite((float)factors[i]))) {
            return FAIL(error, STATUS_INVALID, "the rate or factor %g is out of range", factors[i]);
        }
    }
    if (strcmp(rule->optimizer->name, "ftrl") == 0 && (float)rule->ftrl_beta == 0) {
        return FAIL(error, STATUS_INVALID, "ftrl needs a beta above 0");
    }
    if (rule->lr * rule->weight_decay >= 1) {
        return FAIL(error, STATUS_INVALID, "each learning rate x --weight-decay must be below 1");
    }
    if (rule_decays_lazily(rule) && !(rule->lr * (rule->l2 + rule->weight_decay) < 1)) {
        return FAIL(error, STATUS_INVALID,
                    "--l2-rows all needs --sparse-lr x (--l2 + --weight-decay) to be below 1");
    }
    return true;
}

static bool check_training(const struct schema *schema, struct error *error)
{
    double rate = schema->schedule.decay_rate;
    bool rates_fit =
        rate >= 0 && rate <= 1 && schema->statistics_rate >= 0 && schema->statistics_rate <= 1;
    bool dense_rule_fits =
        !schema->dense_rule.all_rows && !schema->dense_rule.optimizer->row_state_values;
    if (!rates_fit || !dense_rule_fits || schema->batches_per_step == 0 ||
        (unsigned)schema->schedule.shape > SHAPE_COSINE) {
        return FAIL(error, STATUS_INVALID, "the schedule or the dense rule is out of range");
    }
    const struct retention *retention = &schema->retention;
    if (retention->ttl_steps > INT32_MAX || retention->admit_count > UINT8_MAX ||
        (retention->admit_count > 1 &&
         (retention->sketch_bytes < 16 << 10 || retention->sketch_bytes > 1 << 30))) {
        return FAIL(error, STATUS_INVALID, "the admission or the expiry is out of range");
    }
    TRY(check_rule(&schema->dense_rule, error));
    return check_rule(&schema->sparse_rule, error);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool check_names(const struct schema *schema, struct error *error)
{
    size_t count = schema->table_count + schema->tensor_count;
    const char **names = allocate(count, sizeof *names, error);
    TRY(names);
    for (size_t i = 0; i < schema->table_count; i++) {
        names[i] = schema->tables[i].name;
    }
    for (size_t i = 0; i < schema->tensor_count; i++) {
        names[schema->table_count + i] = schema->tensors[i].name;
    }
    qsort(names, count, sizeof *names, compare_names);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        if (strcmp(names[i], i > 0 ? names[i - 1] : "") == 0) {
            ok = FAIL(error, STATUS_INVALID, "the name \"%s\" is empty or used twice", names[i]);
        }
    }
    free(names);
    return ok;
}

static bool check_initializer(const char *name, struct initializer initializer, struct error *error)
{
    if (!isfinite(fabsf(initializer.center) + fabsf(initializer.radius))) {
        return FAIL(error, STATUS_INVALID, "the initial values of %s are not finite", name);
    }
    return true;
}

bool schema_check(const struct schema *schema, struct error *error)
{
    TRY(check_names(schema, error));
    for (size_t i = 0; i < schema->table_count; i++) {
        const struct table_spec *table = &schema->tables[i];
        TRY(check_initializer(table->name, table->initializer, error));
        if (table->rule.optimizer && !check_rule(&table->rule, error)) {
            return FAIL_WITHIN(error, "the table %s", table->name);
        }
        if (table->width < 1 || table->width > ROW_WIDTH_MAX) {
            return FAIL(error, STATUS_INVALID, "the width of %s is %zu, and must be from 1 to %d",
                        table->name, table->width, ROW_WIDTH_MAX);
        }
    }
    size_t room = DENSE_VALUES_MAX;
    for (size_t i = 0; i < schema->tensor_count; i++) {
        const struct tensor_spec *tensor = &schema->tensors[i];
        TRY(check_initializer(tensor->name, tensor->initializer, error));
        if ((unsigned)tensor->kind >= TENSOR_KINDS) {
            return FAIL(error, STATUS_INVALID, "%s is of an unknown kind", tensor->name);
        }
        if (tensor->rows > room / MAX(tensor->columns, 1)) {
            return FAIL(error, STATUS_TOO_LARGE, "%s takes the dense weights past the limit of %d",
                        tensor->name, DENSE_VALUES_MAX);
        }
        room -= tensor_size(tensor);
    }
    return check_training(schema, error);
}

static bool same_number(const char *owner, const char *field, double declared, double offered,
                        struct error *error)
{
    if (declared != offered) {
        return FAIL(error, STATUS_REFUSED, "the %s of %s is %.9g, but was declared as %.9g", field,
                    owner, offered, declared);
    }
    return true;
}

static bool same_word(const char *owner, const char *field, const char *declared,
                      const char *offered, struct error *error)
{
    if (strcmp(declared, offered) != 0) {
        return FAIL(error, STATUS_REFUSED, "the %s of %s is %s, but was declared as %s", field,
                    owner, offered, declared);
    }
    return true;
}

/* These return unless a field is the same in the local `declared` and `offered`, and name it in the
 * message. */
#define MATCH_NUMBER(owner, field) \
    TRY(same_number(owner, #field, (double)declared->field, (double)offered->field, error))
#define MATCH_WORD(owner, field) \
    TRY(same_word(owner, #field, declared->field, offered->field, error))

static bool same_rule(const char *owner, const struct update_rule *declared,
                      const struct update_rule *offered, struct error *error)
{
    TRY(same_word(owner, "optimizer", declared->optimizer->name, offered->optimizer->name, error));
    MATCH_NUMBER(owner, lr);
    MATCH_NUMBER(owner, l2);
    MATCH_NUMBER(owner, all_rows);
    MATCH_NUMBER(owner, weight_decay);
    MATCH_NUMBER(owner, momentum);
    MATCH_NUMBER(owner, ftrl_l1);
    MATCH_NUMBER(owner, ftrl_l2);
    MATCH_NUMBER(owner, ftrl_beta);
    return true;
}

static bool same_table(const struct table_spec *declared, const struct table_spec *offered,
                       struct error *error)
{
    MATCH_WORD("a table", name);
    MATCH_NUMBER(declared->name, width);
    MATCH_NUMBER(declared->name, memory_share);
    TRY(same_word(declared->name, "state", declared->frozen ? "frozen" : "trained",
                  offered->frozen ? "frozen" : "trained", error));
    MATCH_NUMBER(declared->name, initializer.center);
    MATCH_NUMBER(declared->name, initializer.radius);
    return true;
}

static bool same_tensor(const struct tensor_spec *declared, const struct tensor_spec *offered,
                        struct error *error)
{
    MATCH_WORD("a tensor", name);
    MATCH_NUMBER(declared->name, rows);
    MATCH_NUMBER(declared->name, columns);
    MATCH_NUMBER(declared->name, kind);
    MATCH_NUMBER(declared->name, initializer.center);
    MATCH_NUMBER(declared->name, initializer.radius);
    return true;
}

bool schema_match(const struct schema *declared, const struct schema *offered, struct error *error)
{
    if (declared->seed != offered->seed) {
        return FAIL(error, STATUS_REFUSED, "the seed is %" PRIu64 ", but was declared as %" PRIu64,
                    offered->seed, declared->seed);
    }
    MATCH_NUMBER("the model", table_count);
    MATCH_NUMBER("the model", tensor_count);
    MATCH_NUMBER("the job", batches_per_step);
    MATCH_NUMBER("the job", schedule.decay_steps);
    MATCH_NUMBER("the job", schedule.decay_rate);
    MATCH_NUMBER("the job", schedule.warmup_steps);
    MATCH_NUMBER("the job", schedule.total_steps);
    MATCH_NUMBER("the job", schedule.shape);
    MATCH_NUMBER("the job", statistics_rate);
    MATCH_NUMBER("the job", schedule.first_step);
    MATCH_NUMBER("the job", retention.admit_count);
    MATCH_NUMBER("the job", retention.sketch_bytes);
    MATCH_NUMBER("the job", retention.ttl_steps);
    TRY(same_rule("the dense weights", &declared->dense_rule, &offered->dense_rule, error));
    TRY(same_rule("the embeddings", &declared->sparse_rule, &offered->sparse_rule, error));
    for (size_t i = 0; i < declared->table_count; i++) {
        TRY(same_table(&declared->tables[i], &offered->tables[i], error));
        const struct update_rule *rules[] = {schema_table_rule(declared, i),
                                             schema_table_rule(offered, i)};
        if (rules[0] && rules[1]) {
            TRY(same_rule(declared->tables[i].name, rules[0], rules[1], error));
        }
    }
    for (size_t i = 0; i < declared->tensor_count; i++) {
        TRY(same_tensor(&declared->tensors[i], &offered->tensors[i], error));
    }
    return true;
}

bool schema_share_for_geo(struct schema *schema, struct error *error)
{
    for (size_t i = 0; i < schema->table_count; i++) {
        struct table_spec *table = &schema->tables[i];
        const struct update_rule *rule = schema_table_rule(schema, i);
        if (rule == &table->rule &&
            (rule->all_rows || strcmp(rule->optimizer->name, "ftrl") == 0)) {
            return FAIL(error, STATUS_INVALID,
                        "--mode geo cannot honour %s, which the table %s has",
                        rule->all_rows ? "--l2-rows all" : "ftrl", table->name);
        }
        table->rule = (struct update_rule){0};
    }
    schema->dense_rule = (struct update_rule){.optimizer = optimizer_find("sgd"), .lr = 1};
    schema->sparse_rule = schema->dense_rule;
    schema->schedule = (struct schedule){0};
    schema->statistics_rate = 1;
    return true;
}

/* A row that decays lazily still needs its own decay. */
static struct update_rule without_state(const struct update_rule *rule)
{
    return rule_decays_lazily(rule)
               ? *rule
               : (struct update_rule){.optimizer = optimizer_find("sgd"), .lr = 1};
}

void schema_keep_weights_only(struct schema *schema)
{
    for (size_t i = 0; i < schema->table_count; i++) {
        struct update_rule *rule = &schema->tables[i].rule;
        *rule = rule->optimizer ? without_state(rule) : *rule;
    }
    schema->dense_rule = without_state(&schema->dense_rule);
    schema->sparse_rule = without_state(&schema->sparse_rule);
    schema->retention = (struct retention){0};
}
