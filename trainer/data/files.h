/* From the paths that users give to a list of data files. */
#pragma once

#include "common/base/array.h"

#define STANDARD_INPUT "-"
#define META_FILE "data.meta.txt" /* describes the ctr-format files beside it */

struct data_files {
    struct strings paths;
    struct keys sizes;    /* in bytes; 0 for a pipe */
    uint64_t bytes;       /* their sum */
    uint64_t fingerprint; /* of each file's size and 16 samples of it, but not its name */
    const char *pipe;     /* the first path that can be read only once, or NULL */
};

/* Each pattern is a file, a folder, a glob, "-", or several of them joined by commas. A folder's
 * and a glob's files come in name order; names in a folder that start with '_' or '.' are skipped.
 * Call files_close() afterwards, also on failure. */
bool files_find(struct data_files *files, const struct strings *patterns, struct error *error);
void files_close(struct data_files *files);

/* Whether `path` names one of the files, by whatever route. */
bool files_include(const struct data_files *files, const char *path);

/* The path, or "standard input". */
const char *files_display_name(const char *path);
