/* Scores an Arrow record batch where it lies, as `sounder predict` would its Parquet file. */
#pragma once

#include "common/api/sounder.h"
#include "serving/batch_scorer.h"

/* Sets values[row * outputs->count + i]. `warning` may be NULL. */
bool arrow_score(struct batch_scorer *scorer, const struct weights *weights,
                 const struct outputs *outputs, const struct sounder_arrow *table, double *values,
                 struct sounder_warning *warning, struct error *error);
