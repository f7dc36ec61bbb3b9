/* What an export's metadata says. */
#pragma once

#include "common/checkpoint/manifest.h"

struct export_facts {
    struct config_signature signature;
    const char *features; /* as in a position */
    uint64_t steps;
};

bool export_describe(const json_t *metadata, struct export_facts *facts, struct error *error);

/* In that table, an unknown id's initial row is multiplied by e^*log_decay. */
bool export_find_log_decay(const json_t *metadata, const char *table, double *log_decay,
                           struct error *error);
