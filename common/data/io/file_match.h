/* Between the files that one trainer finds and the job's list of them. */
#pragma once

#include "common/data/io/files.h"

/* Makes these files the job's. Call file_list_close() afterwards, also on failure. */
bool files_to_list(const struct data_files *files, struct file_list *list, struct error *error);

/* The files of folders and globs that are not the job's. */
struct new_files {
    size_t count;
    char first[ERROR_MESSAGE_BYTES / 4];
};

/* Cuts `files` down to those of the list, in its order and with its sizes. They may be at other
 * paths, and may have grown. STATUS_REFUSED, with `files` as they were, if one is missing or has
 * changed, or if the user has named one that the list lacks. */
bool files_match_list(struct data_files *files, const struct file_list *list,
                      struct new_files *left_out, struct error *error);
