/* sounder status */
#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli/commands.h"
#include "common/base/gauges.h"
#include "common/base/json.h"
#include "common/base/log.h"
#include "common/rpc/client.h"
#include "proto/sounder.pb-c.h"

enum {
    ANSWER_MS = 3000,
    WATCH_MS = 1000
};

static json_t *ask(struct rpc_client *rpc, const char *address, uint64_t timeout_ms,
                   struct error *error)
{
    char whom[ERROR_MESSAGE_BYTES];
    text_format(whom, sizeof whom, "pserver 0 at %s", address);
    struct deadline deadline = {.timeout_ms = timeout_ms};
    struct wait wait = wait_begin(&deadline);
    Sounder__Inquiry inquiry = SOUNDER__INQUIRY__INIT;
    const void *reply = NULL;
    for (bool sent = false; !reply;) {
        if (!sent && !rpc_client_send(rpc, 0, &inquiry, error)) {
            return NULL;
        }
        sent = rpc_client_receive(rpc, 0, WAIT_CHECK_MS, &reply, error);
        if (!sent && error->status != STATUS_UNAVAILABLE) {
            error_prefix(error, "refused by %s", whom);
            return NULL;
        }
        if (!reply && !rpc_client_wait_on(rpc, 0, &wait, whom, error)) {
            return NULL;
        }
    }
    json_t *status = json_loads(((const Sounder__Status *)reply)->json, 0, NULL);
    if (!status) {
        error_set(error, STATUS_FAILED, "%s sent a status that cannot be read", whom);
    }
    return status;
}

struct words {
    char text[ERROR_MESSAGE_BYTES];
};

static struct words words_at(const json_t *object, const char *key)
{
    struct words words;
    const char *text = json_string_value(json_object_get(object, key));
    text_format(words.text, sizeof words.text, "%s", text ? text : "");
    text_make_printable(words.text);
    return words;
}

static double gauge_in(const json_t *object, enum gauge gauge)
{
    return json_figure_at(object, GAUGE_NAMES[gauge].key);
}

static void print_job(const json_t *status)
{
    printf("job %s: %s", words_at(status, "job").text, words_at(status, "state").text);
    if (!isnan(gauge_in(status, GAUGE_STEP))) {
        printf(", %s mode, step %.0f, %.0f examples/s, loss %.4f, %.0f embeddings",
               words_at(status, "mode").text, gauge_in(status, GAUGE_STEP),
               fmax(gauge_in(status, GAUGE_SPEED), 0), gauge_in(status, GAUGE_LOSS),
               gauge_in(status, GAUGE_ROWS));
    }
    if (!isnan(gauge_in(status, GAUGE_GRADIENT_STALENESS_MAX))) {
        printf("\ngradient staleness: median %.0f, at most %.0f updates",
               gauge_in(status, GAUGE_GRADIENT_STALENESS_MEDIAN),
               gauge_in(status, GAUGE_GRADIENT_STALENESS_MAX));
    }
    struct words chief = words_at(status, "chief");
    if (*chief.text && strcmp(chief.text, "trainer 0") != 0) {
        printf("\nchief: %s", chief.text);
    }
    if (gauge_in(status, GAUGE_RECOVERIES) > 0) {
        printf("\nrecoveries: %.0f", gauge_in(status, GAUGE_RECOVERIES));
    }
    if (isnan(gauge_in(status, GAUGE_CHECKPOINT_STEP))) {
        puts("\nlast checkpoint: none");
    } else {
        printf("\nlast checkpoint: step %.0f, %.0f s ago\n",
               gauge_in(status, GAUGE_CHECKPOINT_STEP),
               (double)time(NULL) - gauge_in(status, GAUGE_CHECKPOINT_TIME));
    }
    if (*words_at(status, "waiting_for").text) {
        printf("waiting for %s\n", words_at(status, "waiting_for").text);
    }
    if (strcmp(words_at(status, "state").text, "ended") == 0) {
        puts(words_at(status, "reason").text);
    }
}

static void print_members(const json_t *members)
{
    static const struct {
        const char *heading;
        enum gauge gauge;
        double unit;
    } COLUMNS[] = {{"step", GAUGE_STEP, 1},
                   {"queue", GAUGE_QUEUE_DEPTH, 1},
                   {"staleness", GAUGE_STALENESS, 1},
                   {"embeddings", GAUGE_ROWS, 1},
                   {"memory/MiB", GAUGE_MEMORY, 1 << 20}};
    printf("\n%-12s %-13s", "member", "state");
    for (size_t c = 0; c < COUNT_OF(COLUMNS); c++) {
        printf(" %10s", COLUMNS[c].heading);
    }
    puts("  host");
    for (size_t i = 0; i < json_array_size(members); i++) {
        const json_t *member = json_array_get(members, i);
        printf("%-12s %-13s", words_at(member, "name").text, words_at(member, "state").text);
        for (size_t c = 0; c < COUNT_OF(COLUMNS); c++) {
            double value = gauge_in(member, COLUMNS[c].gauge) / COLUMNS[c].unit;
            printf(isnan(value) ? "          -" : " %10.0f", value);
        }
        printf("  %s\n", words_at(member, "host").text);
    }
}

static void print_status(const struct tool_settings *tool, const json_t *status)
{
    if (tool->json) {
        json_dumpf(status, stdout, JSON_COMPACT);
        putchar('\n');
        return;
    }
    if (tool->watch) {
        fputs(isatty(STDOUT_FILENO) ? "\033[H\033[2J" : "\n", stdout);
    }
    print_job(status);
    print_members(json_object_get(status, "members"));
}

/* A watch outlasts a recovery, in which pserver 0 is gone for a while. */
static bool show(struct rpc_client *rpc, const struct cluster_settings *cluster,
                 const struct tool_settings *tool, struct error *error)
{
    uint64_t timeout_ms = tool->watch ? cluster_timeout_ms(cluster) : ANSWER_MS;
    for (;; poll(NULL, 0, WATCH_MS)) {
        json_t *status = ask(rpc, cluster->endpoints.items[0], timeout_ms, error);
        TRY(status);
        print_status(tool, status);
        bool over = json_is_string(json_object_get(status, "reason"));
        json_decref(status);
        if (fflush(stdout) != 0 || over || !tool->watch) {
            return true;
        }
    }
}

static int run(const struct options *options)
{
    const struct cluster_settings *cluster = &options->job.cluster;
    if (cluster->endpoints.count == 0) {
        log_error("--endpoints is needed, or the job's --config");
        return EXIT_FATAL;
    }
    struct error error;
    rpc_init(1);
    struct rpc_peers peers = {cluster->endpoints.items, 1, .credentials = cluster->credentials};
    struct rpc_client *rpc = rpc_client_create(&RPC_STATUS, peers, &error);
    bool ok = rpc && show(rpc, cluster, &options->job.tool, &error);
    rpc_client_destroy(rpc);
    rpc_close();
    return ok ? EXIT_DONE : log_failure(&error);
}

const struct program COMMAND_STATUS = {
    .name = "sounder",
    .usage = "Usage: sounder status --endpoints HOST:PORT,... [--json] [--watch]\n"
             "Shows a running cluster: its members, its progress, and whom it is waiting for.\n",
    .run = run,
    .networked = true};
