/* Sends known gradients through the real communicator and client from several threads, and prints
 * the weights that the pservers end with. It takes a job's flags. Batch n of a thread adds
 * n % 5 + 1 to every dense weight, and to the rows whose number is a multiple of n % 7 + 1. */
#include <stdio.h>

#include "common/base/log.h"
#include "common/base/pool.h"
#include "common/daemon/program.h"
#include "common/rpc/rpc.h"
#include "trainer/comm/communicator.h"

enum {
    ROWS = 60,
    DENSE = 10000
};

struct work {
    const struct job *job;
    struct communicator *communicator;
};

static uint64_t key_of_row(size_t row)
{
    return row * (UINT64_MAX / ROWS);
}

static bool make_gradient(struct gradient *gradient, uint64_t n, struct error *error)
{
    float value = -(float)(n % 5 + 1);
    gradient_clear(gradient);
    gradient->examples = 1;
    bool ok = gradient_size_tables(gradient, 1, error);
    for (size_t i = 0; ok && i < DENSE; i++) {
        ok = ARRAY_PUSH(&gradient->dense, value, error);
    }
    for (size_t row = 0; ok && row < ROWS; row += n % 7 + 1) {
        ok = ARRAY_PUSH(&gradient->tables[0].keys, key_of_row(row), error) &&
             ARRAY_PUSH(&gradient->tables[0].values, value, error);
    }
    return ok;
}

static bool submit_batches(void *context, size_t worker, size_t thread, struct error *error)
{
    (void)worker;
    struct work *work = context;
    struct gradient gradient = {0};
    bool ok = true;
    for (uint64_t n = 0; ok && n < work->job->training.steps; n++) {
        ok = communicator_await_fresh(work->communicator, error) &&
             make_gradient(&gradient, n, error) &&
             communicator_submit(work->communicator, thread, n, &gradient, error);
    }
    communicator_retire(work->communicator);
    gradient_close(&gradient);
    return ok;
}

static bool print_weights(struct client *client, struct error *error)
{
    static float weights[ROWS + DENSE];
    uint64_t keys[ROWS];
    for (size_t row = 0; row < ROWS; row++) {
        keys[row] = key_of_row(row);
    }
    struct exchange exchange = {.pulls = {&(struct row_pull){0, keys, ROWS, weights}, 1, 1},
                                .dense = weights + ROWS};
    bool ok = client_exchange(client, &exchange, error);
    for (size_t i = 0; ok && i < COUNT_OF(weights); i++) {
        printf("%.9g\n", weights[i]);
    }
    return ok;
}

static int run(const struct options *options)
{
    const struct job *job = &options->job;
    struct update_rule adds = {optimizer_find("sgd"), .lr = 1};
    struct schema schema = {.dense_rule = adds,
                            .sparse_rule = adds,
                            .batches_per_step = 1,
                            .tables = &(struct table_spec){"rows", .width = 1},
                            .table_count = 1,
                            .tensors = &(struct tensor_spec){"dense", .rows = DENSE},
                            .tensor_count = 1};
    struct communicator_config config = communicator_config_for(&job->cluster, &job->communicator);
    struct meter meter = {0};
    struct error error;
    rpc_init(1);
    struct pool *pool = pool_create(job->cluster.threads, &error);
    struct client *client = client_create_remote(
        &job->cluster, (enum precision)job->model.precision, &schema, NULL, &meter, &error);
    struct work work = {job, pool && client ? communicator_create(&config, &schema, client,
                                                                  (struct applied_hook){0}, &error)
                                            : NULL};
    bool ok = work.communicator &&
              pool_run(pool, submit_batches, &work, job->cluster.threads, &error) &&
              communicator_drain(work.communicator, &error) && print_weights(client, &error);
    communicator_destroy(work.communicator);
    client_destroy(client);
    pool_destroy(pool);
    rpc_close();
    return ok ? EXIT_DONE : log_failure(&error);
}

int main(int argc, char **argv)
{
    return program_main("trainer", &(struct program){"known gradients", "", .run = run},
                        argv + MIN(argc, 1));
}
