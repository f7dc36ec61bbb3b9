/* Prints each head's value, between tabs, for each line of standard input. A built-in model has one
 * head, which gives a probability.
 *
 *   cc score.c -o score $(pkg-config --cflags --libs sounder-score)
 *   ./score MODEL.safetensors [HEADER] < lines */

#include <sounder.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    HEADS_MAX = 32
};

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: score MODEL.safetensors [HEADER] < lines\n");
        return SOUNDER_INVALID;
    }
    struct sounder_error error;
    struct sounder_scorer *scorer = sounder_scorer_open(argv[1], &error);
    bool ok = scorer != NULL;
    struct sounder_head heads[HEADS_MAX];
    const char *names[HEADS_MAX];
    size_t head_count = sounder_scorer_heads(scorer, heads, HEADS_MAX);
    for (size_t h = 0; h < head_count; h++) {
        names[h] = heads[h].name;
    }
    char *line = NULL;
    size_t number = 0;
    for (size_t capacity = 0; ok && getline(&line, &capacity, stdin) >= 0; number++) {
        double values[HEADS_MAX];
        ok = sounder_score_heads(scorer, argv[2], (const char *[]){line}, 1, names, head_count,
                                 values, &error);
        for (size_t h = 0; ok && h < head_count; h++) {
            printf("%.9g%c", values[h], h + 1 < head_count ? '\t' : '\n');
        }
    }
    if (!ok) {
        fprintf(stderr, "stopped after reading %zu lines: %s\n", number, error.message);
    }
    free(line);
    sounder_scorer_close(scorer);
    return ok ? 0 : (int)error.status;
}
