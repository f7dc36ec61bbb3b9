/* score_under_load LINES MODEL OTHER: threads score batches of every size while the two models are
 * swapped. Each call must give all of one model's bits, or all of the other's. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/api/sounder.h"

enum {
    LINES = 300,
    THREADS = 4,
    SWAPS = 20,
    STACK_BYTES = 128 << 10 /* of each thread, which docs/scoring.md says is enough */
};

static char *lines[LINES];
static double expected[2][LINES];
static struct sounder_scorer *scorer;
static atomic_size_t calls_of[2];
static atomic_bool done;

static void require(bool holds, const char *message)
{
    if (!holds) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

static void score(size_t first, size_t count, double *probabilities)
{
    struct sounder_error error;
    require(sounder_score(scorer, NULL, (const char *const *)lines + first, count, probabilities,
                          &error),
            error.message);
}

static void swap(const char *path)
{
    struct sounder_error error;
    require(sounder_scorer_swap(scorer, path, &error), error.message);
}

static void *keep_scoring(void *seed)
{
    while (!done) {
        double got[LINES];
        size_t first = (size_t)rand_r(seed) % LINES;
        size_t count = 1 + (size_t)rand_r(seed) % (LINES - first);
        score(first, count, got);
        size_t model = got[0] != expected[0][first];
        require(memcmp(got, expected[model] + first, count * sizeof(double)) == 0,
                "a call's scores are neither model's");
        calls_of[model]++;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    FILE *file = argc == 4 ? fopen(argv[1], "r") : NULL;
    for (size_t i = 0; i < LINES; i++) {
        require(file && getline(&lines[i], &(size_t){0}, file) > 0, "too few lines");
    }
    fclose(file);
    struct sounder_error error;
    require((scorer = sounder_scorer_open(argv[3], &error)), error.message);
    char two[4096];
    snprintf(two, sizeof two, "%s%s", lines[0], lines[1]);
    const char *joined[] = {two};
    require(!sounder_score(scorer, NULL, joined, 1, expected[0], &error) &&
                strstr(error.message, "more than one line"),
            "two lines had one score");
    require(!sounder_score(NULL, NULL, joined, 1, expected[0], NULL) &&
                !sounder_score(scorer, NULL, NULL, 1, expected[0], NULL) &&
                !sounder_scorer_swap(NULL, argv[2], NULL),
            "NULL was taken");
    score(0, LINES, expected[1]);
    swap(argv[2]);
    score(0, LINES, expected[0]);

    pthread_t threads[THREADS];
    unsigned seeds[THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    require(pthread_attr_setstacksize(&small, STACK_BYTES) == 0, "the stack cannot be so small");
    for (unsigned t = 0; t < THREADS; t++) {
        seeds[t] = t;
        require(pthread_create(&threads[t], &small, keep_scoring, &seeds[t]) == 0, "no thread");
    }
    pthread_attr_destroy(&small);
    for (size_t turn = 1; turn <= SWAPS; turn++) {
        swap(argv[2 + turn % 2]);
        require(!sounder_scorer_swap(scorer, argv[1], NULL), "a text file opened as a model");
        for (size_t before = calls_of[turn % 2]; calls_of[turn % 2] < before + THREADS;) {
            sched_yield();
        }
    }
    done = true;
    for (size_t t = 0; t < THREADS; t++) {
        pthread_join(threads[t], NULL);
    }
    sounder_scorer_close(scorer);
    return 0;
}
