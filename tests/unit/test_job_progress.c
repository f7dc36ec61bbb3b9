/* Trainers' reports against the job's progress, with messages lost, late and repeated. */
#include "common/cluster/job_progress.h"
#include "common/cluster/trainer_progress.h"
#include "tests/unit/support.h"

enum {
    TRAINERS = 3,
    BATCHES_MAX = 40,
    SEEDS = 300,
    TURNS_MAX = 100000
};

struct trainer {
    struct trainer_progress progress;
    uint64_t batches;
    uint64_t started;
    bool computing[BATCHES_MAX];
    struct trainer_progress_message
        heartbeat; /* the latest one written; it may arrive any number of times */
    struct job_progress_message cluster_state;
};

static struct job_progress job_progress;
static struct trainer trainers[TRAINERS];

static void begin_batch(struct trainer *trainer)
{
    if (trainer->started == trainer->batches ||
        !trainer_progress_may_begin(&trainer->progress, trainer->started)) {
        return;
    }
    assert_ok(offset_tracker_begin(&trainer->progress.offsets, trainer->started,
                                   (struct in_flight_batch){0}, &error));
    trainer->computing[trainer->started++] = true;
    for (const struct trainer *other = trainers; other < trainers + TRAINERS; other++) {
        bool has_data = other != trainer && other->progress.finished < other->batches;
        assert_true(!has_data ||
                    trainer->started <= other->progress.finished + trainer->progress.max_staleness);
    }
}

static void take_turn(struct random *random)
{
    uint32_t t = random_below(random, TRAINERS);
    struct trainer *trainer = &trainers[t];
    uint64_t number = trainer->progress.finished + random_below(random, 3);
    bool moved;
    switch (random_below(random, 6)) {
    case 0:
        begin_batch(trainer);
        break;
    case 1:
        if (number < trainer->started && trainer->computing[number]) {
            trainer->computing[number] = false;
            assert_ok(trainer_progress_add_batch(
                &trainer->progress, number, (struct loss){1U << t, .sum = (double)number}, &error));
        }
        break;
    case 2:
        trainer_progress_write(&trainer->progress, &trainer->heartbeat);
        break;
    case 3:
        assert_ok(job_progress_add_report(&job_progress, t, &trainer->heartbeat.message, &error));
        job_progress.records[t].closed = trainer->progress.batches.first == trainer->batches;
        job_progress_refresh(&job_progress, 0);
        break;
    case 4:
        job_progress_write(&job_progress, t, &trainer->cluster_state);
        break;
    default:
        assert_ok(trainer_progress_read(&trainer->progress, &trainer->cluster_state.message, &moved,
                                        &error));
    }
}

static void play(uint64_t seed)
{
    struct random random = {seed, 0};
    uint64_t bound = 1 + random_below(&random, 5);
    uint64_t steps = 0;
    job_progress = (struct job_progress){0};
    job_progress_open(&job_progress, TRAINERS, &(struct position){0});
    for (uint32_t t = 0; t < TRAINERS; t++) {
        trainers[t] = (struct trainer){.progress.max_staleness = bound,
                                       .batches = random_below(&random, BATCHES_MAX)};
        trainer_progress_write(&trainers[t].progress, &trainers[t].heartbeat);
        job_progress_write(&job_progress, t, &trainers[t].cluster_state);
        steps = MAX(steps, trainers[t].batches);
    }
    for (int turn = 0; trainers[0].progress.steps_received < steps; turn++) {
        assert_in_range(turn, 0, TURNS_MAX);
        take_turn(&random);
    }
    for (uint64_t n = 0; n < steps; n++) {
        struct loss step = {0}, expected = {0};
        for (uint32_t t = 0; t < TRAINERS; t++) {
            expected.examples += n < trainers[t].batches ? 1U << t : 0;
            expected.sum += n < trainers[t].batches ? (double)n : 0;
        }
        assert_true(loss_queue_pop(&trainers[0].progress.steps, &step));
        assert_int_equal(step.examples, expected.examples);
        assert_near(step.sum, expected.sum, 0);
    }
    assert_in_range(job_progress.staleness_max, 0, bound);
    for (uint32_t t = 0; t < TRAINERS; t++) {
        trainer_progress_close(&trainers[t].progress);
    }
    job_progress_close(&job_progress);
}

TEST(every_batch_counts_once_and_no_trainer_runs_ahead)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        play(seed);
    }
}

TEST(a_trainer_that_is_away_holds_nobody_back)
{
    job_progress = (struct job_progress){
        TRAINERS, .bounded = true, .records = {{.finished = 9}, {.finished = 2}, {.finished = 7}}};
    struct job_progress_message cluster_state;
    assert_true(job_progress_refresh(&job_progress, 0));
    assert_int_equal(job_progress_write(&job_progress, 0, &cluster_state)->slowest, 2);
    assert_int_equal(job_progress_write(&job_progress, 1, &cluster_state)->slowest, 7);
    job_progress.records[1].away = true;
    assert_true(job_progress_refresh(&job_progress, 0));
    assert_int_equal(job_progress_write(&job_progress, 0, &cluster_state)->slowest_trainer, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_batch_counts_once_and_no_trainer_runs_ahead),
        cmocka_unit_test(a_trainer_that_is_away_holds_nobody_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
