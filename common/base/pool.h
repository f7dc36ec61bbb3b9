/* Runs a numbered set of tasks on a fixed team of threads, of which the caller is the first. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

/* `worker` is the number of the thread that runs the task. */
typedef bool pool_task(void *context, size_t worker, size_t task, struct error *error);

struct pool;

struct pool *pool_create(size_t workers, struct error *error);
void pool_destroy(struct pool *pool);

/* How many threads it has. NULL stands for the caller alone, here and below. */
size_t pool_size(const struct pool *pool);

/* Returns once tasks 0 .. count - 1 have ended. If some fail, it gives the first one's error. */
bool pool_run(struct pool *pool, pool_task *task, void *context, size_t count, struct error *error);
