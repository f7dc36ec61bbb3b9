/* A finished job's results. */
#pragma once

#include "common/cluster/member.h"
#include "common/store/digest.h"
#include "trainer/run/metrics.h"

struct summary {
    uint64_t examples;
    uint64_t epoch_examples; /* 0 if it is unknown */
    uint64_t steps;
    uint64_t bad_lines;
    uint64_t test_bad_lines;
    double seconds;
    struct digest digest;
    struct totals totals;
    struct quality test; /* with no examples if there was no --test */
};

/* Examples a second. */
double summary_speed(const struct summary *summary);

/* A few lines on standard output. */
void summary_print(const struct summary *summary);

/* The JSON of --summary. */
bool summary_write(const struct summary *summary, const char *path, const struct patience *patience,
                   struct error *error);
