/* Carries out the chief's checkpoint requests (Order on the wire) for one shard: in a pserver, or
 * in a trainer that works alone. proto/sounder.proto describes them. Any thread may call. */
#pragma once

#include "common/checkpoint/destination.h"
#include "common/settings/saving.h"
#include "common/store/store.h"
#include "proto/sounder.pb-c.h"

struct checkpoint_handler {
    const struct saving_settings *saving;
    struct shard shard;
    struct save_destination publications;
    struct save_destination checkpoints; /* its lock guards what follows too */
    struct file_lists file_lists;        /* with a lock of their own */
    uint64_t restored_batches;
    FILE *copy;     /* of the best model, in a job with no folder */
    FILE *snapshot; /* for the chief to export */
};

/* It must not move afterwards. Close it before the store goes. */
void checkpoint_handler_init(struct checkpoint_handler *handler,
                             const struct saving_settings *saving, struct shard shard);
void checkpoint_handler_close(struct checkpoint_handler *handler);

/* `store` may be NULL until the tables are declared. *reply starts zeroed. */
bool checkpoint_handler_run(struct checkpoint_handler *handler, const Sounder__Order *request,
                            struct store *store, struct checkpoint_reply *reply,
                            struct error *error);
