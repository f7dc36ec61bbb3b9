/* Gives each slice an equal share of the files' bytes, so that it opens few files and reads little
 * that is not its own. The shares depend only on the files and the number of slices. */
#pragma once

#include "trainer/loader/data_plan.h"

/* The files are laid end to end, each as long as its text is likely to be. A zeroed one is closed.
 */
struct byte_shares {
    const struct data_plan *plan;
    struct keys starts; /* of each file, and then the end of all */
    struct keys cuts;   /* likewise, of each slice's share */
};

/* Whether the plan's data is to be shared out so, given that slices cannot have whole files. */
bool byte_shares_suit(const struct data_plan *plan);

/* `plan` outlives the shares. */
bool byte_shares_init(struct byte_shares *shares, const struct data_plan *plan,
                      struct error *error);
void byte_shares_close(struct byte_shares *shares);

/* The files that hold a slice's share. */
struct range byte_shares_files(const struct byte_shares *shares, uint32_t slice);

/* Whether the slice can read its part of one of those files alone; if so, sets *range to it. */
bool byte_shares_find_range(const struct byte_shares *shares, uint32_t slice, size_t file,
                            struct text_range *range);

/* For a file that is read whole: the slice that gets its n-th run of CHUNK_RECORDS examples. */
uint32_t byte_shares_owner(const struct byte_shares *shares, size_t file, uint64_t run);
