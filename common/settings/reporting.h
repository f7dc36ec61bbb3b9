#pragma once

#include "common/settings/settings.h"

/* What a job writes about itself. */
struct reporting_settings {
    const char *summary;
    const char *loss_log;
    uint64_t log_steps;
    const char *log_dir;
    const char *report;
    const char *curves;
    const char *tensorboard;
    bool verbose;
    const char *metrics_listen;
    bool metrics_port_shared; /* no option: that is from a job file, which serves many processes */
};
