/* A seeded simulation of a cluster. The real coordinator and the members' real state meet crashes,
 * broken connections, and late and repeated messages. Then the faults stop, and the job must get to
 * its end. A game supplies the training and the saves. A failure prints its seed. */
#pragma once

#include "pserver/coordinator.h"
#include "tests/unit/support.h"

enum {
    SERVERS = 2,
    TRAINERS = 2,
    MEMBERS = SERVERS + TRAINERS,
    LEADER = SERVERS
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
    struct attendance attendance;
    struct visit *visit; /* NULL while it is not connected */
    struct pipe beats;
    struct pipe views;
};

struct game {
    enum mode mode;
    void (*be_born)(size_t m);
    void (*load)(struct position *start); /* trainer 0, with every pserver of its generation */
    void (*play)(size_t m);               /* a trainer that has started */
    bool (*is_over)(void);
};

static struct world {
    const struct game *game;
    struct job job;
    uint64_t seed;
    struct random random;
    uint64_t now_ms;
    uint64_t identities;
    struct coordinator coordinator;
    struct process processes[MEMBERS];
    struct visit *abandoned[MEMBERS]; /* a dead process's stream, which still looks open */
    uint64_t crashes;
    /* Who has trained in each generation, by identity. */
    uint64_t trained[FAULTY_TURNS][MEMBERS];
} world;

static const struct terms TERMS;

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

static void close_visit(struct visit **visit)
{
    if (*visit) {
        coordinator_leave(&world.coordinator, *visit);
        free(*visit);
        *visit = NULL;
    }
}

static void disconnect(struct process *process)
{
    close_visit(&process->visit);
    process->beats.count = 0;
    process->views.count = 0;
}

/* Pserver 0 takes the coordinator, and so every connection, with it. */
static void be_born(size_t m)
{
    for (size_t other = 0; other < MEMBERS; other++) {
        if (m == 0 || other == m) {
            disconnect(&world.processes[other]);
        }
        if (m == 0) {
            close_visit(&world.abandoned[other]);
        }
    }
    if (m == 0) {
        coordinator_close(&world.coordinator);
        coordinator_init(&world.coordinator, "job", SERVERS, 0, 1000000, ++world.identities,
                         world.now_ms);
    }
    bool is_server = m < SERVERS;
    tally_close(&world.processes[m].attendance.tally);
    world.processes[m].attendance =
        (struct attendance){&world.job,
                            is_server ? SOUNDER__ROLE__ROLE_SERVER : SOUNDER__ROLE__ROLE_TRAINER,
                            (uint32_t)(is_server ? m : m - SERVERS),
                            ++world.identities,
                            is_server ? NULL : &TERMS,
                            .loading = m == LEADER,
                            .tally.max_staleness = 1 + world.seed % 9};
    world.game->be_born(m);
}

static void crash(size_t m)
{
    if (chance(2)) {
        close_visit(&world.abandoned[m]);
        SWAP(struct visit *, world.abandoned[m], world.processes[m].visit);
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

static void deliver_beat(struct process *process)
{
    static struct view_message view;
    Sounder__Beat *beat = collect(&process->beats, &sounder__beat__descriptor);
    process->visit = process->visit ? process->visit : calloc(1, sizeof(struct visit));
    require(coordinator_beat(&world.coordinator, process->visit, beat, world.now_ms, &error));
    post(&process->views, coordinator_view(&world.coordinator, process->visit, &view));
    sounder__beat__free_unpacked(beat, NULL);
}

/* Whether a pserver takes this trainer's requests. */
static bool serves(size_t server, size_t m)
{
    return world.processes[server].attendance.generation ==
           world.processes[m].attendance.generation;
}

static void deliver_view(size_t m)
{
    struct attendance *attendance = &world.processes[m].attendance;
    Sounder__View *view = collect(&world.processes[m].views, &sounder__view__descriptor);
    bool answer;
    require(attendance_read(attendance, view, &answer, &error));
    sounder__view__free_unpacked(view, NULL);
    require(!attendance->ended);
    if (attendance->outdated) {
        be_born(m);
    } else if (attendance->started) {
        require(attendance->generation < COUNT_OF(world.trained));
        uint64_t *first = &world.trained[attendance->generation][m];
        *first = *first ? *first : attendance->incarnation;
        require(*first == attendance->incarnation || attendance->replaces);
    } else if (attendance->loading && attendance->generation && serves(0, m) && serves(1, m)) {
        attendance->loading = false;
        world.game->load(&attendance->start);
    }
}

static void take_turn(bool faulty)
{
    static struct beat_message beat;
    size_t m = random_below(&world.random, MEMBERS);
    struct process *process = &world.processes[m];
    world.now_ms += TURN_MS;
    if (faulty && chance(300)) {
        crash(m);
    } else if (faulty && chance(100)) {
        disconnect(process);
    } else if (chance(400)) {
        close_visit(&world.abandoned[m]);
    } else if (m >= SERVERS && process->attendance.started && !chance(3)) {
        world.game->play(m);
    } else if (process->views.count > 0 && chance(2)) {
        deliver_view(m);
    } else if (process->beats.count > 0 && chance(2)) {
        deliver_beat(process);
    } else if (process->beats.count == 0) {
        post(&process->beats, attendance_write(&process->attendance, &beat));
    }
}

/* Returns the number of crashes. */
static uint64_t simulate(const struct game *game, uint64_t seed)
{
    memset(&world, 0, sizeof world);
    world.game = game;
    world.job = (struct job){.job_name = "job",
                             .endpoints.count = SERVERS,
                             .trainers = TRAINERS,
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
