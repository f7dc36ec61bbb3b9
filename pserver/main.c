/* The pserver daemon. */

#include "common/base/log.h"
#include "common/base/random.h"
#include "common/base/thread.h"
#include "common/base/watch.h"
#include "common/base/watchdog.h"
#include "common/cluster/member.h"
#include "common/cluster/pieces.h"
#include "common/daemon/health.h"
#include "common/daemon/program.h"
#include "common/simd/simd.h"
#include "pserver/coordinator_service.h"
#include "pserver/evaluation_service.h"
#include "pserver/health_service.h"
#include "pserver/listening.h"
#include "pserver/parameter_service.h"

enum {
    STREAMS_PER_CONNECTION_MAX = 1024
};

struct pserver {
    const struct job *job;
    struct event_loop loop;
    struct listening listening;
    struct health health;
    char kernels[NAME_BYTES];
    struct spool_pool *spools;
    struct parameter_service *parameters;
    struct coordinator_service *coordinator; /* on pserver 0 only */
    struct evaluation_service *evaluations;  /* likewise */
    struct rpc_service services[5];
    struct rpc_server *server;
    struct member *member;
    int stop_status; /* after a signal */
    bool serving_on; /* the job is done, and --keep-serving is set */
    int exit_status;
};

static void on_signal(void *context, int signal_number)
{
    struct pserver *pserver = context;
    pserver->stop_status = EXIT_SIGNAL_BASE + signal_number;
    if (watchdog_user_insists()) {
        member_end(pserver->member, pserver->stop_status, stop_reason(pserver->stop_status).text);
    }
    if (member_stop(pserver->member, signal_number)) {
        log_info("%s", stop_reason(pserver->stop_status).text);
    }
    event_loop_poke(&pserver->loop);
}

static void on_tick(void *context)
{
    struct pserver *pserver = context;
    rpc_server_tick(pserver->server);
    parameter_service_measure(pserver->parameters);
    health_tick(&pserver->health, pserver->member);
    if (pserver->evaluations) {
        evaluation_service_tick(pserver->evaluations);
    }
    bool others_told = !pserver->coordinator ||
                       coordinator_service_tick(pserver->coordinator,
                                                parameter_service_stall(pserver->parameters));
    if (!member_is_over(pserver->member, &pserver->exit_status) || !others_told) {
        return;
    }
    if (pserver->exit_status == EXIT_DONE && pserver->job->cluster.keep_serving) {
        pserver->exit_status = pserver->stop_status;
        if (!pserver->stop_status) {
            if (!pserver->serving_on) {
                log_info("the job is done; serving until stopped");
            }
            pserver->serving_on = true;
            return;
        }
    }
    event_loop_stop(&pserver->loop);
}

static void on_over(void *context)
{
    struct pserver *pserver = context;
    event_loop_poke(&pserver->loop);
}

static bool start_serving(struct pserver *pserver, struct error *error)
{
    const struct job *job = pserver->job;
    const struct cluster_settings *cluster = &job->cluster;
    size_t service_count = 0;
    pserver->spools = spool_pool_create(error);
    TRY(pserver->spools);
    if (cluster->server_id == 0) {
        uint64_t generation = random_identity();
        pserver->coordinator =
            coordinator_service_create(cluster, generation, &pserver->loop, error);
        TRY(pserver->coordinator);
        pserver->evaluations =
            evaluation_service_create(generation, pserver->spools, piece_bytes_for(cluster), error);
        TRY(pserver->evaluations);
        pserver->services[service_count++] = coordinator_service_hooks(pserver->coordinator);
        pserver->services[service_count++] = evaluation_service_hooks(pserver->evaluations);
        pserver->services[service_count++] = coordinator_service_status_hooks(pserver->coordinator);
    }
    pserver->parameters = parameter_service_create(cluster, &job->saving, pserver->coordinator,
                                                   pserver->spools, error);
    TRY(pserver->parameters);
    pserver->services[service_count++] = parameter_service_hooks(pserver->parameters);
    pserver->services[service_count++] = health_service_hooks(cluster);
    struct rpc_server_config serving = {
        .services = pserver->services,
        .service_count = service_count,
        .threads = cluster->server_threads,
        .message_bytes_max = RPC_MESSAGE_BYTES_MAX,
        .streams_max = STREAMS_PER_CONNECTION_MAX,
        .window_bytes = cluster->memory_limit == UNSET ? 0 : RPC_SMALL_PIECE_BYTES,
        .no_method = "this pserver has no such method; is --endpoints the same everywhere?"};
    pserver->server =
        rpc_server_create(&pserver->listening.addresses, cluster->credentials, &serving, error);
    TRY(pserver->server);
    log_info("listening on %s with %u thread%s and %s kernels", pserver->listening.name.text,
             (unsigned)cluster->server_threads, text_plural(cluster->server_threads), simd->name);
    text_format(pserver->kernels, sizeof pserver->kernels, "%s kernels", simd->name);
    struct member_config config = {.cluster = cluster,
                                   .saves = job->saving.checkpoints != NULL,
                                   .role = SOUNDER__ROLE__ROLE_SERVER,
                                   .id = (uint32_t)cluster->server_id,
                                   .coordinator = pserver->listening.coordinator.text,
                                   .kernels = pserver->kernels,
                                   .on_over = on_over,
                                   .context = pserver};
    pserver->member = member_create(&config, error);
    parameter_service_join(pserver->parameters, pserver->member);
    return pserver->member != NULL;
}

static bool prepare(struct pserver *pserver, struct error *error)
{
    const struct job *job = pserver->job;
    log_set_name(job->cluster.server_id == UNSET ? "pserver" : "pserver %u",
                 (unsigned)job->cluster.server_id);
    if (job->reporting.log_dir) {
        TRY(log_keep(job->reporting.log_dir, job->cluster.job_name, error));
    }
    TRY(simd_select(job->training.cpu_level, error));
    TRY(listening_choose(&pserver->listening, &job->cluster, &job->access, error));
    return event_loop_init(&pserver->loop, (struct event_hooks){on_signal, on_tick, pserver},
                           error);
}

static int final_status(const struct pserver *pserver)
{
    bool stops_instead = pserver->exit_status >= EXIT_START_OVER && pserver->stop_status;
    return stops_instead ? pserver->stop_status : pserver->exit_status;
}

static int run(const struct options *options)
{
    const struct job *job = &options->job;
    struct pserver pserver = {.job = job};
    struct error error;
    if (!prepare(&pserver, &error)) {
        return log_failure(&error);
    }
    if (job_prefers_throughput(job)) {
        thread_prefer_throughput();
    }
    size_t peers = job->cluster.trainers * job->cluster.threads;
    if (job->cluster.memory_limit == UNSET) {
        rpc_init(peers);
    } else {
        rpc_init_in_little_memory(peers);
    }
    if (health_init(&pserver.health, &job->reporting, job->cluster.endpoints.count,
                    job->cluster.server_id, &error) &&
        start_serving(&pserver, &error)) {
        event_loop_poke(&pserver.loop);
        event_loop_run(&pserver.loop);
        pserver.exit_status = program_final_status(job, pserver.member, pserver.exit_status);
    } else {
        pserver.exit_status = log_failure(&error);
    }
    watchdog_wind_up(final_status(&pserver));
    watch_abandon(true); /* a save or a restore that is under way is of no more use */
    rpc_server_destroy(pserver.server);
    watch_abandon(false);
    member_destroy(pserver.member);
    coordinator_service_destroy(pserver.coordinator);
    evaluation_service_destroy(pserver.evaluations);
    parameter_service_destroy(pserver.parameters);
    spool_pool_destroy(pserver.spools);
    health_close(&pserver.health);
    rpc_close();
    event_loop_close(&pserver.loop);
    return final_status(&pserver);
}

int main(int argc, char **argv)
{
    static const struct program PSERVER = {
        .name = "pserver",
        .usage = "Usage: pserver --endpoints HOST:PORT,... --server-id I [OPTION]...\n"
                 "Serves shard I of a model on the I-th of --endpoints, until the job is done.\n",
        .run = run,
        .networked = true,
        .starts_job = true};
    return program_main("pserver", &PSERVER, argv + MIN(argc, 1));
}
