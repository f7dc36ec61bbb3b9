/* The training loop of sync mode. */
#pragma once

#include "trainer/session/session.h"

/* Trains this trainer's slices until the job's data or steps run out. */
bool sync_train(struct session *session, struct error *error);

/* Between two rounds: evaluates on --dev, if that is due and has not been done. */
bool sync_evaluate_if_due(struct session *session, struct error *error);
