/* An exchange with a store in this process. */
#pragma once

#include "common/store/store.h"
#include "trainer/client/client.h"

bool local_exchange(struct store *store, struct exchange *exchange, struct error *error);
