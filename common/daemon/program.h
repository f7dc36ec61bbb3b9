/* What every program's main() does: load the options, answer --help, --version and
 * --print-config, or else run. */
#pragma once

#include "common/cluster/member.h"
#include "common/options/options.h"

struct program {
    const char *name;
    const char *usage;                         /* the lines after the examples in --help */
    int (*run)(const struct options *options); /* returns the exit status */
    bool networked;                            /* it needs job.cluster.credentials */
    bool starts_job;                           /* so it heeds --wait-for */
    bool warns_itself;    /* of options with no effect: it may be one of many processes of a job */
    bool outlasts_stalls; /* neither a blocked file nor a blocked log ends it or holds it up */
};

/* `command` is "trainer", "pserver" or the word after "sounder". Returns the exit status. */
int program_main(const char *command, const struct program *program, char *const *arguments);

/* What a daemon exits with once its member is over: `status`, or 0 if it has waited in vain for a
 * job whose final checkpoint is in --checkpoints. */
int program_final_status(const struct job *job, struct member *member, int status);
