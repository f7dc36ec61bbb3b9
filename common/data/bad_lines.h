/* --max-bad-lines: how many lines may be skipped, and what becomes of them. A line counts once,
 * however many epochs there are. */
#pragma once

#include <stdatomic.h>

#include "common/data/batch.h"

struct bad_limit {
    const char *text;
    uint64_t count; /* UINT64_MAX if it is a share */
    double share;
};

bool bad_limit_parse(struct bad_limit *limit, const char *text, struct error *error);

/* `examples` is how many lines were good. Until the end, a share is taken of at least 100,000
 * lines. */
bool bad_limit_check(const struct bad_limit *limit, uint64_t bad_lines, uint64_t examples,
                     bool at_end, struct error *error);

/* One reader's bad lines. Zeroed except for the first two. */
struct bad_lines {
    struct bad_limit limit;
    const char *path; /* they are appended to it, unless it is NULL */
    atomic_uint_fast64_t count;
    atomic_uint_fast64_t examples;
};

static inline bool bad_lines_are_allowed(const struct bad_lines *bad_lines)
{
    return bad_lines && bad_lines->limit.count > 0;
}

static inline uint64_t bad_lines_in(const struct batch *batch)
{
    return batch->place.epoch == 0 ? batch->bad_places.count : 0;
}

/* Counts, logs and saves a batch's, and fails past the limit. Any thread may call it. */
bool bad_lines_take(struct bad_lines *bad_lines, const struct batch *batch, struct error *error);
