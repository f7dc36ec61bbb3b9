/* The chief's part once training is over: the last save, the best model, the test and the outputs.
 */
#pragma once

#include "trainer/session/session.h"

bool finish_job(struct session *session, struct error *error);
