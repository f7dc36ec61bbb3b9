/* Carries values as they were at a cut to the thread that writes them out. Whoever is about to
 * change one adds it first, and waits if the writer is too far behind. */
#pragma once

#include "common/base/array.h"
#include "common/base/thread.h"

enum captured_kind {
    CAPTURED_DENSE,   /* the key is the block's number in the model */
    CAPTURED_SKETCH,  /* it is the partition's first key, plus the sightings */
    CAPTURED_REMOVAL, /* no values */
    CAPTURED_ROW,
    CAPTURED_ROOM, /* the partition's first key, plus its room; no values */
};

/* Its values follow it, and the next one starts at a multiple of 8 bytes. */
struct captured {
    uint8_t kind;
    bool changed; /* since the cut before */
    uint16_t table;
    uint32_t bytes;
    uint64_t key;
};

static inline size_t captured_size(const struct captured *captured)
{
    return sizeof *captured + roundup((size_t)captured->bytes, sizeof(uint64_t));
}

/* What a snapshot is to hold. */
struct capture_scope {
    bool whole;        /* every row */
    bool changes;      /* the rows that have changed since the cut before, and the removed ones */
    bool weights_only; /* no optimizer state, stamps or admission counters */
};

struct capture {
    struct capture_scope scope;
    uint32_t step;         /* of the cut, for expiry */
    uint32_t earlier_step; /* of the cut before */
    bool knows_earlier_step;
    const char *purpose; /* "save", for a message */
    size_t queue_bytes;

    struct monitor monitor; /* guards the rest */
    struct chars queue;
    size_t waiters;
    double waited_s; /* while any thread waited for room */
    double waiting_since_s;
    bool has_warned;
    bool discards;
    bool lacks_memory;
};

/* The values are `first` and then `second`, which may be empty. */
struct captured_values {
    const void *first;
    size_t first_bytes;
    const void *second;
    size_t second_bytes;
};

/* The writer gives a buffer of its own, and never waits. Other threads give NULL. */
void capture_add(struct capture *capture, struct chars *own, struct captured head,
                 struct captured_values values);

/* For the writer. Whether the queue is worth taking before it goes on with its own part. */
bool capture_is_pressing(struct capture *capture);

/* Swaps the queue for a buffer, which is emptied. */
void capture_take(struct capture *capture, struct chars *buffer);

/* From now on nothing is kept, and nobody waits. */
void capture_discard(struct capture *capture);

/* For the writer, which must not wait long for a lock whose holder may be waiting for it. */
bool capture_try_lock(pthread_mutex_t *lock);
