#pragma once

#include "common/settings/settings.h"

/* The options of the sounder commands other than run. */
struct tool_settings {
    double delta;
    double cluster_auc_delta;
    const char *baseline;
    const char *save_baseline;
    double auc_delta;
    bool automatic;
    struct strings grid;
    const char *grid_bsz;
    const char *grid_epoch;
    const char *grid_lr;
    const char *grid_dir;
    const char *from;
    struct strings input;
    const char *outputs;
    const char *keep;
    const char *http_listen;
    const char *model_name;
    const char *column;
    uint64_t examples;
    const char *output;
    const char *by;
    bool importance;
    const char *against;
    double max_auc_drop;
    bool json;
    bool watch;
};
