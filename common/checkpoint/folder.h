/* Changes a folder of checkpoints, or of published versions. One thread at a time may call. */
#pragma once

#include "common/checkpoint/checkpoint.h"
#include "common/checkpoint/folder_lock.h"
#include "common/store/shard.h"

struct folder {
    const char *path;
    bool publishes;
    const char *source; /* --continue-from, where the first checkpoint's parent may be; or NULL */
    uint64_t keep;      /* how many of the newest checkpoints */
    uint64_t lock_timeout_ms;
    struct folder_lock lock;
    uint64_t newest_id;
    struct range damaged; /* the numbers of the checkpoints that the job passed over */
};

void folder_close(struct folder *folder);

static inline const char *folder_prefix(const struct folder *folder)
{
    return folder->publishes ? VERSION_PREFIX : CHECKPOINT_PREFIX;
}

static inline struct path folder_entry(const struct folder *folder, uint64_t number)
{
    return checkpoint_path(folder->path, folder_prefix(folder), number);
}

static inline const char *folder_option(const struct folder *folder)
{
    return folder->publishes ? "--publish" : "--checkpoints";
}

/* Takes the folder for this job, and leaves the token in it. */
bool folder_claim(struct folder *folder, uint64_t token, struct error *error);

/* Opens its newest whole checkpoint, if it has any. */
bool folder_open_newest(struct folder *folder, struct checkpoint *newest, bool *found,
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
