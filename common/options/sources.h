/* The three places that users put options. Each function records what it finds, unchecked. */
#pragma once

#include "common/options/given.h"

bool source_flags(struct options *options, char *const *arguments, struct error *error);
bool source_environment(struct options *options, struct error *error);
bool source_job_file(struct options *options, const char *path, struct error *error);
