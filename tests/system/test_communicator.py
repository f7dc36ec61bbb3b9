"""What each mode and each knob of the communicator puts on the wire."""
import subprocess

import pytest
import sounder_pb2 as pb

from harness import Cluster, wait_until
from recorder import Recorder

pytestmark = [pytest.mark.threads, pytest.mark.waits]

BATCHES = 30


@pytest.fixture
def watched(shop, clicks):
    """Starts an async job of 30 batches, all but the trainers, with pserver 1 behind a recorder."""
    recorders = []

    def start(*flags, trainers=1):
        cluster = Cluster(shop, "--mode", "async", "--model", "lr", "--train", clicks,
                          "--batch-size", 100, "--shuffle", "false", *flags, trainers=trainers)
        real = cluster.endpoints[1]
        recorders.append(Recorder(real))
        cluster.endpoints[1] = recorders[-1].address
        cluster.start("pserver 0")
        cluster.start("pserver 1", "--listen", real)
        return cluster, recorders[-1]

    yield start
    for recorder in recorders:
        recorder.close()


@pytest.fixture(params=["flag", "variable"])
def knobs(request):
    """Turns knobs into arguments for Cluster.start(), in either of the two ways."""
    def turn(**values):
        if request.param == "flag":
            return [f"--{name}={value}" for name, value in values.items()], {}
        return [], {f"FLAGS_communicator_{name}": str(value) for name, value in values.items()}
    return turn


def start_trainer(cluster, settings, *more, **popen):
    flags, env = settings
    return cluster.start("trainer 0", *flags, *more, env=env, **popen)


def finish(shop, cluster):
    cluster.expect(0)
    assert shop.summary()["examples"] == 3000


def record(shop, watched, settings, *flags):
    cluster, recorder = watched(*flags)
    start_trainer(cluster, settings)
    finish(shop, cluster)
    return recorder


NEVER = 100_000


@pytest.mark.parametrize("merge, pushes", [(1, [1] * 30), (4, [2] + [4] * 7)])
def test_max_merge_var_num(shop, watched, knobs, merge, pushes):
    recorder = record(shop, watched, knobs(max_merge_var_num=merge, send_wait_times=NEVER))
    assert sorted(recorder.batches) == pushes
    assert shop.summary()["pushes"] == len(pushes)


@pytest.mark.parametrize("given, optimizer, factor", [
    (1, "adam", 1), (0, "sgd", 0.5), ("", "sgd", 1), ("", "adam", 0.5)])
def test_is_sgd_optimizer(shop, watched, knobs, given, optimizer, factor):
    settings = knobs(is_sgd_optimizer=given, max_merge_var_num=2, send_wait_times=NEVER)
    recorder = record(shop, watched, settings, "--optimizer", optimizer, "--lr", 0.001,
                      "--sparse-optimizer", optimizer)
    assert {(push.scaling.factor, push.scaling.means) for push in recorder.pushes} == {
        (factor, 2 * factor)}


@pytest.mark.parametrize("queue, pool, in_flight", [(1, 5, 1), (4, 5, 4), (8, 3, 3), (8, 7, 7)])
def test_a_slow_server_meets_send_queue_size_and_thread_pool_size(shop, watched, knobs, queue, pool,
                                                                  in_flight):
    cluster, recorder = watched()
    recorder.open.clear()
    trainer = start_trainer(cluster, knobs(send_queue_size=queue, thread_pool_size=pool))

    def pulls():
        return sum(bool(request.pulls) for request in recorder.requests)

    # A slow start draws the same notice, so that alone does not show that the pushes are out.
    wait_until(lambda: len(recorder.pushes) >= in_flight and pulls() > queue, lambda: trainer.log)
    trainer.await_log("waiting for pserver 1")
    assert len(recorder.pushes) == in_flight
    # The training thread has stopped too, with the next batch's rows pulled ahead.
    assert pulls() == queue + 1
    recorder.open.set()
    finish(shop, cluster)


@pytest.mark.parametrize("times", [5, NEVER])
def test_send_wait_times(shop, watched, knobs, lines, times):
    cluster, recorder = watched()
    trainer = start_trainer(cluster, knobs(send_wait_times=times, max_merge_var_num=2),
                            "--train", "", "--train", "-", stdin=subprocess.PIPE, bufsize=0)
    trainer.popen.stdin.write("".join(lines[:150]).encode())
    if times == NEVER:
        trainer.await_log("waiting for data")
        assert recorder.batches == []
    else:
        assert wait_until(lambda: recorder.batches, lambda: "a partial merge") == [1]
    trainer.popen.communicate("".join(lines[150:]).encode())
    finish(shop, cluster)


def dense_pulls(recorder, with_push):
    return sum(request.pull_dense and request.HasField("push") == with_push
               for request in recorder.requests)


@pytest.mark.parametrize("independent", [0, 1])
def test_independent_recv_thread(shop, watched, knobs, independent):
    recorder = record(shop, watched, knobs(independent_recv_thread=independent, send_queue_size=1))
    assert dense_pulls(recorder, with_push=True) == (0 if independent else BATCHES)
    # One pull comes first, and the job may end before the one after the last push.
    expected = (BATCHES, BATCHES + 1) if independent else (1,)
    assert dense_pulls(recorder, with_push=False) in expected


@pytest.mark.parametrize("name", ["min_send_grad_num_before_recv", "max_send_grad_num_before_recv"])
def test_min_send_grad_num_before_recv(shop, watched, knobs, name):
    assert dense_pulls(record(shop, watched, knobs(**{name: 7})), with_push=False) == 1 + 4


@pytest.mark.parametrize("merged, parts", [
    (1, [pb.PART_ALL] * 10), (0, [pb.PART_DENSE] * 10 + [pb.PART_ROWS] * 30)])
def test_merge_sparse_grad(shop, watched, knobs, merged, parts):
    settings = knobs(merge_sparse_grad=merged, max_merge_var_num=3, send_wait_times=NEVER)
    pushes = record(shop, watched, settings).pushes
    assert sorted(push.scaling.part for push in pushes) == parts
    assert all(bool(push.rows) == (push.scaling.part != pb.PART_DENSE) for push in pushes)


def test_with_nothing_to_merge_a_batch_takes_one_round_trip(shop, watched):
    recorder = record(shop, watched, ([], {}))
    assert recorder.batches == [1] * BATCHES and dense_pulls(recorder, with_push=True) == BATCHES
    assert dense_pulls(recorder, with_push=False) == 1
    # A pull goes alone only at the start, or if the parser has fallen behind.
    assert any(request.pulls and request.HasField("push") for request in recorder.requests)


def test_fake_rpc(shop, watched, knobs):
    cluster, recorder = watched()
    start_trainer(cluster, knobs(fake_rpc=1)).expect(0, "nothing is learnt")
    finish(shop, cluster)
    assert recorder.pushes == []
    assert [shop.summary()[key] for key in ("rows", "pushes", "bytes_sent")] == [0, 0, 0]


def test_half_async_threads_meet_after_each_batch(shop, watched):
    recorder = record(shop, watched, ([], {}), "--mode", "half-async", "--threads", 3,
                      "--split", "example")
    assert [(push.scaling.batches, push.scaling.factor) for push in recorder.pushes] == [
        (3, 1 / 3)] * 10
    assert dense_pulls(recorder, with_push=True) == 10


@pytest.mark.parametrize("control, first_factor", [("none", 0.5), ("auto", 1)])
def test_geo_pushes_its_share_of_the_changes_every_few_batches(shop, watched, control,
                                                               first_factor):
    """Under staleness control the trainers start one at a time, and so share with nobody."""
    cluster, recorder = watched("--mode", "geo", "--geo-steps", 4, "--split", "example",
                                "--staleness-control", control, trainers=2)
    finish(shop, cluster.start_rest())
    assert sorted(recorder.batches) == [3, 3] + [4] * 6
    assert recorder.pushes[0].scaling.factor == first_factor
    assert {push.scaling.factor for push in recorder.pushes} <= {first_factor, 0.5}
    assert dense_pulls(recorder, with_push=True) == 8


@pytest.mark.parametrize("mode", ["async", "half-async"])
@pytest.mark.parametrize("bound", [3, None])
def test_max_staleness(shop, watched, lines, mode, bound):
    cluster, recorder = watched("--mode", mode, "--split", "none", "--max-staleness", bound or "",
                                trainers=2)
    fast = cluster.start("trainer 0")
    slow = cluster.start("trainer 1", "--train", "", "--train", "-", stdin=subprocess.PIPE)
    wait_until(lambda: sum(recorder.batches) >= (bound or BATCHES), lambda: "the fast trainer")
    if bound:
        fast.await_log(r"waiting for trainer 1 \(too many batches behind\)")
    slow.await_log("waiting for data")
    assert sum(recorder.batches) == (bound or BATCHES)
    slow.popen.communicate("".join(lines[:500]).encode())
    cluster.expect(0)  # a trainer with no data left holds nobody back
    assert (shop.summary()["examples"], shop.summary()["steps"]) == (3500, BATCHES)
    assert shop.summary()["staleness_max"] == (bound or BATCHES)
