/* Warns of options that were given and can change nothing, and says why. */
#pragma once

#include "common/options/given.h"

/* `command` is "trainer", "pserver" or the word after "sounder". Only one process of a job should
 * call it, and that one should know where each value came from. */
void no_effect_warn(const struct options *options, const char *command);

/* For the given options that no_effect_warn() could not judge before --auto had chosen. */
void no_effect_warn_after_auto(const struct options *given, const struct options *chosen);

/* For what only the data shows: no column holds several ids. */
void no_effect_warn_without_lists(const struct column_settings *columns);
