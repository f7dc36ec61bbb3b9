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
    struct seek_point start;   /* but for its `round`; zeroed if there is none */
};

void window_close(struct window *window);

struct window_reader;

/* `plan` and `deadline` outlive the reader. */
struct window_reader *window_reader_create(const struct data_plan *plan,
                                           const struct deadline *deadline, struct error *error);
void window_reader_destroy(struct window_reader *reader);

/* Starts up to so many threads, which read the next windows before they are asked for. */
bool window_reader_start_threads(struct window_reader *reader, size_t threads, struct error *error);

/* How many examples each window has, but for a slice's last. */
size_t window_reader_window_size(const struct window_reader *reader);

#define NO_WINDOW UINT64_MAX

/* `first_windows` has the number of the window that each own slice begins with, or NO_WINDOW for
 * one that will take none. The reader seeks to them as far as the files' seek points allow. */
bool window_reader_begin_epoch(struct window_reader *reader, uint64_t epoch,
                               const uint64_t *first_windows, struct error *error);

/* Whether a later epoch may give this trainer a file that it has not had yet. */
bool window_reader_has_untried_files(const struct window_reader *reader);

/* Replaces a spent window with the next one of its slice, and reuses its memory. */
bool window_reader_next(struct window_reader *reader, uint32_t slice, struct window *window,
                        struct error *error);
