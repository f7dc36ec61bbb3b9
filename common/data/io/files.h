/* From the paths that users give to a list of data files. */
#pragma once

#include "common/base/array.h"
#include "common/data/io/source.h"

#define META_FILE "data.meta.txt" /* describes the ctr-format files beside it */

struct data_files {
    struct strings paths;
    struct keys sizes;      /* in bytes; 0 for a pipe */
    uint64_t bytes;         /* their sum */
    uint64_t fingerprint;   /* of each file's size and 16 samples of it, but not its name */
    const char *pipe;       /* the first path that can be read only once, or NULL */
    const char *command;    /* --pipe-command, or NULL */
    struct source **peeked; /* by file: a pipe whose head has been read */
};

/* Each pattern is a file, a folder, a glob, "-", or several of them joined by commas. A folder's
 * and a glob's files come in name order; names in a folder that start with '_' or '.' are skipped.
 * With a `command`, a URL is a file too. Call files_close() afterwards, also on failure. */
bool files_find(struct data_files *files, const struct strings *patterns, const char *command,
                struct error *error);
void files_close(struct data_files *files);

/* Opens a file, or goes on with a pipe that files_put_back() kept. One thread at a time may call.
 */
struct source *files_open(const struct data_files *files, size_t file,
                          const struct deadline *deadline, struct error *error);
/* For a source that has only been peeked at. */
void files_put_back(const struct data_files *files, size_t file, struct source *source);

/* Whether `path` names one of the files, by whatever route. */
bool files_include(const struct data_files *files, const char *path);
