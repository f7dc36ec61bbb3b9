/* The rule that every listener of a model obeys: loopback, unless the user has chosen a guard. */
#pragma once

#include "common/base/address.h"
#include "common/settings/cluster.h"

/* By a token or TLS, or the user has said that none is needed. */
bool access_is_guarded(const struct access_settings *access);

bool access_allows(const struct access_settings *access, const struct resolution *addresses);
