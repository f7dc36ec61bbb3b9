/* One thread owns the stream to the coordinator. It sends a heartbeat when one is due or there is
 * news, and folds each cluster state into `membership`, where the other threads wait for it. Both
 * messages hold a whole state, so a broken stream is simply opened again.
 *
 * No wait here can hang. The coordinator ends a job that has waited --peer-timeout for any member,
 * and this thread gives up on a coordinator that has been silent as long. However the thread ends,
 * it sets `abandoned`, which fails every wait that is bounded by the member's deadline. It also
 * ends the job if another thread of this process has been blocked on a file for that long. */
#include "common/cluster/member.h"

#include <assert.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/base/address.h"
#include "common/base/event_loop.h"
#include "common/base/log.h"
#include "common/base/random.h"
#include "common/base/thread.h"
#include "common/rpc/client.h"

enum {
    FAREWELL_MS = 2000, /* how long a process that ends the job tries to tell the coordinator why */
    GOODBYE_MS = 300,   /* and how long one tries to say that it has heard of the end */
    STOP_ALONE_MS = 5000, /* how long one that was asked to stop waits for a silent coordinator */
    PROGRESS_MS = 20, /* batches are reported this often, unless others may be waiting for them */
    MOVING_MS = 2000, /* pservers that have made progress within this time are not stuck */
};

/* A count in the cluster state, and when it last changed. */
struct io_progress {
    uint64_t count;
    atomic_uint_fast64_t changed_ms;
};

struct member {
    struct member_config config;
    struct thread thread;
    struct deadline deadline;
    char host[HOST_BYTES];
    atomic_bool abandoned;
    atomic_bool held_up;
    atomic_bool has_had_push;
    struct io_progress server_io;
    struct io_progress job_io;

    /* The member's thread alone uses these. */
    struct deadline own_deadline;
    struct wait silence; /* since the coordinator last spoke */
    struct wait holdup;
    bool warned;
    struct heartbeat_message heartbeat;

    struct monitor monitor; /* guards the rest */
    struct rpc_client *rpc;
    struct membership membership;
    char waiting_for[ERROR_MESSAGE_BYTES];
    uint64_t last_heard_ms;
    bool has_news;
    uint64_t last_heartbeat_ms;
    uint64_t leave_by_ms; /* 0 until the member is on its way out */
    bool over;
};

struct totals meter_read(const struct meter *meter)
{
    return (struct totals){.pushes = meter->pushes,
                           .bytes_sent = meter->bytes_sent,
                           .bytes_received = meter->bytes_received};
}

/* While the coordinator is out of reach, one heartbeat waits for it and no more pile up. */
static bool heartbeat_if_due(struct member *member, struct error *error)
{
    uint64_t now_ms = clock_ms();
    bool due = member->has_news || now_ms >= member->last_heartbeat_ms + HEARTBEAT_MS;
    if (rpc_client_is_open(member->rpc, 0) && (!due || rpc_client_is_sending(member->rpc, 0))) {
        return true;
    }
    member->has_news = false;
    member->last_heartbeat_ms = now_ms;
    member->membership.io_progress = watch_progress();
    for (enum gauge gauge = 0; gauge < GAUGES; gauge++) {
        member->membership.gauges[gauge] = gauge_get(gauge);
    }
    if (member->config.meter && member->membership.started && !member->membership.trained) {
        member->membership.own_totals = meter_read(member->config.meter);
    }
    return rpc_client_send(member->rpc, 0,
                           membership_write(&member->membership, &member->heartbeat), error);
}

static void follow_holdup(struct member *member, const char *waiting_for)
{
    if (strcmp(waiting_for, member->waiting_for) != 0) {
        text_format(member->waiting_for, sizeof member->waiting_for, "%s", waiting_for);
        member->holdup = wait_begin(&member->own_deadline);
        member->holdup.next_notice_ms = member->holdup.start_ms;
    }
    atomic_store(&member->held_up, *waiting_for != '\0');
    if (*waiting_for && wait_notice_due(&member->holdup)) {
        log_info("waiting for %s", waiting_for);
    }
}

static void follow_io(struct io_progress *progress, uint64_t count)
{
    if (count != progress->count) {
        progress->count = count;
        atomic_store(&progress->changed_ms, clock_ms());
    }
}

static void hear_of_end(struct member *member)
{
    const struct membership *membership = &member->membership;
    member->leave_by_ms = clock_ms() + GOODBYE_MS;
    atomic_store(&member->abandoned, true);
    if (membership->ends_job) {
        return;
    }
    if (membership->ending.exit_status != EXIT_DONE) {
        log_info("the job has ended: %s", membership->ending.reason);
    } else if (membership->role == SOUNDER__ROLE__ROLE_TRAINER && !membership->trained) {
        log_info("the job is already done");
    }
}

/* A member that was about to stop, or to end the job, does that instead. */
static void start_over(struct member *member)
{
    struct membership *membership = &member->membership;
    member->over = true;
    if (membership->ends_job) {
        return;
    }
    uint64_t recoveries = MAX(membership->totals.recoveries, membership->cluster->recoveries);
    membership->ending.exit_status = membership->stop_status
                                         ? membership->stop_status
                                         : EXIT_START_OVER + (int)MIN(recoveries, INT_MAX / 2);
    if (!membership->stop_status) {
        log_warning("a member was restarted%s, so the job starts over from %s",
                    cluster_is_elastic(membership->cluster) ? " or lost" : "",
                    member->config.saves ? "its last checkpoint" : "the beginning");
    }
}

/* A member that was about to end the job exits instead. */
static void make_way(struct member *member, const char *reason)
{
    struct membership *membership = &member->membership;
    member->over = true;
    membership->reassigned = !membership->ends_job;
    if (membership->reassigned) {
        membership->ending.exit_status = EXIT_START_OVER;
        log_warning("%s", reason);
    }
}

static bool take_cluster_state(struct member *member, const Sounder__View *state,
                               struct error *error)
{
    bool ends = state->ending && !member->membership.ended;
    bool finishes = state->trained && !member->membership.share_trained && !state->all_trained;
    bool answer = false;
    TRY(membership_read(&member->membership, state, &answer, error));
    if (member->membership.outdated) {
        start_over(member);
        return true;
    }
    if (member->membership.reassigned) {
        make_way(member, state->assignment->reason);
        return true;
    }
    member->has_news |= answer;
    member->silence = wait_begin(&member->own_deadline);
    follow_holdup(member, state->waiting_for);
    follow_io(&member->server_io, state->server_io_progress);
    follow_io(&member->job_io, state->job_io_progress);
    member->last_heard_ms = clock_ms();
    gauge_set(GAUGE_RECOVERIES, (double)member->membership.totals.recoveries);
    if (state->standing) {
        gauge_set(GAUGE_GRADIENT_STALENESS_MEDIAN, state->gradient_staleness_median);
        gauge_set(GAUGE_GRADIENT_STALENESS_MAX, state->gradient_staleness_max);
    }
    if (*state->warning && !member->warned && member->config.signature) {
        log_warning("%s", state->warning);
        member->warned = true;
    }
    if (finishes && member->membership.trained && member->config.cluster->mode != MODE_SYNC) {
        log_info("finished its share; the other trainers go on");
    }
    if (ends) {
        hear_of_end(member);
    }
    return true;
}

/* The caller is outside the monitor. */
static void check_blocked_calls(struct member *member)
{
    struct error error;
    member->membership.blocked = watch_longest();
    if (!blocked_call_check(&member->membership.blocked, member->deadline.timeout_ms, &error) &&
        member_end(member, error_exit_status(&error), error.message)) {
        log_failure(&error);
    }
}

/* One turn of the member's thread. It holds the monitor, except while it waits. */
static bool exchange_heartbeat(struct member *member, struct error *error)
{
    char coordinator[ADDRESS_BYTES + 16];
    text_format(coordinator, sizeof coordinator, "pserver 0 at %s", member->config.coordinator);
    TRY(heartbeat_if_due(member, error));
    monitor_notify_and_leave(&member->monitor);
    const void *state;
    bool received = rpc_client_receive(member->rpc, 0, WAIT_CHECK_MS, &state, error);
    check_blocked_calls(member);
    monitor_enter(&member->monitor);
    struct membership *membership = &member->membership;
    bool refused = !received && !membership->ended && error->status != STATUS_UNAVAILABLE;
    member->over |= !received && membership->ended;
    if (refused || (received && state && !take_cluster_state(member, state, error))) {
        return FAIL_WITHIN(error, "refused by %s", coordinator);
    }
    if (membership->stop_status && !member->leave_by_ms &&
        clock_ms() >= member->silence.start_ms + STOP_ALONE_MS) {
        log_warning("stopping without a checkpoint, since %s is lost", coordinator);
        membership->ending.exit_status = membership->stop_status;
        member->over = true;
    }
    if (member->leave_by_ms) {
        member->over |= clock_ms() >= member->leave_by_ms;
        return true;
    }
    monitor_leave(&member->monitor);
    bool ok = rpc_client_wait_on(member->rpc, 0, &member->silence, coordinator, error);
    monitor_enter(&member->monitor);
    return ok;
}

static void run_heartbeats(void *context)
{
    struct member *member = context;
    member->silence = wait_begin(&member->own_deadline);
    monitor_enter(&member->monitor);
    while (!member->over) {
        struct error error;
        if (exchange_heartbeat(member, &error)) {
            continue;
        }
        if (!member->leave_by_ms) {
            struct ending *ending = &member->membership.ending;
            ending->exit_status = log_failure(&error);
            text_format(ending->reason, sizeof ending->reason, "%s", error.message);
        }
        member->over = true;
    }
    atomic_store(&member->abandoned, true);
    rpc_client_destroy(member->rpc);
    member->rpc = NULL;
    monitor_notify_and_leave(&member->monitor);
    if (member->config.on_over) {
        member->config.on_over(member->config.context);
    }
}

struct member *member_create(const struct member_config *config, struct error *error)
{
    struct member *member = allocate(1, sizeof *member, error);
    if (!member) {
        return NULL;
    }
    const struct cluster_settings *cluster = config->cluster;
    const struct member_identity *identity = &config->identity;
    assert(cluster->endpoints.count > 0);
    member->config = *config;
    member->monitor = MONITOR_INIT;
    gethostname(member->host, sizeof member->host - 1);
    text_make_printable(member->host);
    member->membership = (struct membership){
        .cluster = cluster,
        .role = config->role,
        .id = config->id,
        .incarnation = identity->incarnation ? identity->incarnation : random_identity(),
        .signature = config->signature,
        .host = member->host,
        .kernels = config->kernels,
        .saves = config->saves,
        .takes_ranks = config->takes_ranks,
        .assignment = identity->assignment,
        .generation = identity->generation,
        .stop_status = identity->stop_status,
        .loading = config->loads,
        .progress.max_staleness = cluster->max_staleness};
    member->own_deadline = (struct deadline){.timeout_ms = cluster_timeout_ms(cluster)};
    member->deadline =
        (struct deadline){cluster_timeout_ms(cluster), &member->abandoned, &member->held_up,
                          &member->server_io.changed_ms, &member->job_io.changed_ms};
    if (config->failure) {
        member_end(member, error_exit_status(config->failure), config->failure->message);
    }
    char *address = (char *)config->coordinator;
    member->rpc = rpc_client_create(
        &RPC_HEARTBEAT,
        (struct rpc_peers){&address, 1, cluster->credentials, cluster->endpoints.items[0]}, error);
    if (!member->rpc ||
        !thread_start(&member->thread, "heartbeat", run_heartbeats, member, error)) {
        member_destroy(member);
        return NULL;
    }
    return member;
}

void member_destroy(struct member *member)
{
    if (member) {
        thread_join(&member->thread);
        rpc_client_destroy(member->rpc);
        trainer_progress_close(&member->membership.progress);
        free(member);
    }
}

const struct deadline *member_deadline(const struct member *member)
{
    return &member->deadline;
}

/* The caller holds the monitor. */
static void send_news(struct member *member)
{
    if (member->rpc && !member->has_news) {
        rpc_client_interrupt(member->rpc, 0);
    }
    member->has_news = true;
}

/* The coordinator keeps the deadline of this wait, and the member's thread the coordinator's. */
static bool await_change(struct member *member, struct error *error)
{
    TRY(deadline_check_abandoned(&member->deadline, error));
    monitor_wait(&member->monitor);
    return true;
}

void member_awaited(struct member *member, char *text, size_t capacity)
{
    monitor_enter(&member->monitor);
    bool unheard =
        !member->last_heard_ms || clock_ms() >= member->last_heard_ms + 8 * (uint64_t)HEARTBEAT_MS;
    const char *awaited = unheard ? "pserver 0" : member->waiting_for;
    text_format(text, capacity, "%s", member->over ? "" : awaited);
    monitor_leave(&member->monitor);
}

uint64_t member_generation(struct member *member)
{
    monitor_enter(&member->monitor);
    uint64_t generation = member->over ? 0 : member->membership.generation;
    monitor_leave(&member->monitor);
    return generation;
}

struct assignment member_assignment(const struct member *member)
{
    return member->config.identity.assignment;
}

bool member_await_all_joined(struct member *member, bool *under_way, struct error *error)
{
    monitor_enter(&member->monitor);
    while (!(member->last_heard_ms && member->membership.generation) &&
           await_change(member, error)) {
    }
    *under_way = member->membership.started;
    monitor_leave(&member->monitor);
    return deadline_check_abandoned(&member->deadline, error);
}

void member_report_loaded(struct member *member, const struct position *start)
{
    monitor_enter(&member->monitor);
    member->membership.loading = false;
    member->membership.start = *start;
    send_news(member);
    monitor_leave(&member->monitor);
}

bool member_report_no_position(struct member *member, struct error *error)
{
    monitor_enter(&member->monitor);
    member->membership.lacks_position = true;
    send_news(member);
    while (await_change(member, error)) {
    }
    monitor_leave(&member->monitor);
    return false;
}

bool member_allow_handover(struct member *member, struct error *error)
{
    struct membership *membership = &member->membership;
    bool ok = true;
    monitor_enter(&member->monitor);
    while (ok && membership->handover) {
        if (membership->rests_for != membership->handover) {
            membership->rests_for = membership->handover;
            send_news(member);
        }
        ok = await_change(member, error);
    }
    monitor_leave(&member->monitor);
    return ok;
}

bool member_await_start(struct member *member, struct position *start, struct arrival *arrival,
                        struct error *error)
{
    monitor_enter(&member->monitor);
    while (!member->membership.started && await_change(member, error)) {
    }
    *start = member->membership.start;
    *arrival = (struct arrival){member->membership.replaces, member->membership.share_trained};
    monitor_leave(&member->monitor);
    return deadline_check_abandoned(&member->deadline, error);
}

/* Whether the pservers hold weights that this member has a part in. */
static bool has_weights(const struct member *member)
{
    const struct assignment *assignment = &member->membership.assignment;
    return member->membership.started || atomic_load(&member->has_had_push) ||
           (assignment->hands_over && assignment->rank.count > 0);
}

void member_note_push(struct member *member)
{
    if (!atomic_load_explicit(&member->has_had_push, memory_order_relaxed)) {
        atomic_store(&member->has_had_push, true);
    }
}

bool member_stop(struct member *member, int signal_number)
{
    struct membership *membership = &member->membership;
    int exit_status = EXIT_SIGNAL_BASE + signal_number;
    monitor_enter(&member->monitor);
    uint64_t moved_ms = atomic_load(&member->server_io.changed_ms);
    bool stuck = membership->cluster->mode == MODE_SYNC && atomic_load(&member->held_up) &&
                 !membership->can_save && clock_ms() >= moved_ms + MOVING_MS;
    bool saves = member->config.saves && has_weights(member) && !stuck;
    bool news = !membership->stop_status;
    membership->stop_status = news ? exit_status : membership->stop_status;
    send_news(member);
    monitor_leave(&member->monitor);
    return saves ? news : member_end(member, exit_status, stop_reason(exit_status).text);
}

int member_stop_status(struct member *member)
{
    monitor_enter(&member->monitor);
    int stop_status = member->membership.stop_status;
    monitor_leave(&member->monitor);
    return stop_status;
}

void member_stop_reason(struct member *member, char *text, size_t capacity)
{
    monitor_enter(&member->monitor);
    text_format(text, capacity, "%s", member->membership.stop_reason);
    monitor_leave(&member->monitor);
}

struct trainer_progress *member_trainer_progress(struct member *member, struct monitor **monitor)
{
    *monitor = &member->monitor;
    return &member->membership.progress;
}

void member_post_trainer_progress(struct member *member, bool urgent)
{
    if (urgent || clock_ms() >= member->last_heartbeat_ms + PROGRESS_MS) {
        send_news(member);
    }
}

Sounder__Tally *member_write_trainer_progress(struct member *member,
                                              struct trainer_progress_message *out)
{
    monitor_enter(&member->monitor);
    Sounder__Tally *message = trainer_progress_write(&member->membership.progress, out);
    monitor_leave(&member->monitor);
    return message;
}

void member_report_trained(struct member *member)
{
    monitor_enter(&member->monitor);
    member->membership.trained = true;
    member->membership.own_totals = meter_read(member->config.meter);
    send_news(member);
    monitor_leave(&member->monitor);
}

bool member_totals(struct member *member, struct totals *totals)
{
    monitor_enter(&member->monitor);
    bool final = member->membership.all_trained;
    *totals = member->membership.totals;
    monitor_leave(&member->monitor);
    return final;
}

bool member_await_all_trained(struct member *member, struct error *error)
{
    monitor_enter(&member->monitor);
    while (!member->membership.all_trained && await_change(member, error)) {
    }
    monitor_leave(&member->monitor);
    return deadline_check_abandoned(&member->deadline, error);
}

bool member_end(struct member *member, int exit_status, const char *reason)
{
    struct membership *membership = &member->membership;
    monitor_enter(&member->monitor);
    bool first = !member->over && !member->leave_by_ms;
    if (first) {
        /* Before the start, a stopped process only gives up its place, and may be started again.
         * The coordinator's own process cannot. */
        member->over = exit_status > EXIT_SIGNAL_BASE && !has_weights(member) &&
                       !membership_coordinates(membership);
        membership->ends_job = true;
        membership->ending.exit_status = exit_status;
        text_format(membership->ending.reason, sizeof membership->ending.reason, "%s", reason);
        text_make_printable(membership->ending.reason);
        member->leave_by_ms =
            clock_ms() + (exit_status == EXIT_DONE ? member->deadline.timeout_ms : FAREWELL_MS);
        atomic_store(&member->abandoned, true);
        send_news(member);
    }
    monitor_notify_and_leave(&member->monitor);
    return first;
}

bool member_withdraw(struct member *member, int exit_status)
{
    monitor_enter(&member->monitor);
    bool first = !member->over && !member->leave_by_ms;
    if (first) {
        member->over = true;
        member->membership.ending.exit_status = exit_status;
        atomic_store(&member->abandoned, true);
        send_news(member);
    }
    monitor_notify_and_leave(&member->monitor);
    return first;
}

bool member_is_over(struct member *member, int *exit_status)
{
    monitor_enter(&member->monitor);
    bool over = member->over;
    *exit_status = member->membership.ending.exit_status;
    monitor_leave(&member->monitor);
    return over;
}

struct ending member_await_end(struct member *member)
{
    monitor_enter(&member->monitor);
    while (!member->over) {
        monitor_wait(&member->monitor);
    }
    struct ending ending = member->membership.ending;
    monitor_leave(&member->monitor);
    return ending;
}

bool member_is_reassigned(struct member *member, struct member_identity *next)
{
    const struct membership *membership = &member->membership;
    monitor_enter(&member->monitor);
    bool reassigned = membership->reassigned;
    *next = (struct member_identity){.incarnation = membership->incarnation,
                                     .generation = membership->generation,
                                     .stop_status = membership->stop_status,
                                     .assignment = membership->next_assignment};
    monitor_leave(&member->monitor);
    return reassigned;
}

bool member_waited_in_vain(struct member *member)
{
    monitor_enter(&member->monitor);
    bool in_vain = !member->membership.generation && !member->membership.ends_job;
    monitor_leave(&member->monitor);
    return in_vain;
}
