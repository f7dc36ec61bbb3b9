/* The keys whose rows have been evicted or cleared out since a cut. All but the latest few wait in
 * an unnamed file, so it takes fixed memory. */
#pragma once

#include <pthread.h>

#include "common/base/array.h"

struct removal {
    uint64_t key;
    uint64_t table;
};

struct removal_log {
    pthread_mutex_t lock;
    struct ARRAY_OF(struct removal) latest;
    int fd; /* -1 until it is needed */
    uint64_t in_file;
    uint64_t most;
    bool is_lost; /* it has passed `most`, or could not be written */
};

struct removal_log *removal_log_create(uint64_t most, struct error *error);
void removal_log_destroy(struct removal_log *log);

/* Any thread may call these two. The second fails if the log is lost. */
void removal_log_add(struct removal_log *log, struct removal removal);
bool removal_log_count(struct removal_log *log, uint64_t *count);

/* Once nothing more is added: leaves some of the removals in `latest`, in place of those that were
 * there. It is empty when all have been given. */
bool removal_log_read_more(struct removal_log *log, struct error *error);
