/* The sections of a report that say more than each run's figures. Each writes nothing if it has
 * nothing to show. */
#pragma once

#include <stdio.h>

#include "trainer/report/report.h"

/* These take the summary of sounder evaluate. `head` is NULL for the model's main figures. */
void findings_write_difference(FILE *page, const json_t *summary);
void findings_write_segments(FILE *page, const json_t *summary, const char *head);
void findings_write_importance(FILE *page, const json_t *summary, const char *head);

/* Whether the runs have options of their own, and differ in that one. */
bool findings_is_varied(const struct report *report, const struct option *option);

/* For each option that the runs differ in, how the runs with each of its values did. */
void findings_write_effects(FILE *page, const struct report *report);
