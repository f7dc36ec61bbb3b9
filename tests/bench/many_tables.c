/* many_tables TABLES [FLAG...]: what it costs to spread the same embeddings over so many tables.
 * It is one trainer, through libsounder, and needs --checkpoints among the flags. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#include "common/api/sounder.h"

enum {
    TABLES_MOST = 1000,
    WIDTH = 16,
    EMBEDDINGS = 1000000,
    STEP_IDS = 32000,
    FILL_STEPS = EMBEDDINGS / STEP_IDS + 1,
    TIMED_STEPS = 50
};

static struct sounder_spec specs[TABLES_MOST];
static char names[TABLES_MOST][16];
static struct sounder_rows rows[TABLES_MOST];
static uint64_t ids[STEP_IDS];
static float values[STEP_IDS * WIDTH];

static double read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Each table's ids come round in turn. A row is its own gradient. */
static bool run_steps(struct sounder *client, size_t tables, size_t first, size_t count,
                      struct sounder_error *error)
{
    size_t each = STEP_IDS / tables;
    bool ok = true;
    for (size_t step = first; ok && step < first + count; step++) {
        for (size_t i = 0; i < each; i++) {
            ids[i] = (step * each + i) % (EMBEDDINGS / tables);
        }
        ok = sounder_pull(client, rows, NULL, error) &&
             sounder_push(client, &(struct sounder_gradient){1, 1, rows, NULL}, error);
    }
    return ok;
}

static bool measure(struct sounder *client, size_t tables, struct sounder_error *error)
{
    if (!sounder_declare(client, specs, tables, NULL, 0, NULL, error) ||
        !run_steps(client, tables, 0, FILL_STEPS, error)) {
        return false;
    }
    double start_ms = read_ms(CLOCK_PROCESS_CPUTIME_ID);
    if (!run_steps(client, tables, FILL_STEPS, TIMED_STEPS, error)) {
        return false;
    }
    double trained_ms = read_ms(CLOCK_PROCESS_CPUTIME_ID);
    if (!sounder_save(client, error)) {
        return false;
    }
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%zu tables: %.1f ms of CPU a step, %.0f ms a save, %ld MiB resident\n", tables,
           (trained_ms - start_ms) / TIMED_STEPS, read_ms(CLOCK_PROCESS_CPUTIME_ID) - trained_ms,
           usage.ru_maxrss >> 10);
    return sounder_finish(client, error);
}

int main(int argc, char **argv)
{
    size_t tables = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    if (tables < 1 || tables > TABLES_MOST) {
        fprintf(stderr, "usage: many_tables TABLES [FLAG...], with 1 to %d tables\n", TABLES_MOST);
        return 2;
    }
    for (size_t t = 0; t < tables; t++) {
        size_t each = STEP_IDS / tables;
        snprintf(names[t], sizeof names[t], "table%u", (unsigned)t);
        specs[t] = (struct sounder_spec){names[t], .columns = WIDTH, .radius = 1};
        rows[t] = (struct sounder_rows){ids, each, values + t * each * WIDTH};
    }
    struct sounder_error error;
    struct sounder *client = sounder_connect((const char *const *)argv + 2, &error);
    bool ok = client && measure(client, tables, &error);
    sounder_close(client);
    if (!ok) {
        fprintf(stderr, "%s\n", error.message);
    }
    return ok ? 0 : 1;
}
