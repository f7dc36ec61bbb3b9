#include "common/cluster/member.h"

#include <string.h>
#include <unistd.h>

#include "common/base/address.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "common/rpc/client.h"

/* How long a process that is leaving tries to tell the coordinator why. */
enum {
    FAREWELL_MS = 2000
};

struct member {
    struct member_config config;
    uint64_t incarnation;
    struct rpc_client *rpc;
    struct thread thread;
    struct patience patience;
    atomic_bool abandoned;
    atomic_bool held_up;

    /* The member's thread alone uses these. */
    struct patience own_patience;
    struct wait silence; /* since the coordinator last spoke */
    struct wait holdup;
    char waiting_for[ERROR_MESSAGE_BYTES];
    uint64_t next_beat_ms;

    struct monitor monitor; /* guards the rest */
    bool has_news;
    bool admitted;
    bool started;
    bool trained;
    struct traffic traffic;
    bool all_trained;
    struct traffic total_traffic;
    bool ending_here;
    uint64_t farewell_deadline_ms;
    struct ending ending;
    bool over;
};

static bool send_beat(struct member *member, struct error *error)
{
    const struct member_config *config = &member->config;
    Sounder__Beat beat = SOUNDER__BEAT__INIT;
    beat.protocol = SOUNDER__PROTOCOL__PROTOCOL_VERSION;
    beat.job_name = (char *)config->job->job_name;
    beat.role = config->role;
    beat.id = config->id;
    beat.incarnation = member->incarnation;
    beat.servers = (uint32_t)config->job->endpoints.count;
    beat.trainers = (uint32_t)config->job->trainers;

    Sounder__Term terms[TERMS_MAX];
    Sounder__Term *term_list[TERMS_MAX];
    beat.terms = term_list;
    beat.n_terms = config->terms ? config->terms->count : 0;
    for (size_t i = 0; i < beat.n_terms; i++) {
        term_list[i] = &terms[i];
        sounder__term__init(&terms[i]);
        terms[i].name = (char *)config->terms->items[i].name;
        terms[i].value = (char *)config->terms->items[i].value;
    }

    Sounder__Traffic traffic = SOUNDER__TRAFFIC__INIT;
    traffic.pushes = member->traffic.pushes;
    traffic.bytes_sent = member->traffic.bytes_sent;
    traffic.bytes_received = member->traffic.bytes_received;
    beat.traffic = member->trained ? &traffic : NULL;

    Sounder__Ending ending = SOUNDER__ENDING__INIT;
    ending.exit_status = (uint32_t)member->ending.exit_status;
    ending.reason = member->ending.reason;
    beat.ending = member->ending_here ? &ending : NULL;
    return rpc_client_send(member->rpc, 0, &beat, error);
}

/* While the coordinator is out of reach, one beat waits for it and no more pile up. */
static bool beat_if_due(struct member *member, struct error *error)
{
    uint64_t now_ms = clock_ms();
    bool due = member->has_news || now_ms >= member->next_beat_ms;
    if (rpc_client_is_open(member->rpc, 0) && (!due || rpc_client_is_sending(member->rpc, 0))) {
        return true;
    }
    member->has_news = false;
    member->next_beat_ms = now_ms + BEAT_MS;
    return send_beat(member, error);
}

static void follow_holdup(struct member *member, const char *waiting_for)
{
    if (strcmp(waiting_for, member->waiting_for) != 0) {
        text_format(member->waiting_for, sizeof member->waiting_for, "%s", waiting_for);
        member->holdup = wait_begin(&member->own_patience);
        member->holdup.next_notice_ms = member->holdup.start_ms;
    }
    atomic_store(&member->held_up, *waiting_for != '\0');
    if (*waiting_for && wait_notice_due(&member->holdup)) {
        log_info("waiting for %s", waiting_for);
    }
}

static void take_view(struct member *member, const Sounder__View *view)
{
    member->silence = wait_begin(&member->own_patience);
    member->admitted = view->admitted;
    member->started = view->admitted && view->started;
    follow_holdup(member, view->waiting_for);
    if (view->traffic) {
        member->all_trained = true;
        member->total_traffic = (struct traffic){view->traffic->pushes, view->traffic->bytes_sent,
                                                 view->traffic->bytes_received};
    }
    if (!view->ending) {
        return;
    }
    member->over = true;
    if (!member->ending_here) {
        member->ending.exit_status = (int)view->ending->exit_status;
        if (view->ending->exit_status != EXIT_DONE) {
            log_info("the job has ended: %s", view->ending->reason);
        } else if (member->config.role == SOUNDER__ROLE__ROLE_TRAINER && !member->trained) {
            log_info("the job is already done");
        }
    }
}

/* One turn of the member's thread. It holds the monitor, except while it waits. */
static bool attend_once(struct member *member, struct error *error)
{
    char coordinator[ADDRESS_BYTES + 16];
    text_format(coordinator, sizeof coordinator, "pserver 0 at %s", member->config.coordinator);
    if (!beat_if_due(member, error)) {
        return false;
    }
    monitor_notify_and_leave(&member->monitor);
    const void *view;
    bool received = rpc_client_receive(member->rpc, 0, WAIT_CHECK_MS, &view, error);
    monitor_enter(&member->monitor);
    if (received && view) {
        take_view(member, view);
    } else if (!received && error->status != STATUS_UNAVAILABLE) {
        return FAIL_WITHIN(error, "refused by %s", coordinator);
    }
    if (member->ending_here) {
        member->over |= clock_ms() >= member->farewell_deadline_ms;
        return true;
    }
    return wait_continue(&member->silence, coordinator, error);
}

static void attend(void *context)
{
    struct member *member = context;
    member->silence = wait_begin(&member->own_patience);
    monitor_enter(&member->monitor);
    while (!member->over) {
        struct error error;
        if (!attend_once(member, &error)) {
            member->ending.exit_status =
                member->ending_here ? member->ending.exit_status : log_failure(&error);
            member->over = true;
        }
    }
    atomic_store(&member->abandoned, true);
    rpc_client_destroy(member->rpc);
    member->rpc = NULL;
    monitor_notify_and_leave(&member->monitor);
    member->config.on_over(member->config.context);
}

struct member *member_create(const struct member_config *config, struct error *error)
{
    struct member *member = allocate(1, sizeof *member, error);
    if (!member) {
        return NULL;
    }
    member->config = *config;
    member->monitor = MONITOR_INIT;
    member->own_patience = (struct patience){.timeout_ms = job_timeout_ms(config->job)};
    member->patience =
        (struct patience){job_timeout_ms(config->job), &member->abandoned, &member->held_up};
    if (config->failure) {
        member_end(member, error_exit_status(config->failure), config->failure->message);
    }
    char *address = (char *)config->coordinator;
    bool ok = getentropy(&member->incarnation, sizeof member->incarnation) == 0 ||
              FAIL(error, STATUS_FAILED, "the system gives no random numbers");
    member->incarnation |= 1;
    member->rpc = ok ? rpc_client_create(&RPC_ATTEND, &address, 1, error) : NULL;
    if (!member->rpc || !thread_start(&member->thread, "attend", attend, member, error)) {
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
        free(member);
    }
}

const struct patience *member_patience(const struct member *member)
{
    return &member->patience;
}

/* The caller holds the monitor. */
static void send_news(struct member *member)
{
    member->has_news = true;
    if (member->rpc) {
        rpc_client_interrupt(member->rpc, 0);
    }
}

/* The coordinator keeps the deadline of this wait, and the member's thread the coordinator's. */
static bool await_and_leave(struct member *member, const bool *condition, struct error *error)
{
    while (!*condition && !atomic_load(&member->abandoned)) {
        monitor_wait(&member->monitor);
    }
    monitor_leave(&member->monitor);
    return patience_holds(&member->patience, error);
}

bool member_await_start(struct member *member, struct error *error)
{
    monitor_enter(&member->monitor);
    return await_and_leave(member, &member->started, error);
}

bool member_finish_training(struct member *member, struct traffic *traffic, struct error *error)
{
    monitor_enter(&member->monitor);
    member->trained = true;
    member->traffic = *traffic;
    send_news(member);
    bool ok = await_and_leave(member, &member->all_trained, error);
    monitor_enter(&member->monitor);
    *traffic = member->total_traffic;
    monitor_leave(&member->monitor);
    return ok;
}

bool member_end(struct member *member, int exit_status, const char *reason)
{
    monitor_enter(&member->monitor);
    bool first = !member->over && !member->ending_here;
    if (first) {
        /* Before the start, a stopped process only gives up its place, and may be started again.
         * The coordinator's own process cannot. */
        bool coordinates = member->config.role == SOUNDER__ROLE__ROLE_SERVER && !member->config.id;
        bool quietly = exit_status > EXIT_SIGNAL_BASE && !member->started && !coordinates;
        member->over = quietly;
        member->ending_here = true;
        member->ending.exit_status = exit_status;
        text_format(member->ending.reason, sizeof member->ending.reason, "%s", reason);
        text_make_printable(member->ending.reason);
        member->farewell_deadline_ms =
            clock_ms() + (exit_status == EXIT_DONE ? member->patience.timeout_ms : FAREWELL_MS);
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
    *exit_status = member->ending.exit_status;
    monitor_leave(&member->monitor);
    return over;
}
