/* gRPC's standard health check. */
#pragma once

#include "common/options/job.h"
#include "common/rpc/server.h"

struct rpc_service health_service_hooks(const struct job *job);
