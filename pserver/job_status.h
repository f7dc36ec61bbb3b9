/* What the members say of themselves, and what is made of that. No I/O and no clock. */
#pragma once

#include <jansson.h>

#include "pserver/coordinator.h"

void job_status_record(struct coordinator *coordinator, struct member_record *member,
                       const Sounder__Beat *heartbeat);

/* The value of a gauge that is `of_the_job`, or NaN. */
double job_status_gauge(const struct coordinator *coordinator, enum gauge gauge);

/* Writes a warning if the members of a sync job use different kernels, or else "". */
void job_status_compare_kernels(const struct coordinator *coordinator, char *warning,
                                size_t capacity);

/* What sounder status --json prints. */
json_t *job_status_describe(const struct coordinator *coordinator, uint64_t now_ms);
