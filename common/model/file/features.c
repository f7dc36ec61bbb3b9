/* The sections `features` and `tables`. A table's width may come from any of its features, so all
 * are read before the graph gets a table or a value. */
#include <float.h>
#include <limits.h>
#include <string.h>

#include "common/model/file/reader.h"
#include "common/model/graph/operations.h"
#include "common/model/update_rules.h"

/* In the order of enum input_type. */
static const char *const TYPES[] = {"category", "list",   "sequence", "cross", "number",
                                    "bucket",   "vector", "time",     NULL};

struct table {
    struct table_spec spec; /* its width is 0 until something gives it */
    const yaml_node_t *dim;
    const yaml_node_t *named_at; /* by a feature's `table`, if that is all that names it */
    const char *source;
};

struct tables ARRAY_OF(struct table);

static struct table *find_table(const struct tables *tables, const char *name)
{
    for (size_t t = 0; t < tables->count; t++) {
        if (strcmp(tables->items[t].spec.name, name) == 0) {
            return &tables->items[t];
        }
    }
    return NULL;
}

static struct suggestion nearest_table(const struct tables *tables, const char *name)
{
    struct suggestion suggestion = {.mistake = name};
    for (size_t t = 0; t < tables->count; t++) {
        if (strcmp(tables->items[t].spec.name, name) != 0) {
            suggestion_offer(&suggestion, tables->items[t].spec.name);
        }
    }
    return suggestion;
}

static bool read_dim(struct mapping settings, struct table *table)
{
    size_t width = table->spec.width;
    TRY(mapping_count(settings, "dim", ROW_WIDTH_MAX, &width));
    if (table->dim && width != table->spec.width) {
        return FAIL_AT(settings.document, mapping_find(settings, "dim"),
                       "dim is %zu, but line %zu gives its table %s a dim of %zu", width,
                       table->dim->start_mark.line + 1, table->spec.name, table->spec.width);
    }
    table->dim = table->dim ? table->dim : mapping_find(settings, "dim");
    table->spec.width = width;
    return true;
}

/* Gives the input a slot in its table's group of ids. */
static bool join_table(struct reader *reader, struct entry entry, struct tables *tables,
                       struct input *input)
{
    struct inputs *inputs = reader->inputs;
    const char *name = entry.name;
    TRY(mapping_text(entry.settings, "table", NAME_BYTES, &name));
    for (size_t i = 0; i + 1 < inputs->list.count; i++) {
        const struct input *earlier = &inputs->list.items[i];
        if (strcmp(earlier->name, name) == 0 && input_has_ids(earlier)) {
            name = earlier->table;
            break;
        }
    }
    if (strcmp(name, entry.name) != 0 && find_table(tables, entry.name)) {
        return FAIL_AT(
            &reader->document, entry.key,
            "a feature above has table: %s, but this one's table is %s; name that in both",
            entry.name, name);
    }
    text_format(input->table, sizeof input->table, "%s", name);
    struct table *table = find_table(tables, name);
    if (table) {
        table->named_at = NULL;
    } else if (tables->count == TABLES_MAX) {
        return FAIL_AT(&reader->document, entry.key, "the limit is %d tables", TABLES_MAX);
    } else {
        struct table added = {
            .spec.initializer.radius = (float)reader->model->settings->embedding_scale,
            .named_at = strcmp(name, entry.name) ? mapping_find(entry.settings, "table") : NULL,
            .source = ""};
        memcpy(added.spec.name, input->table, sizeof added.spec.name);
        TRY(ARRAY_PUSH(tables, added, reader->error));
        TRY(ARRAY_PUSH(&inputs->slots, 0, reader->error));
        table = &tables->items[tables->count - 1];
    }
    input->group = (uint32_t)(table - tables->items);
    input->place = inputs->slots.items[input->group]++;
    return read_dim(entry.settings, table);
}

static bool read_columns(struct reader *reader, struct entry entry, struct input *input)
{
    const char *column = entry.name;
    if (input->type != INPUT_CROSS) {
        TRY(mapping_text(entry.settings, "column", COLUMN_NAME_BYTES, &column));
        return strings_add(&input->columns, column, strlen(column), reader->error);
    }
    const yaml_node_t *list = mapping_need(entry.settings, "columns");
    TRY(list);
    if (list_length(list) < 2 || list_length(list) > CROSSED_COLUMNS_MAX) {
        return FAIL_AT(&reader->document, list,
                       "columns takes a list of 2 to %d names, as in [a, b]", CROSSED_COLUMNS_MAX);
    }
    for (size_t i = 0; i < list_length(list); i++) {
        TRY(node_to_text(&reader->document, list_item(&reader->document, list, i), "the column",
                         COLUMN_NAME_BYTES, &column));
        TRY(strings_add(&input->columns, column, strlen(column), reader->error));
    }
    return true;
}

/* Outside double quotes YAML leaves an escape as it is, and nobody means those four characters. Nor
 * does anybody mean null by a ~ here. */
static bool read_separator(struct mapping settings, struct input *input)
{
    const yaml_node_t *node = mapping_find_written(settings, "separator");
    bool is_tilde = node && node_is_empty(node) && *node->data.scalar.value == '~';
    const char *separator = is_tilde ? "~" : "";
    TRY(mapping_text(settings, "separator", SEPARATOR_BYTES, &separator));
    if (separator[0] == '\\' && separator[1]) {
        return FAIL_AT(settings.document, node, "an escape needs double quotes: write \"%s\"",
                       separator);
    }
    separator = strcmp(separator, "space") == 0 ? " "
                : strcmp(separator, "tab") == 0 ? "\t"
                                                : separator;
    text_format(input->separator, sizeof input->separator, "%s", separator);
    return true;
}

static bool read_transform(struct mapping settings, struct input *input)
{
    static const enum transform TRANSFORMS[] = {TRANSFORM_NONE, TRANSFORM_LOG,
                                                TRANSFORM_STANDARDIZE};
    int choice = input->type == INPUT_NUMBER; /* as for --dense-transform */
    TRY(mapping_choice(settings, "transform", WORDS("none", "log", "standardize"), &choice));
    input->transform = TRANSFORMS[choice];
    return true;
}

static bool read_buckets(struct reader *reader, struct mapping settings, struct input *input)
{
    struct document *document = &reader->document;
    const yaml_node_t *list = mapping_find(settings, "boundaries");
    size_t buckets = 0;
    TRY(mapping_count(settings, "buckets", BUCKETS_MAX, &buckets));
    input->buckets = (uint32_t)buckets;
    if ((list != NULL) == (buckets > 0)) {
        return FAIL_AT(document, settings.node, "give either boundaries or a count of buckets");
    }
    if (list && (list_length(list) < 1 || list_length(list) >= BUCKETS_MAX)) {
        return FAIL_AT(document, list, "boundaries takes 1 to %d numbers", BUCKETS_MAX - 1);
    }
    reader->boundaries += list ? list_length(list) : 0;
    if (reader->boundaries > BOUNDARIES_MAX) {
        return FAIL_AT(document, settings.node, "the limit is %d boundaries over all features",
                       BOUNDARIES_MAX);
    }
    for (size_t i = 0; list && i < list_length(list); i++) {
        double edge;
        TRY(node_to_number(document, list_item(document, list, i), "a boundary", -DBL_MAX, DBL_MAX,
                           &edge));
        if (i > 0 && edge <= input->statistics.items[i - 1]) {
            return FAIL_AT(document, list_item(document, list, i),
                           "the boundaries must ascend, and %g follows %g", edge,
                           input->statistics.items[i - 1]);
        }
        TRY(ARRAY_PUSH(&input->statistics, edge, reader->error));
    }
    return true;
}

static bool read_length(struct mapping settings, const char *key, size_t most, struct input *input)
{
    size_t length = 1;
    TRY(mapping_need(settings, key) && mapping_count(settings, key, most, &length));
    input->length = (uint32_t)length;
    return true;
}

static bool read_own_settings(struct reader *reader, struct mapping settings, struct input *input)
{
    static const char *const WITH_IDS[] = {"type", "column", "dim", "table", NULL};
    int choice = 0;
    switch (input->type) {
    case INPUT_LIST:
        TRY(mapping_check_keys(settings, WITH_IDS, WORDS("separator", "pooling", "weighted")));
        TRY(mapping_choice(settings, "pooling", WORDS("sum", "mean"), &choice));
        input->means = choice;
        return mapping_switch(settings, "weighted", &input->weighted) &&
               read_separator(settings, input);
    case INPUT_SEQUENCE:
        TRY(mapping_check_keys(settings, WITH_IDS, WORDS("separator", "length")));
        return read_length(settings, "length", SEQUENCE_LENGTH_MAX, input) &&
               read_separator(settings, input);
    case INPUT_CROSS:
        return mapping_check_keys(settings, WORDS("type", "columns", "dim", "table"), NULL);
    case INPUT_NUMBER:
        TRY(mapping_check_keys(settings, WORDS("type", "column", "transform"), NULL));
        return read_transform(settings, input);
    case INPUT_BUCKET:
        TRY(mapping_check_keys(settings, WITH_IDS, WORDS("boundaries", "buckets")));
        return read_buckets(reader, settings, input);
    case INPUT_VECTOR:
        TRY(mapping_check_keys(settings, WORDS("type", "column", "size", "separator", "transform"),
                               NULL));
        TRY(read_length(settings, "size", NUMBERS_MAX, input));
        return read_separator(settings, input) && read_transform(settings, input);
    case INPUT_TIME:
        TRY(mapping_check_keys(settings, WITH_IDS, WORDS("part")) &&
            mapping_need(settings, "part"));
        TRY(mapping_choice(settings, "part", WORDS("hour", "weekday", "hour_of_week"), &choice));
        input->part = (enum time_part)choice;
        return true;
    default:
        return mapping_check_keys(settings, WITH_IDS, NULL);
    }
}

static bool read_feature(struct reader *reader, struct entry entry, void *tables)
{
    struct inputs *inputs = reader->inputs;
    int type = INPUT_CATEGORY;
    TRY(mapping_choice(entry.settings, "type", TYPES, &type));
    struct input blank = {.type = (enum input_type)type,
                          .length = 1,
                          .as_long_as = (uint32_t)inputs->list.count,
                          .transform = TRANSFORM_NONE};
    TRY(ARRAY_PUSH(&inputs->list, blank, reader->error));
    struct input *input = &inputs->list.items[inputs->list.count - 1];
    text_format(input->name, sizeof input->name, "%s", entry.name);
    TRY(read_own_settings(reader, entry.settings, input));
    TRY(read_columns(reader, entry, input));
    if (type != INPUT_NUMBER && type != INPUT_VECTOR) {
        return join_table(reader, entry, tables, input);
    }
    input->place = (uint32_t)inputs->numbers;
    inputs->numbers += input->length;
    return inputs->numbers <= NUMBERS_MAX ||
           FAIL_AT(&reader->document, entry.key, "the limit is %d numbers in an example",
                   NUMBERS_MAX);
}

/* With an optimizer of another kind than the job's, the rate starts from that kind's default. */
static bool read_rule(struct reader *reader, struct mapping settings, struct table_spec *table)
{
    static const char *const OPTIMIZERS[] = {"sgd",  "momentum", "adagrad", "rowwise-adagrad",
                                             "adam", "ftrl",     NULL};
    struct optimizer_settings own = *reader->model->optimizer;
    int choice = -1;
    TRY(mapping_choice(settings, "optimizer", OPTIMIZERS, &choice));
    if (choice >= 0 && strcmp(OPTIMIZERS[choice], own.sparse_optimizer) != 0) {
        own.sparse_optimizer = OPTIMIZERS[choice];
        own.sparse_lr = optimizer_find(own.sparse_optimizer)->default_lr;
    }
    TRY(mapping_number(settings, "lr", 0, 1e38, &own.sparse_lr));
    if (choice < 0 && !mapping_find(settings, "lr")) {
        return true;
    }
    table->rule = sparse_update_rule(&own);
    return !table->frozen ||
           FAIL_AT(&reader->document, settings.node, "a frozen table takes no optimizer or lr");
}

static bool read_table(struct reader *reader, struct entry entry, void *tables)
{
    struct table *table = find_table(tables, entry.name);
    if (!table) {
        struct suggestion suggestion = nearest_table(tables, entry.name);
        return FAIL_AT(&reader->document, entry.key, "no feature has such a table%s",
                       suggestion_hint(&suggestion).text);
    }
    double scale = table->spec.initializer.radius;
    TRY(mapping_check_keys(
        entry.settings, WORDS("dim", "optimizer", "lr", "scale", "frozen", "from", "memory_share"),
        NULL));
    TRY(mapping_number(entry.settings, "scale", 0, 1e6, &scale));
    TRY(mapping_switch(entry.settings, "frozen", &table->spec.frozen));
    TRY(mapping_text(entry.settings, "from", PATH_MAX, &table->source));
    size_t share = 0;
    TRY(mapping_count(entry.settings, "memory_share", 1000000000, &share));
    table->spec.memory_share = (uint32_t)share;
    table->spec.initializer.radius = (float)scale;
    table->named_at = NULL;
    return read_dim(entry.settings, table) && read_rule(reader, entry.settings, &table->spec);
}

/* A feature that names a table which nothing else does would silently share nothing. */
static bool add_table(struct reader *reader, const struct tables *tables, size_t index)
{
    struct table table = tables->items[index];
    struct suggestion suggestion =
        table.named_at ? nearest_table(tables, table.spec.name) : (struct suggestion){0};
    if (suggestion.word && !find_table(tables, suggestion.word)->named_at) {
        return FAIL_AT(&reader->document, table.named_at,
                       "nothing else names the table %s%s If not, list it under tables.",
                       table.spec.name, suggestion_hint(&suggestion).text);
    }
    table.spec.width = table.spec.width ? table.spec.width : reader->model->settings->dim;
    graph_add_table(reader->graph, table.spec, index);
    return strings_add(&reader->model->table_sources, table.source, strlen(table.source),
                       reader->error);
}

static bool add_value(struct reader *reader, struct entry entry, void *unused)
{
    (void)unused;
    struct graph *graph = reader->graph;
    size_t index = reader->model->layers.count;
    const struct input *input = &reader->inputs->list.items[index];
    struct value value;
    if (input->type == INPUT_SEQUENCE) {
        struct row_set rows = {
            .length = input->length, .group = input->group, .slot = input->place, .leader = index};
        value = op_embed_items(graph, input->group, graph_add_row_set(graph, rows));
    } else if (input_has_ids(input)) {
        value = op_embed(graph, input->group, input->place, 1);
    } else {
        value = op_numbers(graph, input->place, input->length);
    }
    return reader_add_name(reader, entry, TYPES[input->type], value, 0);
}

static bool read_sections(struct reader *reader, const yaml_node_t *features,
                          const yaml_node_t *settings, struct tables *tables)
{
    struct section_spec spec = {"feature", INPUTS_MAX - HEADS_MAX, NAME_BYTES, read_feature,
                                tables};
    TRY(reader_read_section(reader, features, spec));
    if (reader->inputs->list.count == 0) {
        return FAIL_AT(&reader->document, features, "a model needs at least one feature");
    }
    TRY(reader_read_section(
        reader, settings,
        (struct section_spec){"table", TABLES_MAX, NAME_BYTES, read_table, tables}));
    for (size_t t = 0; t < tables->count; t++) {
        TRY(add_table(reader, tables, t));
    }
    spec.read = add_value;
    return reader_read_section(reader, features, spec);
}

bool read_features(struct reader *reader, const yaml_node_t *features, const yaml_node_t *tables)
{
    struct tables found = {0};
    bool ok = read_sections(reader, features, tables, &found);
    free(found.items);
    return ok;
}
