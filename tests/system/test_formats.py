"""The formats other than tables, converters, and every public sample."""
import gzip
import math
import sys
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, is_alive, real_data, wait_until

TWO_BY_TWO = ["--pservers", 2, "--trainers", 2]
SLOTS = ",".join(["click", *map(str, range(1, 27)), "dense_feature"])
SAMPLES = {
    "avazu/avazu.csv.gz": ("csv", 1, ["--label", "click", "--ignore", "id"]),
    "bank-marketing/bank-additional-full.csv.gz": ("csv", 1, [
        "--ignore", "duration", "--dense", "age:bucket,euribor3m:standardize,campaign"]),
    "ctr/train.txt": ("ctr", 0, []),
    "ctr/test.txt": ("ctr", 0, ["--model", "ctr"]),
    "formats/criteo_pandas.csv": ("criteo", 1, []),
    "formats/paddle_slot_criteo.txt": ("slot", 0, []),
    "formats/paddle_multislot_criteo.txt": ("multislot", 0, ["--columns", SLOTS]),
    "formats/criteo_small_train.ffm": ("libffm", 0, []),
    "formats/criteo_small_test.ffm": ("libffm", 0, []),
    "formats/a9a.libsvm.gz": ("libsvm", 0, []),
    "formats/a9a.test.libsvm.gz": ("libsvm", 0, []),
    "formats/outbrain.vw": ("vw", 0, []),
    "formats/taobao_multivalue.csv": ("csv", 1, ["--multi", "click_sequence", "--dense", "price",
                                                 "--multi-separator", "^"]),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_every_sample_trains_alone_and_on_a_cluster(shop, name):
    data_format, header_lines, flags = SAMPLES[name]
    data = real_data(name)
    text = gzip.decompress(data.read_bytes()) if data.suffix == ".gz" else data.read_bytes()
    job = ["--train", data, "--test", data, "--slices", 2, *flags]
    alone = shop.train(*job)
    assert f"{data_format} data:" in shop.processes[-1].log
    assert alone["examples"] == alone["test"]["examples"] == len(text.splitlines()) - header_lines
    cluster = shop.train(*job, *TWO_BY_TWO)
    assert (cluster["examples"], cluster["model_hash"]) == (alone["examples"], alone["model_hash"])
    report = shop.start("sounder", "inspect", data, *flags).expect(0).output
    assert f"examples: {alone['examples']}\n" in report and "bad lines" not in report


def test_libsvm_learns(shop):
    summary = shop.train("--train", real_data("formats/a9a.libsvm.gz"), "--batch-size", 64,
                         "--test", real_data("formats/a9a.test.libsvm.gz"))
    assert summary["test"]["auc"] > 0.89


def test_slot_text_and_multislot_give_the_same_losses(shop):
    shop.train("--train", real_data("formats/paddle_slot_criteo.txt"), "--batch-size", 8)
    expected = shop.losses()
    assert "26 slots of ids and 13 numbers" in shop.processes[-1].log
    shop.train("--train", real_data("formats/paddle_multislot_criteo.txt"), "--batch-size", 8,
               "--columns", SLOTS, "--dense", "dense_feature")
    assert shop.losses() == expected and len(expected) == 10


def logits(shop, train, new, *flags):
    shop.train("--train", shop.write("train", train), "--model", "lr", "--checkpoints", "saved",
               *flags)
    output = shop.start("sounder", "predict", "--from", "saved", "--input", shop.write("new", new))
    scores = np.array(output.expect(0).output.split(), dtype=float)
    return np.log(scores / (1 - scores))


@pytest.mark.parametrize("train, new", [
    ("+1 qid:1 3:1 # a note\n1 3:1\n-1 4:1\n", "9:1\n3:1\n03:0.5 3:2\n"),
    ("1 0:3:1\n1 0:3:1\n0 1:3:1\n", "7:3:1\n0:3:1\n1 0:3:2.5\n"),
    ("1 |a x\n1 'tag|a x\n-1 |A x\n", "|b x\n|a x\n1 |a:5 x:0.5\n"),
], ids=["libsvm", "libffm", "vw"])
def test_a_value_multiplies_its_weight(shop, train, new):
    bias, once, more = logits(shop, train, new)
    assert once - bias == pytest.approx(0.02, abs=1e-6)  # Adagrad's first step
    assert more - bias == pytest.approx(2.5 * 0.02, abs=1e-6)


def test_a_slot_may_repeat_or_be_absent(shop):
    bias, once, twice = logits(shop, "click:1 a:7\nclick:1 a:7 b:1\n",
                               "c:7 click:0\nA:7\na:7 a:7\n")
    assert (once - bias, twice - bias) == pytest.approx((0.02, 0.04), abs=1e-6)


def test_vowpal_wabbits_weights_count(shop):
    shop.train("--train", shop.write("data", "1 3 'x |a b\n-1 0.5 tag|a c\n1 2|a b\n"),
               "--model", "lr")
    assert shop.losses() == pytest.approx([(3 + 0.5 + 1) / 3 * math.log(2)])


def test_a_namespace_that_comes_late_is_still_learnt(shop):
    early, late = shop.write("a", "1 |a x\n"), shop.write("b", "1 |b x |c x\n")
    assert shop.train("--train", early, late, "--model", "lr")["rows"] == 3


@pytest.mark.parametrize("text, flags, phrase", [
    ("1 3:1\n1 3:1\n1 3:1 4\n", [], 'data:3: column 3: "4" is not INDEX:VALUE'),
    ("1 3:1\n2 3:1\n", [], 'data:2: column label: "2" is not a label'),
    ("1 0:3:1\n1 0:3:1e39\n", [], 'data:2: column 2: "1e39"'),
    ("1 3:1\n", ["--label", "y"], "--label does not apply to the libsvm format"),
    ("1 |a x\n1 |a x:y\n", [], 'data:2: column "a": "y"'),
    ("1 |a x\n1 1 0.3 |a x\n", [], "a base prediction"),
    ("1 |a x\n|a x\n", [], "data:2: column label"),
    ("click:1 d:0.5 d:1\nclick:1 d:2\n", [], "data:2: column d: it has 1 value, not 2"),
    ("click:1 a:1\na:1 a:2\n", [], "data:2: column click: it has 0 values"),
    ("1 1 1 7\n", [], "list them in order with --columns"),
    ("1 1 1 7\n1 1 2 7\n", ["--columns", "click,a"], "data:2: column 2 of 2: it lacks"),
    ("1 1 1 7\n1 1 1 7 0\n", ["--columns", "click,a"], "data:2: column 3: the line goes on"),
], ids=range(12))
def test_what_cannot_be_read_is_named(shop, text, flags, phrase):
    shop.run("--train", shop.write("data", text), *flags).expect(2, phrase)


def test_a_converter_gets_each_file_and_its_name_as_text(shop, clicks, lines):
    expected = shop.train("--train", clicks, "--shuffle", "false")["model_hash"]
    for number, name in enumerate(["a $(touch x) '.txt", "b; touch x #"]):
        shop.write(f"days/{name}", "".join(lines[number * 1500:][:1500]).swapcase())
    for command in "tr A-Z a-z", 'cat "$1" | tr A-Z a-z | gzip':
        assert shop.train("--train", "days", "--shuffle", "false", "--pipe-command", command,
                          "--pservers", 1)["model_hash"] == expected
    assert shop.train("--train", f"store://{clicks}", "--shuffle", "false",
                      "--pipe-command", 'cat "${1#store://}"')["model_hash"] == expected
    assert not (shop.folder / "x").exists()


@pytest.mark.parametrize("command, status, phrase", [
    ("cat; exit 3", 2, "failed with status 3"),
    ("head -c 500000; exit 3", 2, "failed with status 3"),
    ("(cat; exit 4) | cat", 2, "failed with status 4"),
    ("no-such-converter", 2, "failed with status 127"),
    ("cat; kill -9 $$", 1, "died of signal 9"),
])
def test_a_failed_converter_is_not_the_end_of_the_data(shop, clicks, command, status, phrase):
    shop.run("--train", clicks, "--pipe-command", command).expect(status, "clicks.tsv: --pipe",
                                                                  phrase)


def test_a_converter_ends_with_the_job(shop, clicks):
    shop.train("--train", clicks, "--steps", 1, "--shuffle", "false", "--pipe-command",
               'sleep 600 & echo $! >> pids; while cat "$1"; do :; done')
    pids = (shop.folder / "pids").read_text().split()
    wait_until(lambda: not any(map(is_alive, pids)), lambda: pids)


def test_the_releases_recipe_for_parquet_works(shop):
    pytest.importorskip("pyarrow", reason="`make deps` installs pyarrow")
    data = real_data("formats/criteo_spark.snappy.parquet")
    recipe = ('python3 -c "import sys, pyarrow.csv as c, pyarrow.parquet as p; '
              'c.write_csv(p.read_table(sys.argv[1]), sys.stdout.buffer)" "$1"')
    python = {"PYTHONPATH": str(ROOT / "build/python"),
              "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    for shape in [], TWO_BY_TWO:
        assert shop.train("--train", data, "--pipe-command", recipe, *shape,
                          env=python)["examples"] == 1648
