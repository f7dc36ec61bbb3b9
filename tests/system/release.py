"""Observes what a build does, for the tests of releases.

write_release_fixtures.py records what these functions return under a release's build, and
test_release_*.py compare what they return under today's.
"""
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import urllib.request
from collections import Counter

import pytest

from harness import BUILD, DEADLINE_S, ENDLESS, ROOT, Cluster
from saved import read_export

FIXTURES = ROOT / "tests/fixtures"
RELEASES = sorted(FIXTURES.glob("release-*"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)

# A release's sources are kept under this suffix, which no linter or formatter takes for its own.
FROZEN = ".frozen"

# Every processor has these kernels, and they pin OpenBLAS's too.
PORTABLE = ["--cpu-level", "portable"]


def recorded(folder, name="expected.json"):
    return json.loads((folder / name).read_text())


def each_case(kind):
    """Runs a test for every folder of that kind in every release."""
    cases = sorted(FIXTURES.glob(f"release-*/{kind}/*"))
    assert cases, f"no release has {kind}"
    return pytest.mark.parametrize("case", cases,
                                   ids=lambda case: f"{case.parents[1].name}-{case.name}")


def copy_in(shop, *folders):
    for folder in folders:
        shutil.copytree(folder, shop.folder, dirs_exist_ok=True)


def thaw(shop, release, name):
    return shop.write(name, (release / "sources" / (name + FROZEN)).read_bytes())


def tool(shop, *words):
    return shop.start("sounder", *words).expect(0).output


def numbers(text):
    return [float(word) for word in text.split()]


# ---- Saved models ----

def scores(shop, model, data):
    return numbers(tool(shop, "predict", "--from", model, "--input", data))


def counts(summary):
    return {key: summary[key] for key in ("examples", "steps", "rows")}


def initial_hash(shop):
    """Of the dense weights of job.env's model before its first step."""
    return shop.train("--config", "job.env", "--steps", 0, "--checkpoints", "fresh")["model_hash"]


def train_on(shop, data, *flags):
    """Resumes job.env's job to its end. The result depends on the optimizers' saved state."""
    summary = shop.train("--config", "job.env", *PORTABLE, *flags)
    log = shop.processes[-1].log
    assert "resumed from checkpoint" in log, log
    return {"counts": counts(summary), "scores": scores(shop, "saved", data)}


def times_trained(shop, step):
    """How many rows have moved by `step` once, how many twice, and so on."""
    tool(shop, "export", "--from", "saved", "--output", "trained.safetensors")
    tensors = read_export(shop.folder / "trained.safetensors")
    rows, = (values for name, values in tensors.items() if name.endswith(".rows"))
    return Counter(round(float(row) / step, 1) for row in rows[:, 0])


# ---- Options ----

def printed_config(shop, flags, env):
    """Each option's value. On one core, because the default of --server-threads counts them."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(before)])
    try:
        process = shop.start("trainer", "--print-config", *flags, env=env)
    finally:
        os.sched_setaffinity(0, before)
    # shlex is slow, so it gets only the quoted values.
    assignments = re.findall(r"^(\w+)=((?:'[^']*'|\\'|[^\s'])*) #", process.expect(0).output, re.M)
    return {key: shlex.split(word)[0] if "'" in word else word for key, word in assignments}


# ---- Outputs ----

def shape(value, path=""):
    """The keys of a JSON value, bare and with their types: {".dev.auc", ".dev.auc: number"}."""
    if isinstance(value, dict):
        return {entry for key, item in value.items() for entry in shape(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {entry for item in value for entry in shape(item, f"{path}[]")}
    types = {bool: "switch", int: "number", float: "number", str: "text"}
    return {path} if value is None else {path, f"{path}: {types[type(value)]}"}


def printed_keys(text):
    """{"train: steps", ...} for lines such as "train: steps=3 rows=7"."""
    return {f"{line.split()[0]} {word.partition('=')[0]}"
            for line in text.splitlines() for word in line.split() if "=" in word}


def finished_outputs(shop):
    """The keys in the outputs of a job that has every optional one."""
    job = ["--train", "table.csv", "--dense", "price,age", "--multi", "tags", "--multi-separator",
           "^", "--batch-size", 100, "--hidden", 3]
    shop.train(*job, "--checkpoints", "yesterday")
    summary = shop.train(*job, "--continue-from", "yesterday", "--checkpoints", "today",
                         "--dev", "table.csv", "--test", "table.csv", "--group-by", "city",
                         "--progressive-window", 200, "--curves", "curves.json")
    printed = shop.processes[-1].output
    return {"summary": shape(summary), "curves": shape(recorded(shop.folder, "curves.json")),
            "printed": printed_keys(printed),
            "checkpoint list": printed_keys(tool(shop, "checkpoint", "list", "today"))}


class WatchedJob:
    """An endless job in which every gauge comes to have a value."""

    def __init__(self, shop):
        self.cluster = Cluster(shop, "--train", "table.csv", "--dense", "price,age", *ENDLESS,
                               "--model", "lr", "--mode", "async", "--max-staleness", 4,
                               "--checkpoints", "watched", "--save-seconds", 0.2,
                               "--progressive-window", 200, "--memory-limit", "1G",
                               pservers=1, trainers=1)
        self.ports = {name: shop.free_port() for name in self.cluster.names}
        for name, port in self.ports.items():
            self.cluster.start(name, "--metrics-listen", f"127.0.0.1:{port}")
        self.cluster.await_training()

    def status(self):
        return json.loads(tool(self.cluster.shop, "status", "--json",
                               "--endpoints", ",".join(self.cluster.endpoints)))

    def outputs(self):
        """The keys of the status, and each member's metrics with their types."""
        found = {"status": shape(self.status())}
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for name, port in self.ports.items():
            with opener.open(f"http://127.0.0.1:{port}/metrics", timeout=DEADLINE_S) as page:
                found[f"metrics of {name}"] = {
                    line.removeprefix("# TYPE ") for line in page.read().decode().splitlines()
                    if line.startswith("# TYPE ")}
        return found


# ---- Programs ----

def compile_example(shop, release, name, library, header_folder=None):
    """Links a released example to the build's shared library, by its released file name. Without
    a folder, the header is the release's."""
    header_folder = header_folder or thaw(shop, release, "sounder.h").parent
    sanitize = [f"-fsanitize={os.environ['SANITIZE']}"] if os.environ.get("SANITIZE") else []
    subprocess.run([*shlex.split(os.environ.get("CC", "cc")), *sanitize, "-ffp-contract=off",
                    "-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types",
                    "-Werror=int-conversion", f"-I{header_folder}",
                    thaw(shop, release, f"{name}.c"), BUILD / "lib" / library,
                    f"-Wl,-rpath,{BUILD / 'lib'}", "-o", shop.folder / name], check=True)
    return shop.folder / name


def factorise(shop, program, steps, *flags):
    """The example's mean squared error, as one trainer with 2 pservers."""
    job = ["--sparse-lr", 0.2, "--lr", 0.05, "--slices", 2, *flags]
    cluster = Cluster(shop, *job, trainers=1).start_rest(but="trainer 0")
    trainer = shop.start(program, "ratings.txt", steps, *job,
                         "--endpoints", ",".join(cluster.endpoints)).expect(0)
    cluster.expect(0)
    return float(trainer.output)


# The released client leaves grpc's threads running, so Python's own exit can deadlock.
RUN_AND_EXIT = """
import os, runpy, sys
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
sys.stdout.flush()
os._exit(0)
"""


def grpc_job(shop, release, mode, trainers):
    """The losses of the released client's trainers, and some rows that it then reads."""
    thaw(shop, release, "sounder.proto")
    subprocess.run(["protoc", "--python_out=.", "sounder.proto"], cwd=shop.folder, check=True)
    # The working folder comes first in Python's path, so it gets that sounder_pb2.py.
    script = thaw(shop, release, "client.py")
    shop.write("token", "a-secret-of-some-length\n").chmod(0o600)
    cluster = Cluster(shop, "--keep-serving", "--token-file", "token", trainers=trainers)
    for server in [cluster.start("pserver 0"), cluster.start("pserver 1")]:
        server.await_log("listening")

    def client(*arguments):
        return shop.start(sys.executable, "-c", RUN_AND_EXIT, script, "--endpoints",
                          ",".join(cluster.endpoints), "--token-file", "token", *arguments,
                          env={"OPENBLAS_NUM_THREADS": "1"})

    clients = [client("train", "--mode", mode, "--trainers", trainers, "--trainer-id", number,
                      "--steps", 10) for number in range(trainers)]
    losses = [loss for each in clients for loss in numbers(each.expect(0).output)]
    return {"losses": losses, "rows": numbers(client("read", *range(10)).expect(0).output)}
