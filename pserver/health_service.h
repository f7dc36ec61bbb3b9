/* gRPC's standard health check. */
#pragma once

#include "common/rpc/server.h"
#include "common/settings/cluster.h"

struct rpc_service health_service_hooks(const struct cluster_settings *cluster);
