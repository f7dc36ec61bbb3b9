/* Reads a job file: KEY=value lines, with a shell's quotes, comments and variables. Nothing in it
 * is executed. This module knows the syntax only; sources.c decides what the keys mean. */
#pragma once

#include "common/base/array.h"

enum {
    JOB_FILE_BYTES_MAX = 1 << 20
};

struct assignment {
    char *key;
    char *value;
    unsigned line;
    bool referenced;   /* a later value expands it */
    char problem[160]; /* why the value is not what a shell would get, or "" */
};

/* The assignments, in file order. */
struct job_file ARRAY_OF(struct assignment);

/* Call job_file_close() afterwards, also on failure. */
bool job_file_read(struct job_file *file, const char *path, struct error *error);
void job_file_close(struct job_file *file);
