#include "serving/server/id_counters.h"

#include <string.h>

#include "common/base/thread.h"

struct column_total {
    char name[COLUMN_NAME_BYTES];
    uint64_t values;
    uint64_t unknown;
};

struct id_counters {
    struct monitor monitor;
    uint64_t model_serial; /* whose columns these are, in the order of its unknown_ids */
    struct column_total *columns;
    size_t count;
};

struct id_counters *id_counters_create(struct error *error)
{
    struct id_counters *counters = allocate(1, sizeof *counters, error);
    if (counters) {
        counters->monitor = MONITOR_INIT;
    }
    return counters;
}

void id_counters_destroy(struct id_counters *counters)
{
    if (counters) {
        free(counters->columns);
        free(counters);
    }
}

void id_counters_visit(struct id_counters *counters,
                       void (*visit)(void *context, const char *column, uint64_t values,
                                     uint64_t unknown),
                       void *context)
{
    monitor_enter(&counters->monitor);
    for (size_t c = 0; c < counters->count; c++) {
        const struct column_total *column = &counters->columns[c];
        visit(context, column->name, column->values, column->unknown);
    }
    monitor_leave(&counters->monitor);
}

static bool change_model(struct id_counters *counters, uint64_t model_serial,
                         const struct unknown_ids *counts, struct error *error)
{
    struct column_total *columns = allocate(counts->columns.count + 1, sizeof *columns, error);
    TRY(columns);
    for (size_t c = 0; c < counts->columns.count; c++) {
        text_format(columns[c].name, sizeof columns[c].name, "%s", counts->columns.items[c].name);
        for (size_t old = 0; old < counters->count; old++) {
            if (strcmp(counters->columns[old].name, columns[c].name) == 0) {
                columns[c] = counters->columns[old];
            }
        }
    }
    free(counters->columns);
    counters->columns = columns;
    counters->count = counts->columns.count;
    counters->model_serial = model_serial;
    return true;
}

bool id_counters_take(struct id_counters *counters, uint64_t model_serial,
                      struct unknown_ids *counts, struct error *error)
{
    monitor_enter(&counters->monitor);
    bool ok = model_serial <= counters->model_serial ||
              change_model(counters, model_serial, counts, error);
    for (size_t c = 0; c < counts->columns.count; c++) {
        struct column_ids *column = &counts->columns.items[c];
        if (model_serial == counters->model_serial) {
            counters->columns[c].values += column->values;
            counters->columns[c].unknown += column->unknown;
        }
        column->values = column->unknown = 0;
    }
    monitor_leave(&counters->monitor);
    return ok;
}
