"""Which rows are stored: admission, expiry and the memory limit. And input without an end."""
import signal
import subprocess

import pytest

from harness import SANITIZED, real_data
from saved import read_export

CLUSTER = ["--pservers", 3, "--trainers", 2]
IN_ORDER = ["--model", "lr", "--batch-size", 1, "--shuffle", "false"]


def stored(shop, ids, *flags):
    """The count of rows after a step for each of the ids."""
    data = shop.write("ids.csv",
                      "label,id\n" + "".join(f"{n % 2},{i}\n" for n, i in enumerate(ids)))
    rows = shop.train("--train", data, *IN_ORDER, *flags, "--checkpoints", ids)["rows"]
    shop.start("sounder", "export", "--from", ids, "--output", "model").expect(0)
    assert len(read_export(shop.folder / "model")["first_order.ids"]) == rows
    return rows


def test_a_row_is_stored_at_its_nth_update(shop):
    assert stored(shop, "aabbbccccd", "--admit-count", 3) == 2


def test_a_row_goes_when_it_has_been_idle_for_its_time(shop):
    assert stored(shop, "abb", "--row-ttl-steps", 3) == 2
    assert stored(shop, "abbb", "--row-ttl-steps", 3) == 1


@pytest.mark.parametrize("flags", [["--admit-count", 3, "--admit-sketch", "16K"],
                                   ["--row-ttl-steps", 5],
                                   ["--admit-count", 2, "--row-ttl-steps", 9, "--l2-rows", "all",
                                    "--sparse-l2", 0.01]])
def test_admission_and_expiry_keep_the_same_bits(shop, clicks, flags):
    job = ["--train", clicks, "--batch-size", 100, "--slices", 2]
    everything = shop.train(*job)
    alone = shop.train(*job, *flags)
    assert alone["rows"] < everything["rows"] / 2
    job += [*flags, "--checkpoints", "saved"]
    shop.train(*job, "--pservers", 2, "--steps", 13)
    spread = shop.train(*job, *CLUSTER)
    assert (spread["model_hash"], spread["rows"]) == (alone["model_hash"], alone["rows"])


@pytest.mark.skipif(SANITIZED, reason="slow under a sanitizer")
def test_admission_saves_most_of_criteos_rows_for_little_auc(shop):
    job = ["--train", real_data("criteo/train.tsv.gz"), "--test", real_data("criteo/test.tsv.gz")]
    everything, admitted = shop.train(*job), shop.train(*job, "--admit-count", 3)
    assert admitted["rows"] <= 0.2 * everything["rows"]
    assert admitted["test"]["auc"] >= everything["test"]["auc"] - 0.003


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_the_limit_evicts_cold_rows_and_keeps_the_hot(shop, mode):
    """Each example has one of two ids that tell its label, and 100 that never come again."""
    shop.write("data", "".join(
        f"{n % 2} {n % 2}:1 " + " ".join(f"{2 + 100 * n + i}:0.01" for i in range(100)) + "\n"
        for n in range(8000)))
    job = ["--train", "data", "--test", shop.write("hot", "0 0:1\n1 1:1\n"), "--model", "lr",
           "--mode", mode, "--pservers", 2, "--batch-size", 50, "--shuffle", "false"]
    unlimited = shop.train(*job)
    job += ["--memory-limit", "4M", "--checkpoints", "saved"]
    limited = shop.train(*job)
    assert "--memory-limit is reached" in shop.processes[-1].log
    assert 50_000 < limited["rows"] < 2 * (4 << 20) / 20
    assert limited["rows"] + limited["evicted_rows"] == unlimited["rows"]
    assert limited["test"]["logloss"] == pytest.approx(unlimited["test"]["logloss"], abs=0.02)
    again = shop.train(*job)
    assert (again["rows"], again["evicted_rows"]) == (limited["rows"], limited["evicted_rows"])
    smaller = shop.train(*job, "--pservers", 1, "--memory-limit", "5M")
    assert smaller["rows"] + smaller["evicted_rows"] == unlimited["rows"]
    assert smaller["rows"] < limited["rows"]


def test_expiry_under_a_limit_that_evicts_resumes_with_the_same_bits(shop):
    shop.start("sounder", "synth", "--examples", 30000, "--output", "many").expect(0)
    job = ["--train", "many", "--model", "lr", "--pservers", 1, "--batch-size", 200,
           "--memory-limit", "6M", "--row-ttl-steps", 100]
    whole = shop.train(*job)
    assert whole["evicted_rows"] > 0
    shop.train(*job, "--checkpoints", "saved", "--steps", 120)
    resumed = shop.train(*job, "--checkpoints", "saved")
    for key in "model_hash", "rows", "evicted_rows":
        assert resumed[key] == whole[key]


def test_a_limit_that_cannot_hold_the_model_is_refused(shop, clicks):
    shop.run("--train", clicks, "--pservers", 1, "--memory-limit", "1M"
             ).expect(2, "--memory-limit must be at least")


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_stream_is_saved_while_it_is_silent_and_can_be_continued(shop, clicks, lines, mode):
    job = ["--train", "-", "--format", "criteo", "--batch-size", 100, "--shuffle", "false",
           "--mode", mode, "--pservers", 2, "--progressive-window", 500]
    stream = shop.run(*job, "--checkpoints", "first", "--save-seconds", 0.2, stdin=subprocess.PIPE)
    stream.popen.stdin.write("".join(lines * 4).encode())
    stream.popen.stdin.flush()
    stream.await_log("saved step 1[12][0-9]")
    stream.signal(signal.SIGTERM)
    stream.expect(128 + signal.SIGTERM)
    stream.popen.stdin.close()
    with clicks.open() as data:
        summary = shop.train(*job, "--continue-from", "first", stdin=data)
    assert summary["lifetime_examples"] >= 14000
    assert summary["progressive"]["examples"] == 500 and summary["progressive"]["auc"] > 0.8
    assert summary["progressive"]["logloss"] == pytest.approx(sum(shop.losses()[-5:]) / 5, abs=1e-5)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_stream_is_saved_before_its_silence_ends_the_job(shop, lines, mode):
    job = ["--format", "criteo", "--batch-size", 100, "--shuffle", "false", "--mode", mode]
    stream = shop.run(*job, "--train", "-", "--checkpoints", "first", "--peer-timeout", 4,
                      stdin=subprocess.PIPE)
    stream.popen.stdin.write("".join(lines[:500]).encode())
    stream.popen.stdin.flush()
    stream.expect(1, "saved step")
    stream.popen.stdin.close()
    assert shop.train(*job, "--train", shop.write("more", "".join(lines[:100])),
                      "--continue-from", "first")["lifetime_examples"] >= 400


def test_starting_weights_must_fit_the_memory_limit(shop):
    shop.start("sounder", "synth", "--examples", 20000, "--output", "many").expect(0)
    job = ["--train", "many", "--model", "dnn", "--dim", 16, "--sparse-optimizer", "adam"]
    shop.train(*job, "--checkpoints", "first")
    shop.run(*job, "--init-params", "first", "--memory-limit", "24M"
             ).expect(2, "do not fit in --memory-limit")
