/* Pushes, saves and pulls more than 2 GiB, each in one go, and checks every value that comes back.
 * It takes a job's flags. */
#include "common/base/log.h"
#include "common/daemon/program.h"
#include "common/rpc/rpc.h"
#include "trainer/client/client.h"

enum {
    ROWS = (1 << 17) + 1024,
    WIDTH = ROW_WIDTH_MAX
};

static float value_at(size_t i)
{
    return (float)(i % 1000003);
}

static bool push_rows(struct client *client, struct push *push, struct error *error)
{
    TRY(gradient_size_tables(&push->gradient, 1, error));
    struct sparse_gradient *rows = &push->gradient.tables[0];
    if (!ARRAY_RESIZE(&rows->keys, ROWS, error) ||
        !ARRAY_RESIZE(&rows->values, (size_t)ROWS * WIDTH, error)) {
        return false;
    }
    for (size_t row = 0; row < ROWS; row++) {
        rows->keys.items[row] = row * (UINT64_MAX / ROWS);
    }
    for (size_t i = 0; i < rows->values.count; i++) {
        rows->values.items[i] = -value_at(i);
    }
    return client_exchange(client, &(struct exchange){.pushes = &push, .push_count = 1}, error);
}

static bool save(struct client *client, struct error *error)
{
    static struct manifest manifest = {.format = 1, .id = 1, .shards = 1, .position.slices = 1};
    signature_add(&manifest.signature, "--seed", "1");
    struct checkpoint_reply checkpoint_reply = {0};
    return client_checkpoint_request(client, SOUNDER__ACTION__ACTION_WRITE, 1, NULL,
                                     &checkpoint_reply, error) &&
           client_checkpoint_request(client, SOUNDER__ACTION__ACTION_COMMIT, 1, &manifest,
                                     &checkpoint_reply, error) &&
           (!*checkpoint_reply.failure ||
            FAIL(error, STATUS_FAILED, "%s", checkpoint_reply.failure));
}

static bool pull_rows(struct client *client, struct sparse_gradient *rows, struct error *error)
{
    struct row_pull pull = {0, rows->keys.items, ROWS, rows->values.items};
    bool ok = client_exchange(client, &(struct exchange){.pulls = {&pull, 1, 1}}, error);
    for (size_t i = 0; ok && i < rows->values.count; i++) {
        ok = rows->values.items[i] == value_at(i) ||
             FAIL(error, STATUS_FAILED, "value %zu is wrong", i);
    }
    return ok;
}

static int run(const struct options *options)
{
    struct update_rule adds = {optimizer_find("sgd"), .lr = 1};
    struct schema schema = {.dense_rule = adds,
                            .sparse_rule = adds,
                            .batches_per_step = 1,
                            .tables = &(struct table_spec){"rows", .width = WIDTH},
                            .table_count = 1};
    struct push push = {.slices = 1, .gradient.examples = 1};
    struct meter meter = {0};
    struct error error;
    rpc_init(1);
    struct client *client =
        client_create_remote(&options->job.cluster, PRECISION_FP32, &schema, NULL, &meter, &error);
    bool ok = client && push_rows(client, &push, &error) && save(client, &error) &&
              pull_rows(client, &push.gradient.tables[0], &error);
    gradient_close(&push.gradient);
    client_destroy(client);
    rpc_close();
    return ok ? EXIT_DONE : log_failure(&error);
}

int main(int argc, char **argv)
{
    return program_main("trainer", &(struct program){"large exchange", "", .run = run},
                        argv + MIN(argc, 1));
}
