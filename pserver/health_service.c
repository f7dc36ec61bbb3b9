#include "pserver/health_service.h"

#include <string.h>

#include "proto/health.pb-c.h"

static bool check(void *state, const void *message, struct error *error)
{
    static const char *const SERVICES[] = {"", "sounder.Parameters", "sounder.Coordinator",
                                           "sounder.Board"};
    const struct rpc_unary *unary = state;
    const struct cluster_settings *cluster = unary->context;
    const Grpc__Health__V1__HealthCheckRequest *request = message;
    Grpc__Health__V1__HealthCheckResponse response = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__INIT;
    response.status = GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVING;
    for (size_t i = 0; i < (cluster->server_id == 0 ? COUNT_OF(SERVICES) : 2); i++) {
        if (strcmp(request->service, SERVICES[i]) == 0) {
            return rpc_call_send(unary->call, &response, error);
        }
    }
    return FAIL(error, STATUS_NO_SERVICE, "this pserver has no such service");
}

struct rpc_service health_service_hooks(const struct cluster_settings *cluster)
{
    return (struct rpc_service){.method = &RPC_HEALTH,
                                .context = (void *)cluster,
                                .state_bytes = sizeof(struct rpc_unary),
                                .open = rpc_unary_open,
                                .receive = check};
}
