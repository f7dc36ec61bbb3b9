/* What the trainer daemon does with its session: it trains on its data, and writes the outputs. */
#pragma once

#include "trainer/session/session.h"

bool train_job(struct session *session, struct error *error);
