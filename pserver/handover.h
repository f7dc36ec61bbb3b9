/* The coordinator's rules for lost trainers: when the slices pass to other trainers, and to which.
 * No I/O and no clock. */
#pragma once

#include "pserver/coordinator.h"

void handover_init(struct coordinator *coordinator);

/* The `first` trainer sets the job's terms. Fails if another has other ones. */
bool handover_take_terms(struct coordinator *coordinator, const Sounder__Beat *heartbeat,
                         bool first, struct error *error);

/* Whether the job goes on without a trainer that is lost. */
bool handover_is_elastic(const struct coordinator *coordinator);

/* Takes the next step towards a new assignment, if a trainer is lost or has come back. */
void handover_tick(struct coordinator *coordinator, uint64_t now_ms);

/* Whether the trainers that are still here could save the job. */
bool handover_can_save(const struct coordinator *coordinator, uint64_t now_ms);

/* Leaves the job to them, for that alone. */
void handover_to_save(struct coordinator *coordinator, uint64_t now_ms);

/* NULL for a member that takes no ranks. It points at the coordinator. */
Sounder__Assignment *handover_write_assignment(const struct coordinator *coordinator,
                                               const struct member_record *member,
                                               Sounder__Assignment *out);
