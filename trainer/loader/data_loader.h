/* Batches, parsed ahead of the computation on threads of their own. They come out in the sampler's
 * order, and so does an error. Any thread may take and release batches. */
#pragma once

#include "trainer/loader/sampler.h"

struct data_loader;

/* `held` is the most batches that the consumers hold at once. `deadline` outlives the loader. */
struct data_loader *data_loader_create(const struct data_plan *plan, size_t threads, size_t held,
                                       const struct deadline *deadline, struct error *error);

/* More work on each batch, for the thread that parsed it. `thread` is that one's number. */
struct loader_task {
    bool (*run)(void *context, size_t thread, struct batch *batch, struct error *error);
    void *context;
};
struct data_loader *data_loader_create_with_task(const struct data_plan *plan, size_t threads,
                                                 size_t held, struct loader_task task,
                                                 const struct deadline *deadline,
                                                 struct error *error);

void data_loader_destroy(struct data_loader *loader);

enum loader_wait {
    LOADER_WAIT,
    LOADER_IF_READY
};

/* Lends out the next batch. Sets *batch to NULL after the last one, or if it is not ready and the
 * caller will not wait. */
bool data_loader_take(struct data_loader *loader, enum loader_wait wait, struct batch **batch,
                      struct error *error);
void data_loader_release(struct data_loader *loader, struct batch *batch);

/* Waits a while, and returns whether the next `count` takes would not wait. */
bool data_loader_await(struct data_loader *loader, size_t count, uint64_t timeout_ms);

/* From now on there is no next batch. */
void data_loader_halt(struct data_loader *loader);
