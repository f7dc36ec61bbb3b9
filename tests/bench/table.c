/* Grows one table of Adagrad rows, and at each size given prints a row's memory beyond its weights
 * and state, the time of a random look-up, and the slowest update on the way there.
 *
 * usage: table WIDTH ROWS... */
#include <stdio.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "common/data/dedup.h"
#include "common/store/store.h"

enum {
    BATCH_KEYS = 8192,
    TIMED_BATCHES = 500
};

struct bench {
    struct store *store;
    size_t width;
    uint64_t rows;
    struct id_group ids;
    struct dedup dedup;
    struct floats values;
};

static double resident_bytes(void)
{
    unsigned long pages = 0;
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file || fscanf(file, "%*u %lu", &pages) != 1) {
        abort();
    }
    fclose(file);
    return (double)pages * (double)sysconf(_SC_PAGESIZE);
}

/* Sets *slowest_s to the longest update of BATCH_KEYS new rows. */
static bool grow(struct bench *bench, uint64_t rows, double *slowest_s, struct error *error)
{
    struct step step = {simd->adagrad, .update = {.epsilon = 1, .keep = 1}};
    *slowest_s = 0;
    bool ok = true;
    while (ok && bench->rows < rows) {
        for (size_t i = 0; i < BATCH_KEYS; i++) {
            bench->ids.keys.items[i] = key_of_id(bench->rows++);
        }
        ok = dedup_group(&bench->dedup, &bench->ids, error);
        double start_s = clock_seconds();
        ok = ok && sparse_table_update(bench->store->tables[0], step, bench->ids.distinct.items,
                                       BATCH_KEYS, bench->values.items, NULL, error);
        double took_s = clock_seconds() - start_s;
        *slowest_s = MAX(*slowest_s, took_s);
    }
    return ok;
}

static bool time_lookups(struct bench *bench, double *each_s, struct error *error)
{
    struct random random = {bench->rows, 0};
    double seconds = 0;
    size_t lookups = 0;
    for (size_t batch = 0; batch < TIMED_BATCHES; batch++) {
        for (size_t i = 0; i < BATCH_KEYS; i++) {
            bench->ids.keys.items[i] = key_of_id(random_next(&random) % bench->rows);
        }
        if (!dedup_group(&bench->dedup, &bench->ids, error)) {
            return false;
        }
        const struct keys *keys = &bench->ids.distinct;
        double start_s = clock_seconds();
        sparse_table_read(bench->store->tables[0], keys->items, keys->count, bench->values.items);
        seconds += clock_seconds() - start_s;
        lookups += keys->count;
    }
    *each_s = seconds / (double)lookups;
    return true;
}

int main(int argc, char **argv)
{
    log_set_name("table");
    struct bench bench = {.width = argc > 2 ? strtoul(argv[1], NULL, 10) : 0};
    struct update_rule rule = {optimizer_find("adagrad"), .lr = 1};
    struct schema schema = {.dense_rule = rule,
                            .sparse_rule = rule,
                            .batches_per_step = 1,
                            .tables =
                                &(struct table_spec){"rows", bench.width, .initializer = {0, 1}},
                            .table_count = 1};
    struct error error;
    bool ok = schema_check(&schema, &error) && simd_select("auto", &error) &&
              ARRAY_RESIZE(&bench.ids.keys, BATCH_KEYS, &error) &&
              (bench.values.items = allocate(BATCH_KEYS * bench.width, sizeof(float), &error)) &&
              (bench.store = store_create(&schema, (struct shard){0, 1}, NULL, &error));
    double empty_bytes = resident_bytes();
    for (int i = 2; ok && i < argc; i++) {
        double slowest_s;
        double lookup_s;
        ok = grow(&bench, strtoull(argv[i], NULL, 10), &slowest_s, &error) &&
             time_lookups(&bench, &lookup_s, &error);
        double row_bytes = (resident_bytes() - empty_bytes) / (double)bench.rows;
        if (ok) {
            printf("%s rows: %.1f bytes beyond a row's values, %.1f ns a look-up, slowest update "
                   "%.1f ms\n",
                   argv[i], row_bytes - 2 * (double)(bench.width * sizeof(float)), lookup_s * 1e9,
                   slowest_s * 1e3);
        }
    }
    return ok ? EXIT_DONE : log_failure(&error);
}
