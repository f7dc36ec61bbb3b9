/* Runs one job on this host as child processes, and leaves none of them behind. */
#pragma once

#include "cli/placement.h"
#include "common/options/options.h"

struct launch {
    const struct options *options; /* every child gets the ones that the user gave */
    struct placement placement;    /* which daemons run here */
    struct strings flags;          /* every child gets these last */
    bool saves;                    /* the job checkpoints as it goes, so a stop takes time */
    uint64_t restarts;             /* how many crashed children are started again */
    const char *log;               /* if set, the children's standard error is added to this file */
    bool quiet;                    /* the children's standard output is dropped */
};

/* Makes the first trainer's checks, so that a mistake is reported once and starts no process.
 * `runs` is how often the job is going to be launched. Sets *piped if it reads data that cannot be
 * read again. */
bool launch_check(const struct job *job, size_t first_trainer, size_t runs, bool *piped,
                  struct error *error);

/* Returns the job's exit status: that of the first child to fail, or 1 if one crashed. */
int launch_job(const struct launch *launch);

/* Replaces this process with the placement's one daemon. It returns only on failure. */
int launch_become_daemon(const struct launch *launch);
