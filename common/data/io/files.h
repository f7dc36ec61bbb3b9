/* From the paths that users give to a list of data files. Each is read as it was when it was
 * listed: what has been added since is left out, and any other change is an error. */
#pragma once

#include <time.h>

#include "common/data/io/read_log.h"
#include "common/data/io/source.h"

#define META_FILE "data.meta.txt" /* describes the ctr-format files beside it */

enum file_kind {
    FILE_REGULAR,
    FILE_PIPE,
    FILE_REMOTE,
};

struct file_stamp {
    enum file_kind kind;
    bool named;    /* by the user, and not found in a folder or by a glob */
    bool is_plain; /* as source_is_plain() has it */
    bool is_parquet;
    bool is_json_lines; /* and plain */
    /* The start of its path that the user wrote; the rest was found in a folder or by a glob. */
    uint32_t written_bytes;
    bool warned;      /* that it has grown or been written */
    uint64_t samples; /* as in struct listed_file */
    uint64_t inode;   /* while these two stay, the samples are not taken again */
    struct timespec modified;
};

/* Parts the files' examples in two at random, and says which part is read. A zeroed one reads all.
 */
struct holdout {
    double share; /* that is held out */
    uint64_t seed;
    bool reads_held;
};

struct data_files {
    struct strings paths;
    struct keys sizes; /* in bytes; 0 for a pipe */
    struct ARRAY_OF(struct file_stamp) stamps;
    uint64_t bytes;                 /* of all */
    uint64_t fingerprint;           /* of each file's size and 16 samples of it, but not its name */
    const char *pipe;               /* the first path that can be read only once, or NULL */
    const char *command;            /* --pipe-command, or NULL */
    bool shared_by_bytes;           /* as in struct file_list */
    struct holdout holdout;         /* the caller sets it, after files_find() */
    struct source **peeked;         /* by file: a pipe whose head has been read */
    struct read_log *log;           /* or NULL; files_close() destroys it */
    struct seek_points seek_points; /* that this trainer's slices may start from */
};

/* Each pattern is a file, a folder, a glob, "-", or several of them joined by commas. A folder's
 * and a glob's files come in name order; names in a folder that start with '_' or '.' are skipped.
 * With a `command`, a URL is a file too. Call files_close() afterwards, also on failure. */
bool files_find(struct data_files *files, const struct strings *patterns, const char *command,
                struct error *error);
void files_close(struct data_files *files);

/* Keeps only the files at `places`, one for each of the list's, and gives them its sizes. */
bool files_narrow(struct data_files *files, const struct file_list *list, const uint32_t *places,
                  struct error *error);

/* Fails unless the file still starts with `size` bytes that have those samples. A converter reads
 * all of its file, so with one there must be no more. Errors do not name the file. */
bool files_check_start(const struct data_files *files, size_t file, uint64_t size, uint64_t samples,
                       struct error *error);

enum file_moment {
    BEFORE_READING,
    AFTER_READING,
};

/* The same for the file as it was listed, if it has been touched since. files_open() calls this.
 * Any thread may call. */
bool files_check(const struct data_files *files, size_t file, enum file_moment moment,
                 struct error *error);

/* Opens a file, or goes on with a pipe that files_put_back() kept. Several threads may open files
 * at once, but not pipes.
 */
struct source *files_open(const struct data_files *files, size_t file,
                          const struct deadline *deadline, struct error *error);
/* For a source that has only been peeked at. */
void files_put_back(const struct data_files *files, size_t file, struct source *source);

/* Whether `path` names one of the files, by whatever route. */
bool files_include(const struct data_files *files, const char *path);
