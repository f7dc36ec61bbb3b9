#include "common/daemon/health.h"

#include <math.h>
#include <systemd/sd-daemon.h>
#include <uv.h>

#include "common/base/gauges.h"
#include "common/daemon/metrics_server.h"

/* systemd's watchdog can be set as short as a few of these. */
enum {
    UPDATE_MS = 1000
};

bool health_init(struct health *health, const struct reporting_settings *reporting, size_t pservers,
                 uint64_t place, struct error *error)
{
    *health = (struct health){.trains = place >= pservers};
    gauges_clear();
    const char *given = reporting->metrics_listen;
    if (!given) {
        return true;
    }
    uint64_t shift = reporting->metrics_port_shared ? place : 0;
    health->server = metrics_server_create(address_shift_port(given, shift).text,
                                           (struct metrics_source){0}, error);
    if (!health->server) {
        return FAIL_WITHIN(error, "--metrics-listen");
    }
    return true;
}

void health_close(struct health *health)
{
    metrics_server_destroy(health->server);
}

static void describe(struct member *member, char *text, size_t capacity)
{
    char awaited[ERROR_MESSAGE_BYTES] = "";
    if (member) {
        member_awaited(member, awaited, sizeof awaited);
    }
    gauge_set(GAUGE_WAITING, *awaited != '\0');
    text_format(text, capacity, *awaited ? "waiting for %s" : "running", awaited);
    if (!isnan(gauge_get(GAUGE_STEP))) {
        text_append(text, capacity, ", step %.0f", gauge_get(GAUGE_STEP));
    }
    if (!isnan(gauge_get(GAUGE_SPEED))) {
        text_append(text, capacity, ", %.0f examples/s", gauge_get(GAUGE_SPEED));
    }
    if (!isnan(gauge_get(GAUGE_ROWS))) {
        text_append(text, capacity, ", %.0f embeddings", gauge_get(GAUGE_ROWS));
    }
    text_make_printable(text);
}

void health_tick(struct health *health, struct member *member)
{
    uint64_t now_ms = clock_ms();
    if (health->updated_ms && now_ms < health->updated_ms + UPDATE_MS) {
        return;
    }
    double examples = gauge_get(GAUGE_EXAMPLES);
    size_t resident = 0;
    uv_resident_set_memory(&resident);
    gauge_set(GAUGE_MEMORY, (double)resident);
    if (health->updated_ms && health->trains) {
        gauge_set(GAUGE_SPEED,
                  (examples - health->examples) * 1000 / (double)(now_ms - health->updated_ms));
    }
    char status[ERROR_MESSAGE_BYTES];
    describe(member, status, sizeof status);
    sd_notifyf(0, "%sWATCHDOG=1\nSTATUS=%s", health->updated_ms ? "" : "READY=1\n", status);
    if (health->server) {
        metrics_server_keep_alive(health->server);
    }
    health->updated_ms = now_ms;
    health->examples = examples;
}
