"""Outside sync mode, no stop or death loses an example, and every repeat is reported."""
import os
import random
import signal
import subprocess

import pytest

from counting import (BATCH, EXAMPLES, RATE, counting_job, each_mode, finish, saved_examples,
                      share_of, times_applied, uncounted)
from harness import ENDLESS, Cluster, in_soak, wait_until
from saved import logged_steps, read_export

pytestmark = [pytest.mark.threads, pytest.mark.waits]

MEMBERS = ["pserver 0", "pserver 1", "trainer 0", "trainer 1"]


@pytest.fixture
def job(shop):
    return counting_job(shop)


@each_mode
@pytest.mark.parametrize("shape", [[], ["--pservers", 2, "--trainers", 2]], ids=["alone", "2x2"])
def test_every_save_is_a_consistent_cut(shop, job, mode, shape):
    summary = shop.train(*job, *mode, *shape, "--epochs", 2, "--save-steps", 50,
                         "--keep-checkpoints", 99)
    assert summary["steps"] == len(shop.losses()) == (256 if shape else 512)
    folders = sorted(shop.folder.glob("saved/checkpoint-*"))
    assert len(folders) >= 6
    for folder in reversed(folders):
        applied = times_applied(shop, share_of(mode) if shape else 1).sum()
        assert applied == saved_examples(shop)
        folder.rename(shop.folder / folder.name)


def test_rows_and_their_optimizer_state_agree_in_a_save_among_pushes(shop, job):
    """Adagrad's first update of a row moves it by the rate, whatever its gradient."""
    job = [*job, "--mode", "async", "--sparse-optimizer", "adagrad", "--threads", 2,
           "--pservers", 2, "--trainers", 2, "--init-params", "", "--max-merge-var-num", 1]
    shop.train(*job, "--save-steps", 20, "--keep-checkpoints", 99, "--epochs", 2)
    expected = weights_of(shop)
    for folder in sorted(shop.folder.glob("saved/checkpoint-*"))[2:]:
        folder.rename(shop.folder / folder.name)
    shop.train(*job, "--epochs", 2)
    assert "resumed from checkpoint 2" in shop.processes[-1].log
    assert weights_of(shop) == pytest.approx(expected, abs=RATE / 20)


def weights_of(shop):
    shop.start("sounder", "export", "--from", "saved", "--output", "model").expect(0)
    return read_export(shop.folder / "model")["wide_embedding.rows"]


@each_mode
@pytest.mark.parametrize("name", ["pserver 1", "trainer 0", "trainer 1"])
def test_sigterm_saves_first_and_nothing_is_repeated(shop, job, mode, name):
    cluster = Cluster(shop, *job, *mode, *ENDLESS).start_rest().await_training()
    cluster.members[name].signal(signal.SIGTERM)
    cluster.expect(128 + signal.SIGTERM)
    summary, repeats = finish(shop, job, *mode)
    assert repeats == summary["repeated_batches"] == 0


def test_resuming_on_other_trainers(shop, job):
    job = [*job, "--mode", "async", "--epochs", 3]
    shop.train(*job, "--pservers", 2, "--trainers", 2, "--threads", 2, "--steps", 33)
    for pservers, trainers, steps, examples in (0, 1, 50, 664), (3, 3, 250, 5464), (1, 5, "", 6144):
        summary = shop.train(*job, "--pservers", pservers, "--trainers", trainers, "--steps", steps)
        assert summary["examples"] == times_applied(shop).sum() <= examples
    assert (times_applied(shop) == 3).all()


def test_steps_count_across_a_resume(shop, job):
    job = [*job, "--mode", "async", "--pservers", 1, "--trainers", 2, *ENDLESS]
    first = shop.train(*job, "--steps", 30)
    second = shop.train(*job, "--steps", 70)
    assert (second["steps"], second["examples"]) == (70, 2 * 70 * BATCH)
    assert (first["pushes"], second["pushes"]) == (60, 140)


def kill(cluster, name):
    cluster.members[name].signal(signal.SIGKILL)
    cluster.members[name].popen.wait()


def await_saves(shop, cluster, count):
    def newest():
        assert all(member.popen.poll() in (None, -signal.SIGKILL)
                   for member in cluster.members.values()), [
            member.log for member in cluster.members.values()]
        return max((int(path.name[-6:]) for path in shop.folder.glob("saved/check*")), default=0)
    before = newest()
    wait_until(lambda: newest() >= before + count, lambda: cluster.members["trainer 0"].log)


def stop(cluster):
    cluster.members["pserver 0"].signal(signal.SIGTERM)
    cluster.expect(128 + signal.SIGTERM)


@each_mode
@pytest.mark.parametrize("name", ["trainer 0", in_soak("trainer 1")])
def test_a_trainers_death_stops_nobody(shop, job, mode, name):
    cluster = Cluster(shop, *job, *mode, *ENDLESS, "--save-steps", 100).start_rest()
    await_saves(shop, cluster, 1)
    kill(cluster, name)
    if name == "trainer 1":
        await_saves(shop, cluster, 3)
    cluster.members["pserver 1"].await_log(f"waiting for {name} \\(disconnected")
    before = logged_steps(shop)
    cluster.start(name).await_log("taking over")
    wait_until(lambda: logged_steps(shop) > before + 10, lambda: cluster.members[name].log)
    stop(cluster)
    assert "starts over" not in cluster.members["pserver 1"].log
    summary, repeats = finish(shop, job, *mode)
    in_flight = 2 * 5 + 2 if "geo" in mode else 5
    assert repeats <= BATCH * (summary["repeated_batches"] + uncounted(mode))
    assert summary["repeated_batches"] <= in_flight
    assert summary["recoveries"] == 1


def test_a_stop_saves_without_a_dead_trainer(shop, job):
    cluster = Cluster(shop, *job, "--mode", "async", *ENDLESS).start_rest().await_training()
    kill(cluster, "trainer 1")
    cluster.members["trainer 0"].await_log("waiting for trainer 1")
    cluster.members["trainer 0"].signal(signal.SIGTERM)
    cluster.expect(128 + signal.SIGTERM, but="trainer 1")
    assert "saved step" in cluster.members["trainer 0"].log
    summary, repeats = finish(shop, job, "--mode", "async")
    assert repeats <= BATCH * (summary["repeated_batches"] + uncounted([]))


@each_mode
@pytest.mark.parametrize("name", ["pserver 0", in_soak("pserver 1")])
def test_a_pservers_death_takes_all_back_to_the_checkpoint(shop, job, mode, name):
    cluster = Cluster(shop, *job, *mode, *ENDLESS, "--save-steps", 100).start_rest()
    await_saves(shop, cluster, 2)
    kill(cluster, name)
    cluster.start(name)
    cluster.members["trainer 0"].await_log("resumed from checkpoint")
    await_saves(shop, cluster, 2)
    stop(cluster)
    summary, repeats = finish(shop, job, *mode)
    assert (repeats, summary["recoveries"]) == (0, 1)


@each_mode
def test_random_kills(shop, job, mode):
    """The waits are the point: they land the kills anywhere."""
    kills = int(os.environ.get("KILLS", 6))
    draw = random.Random(kills)
    cluster = Cluster(shop, *job, *mode, *ENDLESS, "--save-steps", 40).start_rest()
    for _ in range(kills):
        name = draw.choice(MEMBERS + MEMBERS[2:])
        with pytest.raises(subprocess.TimeoutExpired):
            cluster.members[name].popen.wait(draw.uniform(0, 0.6))
        kill(cluster, name)
        cluster.start(name)
    await_saves(shop, cluster, 3)
    for name in MEMBERS:
        cluster.members[name].await_log("listening|mode:")
    stop(cluster)
    summary, repeats = finish(shop, job, *mode)
    assert repeats <= BATCH * (summary["repeated_batches"] + kills * uncounted(mode))


def test_a_trainer_that_read_a_pipe_cannot_be_replaced(shop, job):
    cluster = Cluster(shop, *job, "--mode", "async", "--split", "none")
    cluster.start("trainer 1", "--train", "", "--train", "-", stdin=subprocess.PIPE)
    cluster.start_rest().members["trainer 0"].await_log("finished its share")
    kill(cluster, "trainer 1")
    cluster.start("trainer 1", "--train", "", "--train", "-")
    cluster.expect(1, "cannot be read again")


def test_a_trainer_whose_file_is_empty_gets_another_in_a_later_epoch(shop, job):
    shop.write("empty", "")
    summary = shop.train(*job, "--train", "empty", "--mode", "async", "--pservers", 1,
                         "--trainers", 2, "--epochs", 6)
    assert summary["examples"] == 6 * EXAMPLES


def test_profiling_cannot_mark_data_as_trained_on(shop, job):
    shop.run(*job, "--mode", "async", "--fake-rpc").expect(2, "cannot have --checkpoints")


def test_no_trainer_resumes_part_way_through_a_pipe(shop, job):
    def start():
        cluster = Cluster(shop, *job, "--mode", "async", "--split", "none", "--shuffle", "false",
                          "--steps", 5)
        with (shop.folder / "data").open() as data:
            cluster.start("trainer 1", "--train", "", "--train", "-", stdin=data)
        return cluster.start_rest()
    start().expect(0)
    start().expect(2, "part way through standard input")


def test_sounder_run_saves_before_it_gives_up(shop, job):
    run = shop.run(*job, *ENDLESS, "--mode", "async", "--pservers", 1, "--trainers", 2,
                   "--max-restarts", 0)
    run.await_log("step 1,")
    os.kill(run.children()[2], signal.SIGKILL)
    run.expect(1, "stopping the job", "saved step")
