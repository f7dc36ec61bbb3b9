#include "trainer/report/time_left.h"

#include <math.h>

#include "common/base/text.h"

static const double YEAR_S = 365 * 24 * 3600.0;

/* The share may move only once an epoch. In between, the estimate counts down. */
void time_left_update(struct time_left *estimate, double share, double now_s)
{
    if (estimate->first_share == 0) {
        *estimate = (struct time_left){.first_share = share, .first_s = now_s};
    } else if (share != estimate->share && share > estimate->first_share) {
        double whole_s = (now_s - estimate->first_s) / (share - estimate->first_share);
        estimate->end_s = now_s + whole_s * (1 - share);
    }
    estimate->share = share;
}

struct time_left_text time_left_describe(const struct time_left *estimate, double now_s)
{
    struct time_left_text left = {""};
    double left_s = estimate->end_s - now_s;
    /* A job with years to go is meant to run until it is stopped. */
    if (left_s <= 0 || left_s > YEAR_S) {
        return left;
    }
    unsigned seconds = (unsigned)ceil(left_s);
    if (seconds < 60) {
        text_format(left.text, sizeof left.text, "%u s left", seconds);
    } else if (seconds < 3600) {
        text_format(left.text, sizeof left.text, "%u min %02u s left", seconds / 60, seconds % 60);
    } else {
        text_format(left.text, sizeof left.text, "%u h %02u min left", seconds / 3600,
                    seconds / 60 % 60);
    }
    return left;
}
