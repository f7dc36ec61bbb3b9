/* scoring MODEL LINES [SECONDS]: the latency of sounder_score() on one thread, for each size of
 * batch. It goes through the lines once for each, so that rows come from memory and not from the
 * cache. With SECONDS, it scores the largest batches for so long, and prints only the examples a
 * second. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "common/api/sounder.h"

enum {
    LINES_MAX = 100000,
    BATCH_MAX = 512
};

static char *lines[LINES_MAX];
static double times_us[LINES_MAX];

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool time_batches(struct sounder_scorer *scorer, size_t count, size_t batch,
                         struct sounder_error *error)
{
    size_t calls = count / batch;
    for (size_t i = 0; i < calls; i++) {
        double start_us = now_us();
        if (!sounder_score(scorer, NULL, (const char *const *)lines + i * batch, batch,
                           (double[BATCH_MAX]){0}, error)) {
            return false;
        }
        times_us[i] = now_us() - start_us;
    }
    qsort(times_us, calls, sizeof *times_us, compare);
    printf("  %3zu a call: median %7.1f us, 99th percentile %7.1f us\n", batch, times_us[calls / 2],
           times_us[calls * 99 / 100]);
    return true;
}

static bool time_throughput(struct sounder_scorer *scorer, size_t count, double seconds,
                            struct sounder_error *error)
{
    size_t batches = count / BATCH_MAX;
    size_t calls = 0;
    double start_us = now_us();
    for (; calls <= batches || now_us() - start_us < seconds * 1e6; calls++) {
        start_us = calls == batches ? now_us() : start_us; /* the first pass maps the rows */
        if (!sounder_score(scorer, NULL, (const char *const *)lines + calls % batches * BATCH_MAX,
                           BATCH_MAX, (double[BATCH_MAX]){0}, error)) {
            return false;
        }
    }
    printf("%.0f\n", (double)((calls - batches) * BATCH_MAX) / (now_us() - start_us) * 1e6);
    return true;
}

int main(int argc, char **argv)
{
    FILE *file = argc == 3 || argc == 4 ? fopen(argv[2], "r") : NULL;
    size_t count = 0;
    while (file && count < LINES_MAX && getline(&lines[count], &(size_t){0}, file) > 0) {
        count++;
    }
    struct sounder_error error = {.message = "usage: scoring MODEL LINES [SECONDS]"};
    double start_us = now_us();
    struct sounder_scorer *scorer = count < BATCH_MAX ? NULL : sounder_scorer_open(argv[1], &error);
    bool ok = scorer != NULL;
    if (ok && argc == 4) {
        ok = time_throughput(scorer, count, strtod(argv[3], NULL), &error);
    } else if (ok) {
        printf("  opened in %.1f ms\n", (now_us() - start_us) / 1e3);
        ok = time_batches(scorer, count, 1, &error) && time_batches(scorer, count, 32, &error) &&
             time_batches(scorer, count, BATCH_MAX, &error);
    }
    if (!ok) {
        fprintf(stderr, "%s\n", error.message);
    }
    sounder_scorer_close(scorer);
    return !ok;
}
