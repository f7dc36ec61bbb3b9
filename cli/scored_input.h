/* How predict and evaluate read examples for a saved model. */
#pragma once

#include "common/data/bad_lines.h"
#include "common/data/io/files.h"
#include "common/options/options.h"
#include "serving/unknown_ids.h"

/* As struct scoring has them: none for a GPU, which the caller feeds. */
size_t scored_input_threads(const struct options *options);

/* Takes the job's options on how to read a file. */
bool scored_input_take_options(struct feature_schema *features, const struct job *job,
                               struct error *error);

/* Takes --max-bad-lines, and empties any --bad-lines-file. */
bool scored_input_open_bad_lines(struct bad_lines *bad_lines, const struct job *job,
                                 const struct data_files *input, const struct deadline *deadline,
                                 struct error *error);

/* Warns of the columns in which the model knew no value. */
void scored_input_warn(const struct unknown_ids *unknown);
