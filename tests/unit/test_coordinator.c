#include "pserver/coordinator.h"
#include "pserver/stragglers.h"
#include "tests/unit/support.h"

enum {
    TIMEOUT_MS = 60000,
    GENERATION = 99
};

struct process {
    Sounder__Beat heartbeat;
    struct connection connection;
};

static struct coordinator coordinator;
static struct process server, trainers[2];

static struct process process_of(Sounder__Role role, uint32_t id)
{
    static uint64_t incarnation;
    struct process process = {SOUNDER__BEAT__INIT, {0}};
    process.heartbeat.protocol = SOUNDER__PROTOCOL__PROTOCOL_VERSION;
    process.heartbeat.job_name = "job";
    process.heartbeat.role = role;
    process.heartbeat.id = id;
    process.heartbeat.incarnation = ++incarnation;
    process.heartbeat.servers = 1;
    process.heartbeat.trainers = 2;
    return process;
}

static bool heartbeat(struct process *process, uint64_t now_ms)
{
    return coordinator_heartbeat(&coordinator, &process->connection, &process->heartbeat, now_ms,
                                 &error);
}

/* The server and trainer 0 have joined at time 0. */
static int gather(void **state)
{
    (void)state;
    coordinator_init(&coordinator, "job", 1, 0, TIMEOUT_MS, GENERATION, 0);
    server = process_of(SOUNDER__ROLE__ROLE_SERVER, 0);
    server.heartbeat.generation = GENERATION;
    trainers[0] = process_of(SOUNDER__ROLE__ROLE_TRAINER, 0);
    trainers[1] = process_of(SOUNDER__ROLE__ROLE_TRAINER, 1);
    return !(heartbeat(&server, 0) && heartbeat(&trainers[0], 0));
}

static void tick_with_two_alive(uint64_t now_ms, struct stall stall)
{
    assert_ok(heartbeat(&server, now_ms) && heartbeat(&trainers[0], now_ms));
    coordinator_tick(&coordinator, stall, now_ms);
}

TEST(a_missing_member_is_named_and_then_given_up_on)
{
    tick_with_two_alive(TIMEOUT_MS - 1, (struct stall){0});
    assert_string_equal(coordinator.waiting_for, "trainer 1 (not started)");
    assert_false(coordinator.started || coordinator.ended);
    tick_with_two_alive(TIMEOUT_MS, (struct stall){0});
    assert_int_equal(coordinator.ending.exit_status, EXIT_RETRY);
    assert_non_null(strstr(coordinator.ending.reason, "trainer 1"));
}

TEST(the_start_waits_until_the_pservers_know_the_generation)
{
    server.heartbeat.generation = 0;
    assert_ok(heartbeat(&server, 10) && heartbeat(&trainers[1], 10));
    assert_true(coordinator.all_joined);
    assert_false(coordinator.started);
    server.heartbeat.generation = GENERATION;
    assert_ok(heartbeat(&server, 20));
    assert_true(coordinator.started);
}

TEST(a_live_trainer_whose_gradient_is_late_has_a_deadline_too)
{
    struct stall stall = {true, 3, 4, 1000};
    assert_ok(heartbeat(&trainers[1], 5000));
    tick_with_two_alive(5000, stall);
    assert_string_equal(coordinator.waiting_for, "trainer 1 (its gradient has not come)");
    assert_ok(heartbeat(&trainers[1], TIMEOUT_MS + 1000));
    tick_with_two_alive(TIMEOUT_MS + 1000, stall);
    assert_true(coordinator.ended);
}

TEST(a_round_waits_from_the_last_progress_and_names_the_blocked_call)
{
    struct stall stall = {true, 3, 4, 1000};
    uint64_t now_ms = 0;
    for (; server.heartbeat.io_progress < 5; server.heartbeat.io_progress++) {
        now_ms += TIMEOUT_MS - 1;
        assert_ok(heartbeat(&trainers[1], now_ms));
        tick_with_two_alive(now_ms, stall);
        assert_false(coordinator.ended);
    }
    server.heartbeat.io_progress--;
    server.heartbeat.blocked_in = "a sync of shard-0";
    assert_ok(heartbeat(&trainers[1], now_ms + TIMEOUT_MS));
    tick_with_two_alive(now_ms + TIMEOUT_MS, stall);
    assert_non_null(strstr(coordinator.ending.reason, "pserver 0 (blocked in a sync of shard-0)"));
}

TEST(a_blocked_trainer_that_holds_the_others_back_is_named_and_keeps_its_own_deadline)
{
    trainers[1].heartbeat.blocked_in = "a read of clicks";
    assert_ok(heartbeat(&trainers[1], 1000));
    tick_with_two_alive(1000, (struct stall){0});
    assert_string_equal(coordinator.waiting_for, "");
    coordinator.job_progress.bounded = true;
    coordinator.job_progress.trainers = 2;
    coordinator.job_progress.records[0].finished = 9;
    tick_with_two_alive(1000, (struct stall){0});
    for (uint64_t now_ms = 2000; now_ms < 3 * TIMEOUT_MS; now_ms += 1000) {
        assert_ok(heartbeat(&trainers[1], now_ms));
        tick_with_two_alive(now_ms, (struct stall){0});
        assert_string_equal(coordinator.waiting_for, "trainer 1 (blocked in a read of clicks)");
    }
    assert_false(coordinator.ended);
}

TEST(a_blocked_survivor_does_not_rule_out_the_last_save)
{
    assert_ok(heartbeat(&trainers[1], 0));
    tick_with_two_alive(0, (struct stall){0});
    coordinator.job_progress.bounded = true;
    coordinator.job_progress.trainers = 2;
    trainers[0].heartbeat.blocked_in = "a read of clicks";
    tick_with_two_alive(TIMEOUT_MS / 2, (struct stall){0});
    struct stragglers stragglers = stragglers_find(&coordinator, (struct stall){0}, TIMEOUT_MS / 2);
    assert_string_equal(stragglers.text,
                        "trainer 0 (blocked in a read of clicks), trainer 1 (not answering)");
    assert_true(stragglers.are_trainers);
}

TEST(a_push_under_an_earlier_assignment_is_refused)
{
    Sounder__Tally report = SOUNDER__TALLY__INIT;
    assert_ok(coordinator_take_report(&coordinator, &report, &error));
    coordinator.ranking.number++;
    assert_fails_with(coordinator_take_report(&coordinator, &report, &error), "a new assignment");
}

TEST(a_double_is_refused_once_the_holder_speaks)
{
    struct process twin = process_of(SOUNDER__ROLE__ROLE_TRAINER, 0);
    assert_ok(heartbeat(&twin, 100));
    assert_ok(
        heartbeat(&trainers[0], 110)); /* a dead process's last heartbeat may still be on its way */
    assert_ok(heartbeat(&twin, 400));
    assert_false(coordinator_admits(&twin.connection));
    assert_ok(heartbeat(&trainers[0], 800));
    assert_fails_with(heartbeat(&twin, 900), "trainer 0 is already running");
    assert_true(coordinator_admits(&trainers[0].connection));
}

TEST(a_restart_is_let_in_when_the_holder_disconnects_or_falls_silent)
{
    struct process second = process_of(SOUNDER__ROLE__ROLE_TRAINER, 0);
    assert_ok(heartbeat(&second, 100));
    coordinator_leave(&coordinator, &trainers[0].connection, 0);
    assert_ok(heartbeat(&second, 200));
    assert_true(coordinator_admits(&second.connection));

    struct process third = process_of(SOUNDER__ROLE__ROLE_TRAINER, 0);
    assert_ok(heartbeat(&third, 300) && heartbeat(&third, 200 + LEASE_MS_MAX));
    assert_true(coordinator_admits(&third.connection));
    assert_fails_with(heartbeat(&second, 201 + LEASE_MS_MAX), "already running");
}

TEST(strangers_are_turned_away)
{
    trainers[1].heartbeat.job_name = "other";
    assert_fails_with(heartbeat(&trainers[1], 0), "\"other\"");
    trainers[1].heartbeat.job_name = "job";
    trainers[1].heartbeat.trainers = 3;
    assert_fails_with(heartbeat(&trainers[1], 0), "--trainers is 3");
    trainers[1].heartbeat.id = 3;
    assert_fails_with(heartbeat(&trainers[1], 0), "out of range");
    assert_false(coordinator.started || coordinator.ended);
}

static void leave(struct process *process)
{
    process->heartbeat.leaving = true;
    assert_ok(heartbeat(process, 15));
    coordinator_leave(&coordinator, &process->connection, 0);
}

TEST(the_coordinator_leaves_last_but_not_much_later)
{
    Sounder__Ending done = SOUNDER__ENDING__INIT;
    trainers[0].heartbeat.ending = &done;
    assert_ok(heartbeat(&trainers[1], 10) && heartbeat(&trainers[0], 10));
    leave(&trainers[0]);
    leave(&server);
    /* A broken connection is no sign that trainer 1 has heard. */
    coordinator_leave(&coordinator, &trainers[1].connection, 0);
    assert_false(coordinator_may_exit(&coordinator, 20));
    assert_true(coordinator_may_exit(&coordinator, 10 + LINGER_MS));
    leave(&trainers[1]);
    assert_true(coordinator_may_exit(&coordinator, 20));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_missing_member_is_named_and_then_given_up_on, gather),
        cmocka_unit_test_setup(the_start_waits_until_the_pservers_know_the_generation, gather),
        cmocka_unit_test_setup(a_live_trainer_whose_gradient_is_late_has_a_deadline_too, gather),
        cmocka_unit_test_setup(a_round_waits_from_the_last_progress_and_names_the_blocked_call,
                               gather),
        cmocka_unit_test_setup(
            a_blocked_trainer_that_holds_the_others_back_is_named_and_keeps_its_own_deadline,
            gather),
        cmocka_unit_test_setup(a_blocked_survivor_does_not_rule_out_the_last_save, gather),
        cmocka_unit_test_setup(a_push_under_an_earlier_assignment_is_refused, gather),
        cmocka_unit_test_setup(a_double_is_refused_once_the_holder_speaks, gather),
        cmocka_unit_test_setup(a_restart_is_let_in_when_the_holder_disconnects_or_falls_silent,
                               gather),
        cmocka_unit_test_setup(strangers_are_turned_away, gather),
        cmocka_unit_test_setup(the_coordinator_leaves_last_but_not_much_later, gather),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
