"""A call on a file that never returns ends the job by name, and one that is only slow does not."""
import fcntl
import gzip
import os
import re
import signal

import pytest

from disk import Disk
from harness import ENDLESS, Cluster, wait_until

pytestmark = pytest.mark.waits

SAVING = ["--checkpoints", "saved"]
GAVE_UP = r"gave up after 2 s \(--peer-timeout\) waiting for .*"
WRITING_S = r"(\S+) s in the background"


@pytest.fixture
def job(clicks):
    return ["--train", clicks, "--model", "lr", "--features", "C1,C2", "--shuffle-window", 512]


def start_with_disk(shop, victim, fault, *flags, trainers=2):
    disk = Disk(shop, fault=fault)
    cluster = Cluster(shop, *flags, pservers=1, trainers=trainers)
    for name in cluster.names:
        cluster.start(name, env=disk.env if name == victim else None)
    return cluster, disk


@pytest.mark.parametrize("victim, fault, flags, call", [
    ("trainer 1", "hang read *clicks.tsv", ["--mode", "async", "--max-staleness", 9],
     "a read of .*clicks.tsv"),
    ("trainer 0", "hang read *dev.tsv", ["--dev", "dev.tsv"], "a read of dev.tsv"),
    ("pserver 0", "hang sync *shard-0", [*SAVING, "--save-steps", 2], "a sync of saved/.*/shard-0"),
    ("trainer 0", "hang write *loss.tsv", [], "a write to loss.tsv"),
], ids=["data", "dev", "save", "loss-log"])
def test_a_stalled_call_ends_every_member_by_name(shop, job, lines, victim, fault, flags, call):
    shop.write("dev.tsv", "".join(lines[:100]))
    cluster, disk = start_with_disk(shop, victim, None, *job, *flags, *ENDLESS, "--peer-timeout", 2)
    cluster.await_training()
    disk.spoil(fault)
    for member in cluster.members.values():
        assert re.search(GAVE_UP + call, member.expect(1).log), member.log


def test_a_stall_before_the_start_names_the_member_and_the_file(shop, job):
    cluster, _ = start_with_disk(shop, "pserver 0", "hang sync *saved/lock*", *job, *SAVING,
                                 "--peer-timeout", 3)
    cluster.expect(1, "pserver 0 (blocked in a write to saved/lock-owner)")


@pytest.mark.parametrize("fault, call", [("hang read *clicks.tsv", "access to .*clicks.tsv"),
                                         ("hang write *.out", "a write to standard output")],
                         ids=["start", "results"])
def test_a_lone_trainer_has_a_deadline_too(shop, job, fault, call):
    trainer = shop.start("trainer", *job, "--peer-timeout", 2, env=Disk(shop, fault=fault).env)
    assert re.search(GAVE_UP + call, trainer.expect(1).log), trainer.log


def full_pipe():
    reading, writing = os.pipe()
    os.write(writing, b"\n" * fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ))
    return os.fdopen(reading), os.fdopen(writing, "w")


def test_a_log_that_nobody_reads_is_named_to_the_others(shop, job):
    cluster = Cluster(shop, *job, *ENDLESS, "--peer-timeout", 2, "--log-dir", "logs", pservers=1)
    reading, writing = full_pipe()
    with reading, writing:
        cluster.start("trainer 1", stderr=writing)
        cluster.start_rest().expect(1, "waiting for a write to standard error", but="trainer 1")
        cluster.members["trainer 1"].expect(1)
    assert "a write to standard error" in (shop.folder / "logs/sounder.trainer-1.log").read_text()


def test_a_blocked_log_holds_up_no_training_and_counts_what_it_drops(shop, job):
    reading, writing = full_pipe()
    with reading:
        with writing:
            trainer = shop.start("trainer", *job, "--batch-size", 1, "--epochs", 8, "--log-steps",
                                 1, stderr=writing)
        wait_until(lambda: "steps=24000" in trainer.output, lambda: "the results")
        log = reading.read()
    trainer.expect(0)
    dropped = sum(map(int, re.findall(r"(\d+) lines? dropped here", log)))
    assert dropped > 0 and 24000 <= dropped + log.count(": step ") < 24010


@pytest.mark.parametrize("program", [["trainer"], ["sounder", "run"]], ids=" ".join)
def test_a_second_signal_ends_a_process_whose_main_thread_is_blocked(shop, job, program):
    process = shop.start(*program, *job, env=Disk(shop, fault="hang read *clicks.tsv").env)
    process.await_log(r"waiting for access to .* \(\d+ of")
    process.signal(signal.SIGTERM)
    if program == ["trainer"]:
        process.await_log(r"(?s)waiting for access.*waiting for access")
        process.signal(signal.SIGTERM)
        process.expect(128 + signal.SIGTERM, "exiting without waiting for access to")
    else:
        process.expect(-signal.SIGTERM)


def test_a_second_signal_ends_a_pserver_that_is_stalled_in_a_save(shop, job):
    cluster, _ = start_with_disk(shop, "pserver 0", "hang sync *shard-0", *job, *SAVING, *ENDLESS)
    server = cluster.await_training().members["pserver 0"]
    server.signal(signal.SIGTERM)
    server.await_log("waiting for a sync of")
    server.signal(signal.SIGTERM)
    cluster.expect(128 + signal.SIGTERM)


@pytest.mark.soak
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_slow_save_and_a_slow_restore_outlast_the_timeout(shop, job, mode):
    """A shard of this model has over 200 blocks, and each takes three calls. The pserver's one
    thread is taken all that time."""
    job = [*job, *SAVING, "--mode", mode, "--peer-timeout", 2, "--server-threads", 1]
    cluster, _ = start_with_disk(shop, "pserver 0", "7 write *shard-0", *job, "--steps", 3)
    cluster.expect(0)
    log = cluster.members["trainer 0"].log
    assert float(re.search(WRITING_S, log)[1]) > 4
    assert "waiting for the checkpoint of step" in log
    cluster, _ = start_with_disk(shop, "pserver 0", "7 read *shard-0", *job, "--steps", 3)
    cluster.expect(0, "waiting for trainer 0 (reading its first data or weights)")


def test_sounder_run_waits_for_a_slow_last_save(shop, job):
    """It outlasts the timeout and the launcher's 6 s of grace together."""
    run = shop.run(*job, *SAVING, *ENDLESS, "--peer-timeout", 2,
                   env=Disk(shop, fault="13 write *shard-0").env)
    run.await_log("step 1,")
    run.signal(signal.SIGTERM)
    assert float(re.search(WRITING_S, run.expect(128 + signal.SIGTERM).log)[1]) > 8


@pytest.mark.parametrize("mode", [[], ["--mode", "async", "--max-staleness", 1]],
                         ids=["sync", "async"])
def test_a_slow_seek_outlasts_the_timeout(shop, job, clicks, mode):
    """The 16 reads that sample the file are spared: the trainer joins only after them."""
    shop.write("long.gz", gzip.compress(clicks.read_bytes(), 1) * 8)
    job = [*job, "--train", "", "--train", "long.gz", *SAVING, *mode, "--batch-size", 500]
    steps = 16 if mode else 32
    shop.train(*job, "--pservers", 1, "--trainers", 2, "--steps", steps)
    cluster, _ = start_with_disk(shop, "trainer 1", "100 read *long.gz 16", *job,
                                 "--steps", steps + 4, "--peer-timeout", 2)
    cluster.expect(0)
    assert "waiting for trainer 1" in cluster.members["trainer 0"].log


def test_a_slow_loss_log_is_not_flushed_at_every_step(shop, job):
    summary = shop.train(*job, "--batch-size", 30, env=Disk(shop, fault="300 write *loss.tsv").env)
    assert summary["seconds"] < summary["steps"] * 0.3 / 2


def test_a_lock_that_outlives_its_holder_is_waited_for(shop, job):
    shop.train(*job, *SAVING, "--steps", 2)
    with open(shop.folder / "saved/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shop.run(*job, *SAVING, "--peer-timeout", 1).expect(1, "waiting for saved/lock")
        run = shop.run(*job, *SAVING, "--pservers", 1)
        run.await_log("waiting for saved/lock")
    run.expect(0, "resumed from checkpoint")


def test_nobody_reads_the_locked_file(shop, job):
    """On SMB the lock is mandatory."""
    shop.train(*job, *SAVING, "--pservers", 2, env=Disk(shop, fault="deny any *saved/lock").env)


def test_under_nohup_a_job_survives_its_terminal(shop, job):
    run = shop.run(*job, *SAVING, *ENDLESS, "--pservers", 1, "--save-steps", 100,
                   start_new_session=True,
                   preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    run.await_log("step 1,")
    os.killpg(run.popen.pid, signal.SIGHUP)
    run.await_log(r"(?s)(saved step.*){%d}" % (run.log.count("saved step") + 3))
    run.signal(signal.SIGTERM)
    assert "SIGHUP" not in run.expect(128 + signal.SIGTERM).log
