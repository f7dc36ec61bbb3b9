/* sounder lookup */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/lookup_target.h"
#include "cli/saved_client.h"
#include "common/base/log.h"
#include "common/store/initial_rows.h"

/* The command line's words that are no options. */
static struct {
    char **items;
    size_t count;
} values;

static bool read_row(const struct lookup_target *target, struct client *client, uint64_t key,
                     float *row, struct error *error)
{
    const struct schema *schema = &target->saved->schema;
    const struct table_spec *table = &schema->tables[target->table];
    struct row_pull pull = {target->table, &key, 1, row};
    TRY(client_exchange(client, &(struct exchange){.pulls = {&pull, 1, 1}, .exact = true}, error));
    /* An added column's embedding is how far it has moved. */
    if (target->column && target->column->added) {
        float initial[ROW_WIDTH_MAX];
        table_fill_initial(table, table_seed(schema, target->table), key, initial);
        for (size_t j = 0; j < table->width; j++) {
            row[j] -= initial[j];
        }
    }
    return true;
}

static bool print_rows(const struct lookup_target *target, struct client *client,
                       const struct keys *keys, struct error *error)
{
    for (size_t i = 0; i < keys->count; i++) {
        float row[ROW_WIDTH_MAX];
        TRY(read_row(target, client, keys->items[i], row, error));
        fputs(values.items[i], stdout);
        for (size_t j = 0; j < target->saved->schema.tables[target->table].width; j++) {
            printf("\t%.9g", row[j]);
        }
        putchar('\n');
    }
    return true;
}

static bool look_up(const struct tool_settings *tool, struct saved_model *saved, struct keys *keys,
                    struct error *error)
{
    TRY(saved_model_open(saved, tool->from, error));
    if (!tool->column || values.count == 0) {
        return FAIL(error, STATUS_INVALID,
                    "--column is needed, with a column's name and then the values to look up");
    }
    struct lookup_target target;
    TRY(lookup_target_find(&target, saved, tool->column, error));
    TRY(ARRAY_RESIZE(keys, values.count, error));
    for (size_t i = 0; i < values.count; i++) {
        if (!lookup_target_key(&target, span_of(values.items[i]), &keys->items[i], error)) {
            return FAIL_WITHIN(error, "%s", span_quote(span_of(values.items[i])).text);
        }
    }
    struct saved_client client;
    bool ok = saved_client_open(&client, saved, error) &&
              print_rows(&target, &client.client, keys, error);
    saved_client_close(&client);
    return ok;
}

static int run(const struct options *options)
{
    struct saved_model saved;
    struct keys keys = {0};
    struct error error;
    bool ok = look_up(&options->job.tool, &saved, &keys, &error);
    free(keys.items);
    saved_model_close(&saved);
    return ok ? EXIT_DONE : log_failure(&error);
}

const struct program COMMAND_LOOKUP = {
    "sounder",
    "Usage: sounder lookup --from PATH --column NAME VALUE...\n"
    "Prints a line for each value: the value and its embedding, between tabs. PATH is a "
    "checkpoint\n"
    "folder or an exported file. Every word after -- is a value too.\n",
    .run = run};

int command_lookup(char **arguments)
{
    size_t count = 0;
    while (arguments[count]) {
        count++;
    }
    struct error error;
    values.items = allocate(count + 1, sizeof(char *), &error);
    if (!values.items) {
        return log_failure(&error);
    }
    size_t flags = 0;
    bool takes_values = false;
    bool takes_all = false;
    const char *previous = "";
    for (size_t i = 0; i < count; i++) {
        char *word = arguments[i];
        bool is_flag = strncmp(word, "--", 2) == 0;
        if (takes_all || (takes_values && !is_flag)) {
            values.items[values.count++] = word;
        } else if (strcmp(word, "--") == 0) {
            takes_all = true;
        } else {
            takes_values = is_flag ? strncmp(word, "--column=", strlen("--column=")) == 0
                                   : strcmp(previous, "--column") == 0;
            arguments[flags++] = word;
        }
        previous = word;
    }
    arguments[flags] = NULL;
    int status = program_main("lookup", &COMMAND_LOOKUP, arguments);
    free(values.items);
    return status;
}
