/* Warns of a model file's inputs that do not seem to suit the first lines of the data. */
#pragma once

#include "common/data/formats/scanner.h"

bool input_checks_warn(struct scanner like, size_t file, struct span head, struct error *error);
