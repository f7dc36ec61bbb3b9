/* A folder that a shard is saved in, --checkpoints or --publish, and the requests that make a save
 * there. The caller holds its lock. */
#pragma once

#include "common/checkpoint/file_lists.h"
#include "common/checkpoint/folder.h"
#include "common/checkpoint/reply.h"
#include "common/checkpoint/shard_writer.h"
#include "proto/sounder.pb-c.h"

struct save_destination {
    pthread_mutex_t lock; /* a repeated request waits for the original */
    struct folder folder;
    struct file_lists *file_lists; /* that go with each checkpoint */
    struct shard_writer writer;
};

/* Before the store goes. */
void destination_close(struct save_destination *destination);

/* Carries out one step of a save. One that fails is reported in the reply. */
bool destination_save(struct save_destination *destination, const Sounder__Order *request,
                      struct store *store, struct checkpoint_reply *reply, struct error *error);
