/* From a job to its config signature, and back. */
#pragma once

#include "common/options/options.h"
#include "common/settings/signature.h"

void signature_of_job(struct config_signature *signature, const struct job *job);

/* Loads the job that the signature describes. Call options_close() afterwards, also on failure. */
bool signature_to_options(const struct config_signature *signature, struct options *options,
                          struct error *error);
