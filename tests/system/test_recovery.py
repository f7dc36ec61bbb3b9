"""Whatever happens to a sync job, it ends with the model that an undisturbed run gives."""
import os
import random
import re
import signal
import subprocess

import pytest

from disk import Disk
from harness import DEADLINE_S, ENDLESS, Cluster, in_soak, is_alive, wait_until
from saved import logged_steps, outcome, undisturbed

MEMBERS = ["pserver 0", "pserver 1", "trainer 0", "trainer 1"]
SAVING = ["--checkpoints", "saved"]
KILLS = int(os.environ.get("KILLS", 8))


@pytest.fixture
def job(clicks):
    """Four epochs of 48 steps (47 with --split example)."""
    return ["--train", clicks, "--slices", 4, "--batch-size", 64, "--epochs", 4, "--dim", 2,
            "--hidden", 40, "--shuffle-window", 1024]


@pytest.mark.parametrize("rules", [
    ["--optimizer", "sgd", "--sparse-optimizer", "sgd", "--lr", 0.01, "--l2", 0.1, "--l2-rows",
     "all", "--lr-schedule", "exponential", "--lr-decay-steps", 30, "--lr-decay-rate", 0.5],
    ["--optimizer", "adagrad", "--sparse-optimizer", "adam", "--split", "example"],
    ["--optimizer", "adam", "--sparse-optimizer", "adagrad", "--hidden", 400],
    ["--sparse-optimizer", "rowwise-adagrad", "--precision", "bf16"],
], ids=["sgd", "adagrad-adam", "adam-adagrad", "rowwise-bf16"])
def test_stop_and_resume_on_other_clusters_equals_never_stopping(shop, job, rules):
    expected = undisturbed(shop, *job, *rules)
    shop.train(*job, *rules, *SAVING, "--pservers", 2, "--trainers", 2, "--steps", 20)
    # From here on the slice count is the checkpoint's. Step 48 ends an epoch.
    for pservers, trainers, steps in (1, 3, 48), (0, 1, 60), (3, 2, 140), (2, 1, ""):
        shop.train(*job, *rules, *SAVING, "--slices", "", "--pservers", pservers,
                   "--trainers", trainers, "--steps", steps)
        assert "resumed from checkpoint" in shop.processes[-1].log
    assert outcome(shop) == expected


def test_a_slice_that_ran_dry_stays_dry_until_its_epoch_ends(shop, lines):
    parts = [shop.write("short", "".join(lines[:10])), shop.write("long", "".join(lines[10:500]))]
    job = ["--train", *parts, "--batch-size", 20, "--epochs", 2, "--pservers", 1, "--trainers", 2]
    expected = undisturbed(shop, *job)
    shop.train(*job, *SAVING, "--steps", 9)
    shop.train(*job, *SAVING)
    assert outcome(shop) == expected


def test_a_finished_job_can_be_tested_later(shop, job, clicks):
    shop.train(*job, *SAVING)
    auc = shop.train(*job, *SAVING, "--test", clicks)["test"]["auc"]
    assert f"auc={auc:.4f}" in shop.start("sounder", "checkpoint", "list", "saved").expect(0).output


def test_a_finished_job_trains_no_more(shop, job, clicks):
    first = shop.train(*job, *SAVING, "--test", clicks)
    again = shop.train(*job, *SAVING, "--test", clicks, "--pservers", 2)
    assert (again["model_hash"], again["test"], again["pushes"]) == (
        first["model_hash"], first["test"], first["pushes"])
    assert len(shop.losses()) == 192 and len(list(shop.folder.glob("saved/checkpoint-*"))) == 1


LONG = ["--epochs", 10**6]


def finish_at(shop, job, steps, *more):
    """Resumes an endless job that was stopped, and compares it with an undisturbed one."""
    shop.train(*job, *LONG, *SAVING, "--steps", steps, *more)
    actual = outcome(shop)
    assert actual == undisturbed(shop, *job, *LONG, "--steps", steps)


@pytest.mark.parametrize("name", [*MEMBERS, "alone", "sounder run"])
def test_sigterm_saves_first(shop, job, name):
    if name in MEMBERS:
        cluster = Cluster(shop, *job, *LONG, *SAVING).start_rest().await_training()
        cluster.members[name].signal(signal.SIGTERM)
        cluster.expect(128 + signal.SIGTERM)
        log = cluster.members["trainer 0"].log
    else:
        shape = ["--pservers", 2, "--trainers", 2] if name == "sounder run" else []
        run = shop.run(*job, *LONG, *SAVING, *shape, "--loss-log", "loss.tsv")
        run.await_log("step 1,")
        run.signal(signal.SIGTERM)
        log = run.expect(128 + signal.SIGTERM).log
    step = int(re.search(r"saved step (\d+)", log)[1])
    assert len(shop.losses()) == step
    finish_at(shop, job, step + 10)


def restart(cluster, name):
    cluster.members[name].signal(signal.SIGKILL)
    cluster.members[name].popen.wait()
    cluster.start(name)


def stop_and_finish(shop, job, cluster):
    """At most two saves can be under way at a crash, so a third shows the job has recovered."""
    def newest():
        assert all(member.popen.poll() is None for member in cluster.members.values()), [
            member.log for member in cluster.members.values()]
        return max((int(path.name[-6:]) for path in shop.folder.glob("saved/check*")), default=0)
    before = newest()
    wait_until(lambda: newest() >= before + 3, lambda: cluster.members["trainer 0"].log)
    cluster.members["trainer 0"].signal(signal.SIGTERM)
    cluster.expect(128 + signal.SIGTERM)
    finish_at(shop, job, logged_steps(shop) + 10)


@pytest.mark.parametrize("name", MEMBERS)
@pytest.mark.threads
def test_a_restart_needs_no_operator(shop, job, name):
    cluster = Cluster(shop, *job, *LONG, *SAVING, "--save-steps", 25).start_rest()
    cluster.members["trainer 0"].await_log("saved step 50")
    restart(cluster, name)
    cluster.members["trainer 0"].await_log("resumed from checkpoint")
    stop_and_finish(shop, job, cluster)


def test_random_kills(shop, job):
    """KILLS=200 makes it a soak. The waits are the point: they land the kills anywhere."""
    draw = random.Random(KILLS)
    cluster = Cluster(shop, *job, *LONG, *SAVING, "--save-steps", 7).start_rest()
    for _ in range(KILLS):
        name = draw.choice(MEMBERS)
        with pytest.raises(subprocess.TimeoutExpired):
            cluster.members[name].popen.wait(draw.uniform(0, 0.6))
        restart(cluster, name)
    stop_and_finish(shop, job, cluster)


def test_without_checkpoints_a_restart_goes_back_to_the_beginning(shop, job):
    cluster = Cluster(shop, *job, *LONG, "--log-steps", 30).start_rest()
    trainer = cluster.members["trainer 0"]
    trainer.await_log("step 30,")
    restart(cluster, "pserver 1")
    losses = trainer.await_log(r"(?s)step 30, (loss \S+).*the beginning.*step 30, (loss \S+)")
    assert losses[1] == losses[2]


@pytest.mark.parametrize("victim", [in_soak(0), 2])
def test_sounder_run_restarts_a_crashed_child(shop, job, victim):
    """The summary is a pipe, so the job cannot end before the test lets it."""
    expected = undisturbed(shop, *job)[0][0]
    os.mkfifo(shop.folder / "summary.json")
    run = shop.run(*job, *SAVING, "--save-steps", 10, "--pservers", 2, "--trainers", 2,
                   "--summary", "summary.json")
    run.await_log("saved step 10")
    os.kill(run.children()[victim], signal.SIGKILL)
    run.await_log(r"(?s)died of SIGKILL; starting it again.*resumed from checkpoint")
    summary = shop.summary()
    run.expect(0)
    assert (summary["model_hash"], summary["recoveries"]) == (expected, 1)


def test_a_trainer_that_reads_a_pipe_is_not_restarted(shop, clicks):
    run = shop.run("--train", "-", "--shuffle", "false", *SAVING, stdin=subprocess.PIPE, bufsize=0)
    run.popen.stdin.write(clicks.read_bytes())
    run.await_log("step 1,")
    os.kill(run.children()[0], signal.SIGKILL)
    run.expect(1, "stopping the job")


@pytest.mark.parametrize("victim", ["pserver 0", "trainer 0"])
def test_a_stop_does_not_wait_for_the_dead(shop, job, victim):
    cluster = Cluster(shop, *job, *LONG, *SAVING).start_rest().await_training()
    cluster.members[victim].signal(signal.SIGKILL)
    for name in set(MEMBERS) - {victim}:
        cluster.members[name].signal(signal.SIGTERM)
    cluster.expect(128 + signal.SIGTERM, but=victim)


@pytest.mark.parametrize("name", ["trainer 0", "pserver 1"])
def test_a_stop_holds_when_it_comes_as_the_job_starts_over(shop, job, name):
    cluster = Cluster(shop, *job, *LONG, *SAVING, trainers=1).start_rest().await_training()
    cluster.members["pserver 0"].kill()
    cluster.start("pserver 0")
    member = cluster.members[name]
    member.await_log("starts over")
    cluster.members["pserver 0"].signal(signal.SIGTERM)
    member.signal(signal.SIGTERM)
    assert member.popen.wait(DEADLINE_S) in (128 + signal.SIGTERM, -signal.SIGTERM)


def test_a_slow_save_leaves_the_coordinator_its_threads(shop, job):
    disk = Disk(shop, fault="hang mkdir *partial-*")
    cluster = Cluster(shop, *job, *LONG, *SAVING, "--server-threads", 2, "--hidden", 400,
                      "--save-steps", 5, pservers=1, trainers=3)
    cluster.start("pserver 0", env=disk.env)
    cluster.start_rest().members["trainer 0"].await_log("waiting for trainer 0")
    cluster.members["trainer 2"].signal(signal.SIGKILL)
    cluster.members["trainer 1"].await_log(r"trainer 2 \(disconnected")


def test_a_second_ctrl_c_does_not_wait_for_a_checkpoint(shop, job):
    disk = Disk(shop, fault="hang mkdir *partial-*")
    run = shop.run(*job, *ENDLESS, *SAVING, "--pservers", 1, env=disk.env)
    run.await_log("step 1,")
    run.signal(signal.SIGINT)
    run.await_log(r"(?s)stopped by SIGINT.*waiting for")
    run.signal(signal.SIGINT)
    run.expect(128 + signal.SIGINT)


def test_sounder_run_gives_up_at_last(shop, job):
    run = shop.run(*job, *LONG, *SAVING, "--pservers", 1, "--max-restarts", 1)
    run.await_log("step 1,")
    os.kill(run.children()[1], signal.SIGKILL)
    run.await_log(r"(?s)starting it again.*step 1,")
    children = run.children()
    os.kill(children[0], signal.SIGKILL)
    run.expect(1, "stopping the job")
    assert not any(map(is_alive, children))
