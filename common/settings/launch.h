#pragma once

#include "common/settings/settings.h"

enum member_role {
    MEMBER_ANY,
    MEMBER_PSERVER,
    MEMBER_TRAINER,
};

enum launcher_kind {
    LAUNCHER_AUTO,
    LAUNCHER_NONE,
    LAUNCHER_SLURM,
    LAUNCHER_MPI,
    LAUNCHER_KUBERNETES,
};

/* How processes are started: by sounder run, a cluster launcher or a launch script. */
struct launch_settings {
    int role;
    int launcher;
    uint64_t port;
    const char *node_ips;
    uint64_t node_id;
    const char *current_node_ip;
    uint64_t nproc_per_node;
    uint64_t max_restarts;
    uint64_t parent_pid;
    const char *trainer_command;
    const char *wait_for;
    double wait_seconds;
    bool do_train;
    bool do_val;
    bool do_test;
    bool is_distributed;
    bool use_cuda;
};
