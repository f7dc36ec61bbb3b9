/* A trainer's part in the job. The slices are shared out by rank, and rank 0 is the chief. A
 * trainer's rank is its id, until a trainer is lost and the coordinator makes a new assignment. */
#pragma once

#include "common/settings/cluster.h"
#include "common/store/shard.h"

struct assignment {
    uint64_t number;   /* within the generation */
    struct shard rank; /* with a count of 0 if the trainer has none, and stands by */
    bool hands_over;   /* the pservers hold the job's weights already */
    bool only_saves;   /* the job is to stop, and the chief saves it first */
};

static inline struct assignment assignment_first(const struct cluster_settings *cluster)
{
    return (struct assignment){
        .rank = {(uint32_t)cluster->trainer_id, (uint32_t)cluster->trainers}};
}

static inline bool assignment_is_chief(const struct assignment *assignment)
{
    return assignment->rank.count > 0 && assignment->rank.index == 0;
}

static inline struct range assignment_slices(const struct assignment *assignment, uint64_t slices)
{
    return assignment->rank.count > 0 ? shard_range(assignment->rank, slices) : (struct range){0};
}
