"""What the async, half-async and geo modes learn, and that they lose and repeat nothing."""
import math
import re
import signal
import subprocess

import grpc
import pytest
import sounder_pb2 as pb

from harness import BUILD, ENDLESS, Cluster, real_data
from proxy import behind_proxies
from wire import Stream, declaration, push

MODES = [["--mode", "async"], ["--mode", "half-async"], ["--mode", "geo", "--geo-steps", 10]]
each_mode = pytest.mark.parametrize("mode", MODES, ids=lambda mode: mode[1])
TWO_BY_TWO_BY_TWO = ["--pservers", 2, "--trainers", 2, "--threads", 2]
SGD = ["--optimizer", "sgd", "--sparse-optimizer", "sgd", "--lr", 0.01]


def criteo():
    return ["--train", real_data("criteo/train.tsv.gz"), "--test", real_data("criteo/test.tsv.gz")]


@each_mode
@pytest.mark.accuracy
@pytest.mark.soak
def test_the_criteo_sample_is_trained_on_exactly_once(shop, mode):
    summary = shop.train(*criteo(), *TWO_BY_TWO_BY_TWO, *mode)
    assert (summary["examples"], summary["rows"]) == (110_000, 533_472)
    assert summary["test"]["auc"] > 0.735  # far below any run; `make bench-modes` has the spread


@pytest.mark.parametrize("mode", [
    ["--mode", "async", "--max-merge-var-num", 2, "--send-queue-size", 2,
     "--send-wait-times", 10**5, "--independent-recv-thread", "false"],
    ["--mode", "half-async", "--threads", 2],
    ["--mode", "geo", "--geo-steps", 10],
], ids=lambda mode: mode[1])
@pytest.mark.accuracy
@pytest.mark.soak
def test_the_criteo_sample_comes_close_to_sync(shop, mode):
    """One trainer, set so that the same batches make the same updates in the same order."""
    sync = shop.train(*criteo())["test"]["auc"]
    assert shop.train(*criteo(), "--pservers", 2, *mode)["test"]["auc"] > sync - 0.005


@each_mode
@pytest.mark.parametrize("cluster", [["--threads", 3], TWO_BY_TWO_BY_TWO], ids=["alone", "cluster"])
def test_every_example_counts_and_every_row_arrives(shop, clicks, lines, mode, cluster):
    summary = shop.train("--train", clicks, "--epochs", 2, "--batch-size", 37, "--model", "lr",
                         *mode, *cluster)
    ids = {cell for line in lines for cell in enumerate(line.split()[14:])}
    assert (summary["examples"], summary["rows"]) == (6000, len(ids))
    assert len(shop.losses()) == summary["steps"]
    assert sum(shop.losses()[-30:]) / 30 < 0.9 * math.log(2)


@pytest.mark.parametrize("threads", [1, 3])
def test_unmerged_batches_are_applied_once_on_broken_connections(shop, clicks, threads):
    """With a tiny rate the gradients do not depend on their order, so sync mode's are the same."""
    job = ["--train", clicks, "--test", clicks, "--model", "lr", *SGD, "--lr", 1e-5, "--split",
           "example", "--shuffle", "false", "--batch-size", 50]
    expected = math.log(2) - shop.train(*job)["test"]["logloss"]
    cluster = Cluster(shop, *job, "--mode", "async", "--max-merge-var-num", 1, "--threads", threads)
    with behind_proxies(cluster, (30_000, 60_000)) as proxies:
        cluster.start_rest().expect(0)
    assert proxies[0].cuts > 0
    assert math.log(2) - shop.summary()["test"]["logloss"] == pytest.approx(expected, rel=0.005)


@each_mode
@pytest.mark.parametrize("examples", [1, 129])
def test_fewer_examples_than_threads(shop, lines, mode, examples):
    data = shop.write("few", "".join(lines[:examples]))
    assert shop.train("--train", data, *TWO_BY_TWO_BY_TWO, *mode)["examples"] == examples


@each_mode
def test_steps_are_each_trainers_batches(shop, clicks, mode):
    summary = shop.train("--train", clicks, *ENDLESS, "--steps", 7, "--batch-size", 10,
                         *TWO_BY_TWO_BY_TWO, *mode)
    assert (summary["steps"], summary["examples"]) == (7, 140)


@each_mode
def test_no_examples(shop, mode):
    shop.run("--train", shop.write("empty", ""), *ENDLESS, *TWO_BY_TWO_BY_TWO, *mode
             ).expect(2, "--train holds no examples")


def test_a_line_of_the_loss_log_is_the_mean_of_the_trainers_batches(shop, clicks):
    frozen = ["--train", clicks, "--split", "example", "--shuffle", "false", "--lr", 0,
              "--sparse-lr", 0, "--epochs", 2, "--dim", 1, "--hidden", 2]
    shop.train(*frozen, "--batch-size", 2)
    expected = shop.losses()
    shop.train(*frozen, "--batch-size", 1, "--mode", "async", "--pservers", 1, "--trainers", 2)
    assert len(expected) == 3000 and shop.losses() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("mode", [
    ["--mode", "half-async", "--threads", 2, "--batch-size", 50],
    ["--mode", "geo", "--geo-steps", 7],
    ["--mode", "geo", "--geo-cache-rows", 9000],
], ids=["half-async", "geo", "geo-evicting"])
@pytest.mark.parametrize("pservers", [0, 2])
def test_one_trainer_in_lockstep_learns_what_sync_does(shop, clicks, mode, pservers):
    job = ["--train", clicks, "--test", clicks, "--split", "example", "--shuffle", "false", *SGD,
           "--l2", 0.01, "--batch-size", 100]
    expected = shop.train(*job)
    actual = shop.train(*job, "--pservers", pservers, *mode)
    assert actual["test"]["logloss"] == pytest.approx(expected["test"]["logloss"], abs=1e-6)
    assert actual["rows"] == expected["rows"]
    assert actual["pushes"] > 4


@each_mode
@pytest.mark.parametrize("cluster", [[], TWO_BY_TWO_BY_TWO], ids=["alone", "cluster"])
def test_divergence_stops_the_job(shop, clicks, mode, cluster):
    run = shop.run("--train", clicks, *ENDLESS, *SGD, "--lr", "1e30", *mode, *cluster)
    assert re.search(r"step \d+: .*diverged", run.expect(2).log)


@each_mode
def test_a_bad_line_stops_every_thread(shop, lines, mode):
    data = shop.write("bad", "".join(lines[:2000] + ["x" + lines[0]] + lines[2000:]))
    shop.run("--train", data, "--batch-size", 10, "--max-staleness", 2, *TWO_BY_TWO_BY_TWO, *mode
             ).expect(2, "bad:2001: column label")


@each_mode
def test_sigterm_stops_all(shop, clicks, mode):
    cluster = Cluster(shop, "--train", clicks, *ENDLESS, "--threads", 2, *mode).start_rest()
    cluster.await_training().members["pserver 1"].signal(signal.SIGTERM)
    cluster.expect(128 + signal.SIGTERM)


def test_a_finished_trainer_that_is_restarted_does_not_train_again(shop, clicks):
    def model(restart):
        cluster = Cluster(shop, "--mode", "half-async", "--split", "none")
        slow = cluster.start("trainer 0", "--train", "-", "--format", "criteo",
                             stdin=subprocess.PIPE)
        cluster.start("trainer 1", "--train", clicks)
        cluster.start_rest().members["trainer 1"].await_log("finished its share")
        if restart:
            cluster.members["trainer 1"].signal(signal.SIGKILL)
            cluster.start("trainer 1", "--train", clicks).await_log("has nothing left to do")
        slow.popen.communicate(b"")
        cluster.expect(0)
        return shop.summary()["model_hash"]
    assert model(restart=True) == model(restart=False)


@pytest.mark.parametrize("lossy", [False, True], ids=["intact", "replies-dropped"])
@pytest.mark.parametrize("knobs", [[], ["--merge-sparse-grad", 0, "--independent-recv-thread", 0]],
                         ids=["merged", "rows-apart"])
def test_known_gradients_add_up_exactly(shop, knobs, lossy):
    threads, batches = 3, 100
    cluster = Cluster(shop, trainers=1)
    budget = (30_000, 400_000) if lossy else (10**12, 10**12 + 1)
    with behind_proxies(cluster, budget) as proxies:
        driver = shop.start(BUILD / "tests/system/known_gradients", "--mode", "async", *SGD, *knobs,
                            "--endpoints", ",".join(cluster.endpoints), "--threads", threads,
                            "--steps", batches).expect(0)
    rows = [sum(n % 5 + 1 for n in range(batches) if row % (n % 7 + 1) == 0) for row in range(60)]
    expected = [threads * total for total in rows + [rows[0]] * 10_000]
    assert list(map(float, driver.output.split())) == expected
    assert (proxies[0].cuts > 3) == lossy


def test_a_push_is_applied_on_arrival_and_once(shop):
    cluster = Cluster(shop, pservers=1)
    cluster.start("pserver 0").await_log("listening")

    def dense_after(sender, number, **changes):
        fields = {"slices": 0, "scaling": pb.Scaling(factor=0.5, batches=1), **changes}
        request = pb.Request(round=number, push=push(**fields), pull_dense=True)
        with Stream(cluster.endpoints[0]) as stream:
            stream.ask(declaration(slices=0, sender=sender))
            return stream.ask(request).dense[0]

    assert [dense_after(*step) for step in [(7, 0), (7, 0), (8, 0), (7, 1), (7, 0)]] == [
        0, 0, -1, -2, -2]
    for number, changes, phrase in [
            (5, {}, "push 5 follows only 2"), (2, {"scaling": None}, "scaling"),
            (2, {"scaling": pb.Scaling(factor=math.nan)}, "out of range"),
            (2, {"scaling": pb.Scaling(factor=1, part=pb.PART_ROWS)}, "outside its part")]:
        with pytest.raises(grpc.RpcError, match=phrase):
            dense_after(7, number, **changes)
    assert dense_after(7, 2) == -3
