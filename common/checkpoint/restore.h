/* From a checkpoint's blocks into a store. */
#pragma once

#include "common/checkpoint/checkpoint.h"
#include "common/store/store.h"
#include "proto/sounder.pb-c.h"

/* Checks that a block fits the store's schema, whichever shard it belongs to. */
bool checkpoint_check_block(const struct store *store, const struct block *block,
                            struct error *error);
void checkpoint_take_counters(struct store *store, const struct block_counters *counters);

/* Fills a fresh store with its shard of the checkpoint, however many shards that was saved from. */
bool checkpoint_restore(const struct checkpoint *checkpoint, struct store *store,
                        struct error *error);

/* The same for a new job, whose dense tensors may have other shapes: the request says how. */
bool checkpoint_continue(const struct checkpoint *checkpoint, const Sounder__Order *request,
                         struct store *store, struct error *error);

/* The same from one file, which the same shard wrote. */
bool checkpoint_restore_shard(struct shard_name name, struct store *store, struct error *error);
