/* --export: the chief writes the model that the pservers hold. They share no folder with it, so
 * each takes a snapshot of its shard, which the chief reads over the wire. */
#pragma once

#include "trainer/session/session.h"

/* The pservers are at rest, after so many steps. */
bool final_export_write(struct session *session, uint64_t steps, struct error *error);
