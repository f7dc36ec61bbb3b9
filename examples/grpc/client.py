#!/usr/bin/env python3
"""A client of Sounder's pservers, by the rules of docs/protocol.md. It trains a logistic
regression on synthetic data as one trainer of a job, or it reads rows. It does not
recover from a broken connection or a restarted member.

Needs grpc, numpy, and on PYTHONPATH the sounder_pb2.py that protoc makes of proto/sounder.proto.
"""
import argparse
import atexit
import queue
import secrets
import sys
import threading
from pathlib import Path
from typing import Any, Callable, Iterator

import grpc
import numpy as np
import numpy.typing as npt

import sounder_pb2 as pb

Array = npt.NDArray[Any]
Batch = tuple[Array, Array, Array]  # ids, numbers and labels

IDS, IDS_PER_EXAMPLE, NUMBERS, BATCH_SIZE, LEARNING_RATE = 40, 3, 4, 64, 0.5
BLOCK = 8192


def keys_of(ids: Array) -> Array:
    z = ids.astype(np.uint64)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xbf58476d1ce4e5b9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94d049bb133111eb)
    return z ^ z >> np.uint64(31)


class Stream:
    def __init__(self, endpoint: str, method: str, answer_type: Any, token: str) -> None:
        self.channel = grpc.insecure_channel(endpoint, [("grpc.enable_http_proxy", 0)])
        call = self.channel.stream_stream(
            f"/sounder.{method}", lambda sent: sent.SerializeToString(), answer_type.FromString)
        self.outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.answers = call(iter(self.outbox.get, None), wait_for_ready=method.endswith("Attend"),
                            metadata=[("authorization", f"Bearer {token}")] if token else [])
        atexit.register(self.close)

    def close(self) -> None:
        self.outbox.put(None)
        self.channel.close()


class Servers:
    """An Exchange with each pserver. Every request here fits in one piece of 4 MiB."""

    def __init__(self, endpoints: list[str], token: str) -> None:
        self.streams = [Stream(endpoint, "Parameters/Exchange", pb.Reply, token)
                        for endpoint in endpoints]
        self.numbers = range(len(endpoints))

    def exchange(self, requests: list[Any]) -> list[Any]:
        for stream, request in zip(self.streams, requests):
            stream.outbox.put(request)
        replies = [pb.Reply(more=True) for _ in requests]
        for stream, reply in zip(self.streams, replies):
            while reply.more:
                reply.more = False
                reply.MergeFrom(next(stream.answers))
        return replies

    def key_owners(self, keys: Array) -> Array:
        return (keys >> np.uint64(56)).astype(int) * len(self.streams) // 256

    def dense_owners(self, size: int) -> Array:
        return np.arange(size) // BLOCK * len(self.streams) // -(-size // BLOCK)

    def pull(self, table: int, keys: Array, dense: bool) -> tuple[Array, Array]:
        """The rows of the keys, and the dense weights if they are wanted."""
        owners = self.key_owners(keys)
        replies = self.exchange([
            pb.Request(pulls=[pb.Pull(table=table, keys=keys[owners == n].tolist())],
                       pull_dense=dense) for n in self.numbers])
        by_owner = np.concatenate([reply.rows for reply in replies]).reshape(len(keys), -1)
        rows = np.empty_like(by_owner)
        rows[np.argsort(owners, kind="stable")] = by_owner
        return rows, np.concatenate([reply.dense for reply in replies])

    def push(self, round: int, keys: Array, rows: Array, dense: Array, **facts: Any) -> None:
        """The keys must ascend."""
        owners, dense_owners = self.key_owners(keys), self.dense_owners(len(dense))
        self.exchange([pb.Request(round=round, push=pb.Push(
            rows=[pb.Rows(table=0, keys=keys[owners == n].tolist(), values=rows[owners == n].flat)],
            dense=dense[dense_owners == n], **facts)) for n in self.numbers])


class Member:
    """Attends the job: a thread sends `beat` four times a second, and another keeps `view`."""

    def __init__(self, coordinator: str, token: str, beat: Any) -> None:
        self.stream = Stream(coordinator, "Coordinator/Attend", pb.View, token)
        self.beat, self.view = beat, pb.View()
        self.changed, self.over = threading.Condition(), threading.Event()
        threading.Thread(target=self.keep_beating, daemon=True).start()
        threading.Thread(target=self.listen, daemon=True).start()

    def say(self, **news: Any) -> None:
        with self.changed:
            self.beat.MergeFrom(pb.Beat(**news))
            self.stream.outbox.put(pb.Beat.FromString(self.beat.SerializeToString()))

    def keep_beating(self) -> None:
        self.say()
        while not self.over.wait(0.25):
            self.say()

    def listen(self) -> None:
        reason = "a member was restarted"
        try:
            for view in self.stream.answers:
                if view.outdated or self.beat.generation not in (0, view.generation):
                    break
                with self.changed:
                    self.beat.generation = view.generation
                    self.beat.started |= view.started
                    self.beat.leaving = view.HasField("ending")
                    self.view = view
                    self.changed.notify_all()
        except grpc.RpcError as error:
            reason = error.details()
        with self.changed:
            if not self.view.HasField("ending"):
                self.view = pb.View(ending=pb.Ending(exit_status=1, reason=reason))
            self.over.set()
            self.changed.notify_all()

    def wait_for(self, wanted: Callable[[Any], Any]) -> None:
        """Returns too when the job is done, and exits if it has failed."""
        with self.changed:
            self.changed.wait_for(lambda: wanted(self.view) or self.over.is_set())
        if self.over.is_set() and self.view.ending.exit_status:
            sys.exit(f"client.py: {self.view.ending.reason}")


def batches(trainer: int, count: int) -> Iterator[Batch]:
    truth, random = np.random.default_rng(0), np.random.default_rng([1, trainer])
    id_weights, number_weights = truth.normal(size=IDS), truth.normal(size=NUMBERS)
    for _ in range(count):
        ids = random.integers(IDS, size=(BATCH_SIZE, IDS_PER_EXAMPLE))
        numbers = random.normal(size=(BATCH_SIZE, NUMBERS))
        logits = id_weights[ids].sum(axis=1) + numbers @ number_weights
        yield ids, numbers, random.logistic(size=BATCH_SIZE) < logits


def step(servers: Servers, round: int, batch: Batch, **facts: Any) -> float:
    ids, numbers, labels = batch
    keys, places = np.unique(keys_of(ids.ravel()), return_inverse=True)
    rows, dense = servers.pull(0, keys, dense=True)
    logits = rows[places].reshape(ids.shape).sum(axis=1) + numbers @ dense
    loss = float((np.logaddexp(0, logits) - labels * logits).sum())
    errors = 1 / (1 + np.exp(-logits)) - labels
    servers.push(round, keys, np.bincount(places, errors.repeat(IDS_PER_EXAMPLE)), errors @ numbers,
                 examples=len(labels), loss=loss, **facts)
    return loss / len(labels)


def await_the_others(servers: Servers, round: int, **facts: Any) -> None:
    """A sync round needs a push from every trainer, even from one with no more data."""
    dry = pb.Push(dry=True, **facts)
    while not servers.exchange([pb.Request(round=round, push=dry)
                                for _ in servers.numbers])[0].result.dry:
        round += 1


def learn(job: argparse.Namespace, token: str, generation: int) -> None:
    sgd = pb.UpdateRule(optimizer="sgd", lr=LEARNING_RATE)
    if job.mode == "sync":
        terms, facts = {"slices": job.trainers}, {"first_slice": job.trainer_id, "slices": 1}
    else:
        terms = {"sender": secrets.randbits(64) | 1}
        facts = {"scaling": pb.Scaling(factor=1 / BATCH_SIZE, means=1, batches=1)}
    servers = Servers(job.endpoints, token)
    servers.exchange([pb.Request(declaration=pb.Declaration(
        protocol=pb.PROTOCOL_VERSION, job_name=job.job_name, generation=generation, server_id=n,
        servers=len(job.endpoints), dense_rule=sgd, sparse_rule=sgd, batches_per_step=1,
        tables=[pb.Table(name="id_weights", width=1)],
        tensors=[pb.Tensor(name="number_weights", rows=NUMBERS)], **terms))
        for n in servers.numbers])
    for round, batch in enumerate(batches(job.trainer_id, job.steps)):
        print(f"{step(servers, round, batch, **facts):.9g}", flush=True)
    if job.mode == "sync":
        await_the_others(servers, job.steps, **facts)


def train(job: argparse.Namespace, token: str) -> None:
    member = Member(job.endpoints[0], token, pb.Beat(
        protocol=pb.PROTOCOL_VERSION, job_name=job.job_name, id=job.trainer_id,
        incarnation=secrets.randbits(64) | 1, servers=len(job.endpoints), trainers=job.trainers))
    member.wait_for(lambda view: view.started)
    try:
        learn(job, token, member.view.generation)
    except grpc.RpcError as error:
        member.say(ending=pb.Ending(exit_status=1, reason=error.details()))
    else:
        member.say(trained=True)
        if job.trainer_id == 0:
            member.wait_for(lambda view: view.all_trained)
            member.say(ending=pb.Ending(exit_status=0, reason="the job is done"))
    member.wait_for(lambda view: False)


def read(job: argparse.Namespace, token: str) -> None:
    ids = np.array([id % 2**64 for id in job.ids], np.uint64)
    try:
        rows, _ = Servers(job.endpoints, token).pull(job.table, keys_of(ids), dense=False)
    except grpc.RpcError as error:
        sys.exit(f"client.py: {error.details()}")
    np.savetxt(sys.stdout, rows, "%.9g")


def join_threads() -> None:
    """Python kills daemon threads at its exit, and grpc's clean-up then waits for ever for any
    lock that one of them held. They end by themselves once the streams are closed, unless Ctrl-C
    has left this thread with one of those locks."""
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(timeout=2)


def main() -> None:
    atexit.register(join_threads)  # what is registered first runs last
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--endpoints", required=True, type=lambda text: text.split(","))
    parser.add_argument("--token-file", type=Path)
    commands = parser.add_subparsers(required=True, dest="command")
    trainer = commands.add_parser("train", help="print the loss of each of this trainer's batches")
    trainer.add_argument("--job-name", default="sounder")
    trainer.add_argument("--trainer-id", type=int, default=0)
    trainer.add_argument("--trainers", type=int, default=1)
    trainer.add_argument("--mode", choices=["sync", "async"], default="sync")
    trainer.add_argument("--steps", type=int, default=100)
    reader = commands.add_parser("read", help="print the row of each id")
    reader.add_argument("--table", type=int, default=0, help="its place in the declaration")
    reader.add_argument("ids", type=int, nargs="+")
    job = parser.parse_args()
    token = job.token_file.read_text().strip() if job.token_file else ""
    (train if job.command == "train" else read)(job, token)


if __name__ == "__main__":
    main()
