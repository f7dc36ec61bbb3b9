#include "common/base/pool.h"

#include "common/base/array.h"
#include "common/base/thread.h"

struct worker {
    struct pool *pool;
    struct thread thread;
};

struct pool {
    struct monitor monitor;
    pool_task *task;
    void *context;
    size_t count;
    size_t started;
    size_t finished;
    size_t first_failed; /* `count` while none has */
    struct error error;
    bool closing;
    size_t worker_count;
    struct worker workers[];
};

/* The caller is in the monitor. */
static void run_tasks(struct pool *pool, size_t worker)
{
    while (pool->started < pool->count) {
        size_t task = pool->started++;
        monitor_leave(&pool->monitor);
        struct error error;
        bool ok = pool->task(pool->context, worker, task, &error);
        monitor_enter(&pool->monitor);
        if (!ok && task < pool->first_failed) {
            pool->first_failed = task;
            pool->error = error;
        }
        if (++pool->finished == pool->count && worker > 0) {
            pthread_cond_broadcast(&pool->monitor.changed);
        }
    }
}

static void work(void *context)
{
    struct worker *worker = context;
    struct pool *pool = worker->pool;
    monitor_enter(&pool->monitor);
    while (!pool->closing) {
        run_tasks(pool, (size_t)(worker - pool->workers));
        monitor_wait(&pool->monitor);
    }
    monitor_leave(&pool->monitor);
}

struct pool *pool_create(size_t workers, struct error *error)
{
    struct pool *pool = allocate(1, sizeof *pool + workers * sizeof(struct worker), error);
    if (!pool) {
        return NULL;
    }
    pool->monitor = MONITOR_INIT;
    pool->worker_count = workers;
    for (size_t i = 1; i < workers; i++) {
        pool->workers[i].pool = pool;
        if (!thread_start(&pool->workers[i].thread, "compute", work, &pool->workers[i], error)) {
            pool_destroy(pool);
            return NULL;
        }
    }
    return pool;
}

void pool_destroy(struct pool *pool)
{
    if (!pool) {
        return;
    }
    monitor_enter(&pool->monitor);
    pool->closing = true;
    monitor_notify_and_leave(&pool->monitor);
    for (size_t i = 0; i < pool->worker_count; i++) {
        thread_join(&pool->workers[i].thread);
    }
    free(pool);
}

size_t pool_size(const struct pool *pool)
{
    return pool ? pool->worker_count : 1;
}

bool pool_run(struct pool *pool, pool_task *task, void *context, size_t count, struct error *error)
{
    if (!pool || count == 1) {
        for (size_t i = 0; i < count; i++) {
            TRY(task(context, 0, i, error));
        }
        return true;
    }
    monitor_enter(&pool->monitor);
    pool->task = task;
    pool->context = context;
    pool->count = count;
    pool->started = 0;
    pool->finished = 0;
    pool->first_failed = count;
    pthread_cond_broadcast(&pool->monitor.changed);
    run_tasks(pool, 0);
    while (pool->finished < count) {
        monitor_wait(&pool->monitor);
    }
    bool ok = pool->first_failed == count;
    if (!ok) {
        *error = pool->error;
    }
    monitor_leave(&pool->monitor);
    return ok;
}
