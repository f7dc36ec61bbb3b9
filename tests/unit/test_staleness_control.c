/* Staleness control, against trainers that ask for and return permits at seeded moments. */
#include "common/cluster/staleness_control.h"
#include "common/store/staleness.h"
#include "tests/unit/support.h"

static struct staleness_control control;

static void open_control(uint32_t trainers, uint64_t window)
{
    control = (struct staleness_control){.trainers = trainers, .window = window};
    for (uint32_t t = 0; t < trainers; t++) {
        staleness_control_reset(&control, t, 0);
    }
}

static uint64_t count_out(void)
{
    uint64_t out = 0;
    for (uint32_t t = 0; t < control.trainers; t++) {
        out += control.permits[t].granted - control.permits[t].returned;
    }
    return out;
}

TEST(the_window_is_never_exceeded_and_never_left_unused)
{
    for (uint64_t seed = 0; seed < 100; seed++) {
        struct random random = {.seed = seed};
        open_control(1 + (uint32_t)random_below(&random, 32), 1);
        uint64_t batches = 0;
        for (int turn = 0; turn < 2000; turn++) {
            struct permits *permits = &control.permits[random_below(&random, control.trainers)];
            if (permits->returned < permits->granted && random_below(&random, 2)) {
                permits->returned++;
                batches++;
            } else {
                permits->wanted = MIN(permits->wanted + 1, permits->returned + 2);
            }
            control.window = staleness_window(batches);
            staleness_control_grant(&control, false, 0);

            uint64_t demand = 0;
            for (uint32_t t = 0; t < control.trainers; t++) {
                demand += control.permits[t].wanted - control.permits[t].returned;
            }
            assert_int_equal(count_out(), MIN(demand, control.window));
        }
        assert_true(batches > 0);
    }
}

TEST(trainers_take_turns)
{
    open_control(3, 1);
    for (uint32_t turn = 0; turn < 9; turn++) {
        for (uint32_t t = 0; t < 3; t++) {
            control.permits[t].wanted = 100;
        }
        staleness_control_grant(&control, false, 0);
        assert_int_equal(control.permits[turn % 3].granted, turn / 3 + 1);
        control.permits[turn % 3].returned++;
    }
}

TEST(a_permit_that_is_not_returned_expires_except_in_a_pause)
{
    open_control(2, 1);
    control.permits[0].wanted = control.permits[1].wanted = 1;
    staleness_control_grant(&control, false, 0);
    staleness_control_grant(&control, true, 5000);
    staleness_control_grant(&control, false, 5000 + PERMIT_MS_MIN - 1);
    assert_int_equal(control.permits[1].granted, 0);
    staleness_control_grant(&control, false, 5000 + PERMIT_MS_MIN);
    assert_int_equal(control.permits[1].granted, 1);
}

TEST(the_histogram_has_the_median_and_the_maximum)
{
    static struct staleness_histogram histogram;
    staleness_add(&histogram, 1, 2);
    staleness_add(&histogram, 7, 2);
    staleness_add(&histogram, 100000, 1);
    assert_int_equal(staleness_read(&histogram).median, 7);
    assert_int_equal(staleness_read(&histogram).max, 100000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_window_is_never_exceeded_and_never_left_unused),
        cmocka_unit_test(trainers_take_turns),
        cmocka_unit_test(a_permit_that_is_not_returned_expires_except_in_a_pause),
        cmocka_unit_test(the_histogram_has_the_median_and_the_maximum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
