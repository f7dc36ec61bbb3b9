/* Changes a folder of checkpoints. One thread at a time may call. */
#pragma once

#include "common/checkpoint/checkpoint.h"
#include "common/checkpoint/folder_lock.h"

struct path {
    char text[PATH_MAX];
};

struct path path_in(const char *folder, const char *name);

struct folder {
    const char *path;
    uint64_t keep; /* how many of the newest checkpoints */
    uint64_t lock_timeout_ms;
    struct folder_lock lock;
    uint64_t newest_id;
    struct range damaged; /* the numbers of the checkpoints that the job passed over */
};

void folder_close(struct folder *folder);

/* Takes the folder for this job, leaves the token in it, and opens its newest whole checkpoint. */
bool folder_claim(struct folder *folder, uint64_t token, struct checkpoint *newest, bool *found,
                  struct error *error);

/* Fails unless the token is there. */
bool folder_probe(const struct folder *folder, uint64_t token, struct error *error);

/* Where the shards of a save go. */
struct path folder_partial(const struct folder *folder, uint64_t id);

/* Makes that a checkpoint, and prunes; or removes it. */
bool folder_commit(struct folder *folder, uint64_t id, const char *manifest, struct error *error);
bool folder_discard(const struct folder *folder, uint64_t id, struct error *error);

/* Replaces a checkpoint's manifest, unless it is only linked into the folder. */
bool folder_amend(const struct folder *folder, uint64_t id, const char *manifest,
                  struct error *error);
