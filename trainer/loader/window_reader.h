/* Reads the examples of this trainer's slices, a shuffled window at a time. One thread at a time
 * may call. */
#pragma once

#include "trainer/loader/data_plan.h"

/* A zeroed one is empty. */
struct window {
    struct records records;
    struct indexes order; /* places in `records`; empty once the slice has no more in this epoch */
    /* Roughly, the share of the epoch that one of the slice's examples is; 0 if that is unknown. */
    double example_share;
    uint64_t earlier_examples; /* of the slice, in this epoch */
};

void window_close(struct window *window);

struct window_reader;

/* `plan` and `deadline` outlive the reader. */
struct window_reader *window_reader_create(const struct data_plan *plan,
                                           const struct deadline *deadline, struct error *error);
void window_reader_destroy(struct window_reader *reader);

/* Starts up to so many threads, which read the next windows before they are asked for. */
bool window_reader_start_threads(struct window_reader *reader, size_t threads, struct error *error);

bool window_reader_begin_epoch(struct window_reader *reader, uint64_t epoch, struct error *error);

/* Whether a later epoch may give this trainer a file that it has not had yet. */
bool window_reader_has_untried_files(const struct window_reader *reader);

/* Replaces a spent window with the next one of its slice, and reuses its memory. */
bool window_reader_next(struct window_reader *reader, uint32_t slice, struct window *window,
                        struct error *error);
