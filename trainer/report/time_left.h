/* Estimates the time left from this process's own pace, so a resumed job's past does not count. */
#pragma once

/* A zeroed one knows nothing yet. */
struct time_left {
    double first_share; /* the first that was known, */
    double first_s;     /* and when */
    double share;
    double end_s; /* 0 until the share has grown */
};

/* `share` is how much of the work is done, up to 1, or 0 if that is unknown. */
void time_left_update(struct time_left *estimate, double share, double now_s);

/* "42 s left", "3 min 20 s left" or "2 h 05 min left"; "" if it is unknown or nothing is left. */
struct time_left_text {
    char text[32];
};
struct time_left_text time_left_describe(const struct time_left *estimate, double now_s);
