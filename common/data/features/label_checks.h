/* Warns where --positive, --label-threshold or --trials seems not to fit the labels. */
#pragma once

#include "common/data/formats/scanner.h"

/* Looks at the head of `file`, and at the start of a few of the files after it. */
bool label_checks_warn(struct scanner like, size_t file, struct span head, struct error *error);

/* With --trials, a report's row of totals reads as an example that weighs as much as the rest. */
bool label_checks_warn_of_totals(struct scanner like, size_t file, struct span head,
                                 struct error *error);
