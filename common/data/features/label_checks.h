/* Warns where --positive or --label-threshold seems not to fit the labels. */
#pragma once

#include "common/data/formats/scanner.h"

/* Looks at the head of `file`, and at the start of a few of the files after it. */
bool label_checks_warn(struct scanner like, size_t file, struct span head, struct error *error);
