/* Has this trainer read the job's files of --train and --dev, whatever their folders hold by now.
 *
 * The chief fixes the lists when the job starts, unless a checkpoint has them, and shard 0 holds
 * them. Every other trainer, a restarted one too, fetches them and picks out those files. With
 * --split none each trainer has a list of --train of its own. */
#pragma once

#include "common/data/io/file_match.h"
#include "trainer/client/client.h"
#include "trainer/session/job_control.h"
#include "trainer/session/setup.h"

struct shared_list {
    const char *option;
    const struct strings *patterns;
    struct data_files *files;
    uint32_t number;
    uint64_t report_ms; /* how often what has been read is passed on */
    struct client *client;
    struct keys digests; /* the latest report */
    bool was_listed;     /* before this trainer came */
    struct new_files left_out;
};

/* A zeroed one is closed. It must not move, and outlives every reader of the setup's files. */
struct job_files {
    struct cluster_settings coordinator; /* the cluster, cut down to pserver 0 */
    struct meter meter;
    struct shared_list train;
    struct shared_list dev;
};

/* For the trainer that restores the job, once it has claimed any checkpoint. `resumed` is that
 * one's manifest, or NULL. `client` is used only by a trainer that works alone. */
bool job_files_lead(struct job_files *files, struct setup *setup, struct job_control *control,
                    struct client *client, const struct manifest *resumed, struct error *error);

/* For every other, once the job has started. One that lacks the files that the trainers share
 * leaves the job, which goes on. */
bool job_files_follow(struct job_files *files, struct setup *setup, struct job_control *control,
                      struct error *error);

/* Before training on --train: asks shard 0 for seek points that take the slices near their starts.
 */
bool job_files_fetch_seek_points(struct job_files *files, struct range slices,
                                 const struct position *start, struct error *error);

void job_files_close(struct job_files *files);
