/* Reads the training data once for --auto, and says what each column of a table seems to be. */
#pragma once

#include "trainer/session/setup.h"

/* A zeroed one is empty. The lists hold names. */
struct column_findings {
    uint64_t examples;
    double bytes_per_column; /* of a table: an example's text over the columns that are read */
    struct strings numbers;  /* that the options leave as categories */
    struct strings doubtful; /* whole numbers that act both as quantities and as ids */
    struct strings ids;      /* whole numbers that act only as ids */
    struct strings row_ids;
    struct strings declared; /* numeric already, by the format or by --dense */
    bool has_vectors;        /* one of those holds several numbers */
    bool mostly_skewed;      /* most numeric columns have a long tail */
};

/* `setup` is fresh from setup_init(). Unless it `judges`, it only counts the examples. Call
 * column_findings_close() afterwards, also on failure. */
bool column_findings_make(struct column_findings *findings, struct setup *setup, bool judges,
                          struct error *error);
void column_findings_close(struct column_findings *findings);
