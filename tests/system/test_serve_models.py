"""sounder serve gives predict's scores for every kind of model, and follows a publishing job."""
import csv
import fcntl
import os
import random
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import serving
from chains import (CLUSTER, EVERY, IDS, STEPS, cycling_job, flip, manifests, stages, tool,
                    write_visits)
from disk import Disk
from harness import ROOT, SANITIZED, Workshop, in_soak, wait_until
from serving import Refusal

PUBLISHING = ["--publish", "served", "--publish-steps", EVERY]
LAZY_DECAY = ["--sparse-optimizer", "sgd", "--sparse-l2", 0.1, "--l2-rows", "all"]
PROBE = {"id": [f"i{n}" for n in range(0, IDS + 100, 3)]}
MODELS = ROOT / "examples/models"
IDS_METRIC, UNKNOWN_METRIC = "sounder_serve_ids_total", "sounder_serve_unknown_ids_total"


class Server(serving.Server):
    def scores(self, columns, outputs=()):
        wanted = [serving.triton_grpc.InferRequestedOutput(name) for name in outputs]
        return printed(self.infer(columns, outputs=wanted))

    def version(self):
        return self.metrics()["sounder_serve_model_version"]

    def stop(self):
        self.process.signal(signal.SIGTERM)
        self.process.expect(0)


def printed(result):
    """As predict prints them."""
    heads = [result.as_numpy(output.name) for output in result.get_response().outputs]
    return ["\t".join(f"{value:.9g}" for value in row) for row in zip(*heads)]


def predicted(shop, source, data, *flags):
    return tool(shop, "predict", "--from", source, "--input", data, *flags).splitlines()


def write_table(shop, name, columns):
    """Repeats a column of length 1, as the server does."""
    count = max(map(len, columns.values()))
    with open(shop.folder / name, "w", newline="") as file:
        rows = zip(*(list(cells) * (count // len(cells)) for cells in columns.values()))
        csv.writer(file).writerows([list(columns), *rows])
    return name


def read_table(path):
    with open(path, newline="") as file:
        return {name: list(cells) for name, *cells in zip(*csv.reader(file))}


def reals(cells, dtype=np.float64):
    return np.array([float(cell or "nan") for cell in cells], dtype=dtype)


def padded(cells, separator):
    lists = [cell.split(separator) for cell in cells]
    width = max(map(len, lists))
    return np.array([items + [""] * (width - len(items)) for items in lists], dtype=object)


def serve(shop, *job):
    shop.train(*job, "--batch-size", 50, "--export", "model")
    return Server(shop, "model").await_ready()


def check_repeats(shop, server, columns, seed):
    """Any choice of columns may have length 1."""
    draw = random.Random(seed)
    for share in 0.3, 0.7, 1:
        some = {name: [draw.choice(cells)] if draw.random() < share else cells
                for name, cells in columns.items()}
        assert server.scores(some) == predicted(shop, "model", write_table(shop, "some", some))


# ---- Scores ----

@pytest.mark.parametrize("model", ["lr", "fm", "dnn", "wide-deep", "deepfm", "dcn", "dlrm"])
def test_a_built_in_model_scores_as_predict_does_from_every_source(shop, lines, model):
    names = ["label", *(f"I{i}" for i in range(1, 14)), *(f"C{i}" for i in range(1, 27))]
    cells = zip(*(line.rstrip("\n").split("\t") for line in lines[:600]))
    columns = {name: reals(column) if name[0] == "I" else column
               for name, column in zip(names, cells)}
    shop.train("--train", shop.write("train", "".join(lines[300:900])), "--model", model,
               "--batch-size", 50, *PUBLISHING, "--checkpoints", "saved", "--export", "model")
    expected = predicted(shop, "model", shop.write("rows", "".join(lines[:600])))
    for source in "model", "saved", "served":
        server = Server(shop, source).await_ready()
        assert server.scores(columns) == expected
        assert server.infer(columns).get_response().outputs[0].name == "probability"
        server.stop()


def test_a_decayed_export_is_served_though_its_file_is_overwritten(shop):
    server = serve(shop, *cycling_job(shop), *LAZY_DECAY)
    expected = predicted(shop, "model", write_table(shop, "probe", PROBE))
    shop.write("model", "")
    assert server.scores(PROBE) == expected


def draw_table(seed, count=300):
    draw = random.Random(seed)
    spellings = ["", "NA", "260", "260.0", " 260 ", "1e+05", "100000", "café", "cafe\u0301", "a b",
                 "abcdefgh", "1234.000", "1,234", 'say "x"', "a\\bcdefg", "unknown", "x" * 40]
    return {"label": [str(n % 2) for n in range(count)],
            "user": [str(draw.randint(0, 100)) for _ in range(count)],
            "signed": [str(draw.randint(-100, 100)) for _ in range(count)],
            "word": [draw.choice(spellings) for _ in range(count)],
            "flag": [draw.choice(["true", "false"]) for _ in range(count)],
            "count": [str(draw.choice([-1, 1, 100]) * draw.randint(0, 300)) for _ in range(count)],
            "price": [draw.choice(["", "-1", f"{draw.uniform(-9, 99):.2f}"]) for _ in range(count)],
            "size": [str(draw.randint(-64, 64) / 8) for _ in range(count)],
            "tags": ["^".join(draw.sample("abcdef", draw.randint(0, 3))) for _ in range(count)],
            "vector": [f"{draw.random():.3f} {draw.random():.3f}" for _ in range(count)],
            "gaps": [draw.choice(["", "0", "42", "-7", "0.1", "2.5"]) for _ in range(count)]}


NUMBERS = "count,price:standardize,size:bucket"
ONE_ID_EACH = ["--dense", NUMBERS, "--ignore", "tags,vector"]
LISTS = ["--dense", f"{NUMBERS},vector", "--multi", "tags", "--multi-separator", "^"]


@pytest.mark.parametrize("flags", [ONE_ID_EACH, LISTS, [*ONE_ID_EACH, "--missing=-1,unknown"],
                                   [*LISTS, "--missing=-1,unknown", "--pooling", "mean"]],
                         ids=["one id each", "lists", "--missing", "lists and --missing"])
def test_every_datatype_reads_as_its_text_does(shop, flags):
    text = draw_table(1)
    server = serve(shop, "--train", write_table(shop, "table", text), *flags)
    expected = predicted(shop, "model", "table")
    assert server.scores(text) == expected and len(set(expected)) == len(expected)
    signed, unsigned = ["int8", "int16", "int32", "int64"], ["uint8", "uint16", "uint32", "uint64"]
    typed = [*(("user", np.array(text["user"]).astype(dtype)) for dtype in signed + unsigned),
             *(("user", reals(text["user"], dtype)) for dtype in ["f2", "f4", "f8"]),
             *(("gaps", reals(text["gaps"], dtype)) for dtype in ["f4", "f8"]),
             *(("signed", np.array(text["signed"]).astype(dtype)) for dtype in signed),
             *(("count", reals(text["count"], dtype)) for dtype in [*signed[1:], "f4", "f8"]),
             *(("price", reals(text["price"], dtype)) for dtype in ["f4", "f8"]),
             ("size", reals(text["size"], "f2")),
             ("flag", np.array(text["flag"]) == "true"),
             ("word", np.array(text["word"], dtype=object).reshape(-1, 1)),
             ("tags", padded(text["tags"], "^")),
             ("vector", padded(text["vector"], " ").astype("f4"))]
    for name, array in typed:
        assert server.scores({**text, name: array}) == expected, (name, array.dtype)
    check_repeats(shop, server, text, 2)


@pytest.mark.parametrize("model", ["din", "bst", "esmm", "mmoe", "two-tower"])
def test_a_model_file_scores_as_predict_does(shop, model):
    visits = shop.start(sys.executable, MODELS / "make_visits.py", 300, 1).expect(0).out
    server = serve(shop, "--model", MODELS / f"{model}.yaml", "--train", visits)
    assert server.scores(read_table(visits)) == predicted(shop, "model", visits)


def test_every_type_of_feature_and_head_is_served(shop):
    draw = random.Random(3)
    lengths = [draw.randint(0, 4) for _ in range(300)]

    def column(cell):
        return [cell(length) for length in lengths]
    text = {name: column(lambda _: str(draw.randrange(9))) for name in ("a", "other", "fixed")}
    text |= {name: column(lambda n: "^".join(str(draw.randrange(9)) for _ in range(n)))
             for name in "st"}
    text |= {"bag": column(lambda n: "|".join(f"{draw.randrange(9)}:{i}.5" for i in range(n))),
             "n": column(lambda n: f"{draw.gauss(0, 1):.2f}" if n else ""),
             "v": column(lambda _: " ".join(f"{draw.random():.3f}" for _ in range(4))),
             "hour": column(lambda _: str(1_700_000_000 + draw.randrange(10**6))),
             "click": column(lambda n: str(n % 2)), "buy": column(lambda n: str(int(n == 3))),
             "spent": column(str)}
    server = serve(shop, "--model", ROOT / "tests/fixtures/model-files/everything.yaml",
                   "--train", write_table(shop, "table", text))
    expected = predicted(shop, "model", "table")
    typed = {"a": reals(text["a"], "i8"), "n": reals(text["n"], "f4"), "s": padded(text["s"], "^"),
             "bag": padded(text["bag"], "|"), "v": padded(text["v"], " ").astype("f8"),
             "hour": reals(text["hour"], "i8")}
    assert server.scores(text) == server.scores(text | typed) == expected
    as_reals = {"a": reals(text["a"]), "s": np.array([reals(row) for row in typed["s"]])}
    assert server.scores(text | as_reals) == expected
    assert server.scores(text, ["spent", "click"]) == predicted(shop, "model", "table",
                                                                "--outputs", "spent,click")
    metadata = server.grpc.get_model_metadata("sounder")
    assert [output.name for output in metadata.outputs] == ["click", "buy", "spent", "match"]
    assert {tensor.name: (tensor.datatype, list(tensor.shape)) for tensor in metadata.inputs} == {
        **{name: ("BYTES", [-1]) for name in ("a", "other", "fixed", "s", "t", "bag", "hour")},
        "n": ("FP64", [-1]), "v": ("FP64", [-1, 4])}

    pairs = [n for n, length in enumerate(lengths) if length == 2]
    for seed in range(3):
        check_repeats(shop, server, {name: [cells[n] for n in pairs]
                                     for name, cells in text.items()}, seed)
    with pytest.raises(Refusal, match="sequences s and t are joined"):
        server.infer(text | {"s": ["1^2^3^4^5"]})


def ids(draw):
    return [str(draw.randrange(30)) for _ in range(draw.randint(1, 3))]


def valued(draw):
    return [f"{index}:{draw.randint(1, 9) / 4}" for index in ids(draw)]


def two_numbers(draw):
    return [f"{draw.random():.3f}" for _ in range(2)]


def named(row):
    return " ".join(f"{name}:{item}" for name, items in row.items() for item in items)


def counted(row):
    return " ".join(f"{len(items)} {' '.join(items)}" for items in row.values())


SLOTS = {"x": ids, "z": ids, "d": two_numbers}
FORMATS = {
    "slot": (SLOTS, lambda y, row: f"click:{y} {named(row)}", []),
    "multislot": (SLOTS, lambda y, row: f"1 {y} {counted(row)}", ["--columns", "click,x,z,d"]),
    "ctr": ({"deep": ids, "wide": valued},
            lambda y, row: f"{' '.join(row['deep'])}\t{' '.join(row['wide'])}\t{y}",
            ["--model", "ctr"]),
    "libsvm": ({"features": valued}, lambda y, row: f"{y} {' '.join(row['features'])}", []),
    "libffm": ({"0": valued, "7": valued}, lambda y, row: f"{y} {named(row)}", []),
    "vw": ({"a": ids, "B": valued}, lambda y, row: f"{y} " + " ".join(
        f"|{name} {' '.join(items)}" for name, items in row.items()), []),
}


def serve_format(shop, name, *flags):
    """Returns the server, 300 rows, and what checks some rows against predict."""
    makers, line_of, own_flags = FORMATS[name]
    draw = random.Random(4)
    rows = [{column: make(draw) for column, make in makers.items()} for _ in range(300)]

    def write(rows):
        return shop.write("rows", "".join(f"{line_of(n % 2, row)}\n" for n, row in enumerate(rows)))

    def check(rows, **others):
        columns = {column: [" ".join(row[column]) for row in rows] for column in rows[0]}
        assert server.scores(columns | others) == predicted(shop, "model", write(rows))
    server = serve(shop, "--train", write(rows), "--format", name, *own_flags, *flags)
    return server, rows, check


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_that_is_not_a_table_scores_as_predict_does(shop, name):
    _, rows, check = serve_format(shop, name)
    check(rows)
    first = next(iter(rows[0]))
    if len(rows[0]) > 1:
        items = rows[0][first]
        check([row | {first: items} for row in rows], **{first: [" ".join(items)]})
    check([*rows[:5], rows[5] | {first: []}])
    if FORMATS[name][0][first] is ids:
        check(rows, **{first: np.array([reals((row[first] + ["", ""])[:3]) for row in rows])})
    if "d" in rows[0]:
        check([row | {"x": row["x"][:1]} for row in rows],
              x=np.array([int(row["x"][0]) for row in rows]),
              d=np.array([row["d"] for row in rows]).astype("f4"))
    if name in ("libffm", "vw"):
        check([row | {"9": ["3:1"]} for row in rows])


def test_a_model_file_reads_slots(shop):
    model = shop.write("model.yaml", """
        features: {x: {type: list, dim: 2}, z: {type: sequence, length: 2, table: x},
                   d: {type: vector, size: 2}}
        layers: {pooled: {type: pool, input: z, pooling: mean},
                 logit: {type: linear, input: [x, pooled, d], units: 1}}
        heads: {click: {type: binary, input: logit, label: click}}""")
    _, rows, check = serve_format(shop, "slot", "--model", model)
    check(rows)
    check([row | {"z": ["1", "2", "3"]} for row in rows], z=["1 2 3"])


@pytest.mark.parametrize("name, column, text, as_if", [
    ("vw", "a", "1 |B 2", {"a": ["1", "unseen", "2"]}), ("slot", "x", "1 z:2", {"x": ["1", "z:2"]}),
    ("libffm", "0", "7:1:1", None), ("libsvm", "features", "1:1 # 2:1", None),
    ("ctr", "deep", "1\t2:1", None)])
def test_a_cell_never_becomes_syntax(shop, name, column, text, as_if):
    """lr gives every unknown id the weight 0."""
    server, rows, check = serve_format(shop, name, "--model", "lr")
    if as_if:
        check([row | as_if for row in rows], **{column: [text]})
    else:
        with pytest.raises(Refusal, match=f'column "?{column}"?: .* is not'):
            check(rows, **{column: [text]})


@pytest.mark.parametrize("flags", [ONE_ID_EACH, LISTS], ids=["one id each", "lists"])
def test_a_bad_tensor_is_named_and_spoils_no_later_request(shop, flags):
    good = draw_table(5)
    server = serve(shop, "--train", write_table(shop, "table", good), *flags)
    expected = predicted(shop, "model", "table")
    faults = [({"user": None}, 'lacks the input "user"'),
              ({"usr": ["1"]}, '"usr": the model has no such input'),
              ({"USER": ["1"]}, '"USER": the request has it twice'),
              ({"user": np.ones((300, 2), "i4")}, r'"user": its shape is \[300, 2\]'),
              ({"user": np.ones((300, 1, 1), "i4")}, '"user": its shape has 3 dimensions'),
              ({"word": ["a", "b"]}, '"word" has length 2 and input "user" has 300'),
              ({"word": np.array([b"\xff"], dtype=object)}, "column word: .* is not UTF-8"),
              ({"price": ["1"] * 299 + ["dear"]}, 'example 300: column price: "dear" is not a'),
              ({"price": np.array([np.inf])}, "column price: "),
              ({"user": np.ones(65537, "i1")}, '"user": .* the limit is 65536'),
              ({"word": ["x" * 300_000]}, '"word": repeated for 300 examples')]
    if flags is LISTS:
        faults += [({"vector": np.ones((300, 3))}, r'"vector": .* not \[n, 2\]'),
                   ({"vector": ["1 2 3"]}, "column vector: it has 3 numbers")]
    for change, message in faults:
        with pytest.raises(Refusal, match=message):
            server.infer({name: cells for name, cells in (good | change).items()
                          if cells is not None})
        assert server.scores(good) == expected
    with pytest.raises(Refusal, match='"click": the model has only probability'):
        server.scores(good, ["click"])


def test_unknown_ids_are_counted_by_column(shop):
    table = {"label": ["0", "1"], "user": ["a", "b"], "item": ["c", "d"]}
    server = serve(shop, "--train", write_table(shop, "table", table))
    server.scores({"user": ["a"], "item": ["c", "new", "newer", ""]})
    counts = {name: value for name, value in server.metrics().items() if "column=" in name}
    assert counts == {f'{IDS_METRIC}{{column="user"}}': 4, f'{UNKNOWN_METRIC}{{column="user"}}': 0,
                      f'{IDS_METRIC}{{column="item"}}': 3, f'{UNKNOWN_METRIC}{{column="item"}}': 2}


# ---- Following a job ----

DELTAS, LOADS = "sounder_serve_deltas_total", "sounder_serve_loads_total"
FAILURES, STUCK = "sounder_serve_failed_updates_total", "sounder_serve_model_stuck"


def version_path(shop, folder, number):
    return shop.folder / folder / f"version-{number:06}"


def pin_start(shop, job):
    """Publishes the job's start. No version is pruned until the result is closed."""
    shop.train(*job, *PUBLISHING, "--steps", 0)
    manifest = open(version_path(shop, "served", 1) / "manifest.json")
    fcntl.flock(manifest, fcntl.LOCK_SH)
    return manifest


class Replay:
    """Shows a server the versions in `served`, one at a time."""

    def __init__(self, shop, probe=PROBE, flags=(), **popen):
        self.shop, self.probe = shop, probe
        self.manifests = manifests(shop, "served")
        self.server = Server(shop, "shown", *flags, **popen)
        write_table(shop, "probe", probe)

    def show(self, number, spoil=lambda path: None):
        copy = shutil.copytree(version_path(self.shop, "served", number), self.shop.folder / "copy")
        spoil(copy)
        (self.shop.folder / "shown").mkdir(exist_ok=True)
        copy.rename(version_path(self.shop, "shown", number))

    def check(self, number):
        self.server.await_version(number)
        result = self.server.infer(self.probe)
        assert result.get_response().model_version == str(number)
        assert printed(result) == predicted(self.shop, version_path(self.shop, "served", number),
                                            "probe"), f"version {number}"

    def check_each(self):
        for manifest in self.manifests:
            self.show(manifest["number"])
            self.check(manifest["number"])
        metrics = self.server.metrics()
        bases = sum(manifest["parent"] == 0 for manifest in self.manifests)
        assert (metrics[LOADS], metrics[DELTAS]) == (bases, len(self.manifests) - bases)
        assert metrics[FAILURES] == 0 and "warning" not in self.server.process.log
        self.server.stop()


@pytest.mark.threads
@pytest.mark.parametrize("flags", [CLUSTER, ["--row-ttl-steps", 18], LAZY_DECAY],
                         ids=["cluster", "expiry", "lazy decay"])
def test_each_version_is_served_as_it_comes(shop, flags):
    job = [*cycling_job(shop), *flags]
    with pin_start(shop, job):
        shop.train(*job, *PUBLISHING)
    replay = Replay(shop)
    assert replay.server.grpc.is_server_live() and not replay.server.grpc.is_server_ready()
    replay.check_each()


def test_evicted_ids_become_unknown(shop):
    columns = {f"c{c}": [str(n) for n in range(3000)] for c in range(100)}
    table = write_table(shop, "many", {"label": ["0", "1"] * 1500, **columns})
    job = ["--train", table, "--model", "lr", "--batch-size", 100, "--memory-limit", "5M"]
    with pin_start(shop, job):
        assert shop.train(*job, *PUBLISHING)["evicted_rows"] > 0
    Replay(shop, {name: cells[::20] for name, cells in columns.items()}).check_each()


def test_a_crash_and_its_rollback_mix_no_histories(shop):
    """The crash is in the publication of step 24, which step 28 waits for. So no checkpoint after
    that of step 15 can overtake it."""
    job = cycling_job(shop)
    disk = Disk(shop, fault=f"kill {stages('served', 'version', 7, 'shard-1.delta')['mid-write']}")
    with pin_start(shop, job):
        shop.train(*job, *PUBLISHING, *CLUSTER, "--checkpoints", "saved", "--save-steps", 15,
                   env=disk.env)
    replay = Replay(shop)
    steps = [manifest["steps"] for manifest in replay.manifests]
    assert disk.has_struck() and steps != sorted(steps) and steps[-1] == STEPS
    replay.check_each()


@pytest.mark.threads
def test_each_reply_is_of_the_version_that_it_names(shop):
    job = [*cycling_job(shop), "--row-ttl-steps", 18]
    replies = {}
    with pin_start(shop, job):
        server = Server(shop, "served")
        server.await_version(1)
        run = shop.run(*job, *PUBLISHING, "--epochs", 4)

        def has_the_last():
            has_ended = run.popen.poll() is not None
            for _ in range(10):
                result = server.infer(PROBE)
                number = int(result.get_response().model_version)
                replies.setdefault(number, set()).add(tuple(printed(result)))
            return has_ended and number == manifests(shop, "served")[-1]["number"]
        wait_until(has_the_last, lambda: server.process.log)
    run.expect(0)
    write_table(shop, "probe", PROBE)
    for number, seen in replies.items():
        assert seen == {tuple(predicted(shop, version_path(shop, "served", number), "probe"))}
    server.stop()


@pytest.mark.threads
def test_another_job_takes_over_the_folder_or_makes_it_anew(shop):
    server = Server(shop, "served")

    def check(columns, *job):
        shop.train(*job, *PUBLISHING)
        expected = predicted(shop, "served", write_table(shop, "probe", columns))

        def agrees():
            try:
                return server.scores(columns) == expected
            except Refusal:
                return False
        wait_until(agrees, lambda: server.process.log)
        assert server.version() == manifests(shop, "served")[-1]["number"]
    job, table = cycling_job(shop), draw_table(6)
    other = ["--train", write_table(shop, "table", table), "--batch-size", 50]
    check(PROBE, *job)
    check(table, *other, *ONE_ID_EACH, "--model", "fm", "--dim", 32)  # tables of the same widths
    check(table, *other, *LISTS)
    with pytest.raises(Refusal, match='"id": the model has no such input'):
        server.infer(PROBE)
    for flags in ["--steps", 2 * EVERY], ["--steps", 2 * EVERY, "--seed", 5], ["--seed", 6]:
        before = server.version()
        # All at once, or the server might go back to a version that outlives the newest.
        shutil.rmtree((shop.folder / "served").rename(shop.folder / "gone"))
        assert server.version() == before
        check(PROBE, *job, *flags)
    server.stop()


@pytest.mark.parametrize("spoil", [
    lambda path: flip(path / "shard-0.delta"), lambda path: (path / "shard-0.delta").unlink(),
    lambda path: flip(path / "manifest.json"), None],
    ids=["damaged delta", "missing delta", "damaged manifest", "missing version"])
def test_a_bad_delta_leaves_the_last_good_version_until_the_next_base(shop, spoil):
    job = cycling_job(shop)
    with pin_start(shop, job):
        shop.train(*job, *PUBLISHING)
    replay = Replay(shop)
    server = replay.server
    base = next(manifest["number"] for manifest in replay.manifests[4:]
                if not manifest.get("layers"))
    for number in 1, 2, 3:
        replay.show(number)
    replay.check(3)
    if spoil:
        replay.show(4, spoil)
    replay.show(5)
    server.await_metric(STUCK, lambda stuck: stuck == 1)
    server.process.await_log("warning: version 3 goes on being served: .*version-000004")
    replay.check(3)
    assert server.metrics()[FAILURES] == 1 and server.grpc.is_server_ready()
    for number in range(6, base + 2):
        replay.show(number)
    replay.check(base + 1)
    server.await_metric(STUCK, lambda stuck: stuck == 0)


def has_yielding_thread(process):
    def priority(thread):
        try:
            return os.getpriority(os.PRIO_PROCESS, thread)
        except ProcessLookupError:
            return -20
    pid = process.popen.pid
    return any(priority(int(thread)) > priority(pid) for thread in os.listdir(f"/proc/{pid}/task"))


@pytest.mark.parametrize("steps", [[(2, True), (3, False)], [(3, False)]],
                         ids=["after a slow update", "two are waiting"])
def test_an_update_yields_to_requests_unless_the_model_is_behind(shop, steps):
    job = cycling_job(shop)
    with pin_start(shop, job):
        shop.train(*job, *PUBLISHING, "--steps", 3 * EVERY)
    disk = Disk(shop)
    replay = Replay(shop, flags=["--peer-timeout", 1], env=disk.env)
    process = replay.server.process
    replay.show(1)
    replay.server.await_version(1)
    served = 1
    for newest, yields in steps:
        disk.spoil("hang read */shown/*")
        process.signal(signal.SIGSTOP)
        os.waitpid(process.popen.pid, os.WUNTRACED)
        for number in range(served + 1, newest + 1):
            replay.show(number)
        process.signal(signal.SIGCONT)
        process.await_log(f"waiting for .*shown/version-{served + 1:06}")
        assert has_yielding_thread(process) == yields
        if yields:  # an update counts as slow after 1.5 s, so the first notice may come too soon
            process.await_log(rf"shown/version-{served + 1:06}.* \(([2-9]|\d\d+) s\)")
        disk.mend()
        replay.check(newest)
        served = newest


def anonymous_mib(process):
    status = Path(f"/proc/{process.popen.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) / 1024


@pytest.fixture
def quick_shop():
    """Its folder is in memory, where the publications wait for no disk."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        shop = Workshop(Path(folder))
        yield shop
        shop.close()


@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")
@pytest.mark.parametrize("updates", [50, in_soak(1000)])
def test_memory_is_flat_over_many_updates(quick_shop, updates):
    """They make 100,000 embeddings, and as many expire. Kept, those would take 13 MiB."""
    shop = quick_shop
    warm_up = updates // 10
    steps = warm_up + updates
    visits = write_visits(shop, "many", range(110_000))
    job = ["--train", visits, "--model", "fm", "--dim", 32, "--batch-size", 100_000 // updates,
           "--shuffle", "false", "--row-ttl-steps", max(updates * 3 // 100, 2)]
    with pin_start(shop, job):
        run = shop.run(*job, *PUBLISHING, "--publish-steps", 1)
        for step in range(warm_up, steps + 1, warm_up):
            run.await_log(f"published step {step}:")
        run.expect(0)
    replay = Replay(shop, {"id": [f"i{n}" for n in range(100_000, 110_000, 10)]})
    (shop.folder / "shown").mkdir()
    sizes = []
    for first, last in (1, 2), (3, warm_up), (warm_up + 1, steps + 1):
        for number in range(first, last + 1):
            version_path(shop, "shown", number).symlink_to(version_path(shop, "served", number))
        replay.server.await_version(last)
        for _ in range(20):
            replay.server.scores(replay.probe)
        replay.check(last)
        sizes.append(anonymous_mib(replay.server.process))
    assert replay.server.metrics()[DELTAS] >= updates
    # A version is served before its overlay is merged and the heap is trimmed.
    wait_until(lambda: anonymous_mib(replay.server.process) < sizes[1] + 2, lambda: sizes)
