"""What bounds the memory of a pserver and of an export, and what happens when a limit is hit."""
import contextlib
import queue
import random
import re
import resource
import signal
import socket
from pathlib import Path

import pytest
import sounder_pb2 as pb

from disk import Disk
from harness import DEADLINE_S, ENDLESS, SANITIZED, Cluster, peak_mib, wait_until
from saved import read_export
from wire import Stream, declaration

ALLOWANCE_MIB = 64  # as docs/daily.md states
SPOOLS = "keeping large requests in a file"
# A trainer pushes and pulls some 15 MiB a step, and the embeddings fill 96M at once.
WIDE = ["--model", "fm", "--dim", 128, "--sparse-optimizer", "sgd", "--threads", 1,
        "--server-threads", 16]
LIMIT_MIB = 96

unsanitized = pytest.mark.skipif(SANITIZED, reason="a sanitizer has memory of its own")


@pytest.fixture
def new_ids(shop):
    """Flags for 8,192 examples with 26 ids each, none of which comes again."""
    path = shop.write("new_ids", "".join(
        "\t".join([str(n % 2), *["1"] * 13, *[f"{n:08x}"] * 26]) + "\n" for n in range(8192)))
    return ["--train", path, *WIDE]


@unsanitized
@pytest.mark.parametrize("flags", [["sync", "--batch-size", 4096], ["async", "--batch-size", 1024],
                                   ["geo", "--batch-size", 512, "--geo-steps", 4]],
                         ids=lambda flags: flags[0])
def test_large_pushes_stay_within_the_allowance(shop, new_ids, flags):
    cluster = Cluster(shop, *new_ids, "--memory-limit", f"{LIMIT_MIB}M", "--mode", *flags,
                      pservers=1, trainers=4)
    pserver = cluster.start("pserver 0", "--keep-serving")
    cluster.start_rest().expect(0, but="pserver 0")
    assert shop.summary()["evicted_rows"] > 0
    assert peak_mib(pserver) < LIMIT_MIB + ALLOWANCE_MIB


@unsanitized
@pytest.mark.soak
def test_recoveries_add_no_memory(shop, new_ids):
    cluster = Cluster(shop, *new_ids, *ENDLESS, "--memory-limit", f"{LIMIT_MIB}M", "--log-steps", 1,
                      "--batch-size", 2048, pservers=1).start_rest()
    peaks = []
    for recoveries in range(4):
        cluster.members["trainer 0"].await_log(rf"(?s)(the beginning.*?){{{recoveries}}}step 4,")
        peaks.append(peak_mib(cluster.members["pserver 0"]))
        cluster.members["trainer 1"].kill()
        cluster.start("trainer 1")
    assert peaks[-1] < min(peaks[0] + 8, LIMIT_MIB + ALLOWANCE_MIB)


def call(channel, path, reply_type):
    """Opens a stream, and returns a function that sends a message and gives its reply."""
    outbox = queue.Queue()
    method = channel.stream_stream(path, response_deserializer=reply_type.FromString)
    replies = method(iter(outbox.get, None), timeout=DEADLINE_S, wait_for_ready=True)

    def ask(message):
        outbox.put(message and message.SerializeToString())
        return message and next(replies)
    return ask


@unsanitized
def test_shares_of_an_evaluation_stay_within_the_allowance(shop):
    cluster = Cluster(shop, "--memory-limit", "16M", pservers=1, trainers=1)
    pserver = cluster.start("pserver 0")
    pserver.await_log("listening")
    piece_bytes = 1 << 20
    share = random.Random(1).randbytes(24 * piece_bytes)
    with Stream(cluster.endpoints[0]) as stream:
        stream.ask(declaration())
        attend = call(stream.channel, "/sounder.Coordinator/Attend", pb.View)
        visit = call(stream.channel, "/sounder.Board/Visit", pb.Note)
        beat = pb.Beat(protocol=pb.PROTOCOL_VERSION, job_name="sounder", role=pb.ROLE_TRAINER,
                       incarnation=1, servers=1, trainers=1)
        generation = wait_until(lambda: attend(beat).generation, lambda: "a generation")
        for trainer in range(4):
            for offset in range(0, len(share), piece_bytes):
                note = pb.Note(topic=1, size=len(share), content=share[offset:offset + piece_bytes])
                visit(pb.Errand(generation=generation, trainer=trainer, offset=offset, post=note))
        read = bytearray()
        while len(read) < len(share):
            read += visit(pb.Errand(generation=generation, trainer=2, offset=len(read),
                                    topic=1)).content
        assert read == share
        assert peak_mib(pserver) < 16 + ALLOWANCE_MIB
        attend(None)
        visit(None)


@pytest.mark.threads
def test_requests_that_wait_in_a_file_give_the_same_bits(shop, new_ids):
    job = [*new_ids, "--batch-size", 2048, "--steps", 2, "--slices", 3]
    expected = shop.train(*job)["model_hash"]
    summary = shop.train(*job, "--pservers", 1, "--trainers", 3, "--memory-limit", "1G")
    assert SPOOLS in shop.processes[-1].log
    assert summary["model_hash"] == expected


def test_a_missing_temporary_folder_is_named(shop, new_ids):
    shop.run(*new_ids, "--batch-size", 4096, "--pservers", 1, "--memory-limit", "1G",
             env={"TMPDIR": "absent"}).expect(1, "in absent (set TMPDIR): No such file")


def test_a_full_temporary_folder_is_named(shop, new_ids):
    disk = Disk(shop, fault="full write */sounder-*deleted*")
    shop.run(*new_ids, "--batch-size", 4096, "--pservers", 1, "--memory-limit", "1G",
             env=disk.env).expect(1, "(set TMPDIR): No space left")


def export(shop, **popen):
    (shop.folder / "out").mkdir(exist_ok=True)
    return shop.start("sounder", "export", "--from", "saved", "--output", "out/model", **popen)


def test_a_large_export_takes_little_memory(shop, new_ids):
    expected = shop.train(*new_ids, "--pservers", 2, "--checkpoints", "saved")["model_hash"]
    disk = Disk(shop, fault="hang sync */out/*")
    exporter = export(shop, env=disk.env)
    exporter.await_log("waiting for a sync")
    peak = peak_mib(exporter)
    written = re.search(r"wchar: (\d+)", Path(f"/proc/{exporter.popen.pid}/io").read_text())[1]
    disk.mend()
    exporter.expect(0)
    size = (shop.folder / "out/model").stat().st_size
    assert peak * 2 ** 20 < size / 2 and int(written) <= 2 * size
    ids = read_export(shop.folder / "out/model")["embedding.ids"]
    assert len(ids) == 8192 * 26 and (ids[1:] > ids[:-1]).all()
    started = shop.train(*new_ids, "--init-params", "out/model", "--steps", 0)
    assert started["model_hash"] == expected


@pytest.mark.parametrize("env, stop", [
    ({}, signal.SIGKILL), ({"DISK_NAMES_ALL": "1"}, signal.SIGTERM)], ids=["unnamed", "named"])
def test_an_export_that_is_cut_short_leaves_nothing(shop, clicks, env, stop):
    shop.train("--train", clicks, "--model", "lr", "--steps", 1, "--checkpoints", "saved")
    model = shop.write("out/model", "yesterday's")
    disk = Disk(shop, fault="hang sync */out/*")
    env = {**env, **disk.env}
    exporter = export(shop, env=env)
    exporter.await_log("waiting for a sync")
    assert len(list(model.parent.iterdir())) == 1 + ("DISK_NAMES_ALL" in env)
    exporter.signal(stop)
    exporter.expect(-stop)
    disk.spoil("full write */out/*")
    export(shop, env=env).expect(1, "cannot write out/model: No space left")
    assert list(model.parent.iterdir()) == [model] and model.read_text() == "yesterday's"
    disk.mend()
    export(shop, env=env).expect(0)
    assert list(model.parent.iterdir()) == [model] and read_export(model)


def limit(kind, soft, hard):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (soft, hard))}


@pytest.mark.soak
def test_a_pserver_outlives_a_shortage_of_descriptors(shop, clicks):
    cluster = Cluster(shop, "--train", clicks, "--model", "lr", *ENDLESS, "--checkpoints", "saved",
                      "--save-steps", 50, pservers=1, trainers=1)
    pserver = cluster.start("pserver 0", **limit(resource.RLIMIT_NOFILE, 64, 200))
    trainer = cluster.start_rest().await_training().members["trainer 0"]
    host, port = cluster.endpoints[0].split(":")
    with contextlib.ExitStack() as held:
        for _ in range(250):
            held.enter_context(socket.create_connection((host, port), DEADLINE_S))
        pserver.await_log(r"refusing connections.* 200 file descriptors")
        saves = trainer.log.count("saved step")
        wait_until(lambda: trainer.log.count("saved step") > saves + 1, lambda: trainer.log)
    shop.start("sounder", "status", "--endpoints", cluster.endpoints[0]).expect(0)


def leave_no_descriptor(process):
    """Returns the limits as they were."""
    pid = process.popen.pid
    used = {int(path.name) for path in Path(f"/proc/{pid}/fd").iterdir()}
    lowest_free = min(set(range(len(used) + 1)) - used)
    _, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    return resource.prlimit(pid, resource.RLIMIT_NOFILE, (lowest_free, hard))


def test_a_pserver_accepts_again_after_a_failure(shop):
    cluster = Cluster(shop, pservers=1)
    pserver = cluster.start("pserver 0")
    pserver.await_log("listening")
    with Stream(cluster.endpoints[0]) as stream:
        stream.ask(declaration())
        usual = leave_no_descriptor(pserver)
        with socket.create_connection(cluster.endpoints[0].split(":"), DEADLINE_S):
            pserver.await_log("Too many open files|refusing connections")
    resource.prlimit(pserver.popen.pid, resource.RLIMIT_NOFILE, usual)
    shop.start("sounder", "status", "--endpoints", cluster.endpoints[0]).expect(0)


@pytest.mark.waits
def test_a_lasting_shortage_ends_a_pserver_by_name(shop, clicks):
    cluster = Cluster(shop, "--train", clicks, "--model", "lr", *ENDLESS, "--peer-timeout", 3,
                      pservers=1, trainers=1)
    pserver = cluster.start_rest().await_training().members["pserver 0"]
    leave_no_descriptor(pserver)
    pserver.expect(1, "error: out of file descriptors")


@unsanitized
@pytest.mark.parametrize("mib", [200, 300, 450])
def test_a_trainer_that_is_short_of_address_space_ends(shop, clicks, mib):
    trainer = shop.start("trainer", "--train", clicks, "--threads", 2, "--cpu-level", "portable",
                         "--steps", 2, **limit(resource.RLIMIT_AS, mib << 20, mib << 20))
    if trainer.popen.wait(DEADLINE_S) != 0 or mib == 200:
        trainer.expect(1)
        assert re.search("out of memory|Cannot allocate memory|cannot start a", trainer.log)
