/* All that decides which examples a slice gets, and in what order. */
#pragma once

#include "common/checkpoint/position.h"
#include "common/data/bad_lines.h"
#include "common/data/formats/scanner.h"
#include "common/settings/data.h"
#include "common/store/shard.h"

enum {
    CHUNK_RECORDS = 128
};

struct data_plan {
    const struct data_files *files;
    const struct feature_schema *features;
    enum purpose purpose;
    struct bad_lines *bad_lines; /* NULL allows none */
    enum split split;
    uint32_t slices;
    struct range own;    /* the slices of this trainer; not empty */
    uint64_t batch_size; /* of a round, over all slices */
    uint64_t epochs;
    const struct position *start; /* NULL for the beginning; only sampler_create() looks into it */
    uint64_t shuffle_window;      /* over all slices; 0 keeps the order */
    uint64_t seed;
    double dropped_share; /* of the negatives */
    /* Every `count`-th round is this reader's, and the others' are empty. Zeroed for all. */
    struct shard share;
    /* For a reader that keeps no step with others, the most batches with examples to make; it has
     * no use for empty ones. */
    uint64_t own_batches; /* 0 in sync mode */
};
