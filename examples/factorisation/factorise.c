/* Matrix factorisation on pservers: rating = mean + user . item.
 *
 *   cc factorise.c -o factorise $(pkg-config --cflags --libs sounder)
 *   ./factorise RATINGS STEPS [TRAINER FLAG]...
 *
 * A line of RATINGS is "user item rating". It prints the mean squared error over the file. */
#include <inttypes.h>
#include <sounder.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    RANK = 8,
    BATCH = 64,
    RATINGS_MAX = 1 << 22
};

static const struct sounder_spec TABLES[] = {{"users", 0, RANK, 0, 0.1F},
                                             {"items", 0, RANK, 0, 0.1F}};
static const struct sounder_spec MEAN = {"mean", 1, 0, 0, 0};

static uint64_t users[RATINGS_MAX], items[RATINGS_MAX];
static float ratings[RATINGS_MAX];
static size_t count;
static struct sounder_error error;

/* Pulls a batch's rows, adds its squared errors to *loss, and pushes their gradient if it learns.
 */
static bool visit(struct sounder *client, size_t batch, bool learns, double *loss)
{
    size_t first = batch * BATCH;
    size_t size = count - first < BATCH ? count - first : BATCH;
    float user[BATCH][RANK], item[BATCH][RANK], mean, mean_gradient = 0;
    struct sounder_rows rows[] = {{users + first, size, *user}, {items + first, size, *item}};
    if (!sounder_pull(client, rows, &mean, &error)) {
        return false;
    }
    for (size_t e = 0; e < size; e++) {
        float miss = mean - ratings[first + e];
        for (size_t j = 0; j < RANK; j++) {
            miss += user[e][j] * item[e][j];
        }
        for (size_t j = 0; j < RANK; j++) { /* each row gives way to its gradient */
            float was = user[e][j];
            user[e][j] = 2 * miss * item[e][j];
            item[e][j] = 2 * miss * was;
        }
        mean_gradient += 2 * miss;
        *loss += miss * miss;
    }
    return !learns ||
           sounder_push(client, &(struct sounder_gradient){size, *loss, rows, &mean_gradient},
                        &error);
}

static bool train(struct sounder *client, uint64_t steps)
{
    size_t batches = (count + BATCH - 1) / BATCH;
    struct sounder_place place = {0};
    bool ok = sounder_declare(client, TABLES, 2, &MEAN, 1, &place, &error);
    for (uint64_t step = place.steps; ok && !place.finished && step < steps; step++) {
        for (uint32_t i = 0; ok && i < place.own_slices; i++) {
            size_t batch = (step * place.slices + place.first_slice + i) % batches;
            ok = visit(client, batch, true, &(double){0});
        }
    }
    ok = ok && sounder_finish(client, &error);
    if (ok && place.first_slice == 0) {
        double loss = 0;
        for (size_t batch = 0; ok && batch < batches; batch++) {
            ok = visit(client, batch, false, &loss);
        }
        ok = ok && printf("%.17g\n", loss / (double)count) > 0;
    }
    return ok;
}

static void show(const char *line)
{
    fprintf(stderr, "%s\n", line);
}

int main(int argc, char **argv)
{
    FILE *file = argc >= 3 ? fopen(argv[1], "r") : NULL;
    while (file && count < RATINGS_MAX &&
           fscanf(file, "%" SCNu64 "%" SCNu64 "%f", &users[count], &items[count],
                  &ratings[count]) == 3) {
        count++;
    }
    if (count == 0 || !feof(file)) {
        fprintf(stderr, "usage: factorise RATINGS STEPS [FLAG]...; line %zu is not a rating\n",
                count + 1);
        return SOUNDER_INVALID;
    }
    fclose(file);

    sounder_listen(show);
    struct sounder *client = sounder_connect((const char *const *)argv + 3, &error);
    bool ok = false;
    do {
        ok = client && train(client, strtoull(argv[2], NULL, 10));
    } while (!ok && error.status == SOUNDER_START_OVER);
    sounder_close(client);
    if (!ok) {
        show(error.message);
    }
    return ok ? 0 : (int)error.status;
}
