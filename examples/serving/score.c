/* Prints a probability for each line of standard input.
 *
 *   cc score.c -o score $(pkg-config --cflags --libs sounder-score)
 *   ./score MODEL.safetensors [HEADER] < lines */

#include <sounder.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc < 2) {
        fprintf(stderr, "usage: score MODEL.safetensors [HEADER] < lines\n");
        return SOUNDER_INVALID;
    }
    struct sounder_error error;
    struct sounder_scorer *scorer = sounder_scorer_open(argv[1], &error);
    bool ok = scorer != NULL;
    char *line = NULL;
    size_t number = 0;
    for (size_t capacity = 0; ok && getline(&line, &capacity, stdin) >= 0; number++) {
        double probability;
        ok = sounder_score(scorer, argv[2], (const char *[]){line}, 1, &probability, &error);
        if (ok) {
            printf("%.9g\n", probability);
        }
    }
    if (!ok) {
        fprintf(stderr, "stopped after reading %zu lines: %s\n", number, error.message);
    }
    free(line);
    sounder_scorer_close(scorer);
    return ok ? 0 : (int)error.status;
}
