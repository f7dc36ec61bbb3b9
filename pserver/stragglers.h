/* Works out whom a job is waiting for. No I/O and no clock. */
#pragma once

#include "pserver/coordinator.h"

/* The members that hold the job up, and since when the first of them has. */
struct stragglers {
    char text[sizeof((struct coordinator *)0)->waiting_for];
    size_t count;
    uint64_t since_ms;
    bool dead;         /* one of them is, and the job's chief cannot save without it */
    bool are_trainers; /* all are silent trainers, but for a blocked one, which may yet save */
};

struct stragglers stragglers_find(const struct coordinator *coordinator, struct stall stall,
                                  uint64_t now_ms);
