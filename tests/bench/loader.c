/* loader OPTION...: runs the loader alone, with a job's options. Prints the CPU time for an
 * example, and a hash of the batches, by which two builds can be compared. */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "common/data/features/inference.h"
#include "common/data/io/file_match.h"
#include "common/options/options.h"
#include "common/simd/simd.h"
#include "trainer/loader/data_loader.h"

static double cpu_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static uint64_t hash_batch(const struct batch *batch, uint64_t hash)
{
    const struct id_group *ids = batch->groups;
    hash = hash_bytes(batch->labels.items, batch->labels.count * sizeof(float), hash);
    hash = hash_bytes(batch->numbers.items, batch->numbers.count * sizeof(float), hash);
    hash = hash_bytes(ids->distinct.items, ids->distinct.count * sizeof(uint64_t), hash);
    return hash_bytes(ids->index.items, ids->index.count * sizeof(uint32_t), hash);
}

static bool drain(struct data_loader *loader, struct error *error)
{
    double before_ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t examples = 0;
    uint64_t hash = 0;
    for (;;) {
        struct batch *batch;
        TRY(data_loader_take(loader, LOADER_WAIT, &batch, error));
        if (!batch) {
            break;
        }
        examples += batch->examples;
        hash = hash_batch(batch, hash);
        data_loader_release(loader, batch);
    }
    double ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    printf("%.0f ns an example, %" PRIu64 " examples, hash %016" PRIx64 "\n", ns / (double)examples,
           examples, hash);
    return true;
}

static bool publish_nothing(void *context, struct read_news news, struct error *error)
{
    (void)context, (void)news, (void)error;
    return true;
}

static bool run(const struct job *job, struct error *error)
{
    static const struct deadline DEADLINE = {.timeout_ms = 60000};
    static struct data_files files;
    static struct feature_schema features;
    TRY(files_find(&files, &job->data.train, job->data.pipe_command, error));
    TRY(infer_schema(&features, &job->columns, &files, FOR_TRAINING, &DEADLINE, &(size_t){0},
                     error));
    struct file_list list = {0};
    TRY(files_to_list(&files, &list, error));
    files.log = read_log_create(&list, (struct read_publisher){.publish = publish_nothing}, error);
    file_list_close(&list);
    TRY(files.log);
    files.shared_by_bytes = true;
    uint32_t slices = (uint32_t)job->cluster.slices;
    struct data_plan plan = {.files = &files,
                             .features = &features,
                             .slices = slices,
                             .own = {0, slices},
                             .batch_size = job->training.batch_size,
                             .epochs = job->training.epochs,
                             .shuffle_window = job->data.shuffle ? job->data.shuffle_window : 0};
    struct data_loader *loader =
        data_loader_create(&plan, job->cluster.threads, slices, &DEADLINE, error);
    bool ok = loader && drain(loader, error);
    data_loader_destroy(loader);
    return ok;
}

int main(int count, char **arguments)
{
    static struct options options;
    struct error error;
    if (count < 2 || !options_load(&options, arguments + 1, &error) ||
        !simd_select(options.job.training.cpu_level, &error) || !run(&options.job, &error)) {
        fprintf(stderr, "%s\n", count < 2 ? "usage: loader --train FILE ..." : error.message);
        return 1;
    }
    return 0;
}
