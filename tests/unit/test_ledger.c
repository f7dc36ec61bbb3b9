/* Trainers' tallies against the coordinator's ledger, with messages lost, late and repeated. */
#include "common/cluster/ledger.h"
#include "common/cluster/tally.h"
#include "tests/unit/support.h"

enum {
    TRAINERS = 3,
    BATCHES_MAX = 40,
    SEEDS = 300,
    TURNS_MAX = 100000
};

struct trainer {
    struct tally tally;
    uint64_t batches;
    uint64_t started;
    bool computing[BATCHES_MAX];
    struct tally_message beat; /* the latest one written; it may arrive any number of times */
    struct standing_message view;
};

static struct ledger ledger;
static struct trainer trainers[TRAINERS];

static void begin_batch(struct trainer *trainer)
{
    if (trainer->started == trainer->batches || !tally_permits(&trainer->tally, trainer->started)) {
        return;
    }
    assert_ok(
        bookmark_begin(&trainer->tally.bookmark, trainer->started, (struct flight){0}, &error));
    trainer->computing[trainer->started++] = true;
    for (const struct trainer *other = trainers; other < trainers + TRAINERS; other++) {
        bool has_data = other != trainer && other->tally.finished < other->batches;
        assert_true(!has_data ||
                    trainer->started <= other->tally.finished + trainer->tally.max_staleness);
    }
}

static void take_turn(struct random *random)
{
    uint32_t t = random_below(random, TRAINERS);
    struct trainer *trainer = &trainers[t];
    uint64_t number = trainer->tally.finished + random_below(random, 3);
    bool moved;
    switch (random_below(random, 6)) {
    case 0:
        begin_batch(trainer);
        break;
    case 1:
        if (number < trainer->started && trainer->computing[number]) {
            trainer->computing[number] = false;
            assert_ok(tally_add_batch(&trainer->tally, number,
                                      (struct loss){1U << t, .sum = (double)number}, &error));
        }
        break;
    case 2:
        tally_write(&trainer->tally, &trainer->beat);
        break;
    case 3:
        assert_ok(ledger_enter(&ledger, t, &trainer->beat.message, &error));
        ledger.accounts[t].closed = trainer->tally.batches.first == trainer->batches;
        ledger_balance(&ledger);
        break;
    case 4:
        ledger_write(&ledger, t, &trainer->view);
        break;
    default:
        assert_ok(tally_read(&trainer->tally, &trainer->view.message, &moved, &error));
    }
}

static void play(uint64_t seed)
{
    struct random random = {seed, 0};
    uint64_t bound = 1 + random_below(&random, 5);
    uint64_t steps = 0;
    ledger = (struct ledger){0};
    ledger_open(&ledger, TRAINERS, &(struct position){0});
    for (uint32_t t = 0; t < TRAINERS; t++) {
        trainers[t] = (struct trainer){.tally.max_staleness = bound,
                                       .batches = random_below(&random, BATCHES_MAX)};
        tally_write(&trainers[t].tally, &trainers[t].beat);
        ledger_write(&ledger, t, &trainers[t].view);
        steps = MAX(steps, trainers[t].batches);
    }
    for (int turn = 0; trainers[0].tally.steps_received < steps; turn++) {
        assert_in_range(turn, 0, TURNS_MAX);
        take_turn(&random);
    }
    for (uint64_t n = 0; n < steps; n++) {
        struct loss step = {0}, expected = {0};
        for (uint32_t t = 0; t < TRAINERS; t++) {
            expected.examples += n < trainers[t].batches ? 1U << t : 0;
            expected.sum += n < trainers[t].batches ? (double)n : 0;
        }
        assert_true(loss_queue_pop(&trainers[0].tally.steps, &step));
        assert_int_equal(step.examples, expected.examples);
        assert_near(step.sum, expected.sum, 0);
    }
    assert_in_range(ledger.staleness_max, 0, bound);
    for (uint32_t t = 0; t < TRAINERS; t++) {
        tally_close(&trainers[t].tally);
    }
    ledger_close(&ledger);
}

TEST(every_batch_counts_once_and_no_trainer_runs_ahead)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        play(seed);
    }
}

TEST(a_trainer_that_is_away_holds_nobody_back)
{
    ledger = (struct ledger){TRAINERS, .bounded = true,
                             .accounts = {{.finished = 9}, {.finished = 2}, {.finished = 7}}};
    struct standing_message view;
    assert_true(ledger_balance(&ledger));
    assert_int_equal(ledger_write(&ledger, 0, &view)->slowest, 2);
    assert_int_equal(ledger_write(&ledger, 1, &view)->slowest, 7);
    ledger.accounts[1].away = true;
    assert_true(ledger_balance(&ledger));
    assert_int_equal(ledger_write(&ledger, 0, &view)->slowest_trainer, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_batch_counts_once_and_no_trainer_runs_ahead),
        cmocka_unit_test(a_trainer_that_is_away_holds_nobody_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
