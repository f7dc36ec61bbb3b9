#include "pserver/listening.h"

#include "common/base/log.h"
#include "common/daemon/access.h"

#include <string.h>

static bool check_id(const struct cluster_settings *cluster, struct error *error)
{
    if (cluster->endpoints.count == 0) {
        return FAIL(error, STATUS_INVALID, "--endpoints is needed: every pserver's HOST:PORT");
    }
    if (cluster->server_id == UNSET) {
        return FAIL(error, STATUS_INVALID, "this pserver's own address, %s, is not in --endpoints",
                    cluster->current_endpoint);
    }
    if (cluster->server_id >= cluster->endpoints.count) {
        return FAIL(error, STATUS_INVALID,
                    "--server-id %u is past the end of --endpoints; ids go from 0 to %zu",
                    (unsigned)cluster->server_id, cluster->endpoints.count - 1);
    }
    return true;
}

/* Debian gives a host's own name this address, at which no other host could reach it. */
static bool is_debians_own_name(const char *entry, const struct resolution *addresses)
{
    return strncmp(entry, "127.", 4) != 0 &&
           strncmp(addresses->items[0].text, "127.0.1.1:", 10) == 0;
}

bool listening_choose(struct listening *listening, const struct cluster_settings *cluster,
                      const struct access_settings *access, struct error *error)
{
    TRY(check_id(cluster, error));
    const char *entry =
        cluster->listen ? cluster->listen : cluster->endpoints.items[cluster->server_id];
    bool guarded = access_is_guarded(access);
    listening->name = address_shift_port(entry, 0);
    TRY(address_resolve(entry, &listening->addresses, error));
    if (!guarded && is_debians_own_name(entry, &listening->addresses)) {
        log_warning("%s is a loopback address here, so no other host can connect; that needs "
                    "--token-file, TLS or --insecure",
                    entry);
    }
    if (guarded && !cluster->listen && is_debians_own_name(entry, &listening->addresses)) {
        text_format(listening->name.text, ADDRESS_BYTES, "0.0.0.0%s", strrchr(entry, ':'));
        TRY(address_resolve(listening->name.text, &listening->addresses, error));
    }
    if (!access_allows(access, &listening->addresses)) {
        return FAIL(error, STATUS_REFUSED,
                    "%s is beyond loopback, where anyone who reaches the port could read and "
                    "change the model. Give every member one of these: "
                    "--token-file FILE, a copy of one secret from `openssl rand -hex 32`; "
                    "--tls-cert, --tls-key and --tls-ca, a certificate for its host from an "
                    "authority of your own; or --insecure, if the network is trusted",
                    entry);
    }
    listening->coordinator =
        cluster->server_id ? address_shift_port(cluster->endpoints.items[0], 0) : listening->name;
    if (cluster->server_id == 0 && listening->addresses.items[0].wildcard) {
        text_format(listening->coordinator.text, ADDRESS_BYTES, "127.0.0.1%s", strrchr(entry, ':'));
    }
    return true;
}
