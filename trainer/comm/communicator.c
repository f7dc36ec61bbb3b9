/* A fixed set of gradient buffers goes round: spare -> queued -> merged and in flight -> spare. A
 * buffer comes back only when the servers have applied it, so a slow server slows the training
 * threads and grows nothing.
 *
 * Whichever sender is idle takes the next merge, pushes it and waits for the reply, so `senders`
 * pushes can be in flight with no hand-off between merging and sending. One more thread may pull.
 *
 * Three counts of batches tell how fresh the weights are: submitted >= applied >= reflected, the
 * last being those that the weights are known to include. A thread that is too far ahead of them
 * waits, because the staler a gradient, the less it teaches.
 *
 * Every wait here ends when an exchange does, and the client gives those their deadlines. */
#include "trainer/comm/communicator.h"

#include <assert.h>

#include "common/base/thread.h"

struct sender {
    struct communicator *communicator;
    struct client *client;
    struct thread thread;
    struct gradient **taken;
    struct gradient scratch;
};

struct communicator {
    struct communicator_config config;
    const struct schema *schema;
    struct hogwild weights;
    size_t capacity;
    struct gradient *buffers;
    uint64_t *batches; /* that are in the buffers */
    struct applied_hook hook;
    uint64_t lead_max; /* of submitted over reflected */
    /* The mergers, the puller, and then a client for each training thread's own rows. */
    size_t sender_count;
    struct sender *senders;

    struct monitor monitor; /* guards the rest; its condition is the training threads' */
    pthread_cond_t merge_due;
    pthread_cond_t pull_due;
    struct gradient **spare;
    size_t spare_count;
    struct gradient **queue; /* a ring; batch n is at n modulo the capacity */
    uint64_t submitted;
    uint64_t taken;
    uint64_t applied;
    uint64_t reflected;
    uint64_t last_submit_ms;
    size_t active; /* training threads */
    bool hurries;
    bool draining;
    bool stopped;
    struct error error;
};

/* The caller is in the monitor. */
static void stop(struct communicator *communicator, const struct error *error)
{
    if (!communicator->stopped) {
        communicator->stopped = true;
        communicator->error = *error;
    }
    pthread_cond_broadcast(&communicator->merge_due);
    pthread_cond_broadcast(&communicator->pull_due);
    pthread_cond_broadcast(&communicator->monitor.changed);
}

/* Waits for a merge to be due, and takes its batches. Returns how many, or 0 once stopped. */
static size_t take_merge(struct sender *sender)
{
    struct communicator *communicator = sender->communicator;
    const struct communicator_config *config = &communicator->config;
    while (!communicator->stopped) {
        size_t count = MIN(communicator->submitted - communicator->taken, config->merge);
        uint64_t quiet_ms = clock_ms() - communicator->last_submit_ms;
        bool full =
            count == config->merge || communicator->active == 0 || communicator->hurries ||
            communicator->draining ||
            (config->lockstep ? count >= communicator->active : quiet_ms >= config->wait_ms);
        if (count > 0 && full) {
            for (size_t i = 0; i < count; i++) {
                sender->taken[i] =
                    communicator->queue[communicator->taken++ % communicator->capacity];
            }
            if (communicator->taken < communicator->submitted) {
                pthread_cond_signal(&communicator->merge_due);
            }
            return count;
        }
        bool timed = count > 0 && !config->lockstep;
        monitor_wait_on(&communicator->monitor, &communicator->merge_due,
                        timed ? config->wait_ms - quiet_ms : WAIT_FOREVER);
    }
    return 0;
}

static bool exchange_with_weights(struct communicator *communicator, struct client *client,
                                  struct exchange *exchange, struct error *error)
{
    exchange->dense = communicator->weights.values;
    TRY(client_exchange(client, exchange, error));
    communicator->weights.version = exchange->version;
    return true;
}

/* The push only borrows the gradient's memory. */
static bool push_gradient(struct sender *sender, const struct gradient *gradient,
                          struct scaling scaling, struct error *error)
{
    struct communicator *communicator = sender->communicator;
    struct push push = {.gradient = *gradient, .scaling = scaling};
    struct exchange exchange = {.pushes = &(struct push *){&push}, .push_count = 1};
    if (communicator->config.fake) {
        return true;
    }
    if (scaling.part == PART_ROWS) {
        push.gradient.dense.count = 0;
    } else if (communicator->config.pull_every == 0) {
        return exchange_with_weights(communicator, sender->client, &exchange, error);
    }
    return client_exchange(sender->client, &exchange, error);
}

static bool merge_and_push(struct sender *sender, size_t count, struct error *error)
{
    struct communicator *communicator = sender->communicator;
    const struct communicator_config *config = &communicator->config;
    for (size_t i = 1; i < count; i++) {
        TRY(gradient_add(sender->taken[0], sender->taken[i], &sender->scratch, communicator->schema,
                         error));
    }
    struct scaling scaling = {.factor = config->sums ? 1 : 1 / (double)count,
                              .means = config->sums ? (double)count : 1,
                              .batches = count,
                              .part = config->merges_rows ? PART_ALL : PART_DENSE,
                              .damped = config->damps};
    return push_gradient(sender, sender->taken[0], scaling, error);
}

static bool pull_is_due(const struct communicator *communicator)
{
    return communicator->applied - communicator->reflected >= communicator->config.pull_every;
}

static void keep_sending(void *context)
{
    struct sender *sender = context;
    struct communicator *communicator = sender->communicator;
    monitor_enter(&communicator->monitor);
    for (size_t count; (count = take_merge(sender));) {
        monitor_leave(&communicator->monitor);
        struct error error;
        bool ok = merge_and_push(sender, count, &error);
        for (size_t i = 0; ok && communicator->hook.run && i < count; i++) {
            communicator->hook.run(communicator->hook.context,
                                   communicator->batches[sender->taken[i] - communicator->buffers]);
        }
        monitor_enter(&communicator->monitor);
        if (!ok) {
            stop(communicator, &error);
        }
        for (size_t i = 0; i < count; i++) {
            communicator->spare[communicator->spare_count++] = sender->taken[i];
        }
        communicator->applied += count;
        assert(communicator->applied <= communicator->taken);
        if (communicator->config.pull_every == 0) {
            communicator->reflected = communicator->applied;
        } else if (pull_is_due(communicator)) {
            pthread_cond_signal(&communicator->pull_due);
        }
        pthread_cond_broadcast(&communicator->monitor.changed);
    }
    monitor_leave(&communicator->monitor);
}

static void keep_pulling(void *context)
{
    struct sender *puller = context;
    struct communicator *communicator = puller->communicator;
    monitor_enter(&communicator->monitor);
    while (!communicator->stopped) {
        if (!pull_is_due(communicator)) {
            monitor_wait_on(&communicator->monitor, &communicator->pull_due, WAIT_FOREVER);
            continue;
        }
        uint64_t applied = communicator->applied;
        monitor_leave(&communicator->monitor);
        struct error error;
        bool ok =
            exchange_with_weights(communicator, puller->client, &(struct exchange){0}, &error);
        monitor_enter(&communicator->monitor);
        if (!ok) {
            stop(communicator, &error);
        }
        communicator->reflected = applied;
        pthread_cond_broadcast(&communicator->monitor.changed);
    }
    monitor_leave(&communicator->monitor);
}

static bool start_senders(struct communicator *communicator, struct client *client,
                          struct error *error)
{
    const struct communicator_config *config = &communicator->config;
    size_t count = config->senders + 1 + (config->merges_rows ? 0 : config->threads);
    communicator->senders = allocate(count, sizeof(struct sender), error);
    bool ok = communicator->senders != NULL;
    for (size_t i = 0; ok && i < count; i++) {
        struct sender *sender = &communicator->senders[communicator->sender_count++];
        sender->communicator = communicator;
        sender->client = client_fork(client, error);
        sender->taken = allocate(config->merge, sizeof(struct gradient *), error);
        ok = sender->client && sender->taken;
        if (ok && i < config->senders) {
            ok = thread_start(&sender->thread, "send", keep_sending, sender, error);
        } else if (ok && i == config->senders && config->pull_every) {
            ok = thread_start(&sender->thread, "pull", keep_pulling, sender, error);
        }
    }
    return ok;
}

struct communicator *communicator_create(const struct communicator_config *config,
                                         const struct schema *schema, struct client *client,
                                         struct applied_hook hook, struct error *error)
{
    struct communicator *communicator = allocate(1, sizeof *communicator, error);
    if (!communicator) {
        return NULL;
    }
    size_t capacity = MAX(config->queue_size, config->merge);
    *communicator =
        (struct communicator){.config = *config,
                              .schema = schema,
                              .buffers = allocate(capacity, sizeof(struct gradient), error),
                              .batches = allocate(capacity, sizeof(uint64_t), error),
                              .hook = hook,
                              .lead_max = communicator_lead_max(config),
                              .monitor = MONITOR_INIT,
                              .merge_due = PTHREAD_COND_INITIALIZER,
                              .pull_due = PTHREAD_COND_INITIALIZER,
                              .spare = allocate(capacity, sizeof(struct gradient *), error),
                              .queue = allocate(capacity, sizeof(struct gradient *), error),
                              .active = config->threads};
    bool ok = hogwild_init(&communicator->weights, schema_dense_count(schema), error) &&
              communicator->buffers && communicator->batches && communicator->spare &&
              communicator->queue;
    communicator->capacity = ok ? capacity : 0;
    for (size_t i = 0; i < communicator->capacity; i++) {
        communicator->spare[communicator->spare_count++] = &communicator->buffers[i];
    }
    if (!ok || !exchange_with_weights(communicator, client, &(struct exchange){0}, error) ||
        !start_senders(communicator, client, error)) {
        communicator_destroy(communicator);
        return NULL;
    }
    return communicator;
}

void communicator_destroy(struct communicator *communicator)
{
    if (!communicator) {
        return;
    }
    monitor_enter(&communicator->monitor);
    stop(communicator, &(struct error){STATUS_FAILED, "the communicator has stopped"});
    monitor_leave(&communicator->monitor);
    for (size_t i = 0; i < communicator->sender_count; i++) {
        struct sender *sender = &communicator->senders[i];
        thread_join(&sender->thread);
        client_destroy(sender->client);
        gradient_close(&sender->scratch);
        free(sender->taken);
    }
    for (size_t i = 0; i < communicator->capacity; i++) {
        gradient_close(&communicator->buffers[i]);
    }
    free(communicator->senders);
    free(communicator->queue);
    free(communicator->spare);
    free(communicator->batches);
    free(communicator->buffers);
    free(communicator->weights.values);
    free(communicator);
}

struct hogwild *communicator_weights(struct communicator *communicator)
{
    return &communicator->weights;
}

/* For a loop's condition, in the monitor: waits for a change, unless the communicator has stopped.
 */
static bool await_change(struct communicator *communicator)
{
    if (!communicator->stopped) {
        monitor_wait(&communicator->monitor);
    }
    return !communicator->stopped;
}

static bool leave_with_status(struct communicator *communicator, struct error *error)
{
    bool ok = !communicator->stopped;
    if (!ok) {
        *error = communicator->error;
    }
    monitor_leave(&communicator->monitor);
    return ok;
}

bool communicator_await_fresh(struct communicator *communicator, struct error *error)
{
    monitor_enter(&communicator->monitor);
    while (communicator->submitted - communicator->reflected >= communicator->lead_max &&
           await_change(communicator)) {
    }
    return leave_with_status(communicator, error);
}

static bool push_own_rows(struct communicator *communicator, size_t thread,
                          struct gradient *gradient, struct error *error)
{
    struct sender *own = &communicator->senders[communicator->config.senders + 1 + thread];
    struct scaling scaling = {.factor = 1, .means = 1, .part = PART_ROWS};
    bool ok = push_gradient(own, gradient, scaling, error);
    gradient_clear_rows(gradient);
    return ok;
}

bool communicator_submit(struct communicator *communicator, size_t thread, uint64_t batch,
                         struct gradient *gradient, struct error *error)
{
    if (!communicator->config.merges_rows &&
        !push_own_rows(communicator, thread, gradient, error)) {
        return false;
    }
    monitor_enter(&communicator->monitor);
    while (communicator->spare_count == 0 && await_change(communicator)) {
    }
    if (!communicator->stopped) {
        struct gradient *buffer = communicator->spare[--communicator->spare_count];
        SWAP(struct gradient, *buffer, *gradient);
        communicator->batches[buffer - communicator->buffers] = batch;
        communicator->queue[communicator->submitted++ % communicator->capacity] = buffer;
        communicator->last_submit_ms = clock_ms();
        pthread_cond_signal(&communicator->merge_due);
    }
    uint64_t own = communicator->submitted;
    while (communicator->config.lockstep && communicator->reflected < own &&
           await_change(communicator)) {
    }
    return leave_with_status(communicator, error);
}

void communicator_hurry(struct communicator *communicator, bool hurries)
{
    monitor_enter(&communicator->monitor);
    if (hurries && !communicator->hurries) {
        pthread_cond_broadcast(&communicator->merge_due);
    }
    communicator->hurries = hurries;
    monitor_leave(&communicator->monitor);
}

void communicator_retire(struct communicator *communicator)
{
    monitor_enter(&communicator->monitor);
    assert(communicator->active > 0);
    communicator->active--;
    pthread_cond_broadcast(&communicator->merge_due);
    monitor_leave(&communicator->monitor);
}

bool communicator_drain(struct communicator *communicator, struct error *error)
{
    monitor_enter(&communicator->monitor);
    communicator->draining = true;
    pthread_cond_broadcast(&communicator->merge_due);
    while (communicator->applied < communicator->submitted && await_change(communicator)) {
    }
    communicator->draining = false;
    return leave_with_status(communicator, error);
}
