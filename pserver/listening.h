/* Where a pserver listens, and whether it may. */
#pragma once

#include "common/base/address.h"
#include "common/settings/cluster.h"

struct listening {
    struct address_text name; /* for the log */
    struct resolution addresses;
    struct address_text coordinator; /* pserver 0 reaches itself where it listens */
};

bool listening_choose(struct listening *listening, const struct cluster_settings *cluster,
                      const struct access_settings *access, struct error *error);
