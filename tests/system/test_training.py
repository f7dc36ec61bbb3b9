"""What sync training learns, and that every cluster learns the very same."""
import math
import os
import pty
import re
import subprocess

import pytest

from harness import BUILD, ROOT, SANITIZED, Cluster, real_data
from proxy import behind_proxies

TWO_BY_TWO = ["--pservers", 2, "--trainers", 2]


@pytest.mark.parametrize("model, auc", [("deepfm", 0.753), ("dnn", 0.750), ("lr", 0.745)])
@pytest.mark.accuracy
def test_the_criteo_sample(shop, model, auc):
    summary = shop.train(
        *TWO_BY_TWO, "--model", model, "--dim", 8, "--hidden", "64,32", "--batch-size", 512,
        "--optimizer", "adam", "--lr", "1e-3", "--sparse-optimizer", "adagrad", "--sparse-lr", 0.02,
        "--train", real_data("criteo/train.tsv.gz"), "--test", real_data("criteo/test.tsv.gz"))
    assert summary["examples"] == 110_000
    assert summary["test"]["examples"] == 27_139
    assert summary["test"]["auc"] >= auc


@pytest.mark.parametrize("flags, delta", [(["--precision", "bf16"], 0.001),
                                          (["--sparse-optimizer", "rowwise-adagrad"], 0.003)])
@pytest.mark.accuracy
def test_the_criteo_sample_in_fewer_bytes(shop, flags, delta):
    job = ["--train", real_data("criteo/train.tsv.gz"), "--test", real_data("criteo/test.tsv.gz")]
    expected = shop.train(*job)["test"]["auc"]
    assert 0 < abs(shop.train(*job, *flags)["test"]["auc"] - expected) < delta


@pytest.mark.parametrize("mode", ["sync", "half-async", "geo"])
@pytest.mark.accuracy
def test_bf16_halves_the_values_on_the_wire(shop, clicks, mode):
    job = ["--train", clicks, "--test", clicks, "--dim", 64, "--hidden", 400, "--pservers", 2,
           "--mode", mode, "--optimizer", "sgd", "--lr", 0.01, "--sparse-optimizer", "sgd"]
    full, half = (shop.train(*job, "--precision", precision) for precision in ("fp32", "bf16"))
    assert half["bytes_received"] / full["bytes_received"] == pytest.approx(0.5, abs=0.01)
    assert half["bytes_sent"] / full["bytes_sent"] == pytest.approx(
        1 if mode == "sync" else 0.53, abs=0.03)  # keys keep their size
    assert half["test"]["logloss"] == pytest.approx(full["test"]["logloss"], abs=1e-3)


def test_bf16_without_its_instructions_says_so(shop, clicks):
    shop.run("--train", clicks, "--precision", "bf16", "--cpu-level", "portable"
             ).expect(0, "the arithmetic is fp32")


def test_the_demo_job_learns(shop):
    for name, examples, seed in ("train.tsv", 30_000, 1), ("test.tsv", 5000, 2):
        shop.start("sounder", "synth", "--examples", examples, "--seed", seed,
                   "--output", name).expect(0)
    run = shop.run("--config", ROOT / "examples/demo.env", env={"DATA": "."}).expect(0)
    assert float(re.search(r"auc=(\S+)", run.output)[1]) > 0.65
    assert shop.summary()["bytes_sent"] > 0


def outcome(shop, *flags):
    summary = shop.train(*flags)
    same = {key: summary.get(key) for key in ("model_hash", "examples", "steps", "rows", "test")}
    return same, shop.losses()


@pytest.mark.parametrize("job", [
    ["--slices", 4],
    ["--slices", 4, "--model", "lr", "--optimizer", "sgd", "--sparse-optimizer", "adam"],
    ["--slices", 7, "--model", "dnn", "--dim", 5, "--hidden", "130,17", "--batch-size", 333,
     "--optimizer", "adagrad", "--sparse-optimizer", "sgd", "--split", "example"],
    ["--slices", 3, "--batch-size", 2, "--steps", 50],
    ["--slices", 4, "--sparse-optimizer", "sgd", "--l2", 0.1, "--l2-rows", "all",
     "--lr-schedule", "exponential", "--lr-decay-steps", 3, "--lr-decay-rate", 0.7],
    ["--slices", 4, "--precision", "bf16", "--sparse-optimizer", "rowwise-adagrad", "--dim", 9],
    ["--slices", 4, "--precision", "bf16", "--cpu-level", "portable"],
], ids=["deepfm", "lr", "dnn-odd-sizes", "idle-slices", "l2-and-decay", "bf16", "openblas"])
def test_same_bits_on_any_cluster(shop, clicks, job):
    job = [*job, "--train", clicks, "--test", clicks, "--epochs", 2]
    expected = outcome(shop, *job)
    for pservers, trainers, threads in (0, 1, 2), (1, 1, 1), (2, 2, 1), (2, 2, 2), (3, 4, 1):
        assert outcome(shop, *job, "--pservers", pservers, "--trainers", trainers,
                       "--threads", threads) == expected


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.threads
def test_same_bits_when_requests_go_in_many_pieces(shop, clicks, precision):
    job = ["--train", clicks, "--slices", 2, "--dim", 100, "--hidden", "1000", "--steps", 2,
           "--precision", precision]
    assert shop.train(*job, *TWO_BY_TWO)["bytes_sent"] > 2 * 2 * 2 * (4 << 20)
    assert shop.summary()["model_hash"] == shop.train(*job)["model_hash"]


def test_same_bits_with_a_pserver_on_portable_kernels(shop, clicks):
    expected = shop.train("--train", clicks, "--slices", 2)["model_hash"]
    cluster = Cluster(shop, "--train", clicks)
    cluster.start("pserver 0", "--cpu-level", "portable")
    cluster.start_rest().expect(0)
    assert shop.summary()["model_hash"] == expected


def test_same_bits_when_connections_keep_breaking(shop, clicks):
    job = ["--train", clicks, "--slices", 2, "--batch-size", 64]
    expected = outcome(shop, *job)[0]["model_hash"], shop.losses()
    cluster = Cluster(shop, *job)
    with behind_proxies(cluster, (1000, 400_000)) as proxies:
        cluster.start_rest().expect(0)
    assert all(proxy.cuts > 5 for proxy in proxies)
    assert (shop.summary()["model_hash"], shop.losses()) == expected


def test_the_hash_depends_on_the_job(shop, clicks):
    changes = [[], ["--seed", 2], ["--shuffle", "false"], ["--lr", 0.002], ["--sparse-lr", 0.03]]
    hashes = {shop.train("--train", clicks, *change)["model_hash"] for change in changes}
    assert len(hashes) == len(changes)


def test_the_slice_count_changes_only_rounding_when_split_by_example(shop, clicks):
    job = ["--train", clicks, "--split", "example", "--shuffle", "false", "--batch-size", 101,
           "--optimizer", "sgd", "--sparse-optimizer", "sgd", "--lr", 0.01]
    assert outcome(shop, *job, *TWO_BY_TWO)[1] == pytest.approx(outcome(shop, *job)[1], abs=1e-6)


def test_the_outputs(shop, clicks, lines):
    summary = shop.train("--train", clicks, "--model", "lr", "--epochs", 2, *TWO_BY_TWO)
    ids = {cell for line in lines for cell in enumerate(line.split()[14:])}
    assert summary["rows"] == len(ids)
    assert summary["examples"] == 6000
    assert summary["steps"] == len(shop.losses()) == 12
    assert summary["pushes"] == 24
    assert summary["examples_per_s"] == pytest.approx(6000 / summary["seconds"])
    assert shop.losses()[0] == pytest.approx(math.log(2), abs=1e-14)
    assert "test" not in summary


def test_zero_steps_only_evaluate(shop, clicks):
    summary = shop.train("--test", clicks, "--model", "lr", "--steps", 0, *TWO_BY_TWO)
    assert (summary["examples"], summary["rows"], summary["test"]["auc"]) == (0, 0, 0.5)
    assert summary["test"]["logloss"] == pytest.approx(math.log(2))


@pytest.mark.parametrize("cluster", [[], TWO_BY_TWO], ids=["alone", "cluster"])
def test_divergence_stops_the_job(shop, clicks, cluster):
    run = shop.run("--train", clicks, "--optimizer", "sgd", "--lr", "1e30", *cluster)
    assert re.search(r"step \d+: .*diverged", run.expect(2).log)


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(shop, clicks):
    log = shop.run("--train", clicks, "--log-steps", 2).expect(0).log
    assert re.findall(r"step (\d+),", log) == ["2", "4", "6"] and "\r" not in log
    ours, theirs = pty.openpty()
    shop.run("--train", clicks, stderr=theirs, env={"TERM": "xterm"}).expect(0)
    assert re.search(rb"\r\x1b\[K\[#+-+\] +\d+% step 1,", os.read(ours, 1 << 16))
    os.close(ours)
    os.close(theirs)


unsanitized = pytest.mark.skipif(SANITIZED, reason="a sanitizer replaces the allocator")


@unsanitized
@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_step_allocates_nothing(shop, lines, mode):
    """The allowance is for threads that get no batch in the shorter run. Both files are under
    16 MiB, since sharing one out by bytes would take half of it."""
    def allocations(copies):
        data = shop.write("copies.tsv", "".join(lines) * copies)
        trainer = shop.start("trainer", "--train", data, "--threads", 2, "--batch-size", 32,
                             "--shuffle-window", 512, "--loss-log", "loss.tsv", "--mode", mode,
                             env={"LD_PRELOAD": BUILD / "tests/system/count_allocations.so"})
        return int(re.search(r"allocations=(\d+)", trainer.expect(0).log)[1])
    assert allocations(18) - allocations(4) < 60  # over 1,312 more batches


@unsanitized
def test_memory_does_not_grow_with_the_input(shop, lines):
    # The window is first sorted after a second, which may fall between the two readings. For the
    # default window that takes 7 MiB, once.
    trainer = shop.start("trainer", "--train", "-", "--model", "lr", "--progressive-window", 5000,
                         stdin=subprocess.PIPE)
    block = "".join(lines).encode()

    def peak_kib_after(copies):
        for _ in range(copies):
            trainer.popen.stdin.write(block)
        with open(f"/proc/{trainer.popen.pid}/status") as status:
            return int(re.search(r"VmHWM:\s+(\d+)", status.read())[1])
    early = peak_kib_after(40)
    assert peak_kib_after(200) - early < 2048  # over 160 MB more
    trainer.popen.stdin.close()
    assert "examples=720000 " in trainer.expect(0).output
