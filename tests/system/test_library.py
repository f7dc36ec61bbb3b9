"""libsounder, through the factorisation example and the ctypes wrapper."""
import json
import signal
import subprocess
import sys

import numpy as np
import pytest

from access import token
from disk import Disk
from harness import BUILD, SANITIZED, Cluster, wait_until
from saved import logged_steps, read_export

pytestmark = pytest.mark.threads

FACTORISE = BUILD / "examples/factorisation/factorise"
RATES = ["--sparse-lr", 0.2, "--lr", 0.05]


@pytest.fixture
def ratings(shop):
    """Of rank 2, with a variance near 2."""
    random = np.random.default_rng(1)
    users, items = random.normal(size=(2, 40, 2))
    return shop.write("ratings", "".join(f"{u} {2 ** 63 + i} {3 + users[u] @ items[i]:.3f}\n"
                                         for u, i in random.integers(40, size=(2000, 2)).tolist()))


class Factorisers(Cluster):
    def __init__(self, shop, ratings, steps, *flags, **sizes):
        super().__init__(shop, *RATES, *flags, **sizes)
        self.arguments = [ratings, steps]

    def spawn(self, name, *flags, **popen):
        if name.startswith("pserver"):
            return super().spawn(name, *flags, **popen)
        return self.shop.start(FACTORISE, *self.arguments, "--endpoints", ",".join(self.endpoints),
                               *self.flags, "--trainer-id", name.split()[1], *flags, **popen)

    def await_steps(self, steps):
        wait_until(lambda: logged_steps(self.shop) >= steps, lambda: self.members["trainer 0"].log)

    def result(self):
        self.start_rest().expect(0)
        return self.members["trainer 0"].output


def alone(shop, ratings, steps, *flags):
    return shop.start(FACTORISE, ratings, steps, *RATES, *flags).expect(0).output


def test_a_cluster_gives_the_bits_of_one_process(shop, ratings):
    expected = alone(shop, ratings, 200, "--slices", 3, "--loss-log", "loss.tsv")
    losses = shop.losses()
    assert float(expected) < 0.01 and losses[0] > 5
    assert Factorisers(shop, ratings, 200, "--slices", 3).result() == expected
    assert shop.losses() == losses
    assert not any("warning" in process.log for process in shop.processes)


@pytest.mark.parametrize("mode", ["async", "half-async", "geo"])
def test_the_other_modes_learn_and_save(shop, ratings, mode):
    job = ["--mode", mode, "--checkpoints", "saved", *token(shop)]
    result = Factorisers(shop, ratings, 400, *job).result()
    assert float(result) < 0.05
    assert alone(shop, ratings, 0, "--init-params", "saved") == result


def test_a_saved_job_resumes_and_is_exported(shop, ratings):
    expected = alone(shop, ratings, 60, "--slices", 2)
    Factorisers(shop, ratings, 25, "--checkpoints", "saved").result()
    assert Factorisers(shop, ratings, 60, "--checkpoints", "saved", pservers=3).result() == expected
    shop.start("sounder", "export", "--from", "saved", "--output", "model").expect(0)
    tensors = read_export(shop.folder / "model")
    assert tensors["users.ids"].tolist() == list(range(40)) and tensors["mean"].shape == (1,)
    assert alone(shop, ratings, 0, "--init-params", "model") == expected
    shop.start("sounder", "predict", "--from", "model", "--input", ratings).expect(2, "own model")


def saved_steps(shop, folder):
    return [json.loads(path.read_text())["steps"]
            for path in sorted((shop.folder / folder).glob("checkpoint-*/manifest.json"))]


def test_sync_saves_by_steps(shop, ratings):
    Factorisers(shop, ratings, 50, "--checkpoints", "saved", "--save-steps", 20).result()
    assert saved_steps(shop, "saved") == [20, 40, 50]


@pytest.mark.parametrize("mode", ["sync", "async", "geo"])
def test_a_timed_save_is_resumed_by_every_trainer(shop, ratings, mode):
    job = ["--checkpoints", "saved", "--mode", mode, "--max-staleness", 200]
    cluster = Factorisers(shop, ratings, 10 ** 9, *job, "--save-seconds", 0.05).start_rest()
    cluster.members["trainer 0"].await_log(r"saved step [1-9]\d")
    for member in cluster.members.values():
        member.kill()
    steps = saved_steps(shop, "saved")[-1] + 300
    Factorisers(shop, ratings, steps, *job).result()
    newest = sorted((shop.folder / "saved").glob("checkpoint-*/manifest.json"))[-1]
    assert json.loads(newest.read_text())["examples"] == sum(
        min(64, 2000 - 64 * (batch % 32)) for batch in range(2 * steps))


def test_a_job_is_continued(shop, ratings):
    first = alone(shop, ratings, 100, "--checkpoints", "monday")
    assert alone(shop, ratings, 0, "--continue-from", "monday") == first
    later = Factorisers(shop, ratings, 100, "--continue-from", "monday", "--checkpoints", "tuesday")
    assert float(later.result()) < float(first) / 2
    shop.start("sounder", "checkpoint", "verify", "tuesday").expect(0)


def test_the_loss_log_has_every_async_trainer(shop, ratings):
    job = ["--mode", "async", "--max-staleness", 4, "--checkpoints", "saved"]
    Factorisers(shop, ratings, 32, *job).result()
    manifest = json.loads(next((shop.folder / "saved").glob("*/manifest.json")).read_text())
    assert len(shop.losses()) == 32 and manifest["examples"] == 2 * 2000
    assert manifest["staleness_max"] <= 4


def test_a_checkpoint_of_another_kind_is_refused(shop, ratings, clicks):
    alone(shop, ratings, 1, "--checkpoints", "own")
    shop.train("--train", clicks, "--steps", 1, "--checkpoints", "usual")
    shop.start(FACTORISE, ratings, 1, "--checkpoints", "usual").expect(2, "another job")
    shop.start(FACTORISE, ratings, 1, "--continue-from", "usual").expect(2, "cannot continue")
    shop.run("--train", clicks, "--checkpoints", "own").expect(2, "another job")


@pytest.mark.parametrize("victim", ["pserver 0", "pserver 1", "trainer 0", "trainer 1"])
def test_a_restarted_member_changes_nothing(shop, ratings, victim):
    """The first save hangs until the kill, and the second waits for it, so the job cannot end
    first. A sanitizer allows no such disk, but makes the job slow enough."""
    cluster = Factorisers(shop, ratings, 1000, "--checkpoints", "saved", "--save-steps", 400)
    disk = None if SANITIZED else Disk(shop, fault="hang write *partial-*/shard-1")
    cluster.start("pserver 1", env=disk and disk.env)
    cluster.start_rest().await_steps(1)
    cluster.members[victim].kill()
    if disk:
        disk.mend()
    cluster.start(victim)
    assert cluster.result() == alone(shop, ratings, 1000, "--slices", 2)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_stopped_pserver_has_the_job_saved(shop, ratings, mode):
    cluster = Factorisers(shop, ratings, 10 ** 9, "--checkpoints", "saved", "--mode", mode)
    cluster.start_rest().await_steps(1)
    cluster.members["pserver 1"].signal(signal.SIGTERM)
    for name, member in cluster.members.items():
        member.expect(128 + signal.SIGTERM if "pserver" in name else 4, "stopped by SIGTERM")
    shop.start("sounder", "checkpoint", "verify", "saved").expect(0)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_stopped_pserver_ends_a_job_that_does_not_save(shop, ratings, mode):
    cluster = Factorisers(shop, ratings, 10 ** 9, "--mode", mode)
    cluster.start_rest().await_steps(1)
    cluster.members["pserver 1"].signal(signal.SIGTERM)
    for name in ["trainer 0", "trainer 1"]:
        cluster.members[name].expect(4, "stopped by SIGTERM")


def test_a_trainer_0_that_has_finished_still_saves_on_a_stop(shop, ratings):
    cluster = Factorisers(shop, ratings, 10, "--checkpoints", "saved", "--mode", "async")
    cluster.start("trainer 0")
    cluster.arguments = [ratings, 10 ** 9]
    cluster.start_rest().members["trainer 0"].await_log("finished its share")
    cluster.members["pserver 1"].signal(signal.SIGTERM)
    cluster.members["trainer 0"].expect(4, "saved step")
    cluster.members["trainer 1"].expect(4, "stopped by SIGTERM")


def test_missing_pservers_are_named(shop, ratings):
    cluster = Factorisers(shop, ratings, 1, "--peer-timeout", 1)
    cluster.start("trainer 1").expect(1, cluster.endpoints[0])


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_push_is_sgd_on_the_mean(sounder, mode, capfd):
    ids = np.array([[7, -1], [7, 9]])
    with sounder.Client(["--optimizer=sgd", "--sparse-optimizer=sgd", "--lr=0.5",
                         f"--mode={mode}"]) as client:
        client.declare([sounder.Table("t", 3, 1)], [sounder.Tensor("w", (2, 2), 1)])
        (rows,), dense = client.pull([ids])
        assert (rows[0, 0] == rows[1, 0]).all() and len(np.unique(rows)) == 9
        for bad in [np.nan, np.inf]:
            with pytest.raises(sounder.Error, match="finite") as refusal:
                client.push(2, 1, [ids], [np.full((2, 2, 3), bad)], np.ones(4))
            assert refusal.value.status == sounder.INVALID
        client.push(2, 1, [ids], [np.ones((2, 2, 3))], np.arange(4))
        client.wait()
        (after,), dense_after = client.pull([ids])
        assert rows - after == pytest.approx(np.tile([[0.5], [0.25]], (2, 1, 3)), abs=1e-6)
        assert dense - dense_after == pytest.approx(np.arange(4) / 4, abs=1e-6)
    assert capfd.readouterr() == ("", "")


SAVE_BETWEEN_PUSHES = """
import sys, numpy as np, sounder
with sounder.Client(sys.argv[1:]) as client:
    client.declare([sounder.Table("t", 1)])
    for _ in range(3):
        client.push(1, 1, [np.arange(1)], [np.ones((1, 1))], np.ones(0))
        client.save()
"""


@pytest.mark.parametrize("mode", ["async", "half-async", "geo"])
def test_a_lone_trainer_can_push_straight_after_a_save(sounder, shop, mode):
    """In a process of its own, since the fault would be a wait with no end."""
    subprocess.run([sys.executable, "-Bc", SAVE_BETWEEN_PUSHES, f"--mode={mode}",
                    f"--checkpoints={shop.folder / 'saved'}"],
                   cwd=shop.folder, check=True, timeout=30)
    assert saved_steps(shop, "saved") == [1, 2, 3]


@pytest.mark.parametrize("flags, tables, tensors, message", [
    (["--early-stop=1"], ["t"], [], "--early-stop"),
    (["--lr-schedule=plateau"], ["t"], [], "no plateau schedule"),
    (["--no-such-flag"], ["t"], [], "--no-such-flag"),
    (["--help"], ["t"], [], "prints nothing"),
    ([], [], [], "1 to 1024 tables"),
    ([], ["t", "t"], [], "t"),
    ([], ["t"], ["t.rows"], "exports need"),
])
def test_what_cannot_be_done_is_refused(sounder, flags, tables, tensors, message):
    with pytest.raises(sounder.Error, match=message) as refusal, sounder.Client(flags) as client:
        client.declare([sounder.Table(name, 1) for name in tables],
                       [sounder.Tensor(name, (1,)) for name in tensors])
    assert refusal.value.status == sounder.INVALID


def test_the_wrapper_takes_any_shape_and_only_whole_ids(sounder):
    with sounder.Client([]) as client:
        client.declare([sounder.Table("t", 2)],
                       [sounder.Tensor("kernel", (2, 3, 4), 1), sounder.Tensor("gain", (), 1)])
        ids = np.arange(3)
        _, dense = client.pull([ids])
        assert len(np.unique(dense)) == 25 and np.abs(dense).max() <= 1
        with pytest.raises(TypeError, match="integers"):
            client.pull([ids / 2])
        with pytest.raises(ValueError, match="2 values for each id"):
            client.push(1, 1, [ids], [np.ones((2, 3))], dense)


def test_null_is_refused(sounder):
    with sounder.Client([]) as client:
        one, no = sounder.c_size_t(1), sounder.c_size_t(0)
        calls = [("declare", None, None, no, None, no, None), ("wait", None),
                 ("declare", client._handle, None, one, None, no, None)]
        for call in calls:
            with pytest.raises(sounder.Error, match="is NULL"):
                sounder._call(*call)
        client.declare([sounder.Table("t", 1)])
        with pytest.raises(sounder.Error, match="the gradient is NULL"):
            client._ask("push", None)
