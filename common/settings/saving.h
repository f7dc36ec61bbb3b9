#pragma once

#include "common/settings/settings.h"

/* Where a job starts from, and when it saves. */
struct saving_settings {
    const char *checkpoints;
    const char *continue_from;
    bool change_columns;
    const char *init_params;
    const char *export;
    uint64_t save_steps;
    double save_seconds;
    uint64_t keep_checkpoints;
    bool incremental;
    const char *publish;
    uint64_t publish_steps;
    double publish_seconds;
    uint64_t lock_timeout_ms; /* derived: how long to wait for a dead job's lock on the folder */
};
