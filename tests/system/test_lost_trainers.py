"""A job outlives a trainer that never returns, or at least saves before it gives up."""
import os
import random
import re
import signal

import pytest

from counting import (BATCH, EXAMPLES, counting_job, each_mode, finish, share_of, times_applied,
                      uncounted)
from harness import ENDLESS, Cluster, in_soak, wait_until
from saved import logged_steps, outcome, undisturbed
from scrape import metrics

pytestmark = [pytest.mark.threads, pytest.mark.waits]

ELASTIC = ["--min-trainers", 1, "--rejoin-seconds", 1]
SAVING = ["--checkpoints", "saved"]
STOPPED = 128 + signal.SIGTERM


@pytest.fixture
def job(clicks):
    return ["--train", clicks, "--slices", 4, "--batch-size", 64, *ENDLESS, "--dim", 2, "--hidden",
            8, "--shuffle-window", 1024]


def await_steps(shop, cluster, count, since=None):
    goal = (logged_steps(shop) if since is None else since) + count
    wait_until(lambda: logged_steps(shop) >= goal,
               lambda: "\n".join(member.log for member in cluster.members.values()))


def lose(shop, cluster, name, seed, since=None):
    await_steps(shop, cluster, random.Random(f"{name} {seed}").randint(1, 200), since)
    cluster.members.pop(name).kill()


def start_and_lose(shop, cluster, name, seed, readings):
    """For a job that has an end. The victim's converter stalls once it has read files so many
    times, so the job cannot finish before the kill, however late that comes."""
    cluster.start(name, "--pipe-command",
                  f"echo >> readings; [ $(wc -l < readings) -le {readings} ] || "
                  "tail -s 0.1 --pid $PPID -f /dev/null; cat")
    lose(shop, cluster.start_rest(), name, seed, since=0)


def stop_and_compare(shop, cluster, job):
    """Resumes in one process, and expects what an undisturbed run gives."""
    cluster.members["pserver 0"].signal(signal.SIGTERM)
    cluster.expect(STOPPED)
    compare_from_checkpoint(shop, job)


def compare_from_checkpoint(shop, job):
    steps = ["--steps", logged_steps(shop) + 10]
    shop.train(*job, *SAVING, *steps)
    assert f"at step {steps[1] - 10}," in shop.processes[-1].log
    assert outcome(shop) == undisturbed(shop, *job, *steps)


@pytest.mark.parametrize("lost, chief", [(0, 1), (2, 0)])
def test_a_sync_job_keeps_its_hash_and_its_outputs(shop, job, clicks, lines, lost, chief):
    dev = shop.write("dev", "".join(lines[:200]))
    job = [*job, "--steps", 1200, "--test", clicks, "--dev", dev, "--lr-schedule", "plateau"]
    cluster = Cluster(shop, *job, *ELASTIC, "--report", "report.html", trainers=3)
    start_and_lose(shop, cluster, f"trainer {lost}", 1, readings=30)
    cluster.expect(0)
    assert (f"the slices pass to 2 of 3 trainers, led by trainer {chief}; lost: trainer {lost}"
            in cluster.members["trainer 1"].log)
    assert "test: " in cluster.members[f"trainer {chief}"].output
    assert (shop.folder / "report.html").exists()
    actual = outcome(shop), shop.summary()["test"], shop.summary()["evaluations"]
    shop.train(*job)
    assert actual == (outcome(shop), shop.summary()["test"], shop.summary()["evaluations"])


def test_sync_trainers_go_and_come_and_no_step_is_repeated(shop, job):
    """One pserver cannot be at two steps, so this job never needs a checkpoint."""
    cluster = Cluster(shop, *job, *ELASTIC, *SAVING, pservers=1, trainers=3).start_rest()
    lose(shop, cluster, "trainer 0", 2)
    lose(shop, cluster, "trainer 1", 2)
    cluster.members["trainer 2"].await_log("pass to 1 of 3 trainers, led by trainer 2")
    status = cluster.await_status(lambda status: status["state"] == "training")
    assert [member["state"] for member in status["members"][1:]] == ["lost", "lost", "running"]
    assert status["chief"] == "trainer 2"
    cluster.start("trainer 0").await_log("pass to 2 of 3 trainers, led by trainer 2")
    await_steps(shop, cluster, 20)
    lose(shop, cluster, "trainer 2", 2)
    cluster.start("trainer 2").await_log("pass to 2 of 3 trainers, led by trainer 0")
    await_steps(shop, cluster, 20)
    assert "starts over" not in cluster.members["pserver 0"].log
    stop_and_compare(shop, cluster, job)


@pytest.mark.parametrize("frozen", ["trainer 0", "trainer 1"])
def test_a_frozen_trainer_is_fenced_off_and_takes_a_share_again(shop, job, frozen):
    cluster = Cluster(shop, *job, *ELASTIC, *SAVING, pservers=1).start_rest()
    await_steps(shop, cluster, 1)
    cluster.members[frozen].signal(signal.SIGSTOP)
    other = cluster.members["trainer 1" if frozen == "trainer 0" else "trainer 0"]
    other.await_log("pass to 1 of 2")
    await_steps(shop, cluster, 20)
    cluster.members[frozen].signal(signal.SIGCONT)
    cluster.members[frozen].await_log("pass to 2 of 2")
    await_steps(shop, cluster, 20)
    stop_and_compare(shop, cluster, job)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_status_and_metrics_follow_the_new_chief(shop, job, mode):
    port = shop.free_port()
    cluster = Cluster(shop, *job, *ELASTIC, *SAVING, "--mode", mode, pservers=1)
    cluster.start("pserver 0", "--metrics-listen", f"127.0.0.1:{port}")
    cluster.start("trainer 0", "--save-steps", 50)
    cluster.start_rest().await_status(lambda status: status["checkpoint_step"])
    cluster.members.pop("trainer 0").kill()
    cluster.members["pserver 0"].await_log("pass to 1 of 2 trainers, led by trainer 1")
    status = cluster.await_status(lambda status: status["state"] == "training" and status["step"])
    wait_until(lambda: metrics(port).get("sounder_step", 0) > status["step"] + 100,
               lambda: metrics(port))
    assert "sounder_checkpoint_step" in metrics(port)
    text = shop.start("sounder", "status", "--endpoints", cluster.endpoints[0]).expect(0).output
    assert "chief: trainer 1" in text and "last checkpoint: step" in text


def test_compare_takes_the_options_of_an_elastic_job(shop, job):
    run = shop.start("sounder", "compare", *job, "--steps", 3, "--trainers", 3, "--min-trainers", 2,
                     "--rejoin-seconds", 60, "--shuffle-window=").expect(0)
    assert "no effect" not in run.log


def test_a_job_starts_and_recovers_without_a_trainer(shop, job):
    cluster = Cluster(shop, *job, *ELASTIC, *SAVING, "--save-steps", 50)
    cluster.start_rest(but="trainer 0").members["trainer 1"].await_log("saved step")
    cluster.members["pserver 1"].kill()
    cluster.start("pserver 1")
    cluster.members["trainer 1"].await_log("resumed from checkpoint")
    await_steps(shop, cluster, 20)
    stop_and_compare(shop, cluster, job)


@each_mode
@pytest.mark.parametrize("lost", ["trainer 0", in_soak("trainer 2")])
def test_the_other_modes_train_on_every_example(shop, mode, lost):
    """--max-staleness keeps the trainers together, so the lost one has most of its share left."""
    epochs = 12
    cluster = Cluster(shop, *counting_job(shop), *mode, *ELASTIC, "--epochs", epochs,
                      "--max-staleness", 50, trainers=3)
    start_and_lose(shop, cluster, lost, mode[1], readings=9)
    cluster.expect(0)
    assert f"lost: {lost}" in cluster.members["trainer 1"].log
    summary = shop.summary()
    assert summary["examples"] == epochs * EXAMPLES and summary["steps"] == len(shop.losses())
    repeats = times_applied(shop, share_of(mode, 3)) - epochs
    assert repeats.min() >= 0
    assert repeats.sum() <= BATCH * (summary["repeated_batches"] + uncounted(mode))


def test_async_steps_pass_on_with_the_slices(shop):
    cluster = Cluster(shop, *counting_job(shop), "--mode", "async", *ELASTIC, *ENDLESS, "--steps",
                      300, "--threads", 2, trainers=3).start_rest(but="trainer 1")
    cluster.expect(0)
    assert shop.summary()["examples"] == times_applied(shop).sum() == 3 * 300 * BATCH


@each_mode
def test_a_trainer_that_comes_back_repeats_nothing(shop, mode):
    job = counting_job(shop)
    cluster = Cluster(shop, *job, *mode, *ELASTIC, *ENDLESS).start_rest(but="trainer 0")
    await_steps(shop, cluster, 20)
    cluster.start("trainer 0").await_log("pass to 2 of 2 trainers, led by trainer 1")
    cluster.await_status(lambda status: "queue_depth" in status["members"][2])
    await_steps(shop, cluster, 20)
    cluster.members["trainer 0"].signal(signal.SIGTERM)
    cluster.expect(STOPPED)
    summary, repeats = finish(shop, job, *mode)
    assert repeats == summary["repeated_batches"] == 0


@pytest.mark.parametrize("lost, flags", [
    ("trainer 0", []), ("trainer 1", []), ("trainer 0", ["--min-trainers", 2, "--trainers", 3]),
], ids=["chief", "other", "below-the-minimum"])
def test_a_sync_job_saves_before_it_gives_up(shop, job, lost, flags):
    cluster = Cluster(shop, *job, *SAVING, "--peer-timeout", 4, "--rejoin-seconds", 1, *flags,
                      pservers=1).start_rest()
    lose(shop, cluster, lost, 3)
    cluster.expect(1, f"gave up after 4 s (--peer-timeout) waiting for {lost} (disconnected)")
    compare_from_checkpoint(shop, job)


def test_a_stop_saves_a_sync_job_without_its_dead_chief(shop, job):
    cluster = Cluster(shop, *job, *SAVING, pservers=1).start_rest()
    lose(shop, cluster, "trainer 0", 4)
    cluster.members["pserver 0"].await_log("waiting for trainer 0")
    stop_and_compare(shop, cluster, job)


@each_mode
@pytest.mark.parametrize("lost, other", [("trainer 0", "trainer 1"),
                                         in_soak("trainer 1", "trainer 0")])
def test_the_other_modes_save_before_they_give_up(shop, mode, lost, other):
    job = counting_job(shop)
    cluster = Cluster(shop, *job, *mode, *ENDLESS, "--peer-timeout", 3).start_rest()
    lose(shop, cluster, lost, mode[1])
    cluster.expect(1, f"gave up after 3 s (--peer-timeout) waiting for {lost} (disconnected)")
    assert "saved step" in cluster.members[other].log
    # The lost one's slice is far behind, and one process catches up soonest.
    topology = {} if "geo" in mode else {"pservers": 0, "trainers": 1}
    summary, repeats = finish(shop, job, *mode, **topology)
    assert repeats <= BATCH * (summary["repeated_batches"] + uncounted(mode))


def test_trainers_with_data_of_their_own_still_save(shop, job, lines):
    own = [shop.write(f"own-{n}", "".join(lines[n::2])) for n in range(2)]
    job = [*job[2:], *SAVING, "--split", "none", "--peer-timeout", 4]

    def start(*flags):
        cluster = Cluster(shop, *job, *flags, pservers=1)
        for n in range(2):
            cluster.start(f"trainer {n}", "--train", own[n])
        return cluster.start_rest()

    cluster = start()
    lose(shop, cluster, "trainer 0", 5)
    cluster.expect(1, "gave up")
    step = int(re.search(r"saved step (\d+)", cluster.members["trainer 1"].log)[1])
    start("--steps", step + 10).expect(0)
    resumed = outcome(shop)
    start("--steps", step + 10, "--checkpoints=").expect(0)
    assert resumed == outcome(shop)


def test_sounder_run_goes_on_without_a_trainer(shop, job):
    run = shop.run(*job, *ELASTIC, "--pservers", 1, "--trainers", 2)
    run.await_log("step 1,")
    os.kill(run.children()[1], signal.SIGKILL)
    run.await_log("(?s)going on without it.*pass to 1 of 2 trainers, led by trainer 1")
    run.signal(signal.SIGTERM)
    run.expect(STOPPED)


@pytest.mark.parametrize("flags, message", [
    (["--split", "none", "--min-trainers", 1], "cannot pass to another"),
    (["--min-trainers", 3], "--min-trainers is above --trainers"),
])
def test_a_minimum_that_cannot_work_is_refused(shop, job, flags, message):
    shop.run(*job, "--pservers", 1, "--trainers", 2, *flags).expect(2, message)


def test_trainers_must_agree_on_the_minimum(shop, job):
    cluster = Cluster(shop, *job).start_rest(but="trainer 1")
    cluster.members["trainer 0"].await_log("waiting for trainer 1")
    cluster.start("trainer 1", "--min-trainers", 1).expect(2, "--min-trainers is 1 for this")
