/* A seeded simulation of a cluster. The real coordinator and the members' real state meet crashes,
 * broken connections, and late and repeated messages. Then the faults stop, and the job must get to
 * its end. A game supplies the training and the saves. In an elastic game a trainer may also be
 * gone for long, and the last one to go stays away. A failure prints its seed. */
#pragma once

#include "pserver/coordinator.h"
#include "tests/unit/support.h"

enum {
    SERVERS = 2,
    TRAINERS = 2,
    MEMBERS = SERVERS + TRAINERS
};
enum {
    SEEDS = 200,
    FAULTY_TURNS = 6000,
    HEALING_TURNS = 200000,
    IN_FLIGHT_MAX = 4,
    TURN_MS = 10
};

struct pipe {
    struct packet {
        size_t length;
        uint8_t bytes[2048];
    } packets[IN_FLIGHT_MAX];
    size_t count;
};

struct process {
    struct membership membership;
    struct connection *connection; /* NULL while it is not connected */
    struct pipe heartbeats;
    struct pipe cluster_states;
    bool gone;                  /* dead or frozen */
    uint64_t newest_assignment; /* that a pserver has seen */
};

struct game {
    enum mode mode;
    bool elastic;
    void (*be_born)(size_t m);
    void (*load)(struct position *start); /* the chief, with every pserver of its generation */
    void (*play)(size_t m);               /* a trainer that has started */
    bool (*is_over)(void);
};

static struct world {
    const struct game *game;
    struct cluster_settings cluster;
    uint64_t seed;
    struct random random;
    uint64_t now_ms;
    uint64_t identities;
    struct coordinator coordinator;
    struct process processes[MEMBERS];
    struct connection *abandoned[MEMBERS]; /* a dead process's stream, which still looks open */
    uint64_t crashes;
    uint64_t handovers;
    /* Who has trained in each generation, by identity. */
    uint64_t trained[FAULTY_TURNS][MEMBERS];
} world;

static const struct config_signature SIGNATURE;

#define require(condition)                                                      \
    do {                                                                        \
        if (!(condition)) {                                                     \
            fail_msg("seed %llu: " #condition, (unsigned long long)world.seed); \
        }                                                                       \
    } while (0)

static bool chance(uint32_t one_in)
{
    return random_below(&world.random, one_in) == 0;
}

static void close_connection(struct connection **connection)
{
    if (*connection) {
        coordinator_leave(&world.coordinator, *connection, world.now_ms);
        free(*connection);
        *connection = NULL;
    }
}

static void disconnect(struct process *process)
{
    close_connection(&process->connection);
    process->heartbeats.count = 0;
    process->cluster_states.count = 0;
}

static bool is_chief(size_t m)
{
    return m >= SERVERS && assignment_is_chief(&world.processes[m].membership.assignment);
}

static void begin_session(size_t m, uint64_t incarnation, uint64_t generation,
                          struct assignment assignment)
{
    bool is_server = m < SERVERS;
    trainer_progress_close(&world.processes[m].membership.progress);
    world.processes[m].membership = (struct membership){
        .cluster = &world.cluster,
        .role = is_server ? SOUNDER__ROLE__ROLE_SERVER : SOUNDER__ROLE__ROLE_TRAINER,
        .id = (uint32_t)(is_server ? m : m - SERVERS),
        .incarnation = incarnation,
        .generation = generation,
        .signature = is_server ? NULL : &SIGNATURE,
        .takes_ranks = !is_server,
        .assignment = assignment,
        .loading = assignment_is_chief(&assignment) && !assignment.hands_over,
        .progress.max_staleness = 1 + world.seed % 9};
    world.game->be_born(m);
}

/* Pserver 0 takes the coordinator, and so every connection, with it. */
static void be_born(size_t m)
{
    for (size_t other = 0; other < MEMBERS; other++) {
        if (m == 0 || other == m) {
            disconnect(&world.processes[other]);
        }
        if (m == 0) {
            close_connection(&world.abandoned[other]);
        }
    }
    if (m == 0) {
        coordinator_close(&world.coordinator);
        coordinator_init(&world.coordinator, "job", SERVERS, 0, 1000000, ++world.identities,
                         world.now_ms);
    }
    struct assignment first = {.rank = {(uint32_t)(m - SERVERS), TRAINERS}};
    world.processes[m].newest_assignment = 0;
    begin_session(m, ++world.identities, 0, m < SERVERS ? (struct assignment){0} : first);
}

static void crash(size_t m)
{
    if (chance(2)) {
        close_connection(&world.abandoned[m]);
        SWAP(struct connection *, world.abandoned[m], world.processes[m].connection);
    }
    be_born(m);
    world.crashes++;
}

static void post(struct pipe *pipe, const void *message)
{
    if (pipe->count < IN_FLIGHT_MAX) {
        struct packet *packet = &pipe->packets[pipe->count++];
        require(protobuf_c_message_get_packed_size(message) <= sizeof packet->bytes);
        packet->length = protobuf_c_message_pack(message, packet->bytes);
    }
}

/* Now and then the message stays, to arrive again. */
static void *collect(struct pipe *pipe, const ProtobufCMessageDescriptor *type)
{
    void *message =
        protobuf_c_message_unpack(type, NULL, pipe->packets[0].length, pipe->packets[0].bytes);
    if (!chance(8)) {
        memmove(pipe->packets, pipe->packets + 1, --pipe->count * sizeof(struct packet));
    }
    return message;
}

static void deliver_heartbeat(struct process *process)
{
    static struct cluster_state_message cluster_state;
    Sounder__Beat *heartbeat = collect(&process->heartbeats, &sounder__beat__descriptor);
    process->connection =
        process->connection ? process->connection : calloc(1, sizeof(struct connection));
    require(coordinator_heartbeat(&world.coordinator, process->connection, heartbeat, world.now_ms,
                                  &error));
    post(&process->cluster_states,
         coordinator_cluster_state(&world.coordinator, process->connection, &cluster_state));
    sounder__beat__free_unpacked(heartbeat, NULL);
}

/* Whether a pserver takes this trainer's requests. */
static bool serves(size_t server, size_t m)
{
    struct process *process = &world.processes[server];
    const struct membership *trainer = &world.processes[m].membership;
    if (process->membership.generation != trainer->generation) {
        return false;
    }
    process->newest_assignment = MAX(process->newest_assignment, trainer->assignment.number);
    return trainer->assignment.number == process->newest_assignment;
}

static void deliver_cluster_state(size_t m)
{
    struct membership *membership = &world.processes[m].membership;
    Sounder__View *cluster_state =
        collect(&world.processes[m].cluster_states, &sounder__view__descriptor);
    bool answer;
    require(membership_read(membership, cluster_state, &answer, &error));
    sounder__view__free_unpacked(cluster_state, NULL);
    require(!membership->ended);
    if (membership->outdated) {
        be_born(m);
    } else if (membership->reassigned) {
        world.handovers += membership->next_assignment.hands_over;
        disconnect(&world.processes[m]);
        begin_session(m, membership->incarnation, membership->generation,
                      membership->next_assignment);
    } else if (membership->started) {
        require(membership->generation < COUNT_OF(world.trained));
        uint64_t *first = &world.trained[membership->generation][m];
        *first = *first ? *first : membership->incarnation;
        require(*first == membership->incarnation || membership->replaces ||
                membership->assignment.hands_over);
    } else if (membership->loading && membership->generation && serves(0, m) && serves(1, m)) {
        membership->loading = false;
        world.game->load(&membership->start);
    }
}

static bool may_go(size_t m)
{
    return world.game->elastic && m >= SERVERS && !world.processes[SERVERS].gone &&
           !world.processes[SERVERS + 1].gone;
}

static void take_turn(bool faulty)
{
    static struct heartbeat_message heartbeat;
    size_t m = random_below(&world.random, MEMBERS);
    struct process *process = &world.processes[m];
    world.now_ms += TURN_MS;
    if (world.game->elastic) {
        coordinator_tick(&world.coordinator, (struct stall){0}, world.now_ms);
    }
    if (process->gone) {
        process->gone = !faulty || !chance(150);
    } else if (faulty && may_go(m) && chance(200)) {
        process->gone = true;
        if (chance(2)) {
            crash(m);
        }
    } else if (faulty && chance(world.game->elastic ? 1000 : 300)) {
        crash(m);
    } else if (faulty && chance(100)) {
        disconnect(process);
    } else if (chance(400)) {
        close_connection(&world.abandoned[m]);
    } else if (m >= SERVERS && process->membership.started && !chance(3)) {
        world.game->play(m);
    } else if (process->cluster_states.count > 0 && chance(2)) {
        deliver_cluster_state(m);
    } else if (process->heartbeats.count > 0 && chance(2)) {
        deliver_heartbeat(process);
    } else if (process->heartbeats.count == 0) {
        post(&process->heartbeats, membership_write(&process->membership, &heartbeat));
    }
}

/* Returns the number of crashes. */
static uint64_t simulate(const struct game *game, uint64_t seed)
{
    memset(&world, 0, sizeof world);
    world.game = game;
    world.cluster = (struct cluster_settings){.job_name = "job",
                                              .endpoints.count = SERVERS,
                                              .trainers = TRAINERS,
                                              .slices = TRAINERS,
                                              .min_trainers = game->elastic ? 1 : TRAINERS,
                                              .rejoin_s = 1,
                                              .mode = (int)game->mode};
    world.seed = world.random.seed = seed;
    for (size_t m = 0; m < MEMBERS; m++) {
        be_born(m);
    }
    for (int turn = 0; turn < FAULTY_TURNS || !game->is_over(); turn++) {
        require(turn < FAULTY_TURNS + HEALING_TURNS);
        take_turn(turn < FAULTY_TURNS);
    }
    for (size_t m = 0; m < MEMBERS; m++) {
        be_born(m);
    }
    return world.crashes;
}
