#include "trainer/run/saver.h"

#include <inttypes.h>
#include <time.h>

#include "common/base/log.h"
#include "common/base/random.h"

bool saver_init(struct saver *saver, const struct setup *setup, struct fate *fate,
                struct client *client, const struct manifest *resumed, struct error *error)
{
    *saver = (struct saver){setup, fate, client_fork(client, error), .last_s = clock_seconds()};
    if (resumed) {
        saver->manifest = *resumed;
        saver->last_steps = resumed->position.steps;
        saver->has_latest = true;
    }
    return saver->client != NULL;
}

void saver_close(struct saver *saver)
{
    thread_join(&saver->thread);
    client_destroy(saver->client);
    saver->client = NULL;
}

/* An order that a pserver could not carry out spoils the save, but only a lost pserver the job. */
static bool order(struct saver *saver, Sounder__Action action, struct error *error)
{
    struct manifest *manifest = &saver->manifest;
    struct receipt receipt = {0};
    bool ok =
        client_order(saver->client, action, manifest->id,
                     action == SOUNDER__ACTION__ACTION_COMMIT ? manifest : NULL, &receipt, error);
    free(receipt.manifest);
    manifest->bytes += receipt.bytes;
    if (ok && *receipt.failure && saver->has_latest) {
        log_error("the checkpoint of step %" PRIu64 " failed, and the older ones are kept: %s",
                  manifest->position.steps, receipt.failure);
        saver->has_latest = false;
    }
    return ok;
}

static void complete_save(void *context)
{
    struct saver *saver = context;
    struct error error;
    if ((saver->has_latest && !order(saver, SOUNDER__ACTION__ACTION_SYNC, &error)) ||
        (saver->has_latest && !order(saver, SOUNDER__ACTION__ACTION_COMMIT, &error)) ||
        (!saver->has_latest && !order(saver, SOUNDER__ACTION__ACTION_DISCARD, &error))) {
        saver->has_latest = false;
        fate_fail(saver->fate, &error);
    } else if (saver->has_latest) {
        log_info("saved step %" PRIu64 ": %.1f MiB, with a pause of %.2f s",
                 saver->manifest.position.steps, (double)saver->manifest.bytes / (1 << 20),
                 saver->pause_s);
    }
}

static void describe(const struct setup *setup, const struct progress *progress,
                     struct manifest *manifest)
{
    const struct job *job = setup->job;
    *manifest = (struct manifest){.id = random_identity() >> 1,
                                  .time = (uint64_t)time(NULL),
                                  .shards = MAX(job->endpoints.count, 1),
                                  .position = progress->position,
                                  .epoch_examples = progress->epoch_examples,
                                  .seconds = progress->seconds,
                                  .loss = progress->last_loss};
    for (size_t i = 0; i < job->train.count; i++) {
        text_append(manifest->inputs, sizeof manifest->inputs, "%s%s", i ? "," : "",
                    job->train.items[i]);
    }
    text_make_printable(manifest->inputs);
    setup_saved_terms(setup, &manifest->terms);
}

static bool begin_save(struct saver *saver, struct progress *progress, struct error *error)
{
    double start_s = clock_seconds();
    thread_join(&saver->thread);
    describe(saver->setup, progress, &saver->manifest);
    saver->has_latest = true;
    if (!progress_sync(progress, error) || !order(saver, SOUNDER__ACTION__ACTION_WRITE, error)) {
        return false;
    }
    saver->last_steps = progress->position.steps;
    saver->last_s = clock_seconds();
    saver->pause_s = saver->last_s - start_s;
    return thread_start(&saver->thread, "save", complete_save, saver, error);
}

bool saver_finish(struct saver *saver, struct progress *progress, struct error *error)
{
    if (!saver->client) {
        return true;
    }
    thread_join(&saver->thread);
    bool current = saver->has_latest && memcmp(&saver->manifest.position, &progress->position,
                                               sizeof(struct position)) == 0;
    if (!current && !begin_save(saver, progress, error)) {
        return false;
    }
    thread_join(&saver->thread);
    return saver->has_latest ||
           FAIL(error, STATUS_FAILED, "the last checkpoint could not be saved");
}

bool saver_poll(struct saver *saver, struct progress *progress, struct error *error)
{
    if (!saver->client) {
        return true;
    }
    const struct job *job = saver->setup->job;
    int stop_status = fate_stop_status(saver->fate);
    if (stop_status) {
        if (saver_finish(saver, progress, error)) {
            fate_stop_now(saver->fate, stop_status);
            error_set(error, STATUS_FAILED, "the job has ended");
        }
        return false;
    }
    uint64_t steps = progress->position.steps;
    bool due = steps > saver->last_steps && (steps % job->save_steps == 0 ||
                                             clock_seconds() - saver->last_s >= job->save_seconds);
    return !due || begin_save(saver, progress, error);
}
