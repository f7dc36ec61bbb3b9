/* What an export's metadata says. */
#pragma once

#include "common/checkpoint/manifest.h"

struct export_facts {
    struct config_signature signature;
    const char *features; /* as in a position */
    double log_decay;     /* an unknown id's initial row is multiplied by e^this */
};

bool export_describe(const json_t *metadata, struct export_facts *facts, struct error *error);
