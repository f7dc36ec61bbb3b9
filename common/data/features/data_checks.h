/* Warns of what in a file's first examples suggests a mistake in the job's options. */
#pragma once

#include "common/data/formats/scanner.h"

bool data_checks_warn(struct scanner like, size_t file, struct span head, struct error *error);
