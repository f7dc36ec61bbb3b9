"""--device cuda, on the emulation in tests/gpu."""
import os
import random
import re
import shutil

import pytest

from harness import BUILD, ROOT, SANITIZED, real_data

EMULATED = BUILD / "emulated"
CLUSTER = ["--pservers", 2, "--trainers", 2]


def start(shop, *arguments, **settings):
    env = {"EMULATED_BUS": str(os.getpid()), **{k: str(v) for k, v in settings.items()}}
    return shop.start(EMULATED / "bin/sounder", *arguments, "--device", "cuda", env=env)


def train(shop, *flags, **settings):
    start(shop, "run", *flags, "--summary", "summary.json", "--loss-log", "loss.tsv", **settings
          ).expect(0, "CUDA on an emulation")
    return shop.summary()


@pytest.mark.skipif(os.environ.get("SANITIZE") == "thread", reason="it has one thread, and is slow")
def test_every_operation_and_model_agrees_with_the_portable_code(shop):
    agreement = shop.start(EMULATED / "agreement").expect(0)
    assert int(re.search(r"(\d+) passed, 0 failed", agreement.output)[1]) > 900


def test_the_gpus_test_needs_no_library():
    headers = " ".join(path.read_text() for path in EMULATED.rglob("*.d"))
    assert not re.search(r"base/(hash|json|unicode|event_loop)\.h|/rpc/|pb-c", headers)


@pytest.mark.skipif(SANITIZED, reason="the emulation is slow under a sanitizer")
@pytest.mark.soak
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_criteo_reaches_the_cpus_auc(shop, precision):
    job = ["--train", real_data("criteo/train.tsv.gz"), "--test", real_data("criteo/test.tsv.gz")]
    expected = shop.train(*job)["test"]["auc"]
    assert train(shop, *job, "--precision", precision)["test"]["auc"] == pytest.approx(
        expected, abs=0.001)


def test_a_cluster_has_the_same_bits_and_the_cpus_losses(shop, clicks):
    job = ["--train", clicks, "--dev", clicks, "--model", "dcn", "--batch-norm", "--dropout", 0.1,
           "--slices", 4, "--optimizer", "sgd", "--sparse-optimizer", "sgd", "--lr", 0.001]
    shop.train(*job)
    expected = shop.losses()
    alone = train(shop, *job, "--checkpoints", "saved")
    assert shop.losses() == pytest.approx(expected, abs=1e-4)
    spread = train(shop, *job, *CLUSTER, "--threads", 2, EMULATED_GPUS=2)
    assert (spread["model_hash"], spread["dev"]) == (alone["model_hash"], alone["dev"])
    predict = ["predict", "--from", "saved", "--input", clicks]
    on_gpu, on_cpu = ([float(p) for p in process.expect(0).output.split()]
                      for process in [start(shop, *predict), shop.start("sounder", *predict)])
    assert on_gpu == pytest.approx(on_cpu, abs=1e-5)


MODEL_FILE = """
features:
  user: {dim: 8}
  item: {dim: 8}
  history: {type: sequence, separator: ^, length: 6, table: item}
layers:
  encoded: {type: transformer, input: history, heads: 2, dropout: 0.1}
  interest: {type: attention, query: item, keys: encoded, hidden: [8], softmax: true}
  top: {type: mlp, input: [user, item, interest], hidden: [16], batch_norm: true}
  logit: {type: linear, input: top, units: 1}
heads:
  click: {type: binary, input: logit, label: click}
  next: {type: retrieval, query: interest, item: item, id: item}
"""


def test_a_model_file_has_the_same_bits_and_the_cpus_losses(shop):
    draw = random.Random(1).randrange
    rows = ["click,user,item,history"]
    for _ in range(1000):
        item = draw(30)
        history = "^".join(str((item + draw(4)) % 30) for _ in range(draw(9)))
        rows.append(f"{int(draw(30) < item)},{draw(50)},{item},{history}")
    job = ["--train", shop.write("data.csv", "\n".join(rows) + "\n"), "--batch-size", 100,
           "--model", shop.write("model.yaml", MODEL_FILE), "--slices", 2, "--epochs", 2,
           "--optimizer", "sgd", "--lr", 0.05, "--sparse-optimizer", "sgd", "--sparse-lr", 0.5]
    shop.train(*job)
    expected = shop.losses()
    assert len(expected) >= 20 and expected[-1] < expected[0] - 0.1
    alone = train(shop, *job)
    assert shop.losses() == pytest.approx(expected, abs=1e-4)
    assert train(shop, *job, *CLUSTER, EMULATED_GPUS=2)["model_hash"] == alone["model_hash"]


@pytest.mark.parametrize("mode", ["async", "half-async", "geo"])
def test_it_learns_in_every_mode(shop, clicks, mode):
    assert train(shop, "--train", clicks, "--test", clicks, "--mode", mode, "--threads", 2,
                 "--batch-size", 50, *CLUSTER)["test"]["auc"] > 0.8


def test_trainers_take_a_gpu_each(shop, clicks):
    log = start(shop, "run", "--train", clicks, "--pservers", 1, "--trainers", 4, "--threads", 2,
                EMULATED_GPUS=3).expect(0).log
    assert set(re.findall(r"computing on GPU (\d)", log)) == {"0", "1", "2"}
    assert log.count("shares GPU") == 1


@pytest.mark.parametrize("settings, message", [
    ({"EMULATED_GPUS": -1}, "no NVIDIA driver"),
    ({"EMULATED_GPUS": 0}, "no CUDA device"),
    ({"EMULATED_MEMORY": 100_000}, "too little GPU memory"),
    ({"EMULATED_MEMORY": 0}, "too little GPU memory for cuBLAS"),
])
def test_what_is_missing_is_named(shop, clicks, settings, message):
    start(shop, "run", "--train", clicks, *CLUSTER, **settings).expect(2, message)


def test_there_is_no_falling_back(shop, clicks):
    (shop.folder / "bin").mkdir()
    trainer = shutil.copy(BUILD / "bin/trainer", shop.folder / "bin")
    shop.start(trainer, "--train", clicks, "--use_cuda", "true").expect(2, "there is no plug-in")
    shop.write("lib/sounder/libsounder-cuda.so", "cut")
    shop.start(trainer, "--train", clicks, "--device", "cuda").expect(2, "cannot be loaded")
    if (BUILD / "lib/sounder/libsounder-cuda.so").exists():
        real = shop.run("--train", clicks, "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""})
        assert re.search("no NVIDIA driver|no CUDA device", real.expect(2).log)


def test_a_plug_in_with_other_structs_is_refused(shop, clicks):
    header = "common/model/backend/backend.h"
    shop.write(header, (ROOT / header).read_text().replace("struct workload {",
                                                           "struct workload { size_t added;"))
    shop.write("lib/sounder/plugin.c", """#include "common/model/backend/cuda/plugin.h"
        const struct cuda_plugin SOUNDER_CUDA_PLUGIN = {SOUNDER_VERSION, CUDA_PLUGIN_LAYOUT};""")
    shop.start(shutil.which("cc"), "-shared", "-fPIC", "-I.", f"-I{ROOT}", "lib/sounder/plugin.c",
               "-o", "lib/sounder/libsounder-cuda.so").expect(0)
    (shop.folder / "bin").mkdir()
    trainer = shutil.copy(BUILD / "bin/trainer", shop.folder / "bin")
    shop.start(trainer, "--train", clicks, "--device", "cuda").expect(2, "from another build")


@pytest.mark.soak
def test_the_failure_of_any_call_ends_the_job(shop, lines):
    """Call n fails, for every n up to the context's closing."""
    job = ["--train", shop.write("data", "".join(lines[:8])), "--model", "dnn", "--hidden", 4,
           "--precision", "bf16"]
    expected = train(shop, *job)["model_hash"]
    for n in range(1, 200):
        process = start(shop, "run", *job, EMULATED_FAILURE=n)
        if process.popen.wait() == 0:
            break
        process.expect(1, "failed in")
    assert 40 < n < 199 and expected in process.output
