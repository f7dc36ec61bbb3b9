/* The async modes in the simulation, through the real trainer and job progress. A shard's
 * weights are how often it has applied each batch. */
#include "tests/unit/simulation.h"

enum {
    BATCHES = 100, /* of each slice; there are as many slices as trainers */
    THREADS = 3
};

struct shard_state {
    uint8_t times[TRAINERS][BATCHES];
};

static struct shard_state shards[SERVERS];
static struct checkpoint_state {
    struct shard_state shards[SERVERS];
    struct position position;
} partial, saved;
static uint64_t takeovers;
static uint64_t permit_waits;

static struct trainer {
    uint64_t dealt;
    uint64_t next_number;
    uint64_t next_rounds[TRAINERS];
    struct worker {
        enum {
            IDLE,
            TAKEN,
            PERMITTED,
            BEGUN,
            FINISHED,
            HALF_APPLIED,
            APPLIED
        } stage;
        uint64_t number;
        uint32_t slice;
        uint64_t round;
    } workers[THREADS];
    size_t shards_written;
} trainers[MEMBERS];

static void start_afresh(size_t m)
{
    trainers[m] = (struct trainer){0};
}

static void load(struct position *start)
{
    memcpy(shards, saved.shards, sizeof shards);
    *start = saved.position;
}

/* From the slice that is furthest behind. */
static void take_batch(size_t m, struct worker *worker)
{
    struct membership *membership = &world.processes[m].membership;
    const struct offset_tracker *offsets = &membership->progress.offsets;
    struct trainer *trainer = &trainers[m];
    bool is_first = trainer->dealt == 0;
    struct worker next = {TAKEN, is_first ? offsets->settled : trainer->next_number,
                          .round = BATCHES};
    membership->trained = true;
    for (size_t slice = offsets->slices.begin; slice < offsets->slices.end; slice++) {
        uint64_t settled = offsets->offsets[slice - offsets->slices.begin].round;
        trainer->next_rounds[slice] = is_first ? settled : trainer->next_rounds[slice];
        if (trainer->next_rounds[slice] < next.round) {
            next.slice = (uint32_t)slice;
            next.round = trainer->next_rounds[slice];
        }
        membership->trained &= settled == BATCHES;
    }
    if (next.round < BATCHES) {
        takeovers += membership->replaces && is_first;
        trainer->dealt++;
        trainer->next_number = next.number + 1;
        trainer->next_rounds[next.slice]++;
        *worker = next;
    }
}

/* Half of the seeds have staleness control. */
static void ask_permit(struct trainer_progress *progress, struct worker *worker)
{
    if (world.seed % 2) {
        progress->permit_terms = (struct permit_terms){1, TRAINERS * THREADS};
    }
    bool permitted = trainer_progress_ask_permit(progress, worker->number);
    permit_waits += !permitted;
    worker->stage += permitted;
}

static void train(size_t m, struct worker *worker)
{
    static struct trainer_progress_message message;
    struct trainer_progress *progress = &world.processes[m].membership.progress;
    if (worker->stage == IDLE) {
        take_batch(m, worker);
    } else if (worker->stage == TAKEN) {
        ask_permit(progress, worker);
    } else if (worker->stage == PERMITTED && trainer_progress_may_begin(progress, worker->number)) {
        struct in_flight_batch in_flight = {worker->slice, .round = worker->round, .examples = 1};
        require(offset_tracker_begin(&progress->offsets, worker->number, in_flight, &error));
        worker->stage++;
    } else if (worker->stage == BEGUN) {
        require(trainer_progress_add_batch(progress, worker->number, (struct loss){1, .sum = 1},
                                           &error));
        worker->stage++;
    } else if (worker->stage == FINISHED && serves(0, m)) {
        if (!coordinator_take_report(&world.coordinator, trainer_progress_write(progress, &message),
                                     &error)) {
            require(progress->assignment < world.coordinator.ranking.number);
            return;
        }
        shards[0].times[worker->slice][worker->round]++;
        worker->stage++;
    } else if (worker->stage == HALF_APPLIED && serves(1, m)) {
        shards[1].times[worker->slice][worker->round]++;
        worker->stage++;
    } else if (worker->stage == APPLIED) {
        offset_tracker_apply(&progress->offsets, worker->number);
        offset_tracker_settle(&progress->offsets);
        worker->stage = IDLE;
    }
}

/* No batch before a data offset is missing from any shard. */
static void commit(void)
{
    saved = partial;

    const struct data_offset *offsets = saved.position.offsets;
    require(saved.position.examples == offsets[0].round + offsets[1].round);
    for (size_t t = 0; t < TRAINERS; t++) {
        for (size_t round = 0; round < offsets[t].round; round++) {
            require(saved.shards[0].times[t][round] && saved.shards[1].times[t][round]);
        }
    }
}

static void supervise(size_t m)
{
    struct membership *membership = &world.processes[m].membership;
    struct trainer_progress *progress = &membership->progress;
    size_t server = trainers[m].shards_written;
    progress->steps_logged = progress->steps.first;
    for (struct loss step; loss_queue_pop(&progress->steps, &step);) {
        require(step.examples <= TRAINERS);
    }
    if (!progress->pause_wanted) {
        progress->pause_wanted = chance(10) ? ++world.identities : 0;
    } else if (progress->cut_pause == progress->pause_wanted && serves(server, m)) {
        if (server == 0) {
            partial.position = progress->cut;
        }
        partial.shards[server] = shards[server];
        trainers[m].shards_written = (server + 1) % SERVERS;
        if (server + 1 == SERVERS) {
            commit();
            progress->pause_wanted = 0;
        }
    }
}

static void play(size_t m)
{
    if (is_chief(m) && chance(4)) {
        supervise(m);
    } else {
        train(m, &trainers[m].workers[random_below(&world.random, THREADS)]);
    }
}

static bool is_over(void)
{
    const struct coordinator *coordinator = &world.coordinator;
    bool over = coordinator->all_trained && saved.position.examples == TRAINERS * BATCHES;
    require(!over || coordinator->job_progress.logged_examples == TRAINERS * BATCHES);
    return over;
}

TEST(no_batch_is_lost_and_the_job_always_gets_to_its_end)
{
    static const struct game GAME = {MODE_ASYNC, false, start_afresh, load, play, is_over};
    uint64_t crashes = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        saved = (struct checkpoint_state){.position.slices = TRAINERS};
        crashes += simulate(&GAME, seed);
    }
    assert_true(crashes > 3000 && takeovers > 100 && permit_waits > 1000);
}

TEST(no_batch_is_lost_when_the_slices_pass_on)
{
    static const struct game GAME = {MODE_ASYNC, true, start_afresh, load, play, is_over};
    uint64_t handovers = 0;
    uint64_t ended_short = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        saved = (struct checkpoint_state){.position.slices = TRAINERS};
        simulate(&GAME, seed);
        handovers += world.handovers;
        ended_short += world.processes[SERVERS].gone;
    }
    assert_true(handovers > 500 && ended_short > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_batch_is_lost_and_the_job_always_gets_to_its_end),
        cmocka_unit_test(no_batch_is_lost_when_the_slices_pass_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
