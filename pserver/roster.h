/* What the members say of themselves, and what is made of that. No I/O and no clock. */
#pragma once

#include <jansson.h>

#include "pserver/coordinator.h"

void roster_note(struct seat *seat, const Sounder__Beat *beat);

/* Writes a warning if the members of a sync job use different kernels, or else "". */
void roster_compare_kernels(const struct coordinator *coordinator, char *warning, size_t capacity);

/* What sounder status --json prints. */
json_t *roster_describe(const struct coordinator *coordinator, uint64_t now_ms);
