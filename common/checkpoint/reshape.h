/* Loads saved dense weights, and their state, into tensors of other shapes. */
#pragma once

#include "common/checkpoint/block_file.h"
#include "common/store/store.h"
#include "proto/sounder.pb-c.h"

/* Checks the request's reshapes against the store, and zeroes the columns that they name. */
bool reshape_begin(struct store *store, const Sounder__Order *request, struct error *error);

/* Takes from any saved block what belongs to the store's shard. */
bool reshape_block(struct store *store, const Sounder__Order *request, const struct block *block,
                   struct error *error);
