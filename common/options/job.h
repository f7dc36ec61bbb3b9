/* All of a job's settings. Only a program's top level holds them together, and hands each module
 * its own part. */
#pragma once

#include "common/settings/cluster.h"
#include "common/settings/data.h"
#include "common/settings/launch.h"
#include "common/settings/model.h"
#include "common/settings/optimizer.h"
#include "common/settings/reporting.h"
#include "common/settings/saving.h"
#include "common/settings/tool.h"
#include "common/settings/training.h"

struct job {
    struct data_settings data;
    struct column_settings columns;
    struct model_settings model;
    struct optimizer_settings optimizer;
    struct training_settings training;
    struct evaluation_settings evaluation;
    struct access_settings access;
    struct cluster_settings cluster;
    struct communicator_settings communicator;
    struct launch_settings launch;
    struct saving_settings saving;
    struct reporting_settings reporting;
    struct tool_settings tool;

    const char *config;
    bool print_config;
    bool help;
    bool version;
};

/* Where threads share a trainer's weights and queue, one that waits its turn makes stale gradients.
 */
static inline bool job_prefers_throughput(const struct job *job)
{
    return job->cluster.mode == MODE_SYNC || job->communicator.sends_directly;
}

/* Whether evaluations on --dev change the course of training. */
static inline bool job_is_steered(const struct job *job)
{
    return job->evaluation.early_stop != UNSET || job->optimizer.lr_schedule == SCHEDULE_PLATEAU;
}
