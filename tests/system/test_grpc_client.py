"""The Python client, which follows docs/protocol.md, works with real pservers."""
import itertools
import runpy
import sys

import numpy as np
import pytest

from harness import BUILD, ROOT, Cluster
from saved import read_export

CLIENT = ROOT / "examples/grpc/client.py"


@pytest.fixture
def token(shop):
    shop.write("token", "a-secret-of-some-length\n").chmod(0o600)
    return ["--token-file", "token"]


def client(cluster, *arguments, python_flags=()):
    return cluster.shop.start(
        sys.executable, "-B", *python_flags, CLIENT, "--endpoints", ",".join(cluster.endpoints),
        *arguments, env={"PYTHONPATH": str(BUILD / "generated"), "OPENBLAS_NUM_THREADS": "1"})


def printed(process):
    return np.loadtxt(process.expect(0).out)


def start_job(shop, *server_flags, modes, access=()):
    cluster = Cluster(shop, *server_flags, *access)
    for server in [cluster.start("pserver 0"), cluster.start("pserver 1")]:
        server.await_log("listening")
    trainers = [client(cluster, *access, "train", "--trainers", 2, "--trainer-id", id,
                       "--mode", mode, "--steps", steps) for id, (mode, steps) in enumerate(modes)]
    return cluster, trainers


def plain_sgd(steps):
    """Each trainer's losses, and the weights of the ids."""
    example = runpy.run_path(str(CLIENT))
    weights, losses = np.zeros(example["IDS"] + example["NUMBERS"]), [[], []]
    for both in itertools.zip_longest(*map(example["batches"], range(2), steps)):
        ids, numbers, labels = map(np.concatenate, zip(*filter(None, both)))
        x = np.hstack([np.eye(example["IDS"])[ids].sum(axis=1), numbers])
        p = 1 / (1 + np.exp(-x @ weights))
        each = -np.log(np.where(labels, p, 1 - p)).reshape(-1, example["BATCH_SIZE"])
        for log, loss in zip(losses, each.mean(axis=1)):
            log.append(loss)
        weights -= example["LEARNING_RATE"] * (p - labels) @ x / len(x)
    return losses, weights[:example["IDS"]]


def test_a_sync_job_is_plain_sgd(shop, token):
    cluster, trainers = start_job(shop, "--keep-serving", modes=[("sync", 40), ("sync", 30)],
                                  access=token)
    losses, weights = plain_sgd([40, 30])
    for trainer, expected in zip(trainers, losses):
        np.testing.assert_allclose(printed(trainer), expected, atol=1e-6)
    np.testing.assert_allclose(printed(client(cluster, *token, "read", *range(len(weights)))),
                               weights, atol=1e-6)


def test_a_sync_job_ends_its_pservers(shop):
    cluster, trainers = start_job(shop, modes=[("sync", 2), ("sync", 5)])
    assert [printed(trainer).size for trainer in trainers] == [2, 5]
    cluster.expect(0)


def test_an_async_job_learns_and_ends_after_its_last_trainer(shop):
    cluster, trainers = start_job(shop, modes=[("async", 1), ("async", 150)])
    first, second = map(printed, trainers)
    assert (first.size, second.size) == (1, 150)
    assert second[0] > 0.55 and second[-20:].mean() < 0.45
    cluster.expect(0)


def test_a_refused_trainer_ends_the_job(shop):
    cluster, trainers = start_job(shop, modes=[("sync", 5), ("async", 5)])
    for member in [*trainers, *cluster.members.values()]:
        member.expect(1)


def test_a_refused_client_leaves_no_thread_for_python_to_kill(shop, token):
    """One that held a lock of grpc's would hang the exit, about once in a hundred runs."""
    cluster = Cluster(shop, *token)
    for server in [cluster.start("pserver 0"), cluster.start("pserver 1")]:
        server.await_log("listening")
    script = ("import atexit, runpy, sys, threading\n"
              "atexit.register(lambda: print(threading.active_count()))\n"
              "del sys.argv[0]\n"
              "runpy.run_path(sys.argv[0], run_name='__main__')")
    reader = client(cluster, "read", 1, python_flags=["-c", script])
    assert reader.expect(1, "token").output == "1\n"


def test_it_reads_the_rows_of_a_finished_job(shop, clicks, token):
    cluster = Cluster(shop, "--train", clicks, "--steps", 2, "--checkpoints", "saved",
                      "--keep-serving", *token, trainers=1).start_rest()
    cluster.members["trainer 0"].expect(0)
    shop.start("sounder", "export", "--from", "saved", "--output", "model").expect(0)
    model = read_export(shop.folder / "model")
    some = np.random.default_rng(1).integers(len(model["embedding.ids"]), size=200)
    rows = printed(client(cluster, *token, "read", "--table", 1, *model["embedding.ids"][some]))
    np.testing.assert_array_equal(rows.astype(np.float32), model["embedding.rows"][some])
    client(cluster, "read", 1).expect(1, "token")
