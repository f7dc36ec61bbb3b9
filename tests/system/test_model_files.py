"""Whatever a job or a tool does with a built-in model, it does with a model file."""
import ctypes
import gzip
import json
import math
import random
import re

import numpy as np
import pytest

from disk import Disk
from harness import BUILD, SANITIZED, Cluster
from saved import export_metadata, outcome, read_export, undisturbed

FEATURES = """\
features:
  user: {dim: 8}
  item: {dim: 8}
  history: {type: sequence, separator: ^, length: 4, table: item}
  price: {type: number, transform: standardize}
  price_range: {type: bucket, column: price, buckets: 4, dim: 2}
  pair: {type: cross, columns: [user, item], dim: 2}
"""
LAYERS = """\
layers:
  interest: {type: attention, query: item, keys: history, hidden: [8]}
  top: {type: mlp, input: [user, item, interest, price, price_range, pair], hidden: [16], \
dropout: 0.1}
  click_logit: {type: linear, input: top, units: 1}
  buy_logit: {type: linear, input: top, units: 1}
  log_seconds: {type: linear, input: top, units: 1}
  query: {type: normalize, input: user}
  candidate: {type: normalize, input: item}
heads:
"""
HEADS = {
    "time": "{type: regression, input: log_seconds, label: seconds, transform: log}",
    "click": "{type: binary, input: click_logit, label: clicked}",
    "buy": "{type: binary, input: buy_logit, label: bought, loss_weight: 0.5}",
    "match": "{type: retrieval, query: query, item: candidate, id: item, temperature: 0.2}",
}
COLUMNS = ["user", "item", "history", "price", "clicked", "bought", "seconds"]
RATES = ["--batch-size", 64, "--lr", 0.01, "--sparse-lr", 0.1]
TWO_BY_TWO = ["--pservers", 2, "--trainers", 2]


def model_text(*heads):
    return FEATURES + LAYERS + "".join(f"  {name}: {HEADS[name]}\n" for name in heads or HEADS)


def examples(count, seed):
    """A user meets the items of their own fifth. Only a click has a label `bought`."""
    draw = random.Random(seed)
    for _ in range(count):
        user = draw.randrange(40)
        item = 5 * draw.randrange(12) + user % 5
        price = round(draw.uniform(1, 50), 2)
        clicked = int(draw.random() < (0.85 if price < 25 else 0.15))
        yield {"user": f"u{user}", "item": f"i{item}", "price": price, "clicked": clicked,
               "history": "^".join(f"i{draw.randrange(60)}" for _ in range(draw.randrange(7))),
               "bought": int(draw.random() < (0.85 if price < 14 else 0.15)) if clicked else "",
               "seconds": round(math.exp(price / 20 + draw.gauss(0, 0.2)), 2)}


def table(rows, columns=COLUMNS):
    return "".join(",".join(map(str, line)) + "\n"
                   for line in [columns, *([row[name] for name in columns] for row in rows)])


TEST_ROWS = list(examples(1500, 2))


@pytest.fixture
def job(shop):
    shop.write("model.yaml", model_text())
    shop.write("train.csv", table(examples(4096, 1)))
    shop.write("test.csv", table(TEST_ROWS))
    return ["--model", "model.yaml", "--train", "train.csv", *RATES]


def tool(shop, *words, status=0, says=()):
    return shop.start("sounder", *words).expect(status, *says).output


def predict(shop, model, *flags, data="test.csv"):
    text = tool(shop, "predict", "--from", model, "--input", data, *flags)
    return np.array([line.split("\t") for line in text.splitlines()], float)


def lookup(shop, model, column, *values):
    lines = [line.split("\t") for line in
             tool(shop, "lookup", "--column", column, *values, "--from", model).splitlines()]
    assert [line[0] for line in lines] == list(map(str, values))
    return np.array([line[1:] for line in lines], float)


def column(name):
    return np.array([math.nan if row[name] == "" else row[name] for row in TEST_ROWS])


def assert_learnt(test):
    heads = test["heads"]
    assert heads["click"]["auc"] > 0.7 and heads["buy"]["auc"] > 0.7
    assert heads["time"]["rmse"] < 0.4 and heads["match"]["recall"] > 0.6


def test_any_cluster_gives_the_same_bits_and_figures(shop, job):
    """Only the chief has the file."""
    flags = [*job, "--slices", 4, "--dev", "test.csv", "--test", "test.csv", "--group-by", "user",
             "--validation-steps", 30]
    alone = shop.train(*flags, "--export", "alone")
    assert_learnt(alone["test"])
    cluster = Cluster(shop, *flags, "--export", "together", pservers=3)
    cluster.start("trainer 1", "--model", "absent.yaml")
    cluster.start_rest().expect(0)
    together = shop.summary()
    for key in "model_hash", "test", "dev", "evaluations":
        assert together[key] == alone[key]
    assert alone["dev"] == alone["test"] and len(alone["evaluations"]) == 3
    assert "warning" not in cluster.members["trainer 0"].log
    exports = [read_export(shop.folder / name) for name in ("alone", "together")]
    assert all(np.array_equal(exports[0][name], exports[1][name]) for name in exports[0])


def test_bf16_gives_the_same_bits_on_a_cluster(shop, job):
    flags = [*job, "--slices", 2, "--precision", "bf16", "--test", "test.csv"]
    alone = shop.train(*flags)
    assert_learnt(alone["test"])
    assert shop.train(*flags, *TWO_BY_TWO)["model_hash"] == alone["model_hash"]


@pytest.mark.parametrize("mode", ["async", "half-async", "geo"])
def test_the_other_modes_learn_every_head(shop, job, mode):
    summary = shop.train(*job, *TWO_BY_TWO, "--mode", mode, "--epochs", 3, "--dev", "test.csv",
                         "--test", "test.csv", "--export", "model",
                         *(["--geo-steps", 4] if mode == "geo" else []))
    assert_learnt(summary["test"])
    errors = predict(shop, "model", "--outputs", "time")[:, 0] - np.log1p(column("seconds"))
    assert summary["dev"]["heads"]["time"]["mae"] == pytest.approx(np.abs(errors).mean(), 1e-5)


def auc(scores, labels):
    gaps = scores[labels == 1][:, None] - scores[labels == 0]
    return ((gaps > 0) + (gaps == 0) / 2).mean()


def recall_within_batches(queries, items, ids):
    hits = []
    for first in range(0, len(ids), 1024):
        batch = slice(first, first + 1024)
        _, places, own = np.unique(ids[batch], return_index=True, return_inverse=True)
        scores = queries[batch] @ items[batch][places].T
        hits += list((scores >= scores[np.arange(len(own)), own][:, None]).sum(1) <= 10)
    return np.mean(hits)


def test_the_summary_predict_and_the_library_agree(shop, job):
    process = shop.run(*job, "--test", "test.csv", "--checkpoints", "saved", "--export", "model",
                       "--summary", "summary.json", "--pservers", 2).expect(0)
    tool(shop, "export", "--from", "saved", "--output", "again")
    assert (shop.folder / "again").read_bytes() == (shop.folder / "model").read_bytes()
    shown = tool(shop, "model", "model.yaml", *RATES)
    (shop.folder / "model.yaml").unlink()
    assert tool(shop, "model", "--from", "saved") == tool(shop, "model", "--from", "model") == shown

    test = shop.summary()["test"]
    assert list(test["heads"]) == list(HEADS) and test["auc"] == test["heads"]["click"]["auc"]
    time, click, buy, match = predict(shop, "model").T
    for name, scores, labels in ("click", click, column("clicked")), ("buy", buy, column("bought")):
        scores, labels = scores[~np.isnan(labels)], labels[~np.isnan(labels)]
        assert test["heads"][name] == pytest.approx({
            "examples": len(labels), "auc": auc(scores, labels),
            "logloss": -np.log(np.where(labels == 1, scores, 1 - scores)).mean(),
            "accuracy": ((scores > 0.5) == labels).mean(),
            "calibration": scores.sum() / labels.sum()}, 1e-5)
    errors = time - np.log1p(column("seconds"))
    assert test["heads"]["time"] == pytest.approx(
        {"examples": 1500, "rmse": np.sqrt((errors ** 2).mean()), "mae": abs(errors).mean()}, 1e-5)
    queries, items = np.hsplit(predict(shop, "saved", "--outputs", "query,candidate"), 2)
    assert match == pytest.approx((queries * items).sum(1) / 0.2, abs=1e-5)
    ids = np.array([row["item"] for row in TEST_ROWS])
    assert test["heads"]["match"] == pytest.approx(
        {"examples": 1500, "recall": recall_within_batches(queries, items, ids), "k": 10,
         "batch": 1024, "chance_recall": 10 / 60}, abs=1e-3)

    line = re.search(r"(?m)^test: examples=1500 auc=(\S+) .* time\.rmse=(\S+) .* match\.recall=",
                     process.output)
    assert line.groups() == (f"{test['auc']:.4f}", f"{test['heads']['time']['rmse']:.4f}")
    listed = tool(shop, "checkpoint", "list", "saved")
    assert f" buy.auc={test['heads']['buy']['auc']:.4f}" in listed

    header, _, lines = table(TEST_ROWS, COLUMNS[:4]).partition("\n")
    with shop.write("lines", lines).open() as stream:
        scored = shop.start(BUILD / "examples/serving/score", "model", header, stdin=stream)
    printed = tool(shop, "predict", "--from", "saved", "--input", "test.csv")
    assert scored.expect(0).output == printed


@pytest.mark.skipif(SANITIZED, reason="a sanitizer must be the first library")
def test_the_library_gives_the_first_head_or_those_named(shop, job):
    shop.train(*job, "--steps", 5, "--export", "model")
    expected = predict(shop, "model")[:300]
    library = ctypes.CDLL(str(BUILD / "lib/libsounder-score.so"))
    library.sounder_scorer_open.restype = ctypes.c_void_p
    library.sounder_score.restype = library.sounder_score_heads.restype = ctypes.c_bool
    scorer = ctypes.c_void_p(library.sounder_scorer_open(bytes(shop.folder / "model"), None))
    header, *lines = table(TEST_ROWS[:300]).encode().splitlines()
    request = scorer, header, (ctypes.c_char_p * 300)(*lines), ctypes.c_size_t(300)
    values, error = (ctypes.c_double * 600)(), ctypes.create_string_buffer(1028)

    def score_heads(*names):
        return library.sounder_score_heads(*request, (ctypes.c_char_p * 2)(*names),
                                           ctypes.c_size_t(2), values, error)
    assert library.sounder_score(*request, values, None)
    assert values[:300] == pytest.approx(expected[:, 0], 1e-8)
    assert score_heads(b"match", b"click")
    assert values[:] == pytest.approx(expected[:, [3, 1]].ravel(), 1e-8)
    assert not score_heads(b"click", b"like") and b'no head "like"' in error.raw
    library.sounder_scorer_close(scorer)


def test_outputs_need_only_their_own_columns(shop, job):
    shop.train(*job, "--steps", 20, "--export", "model")
    shop.write("users.csv", table(TEST_ROWS, ["user"]))
    both = predict(shop, "model", "--outputs", "user,query", data="users.csv")
    users, queries = np.hsplit(both, 2)
    assert np.array_equal(queries, predict(shop, "model", "--outputs", "click,query")[:, 1:])
    assert queries == pytest.approx(users / np.linalg.norm(users, axis=1)[:, None], abs=1e-6)
    shop.write("bad.csv", "price\n3\ndear\n")
    assert re.fullmatch(r"-\S+\t\S+\t\S+\nnan\tnan\tnan\n", tool(
        shop, "predict", "--from", "model", "--input", "bad.csv", "--outputs", "price,price_range",
        "--max-bad-lines", 1))
    for outputs, message in [("interest", 'no column "item" for the feature item'),
                             ("history", "history is a sequence"),
                             ("querry", "did you mean query?")]:
        tool(shop, "predict", "--from", "model", "--input", "users.csv", "--outputs", outputs,
             status=2, says=[message])


def test_lookup_gives_the_embeddings_that_the_model_uses(shop, job):
    shop.train(*job, "--steps", 20, "--checkpoints", "saved", "--export", "model")
    rows = [*TEST_ROWS[:20], {"user": "stranger", "item": "", "price": -3}]
    shop.write("some.csv", table(rows, ["user", "item", "price"]))
    for feature, name, spelling in [("user", "user", "{user}"), ("item", "history", "{item}"),
                                    ("price_range", "price_range", "{price}"),
                                    ("pair", "pair", "{user},{item}")]:
        used = predict(shop, "model", "--outputs", feature, data="some.csv")
        values = [spelling.format(**row) for row in rows]
        assert np.array_equal(lookup(shop, "model", name, *values), used)
    assert np.array_equal(lookup(shop, "saved", "pair", *values), used)
    for words, message in [(["usr", "u1"], "did you mean user?"), (["price", 3], "no embeddings"),
                           (["pair", "u1"], "takes 2 values"), (["user"], "the values")]:
        tool(shop, "lookup", "--from", "model", "--column", *words, status=2, says=[message])


@pytest.mark.parametrize("model, stored", [("deepfm", "embedding"), ("lr", "first_order")])
def test_lookup_reads_a_built_in_model(shop, model, stored):
    shop.write("t.csv", "label,city,price\n" + "1,Lyon,3\n0,260,4\n1,,5\n0,,5\n" * 4)
    shop.train("--model", model, "--train", "t.csv", "--dense", "price", "--export", "model")
    found = lookup(shop, "model", "City", "Lyon", "260.0", "NA").astype("f")
    rows = read_export(shop.folder / "model")[f"{stored}.rows"]
    assert sorted(found.tolist()) == sorted(rows.tolist()) and len(np.unique(found, axis=0)) == 3
    tool(shop, "lookup", "--from", "model", "--column", "price", 3, status=2,
         says=["no embeddings"])


@pytest.mark.parametrize("model, form, lines, stored, values", [
    ("fm", "libsvm", "1 3:1 007:0.5\n0 3:1 9:2\n", ["embedding"], {"features": [3, "07", 9]}),
    ("fm", "libffm", "1 1:3:1 2:7:1\n0 2:3:2\n", ["embedding"], {1: [3], 2: [3, 7]}),
    ("fm", "vw", "1 |a 2.0 NA \u00e9 |b 2:3\n-1 |a 2 | z\n", ["embedding"],
     {"a": ["2.0", 2, "NA", "\u00e9"], "b": [2], "(default)": ["z"]}),
    ("fm", "ctr", "3 7\t3:1\t1\n4\t9:1\t0\n", ["embedding"], {"deep": [3, 4, 7], "wide": [3, 9]}),
    ("ctr", "ctr", "3 7\t3:1\t1\n4\t9:1\t0\n", ["deep_embedding", "wide_embedding"],
     {"deep": [3, 4, 7], "wide": [3, 9]})], ids=range(5))
def test_lookup_finds_each_stored_id_of_any_format(shop, model, form, lines, stored, values):
    shop.write("data", lines)
    shop.train("--model", model, "--format", form, "--train", "data", "--epochs", 3,
               "--export", "model")
    found = [row for name, ids in values.items()
             for row in lookup(shop, "model", name, *ids).astype("f").tolist()]
    export = read_export(shop.folder / "model")
    rows = [row for name in stored for row in export[f"{name}.rows"].tolist()]
    assert sorted(found) == sorted(rows)


def test_even_the_plainest_file_is_saved_in_format_2(shop, job):
    shop.write("model.yaml", model_text("click"))
    shop.train(*job, "--steps", 1, "--checkpoints", "saved", "--export", "model")
    assert export_metadata(shop.folder / "model")["sounder_export"] == "2"
    manifest, = shop.folder.glob("saved/*/manifest.json")
    assert json.loads(manifest.read_text())["format"] == 2


def test_a_killed_job_recovers_to_the_same_bits(shop, job):
    """The victim cannot write a second checkpoint, so the job cannot end before the kill. A
    sanitizer allows no such disk, but makes the job slow enough."""
    flags = [*job, "--slices", 2, "--epochs", 4, "--dev", "test.csv"]
    expected = undisturbed(shop, *flags)
    cluster = Cluster(shop, *flags, "--checkpoints", "saved", "--save-steps", 10)
    fault = "hang write *partial-*/shard-1 0 saved/checkpoint-000001"
    cluster.start("pserver 1", env=None if SANITIZED else Disk(shop, fault=fault).env)
    cluster.start_rest().members["trainer 0"].await_log("saved step")
    cluster.members["pserver 1"].kill()
    cluster.start("pserver 1")
    cluster.expect(0)
    assert outcome(shop) == expected and shop.summary()["recoveries"] == 1
    assert all(list(each["heads"]) == list(HEADS) for each in shop.summary()["evaluations"])


def test_a_job_resumes_only_with_a_file_that_says_the_same(shop, job):
    expected = shop.train(*job, "--steps", 20)["model_hash"]
    shop.train(*job, "--steps", 10, "--checkpoints", "saved")
    again = [*job, "--steps", 20, "--checkpoints", "saved", "--model", "other.yaml"]
    shop.write("other.yaml", model_text().replace("dropout: 0.1", "dropout: 0.2"))
    shop.run(*again).expect(2, "is of another job", "other.yaml says something else")
    shop.write("other.yaml", "# A remark.\n" + model_text().replace(" {dim: 8}", "\n    dim: 8"))
    assert shop.train(*again)["model_hash"] == expected


@pytest.mark.parametrize("change, name", [("optimizer: momentum", "momentum"),
                                          ("frozen: true", "frozen")])
def test_a_saved_table_keeps_its_optimizer(shop, job, change, name):
    """Momentum has as much state as Adagrad, so the saved blocks would fit."""
    shop.train(*job, "--steps", 1, "--checkpoints", "saved")
    shop.write("model.yaml", model_text() + f"tables: {{user: {{{change}}}}}\n")
    shop.run(*job, "--checkpoints", "saved").expect(2, "says something else")
    shop.run(*job, "--continue-from", "saved").expect(2, "0.01, adagrad)", f"0.01, {name})")


def test_the_next_day_takes_a_file_with_the_same_parameters(shop, job):
    shop.train(*job, "--checkpoints", "monday")
    tuesday = [*job, "--continue-from", "monday", "--steps", 5, "--test", "test.csv"]
    changed = model_text().replace("dropout: 0.1", "dropout: 0").replace("weight: 0.5", "weight: 2")
    shop.write("model.yaml", changed + "tables: {user: {lr: 0}}\n")
    summary = shop.train(*tuesday, *TWO_BY_TWO, "--export", "tuesday")
    assert_learnt(summary["test"])
    assert summary["lifetime_steps"] == 69
    assert "loss_weight: 2" in export_metadata(shop.folder / "tuesday")["columns"]
    for name, stays in ("user", True), ("item", False):
        before, after = (lookup(shop, day, name, name[0] + "1") for day in ("monday", "tuesday"))
        assert np.array_equal(before, after) == stays

    for text, message in [
            (changed.replace("[16]", "[12]"), "top.0.weight [16, 29], where this model has"),
            (changed.replace("length: 4", "length: 5"), "differ in history"),
            (changed + "tables: {item: {frozen: true}}\n", "item (dim 8, scale 0.01, frozen)")]:
        shop.write("model.yaml", text)
        shop.run(*tuesday).expect(2, "cannot continue monday", message, "--init-params")


@pytest.mark.parametrize("source", ["saved", "model"])
def test_init_params_takes_what_still_fits(shop, job, source):
    shop.train(*job, "--steps", 20, "--checkpoints", "saved", "--export", "model")
    shop.write("model.yaml", model_text("click").replace("[16]", "[12]").replace(
        "item], dim: 2", "item], dim: 3").replace("length: 4", "length: 5"))
    shop.run(*job, "--train", "test.csv", "--steps", 0, "--init-params", source, "--export", "new"
             ).expect(0, "in another shape", "pair.rows", "top.0.weight", "match.frequency")
    old, new = (read_export(shop.folder / name) for name in ("model", "new"))
    kept = [name for name in new if name.startswith(("user.", "item.", "interest."))]
    assert len(kept) > 4 and all(np.array_equal(old[name], new[name]) for name in kept)
    assert len(new["pair.ids"]) == 0
    assert np.array_equal(*(predict(shop, name, "--outputs", "price,price_range")
                            for name in ("model", "new")))


VECTORS = np.random.default_rng(1).integers(-64, 64, (60, 8)) / 64


def vector_lines(between, within, form="{}"):
    return "".join(f"i{item}{between}{form.format(within.join(map(str, vector)))}\r\n"
                   for item, vector in enumerate(VECTORS))


@pytest.mark.parametrize("text", [
    vector_lines(",", ","), "id,0,1,2,3,4,5,6,7\n" + vector_lines(",", ","),
    "\ufeffsku,vector\n" + vector_lines(",", ", ", '"[{}]"'), vector_lines("\t", ","),
    vector_lines(",", "|"), "sku;a;b;c;d;e;f;g;h\n" + vector_lines(";", ";").replace(".", ","),
    gzip.compress(vector_lines(",", " ").encode())], ids=range(7))
def test_a_table_starts_from_a_file(shop, job, text):
    shop.write("models/items.csv", text)
    shop.write("models/m.yaml", model_text() + "tables: {item: {from: items.csv}}\n")
    shop.start("trainer", *job, "--model", "models/m.yaml", "--steps", 0, "--export", "model"
               ).expect(0, "starts with 60 embeddings")
    assert np.array_equal(lookup(shop, "model", "item", *(f"i{n}" for n in range(60))), VECTORS)


@pytest.mark.parametrize("mode", ["sync", "geo"])
def test_a_frozen_table_keeps_its_vectors_and_is_loaded_once(shop, job, mode):
    """The file takes several loads, and the export several pieces."""
    filler = "".join(f"x{n},1,2,3,4,5,6,7,{n}\n" for n in range(60000))
    shop.write("items.csv", filler + vector_lines(",", ","))
    shop.write("model.yaml", model_text() + "tables: {item: {from: items.csv, frozen: true}}\n")
    flags = [*job, *TWO_BY_TWO, "--mode", mode, "--checkpoints", "saved", "--export", "model"]
    shop.train(*flags, "--steps", 5)
    (shop.folder / "items.csv").unlink()
    assert shop.train(*flags, "--steps", 10)["steps"] == 10
    assert np.array_equal(lookup(shop, "model", "item", *(f"i{n}" for n in range(60))), VECTORS)
    assert sorted(read_export(shop.folder / "model")["item.rows"][:, 7])[-1] == 59999


@pytest.mark.parametrize("name, text, message", [
    ("v.csv", "a,1,2\n\nb,1\n", "v.csv: line 3: it has 1 value after the id"),
    ("v.csv", "a,1,2\nb,1,much\n", 'v.csv: line 2: "much"'),
    ("v.csv", "a,1,\n", "v.csv: line 1: value 2 is missing"),
    ("v.csv", "a,1,2\nb,1,2\na,3,4\n", "listed twice"), ("v.csv", "id,vector\n", "no vectors"),
    ("absent.csv", None, "absent.csv"), ("v.parquet", "PAR1", "v.parquet: ")])
def test_a_bad_file_of_vectors_is_refused(shop, job, name, text, message):
    if text:
        shop.write(name, text)
    shop.write("model.yaml", model_text() + f"tables: {{price_range: {{from: {name}}}}}\n")
    shop.start("trainer", *job).expect(2, "the table price_range", message)


def test_no_output_overwrites_a_file_of_vectors(shop, job):
    vectors = shop.write("models/items.csv", "i1,1,2\n")
    shop.write("models/m.yaml", model_text() + "tables: {price_range: {from: items.csv}}\n")
    shop.run(*job, "--model", "models/m.yaml", "--export", vectors).expect(2, "would overwrite")
    assert vectors.read_text() == "i1,1,2\n"


@pytest.mark.parametrize("heads, flags, head, key, best", [
    (["time"], [], "time", "rmse", min), (["match"], [], "match", "recall", max),
    ([], ["--metric-head", "buy"], "buy", "auc", max)])
def test_any_head_can_stop_a_job_early(shop, job, heads, flags, head, key, best):
    shop.write("model.yaml", model_text(*heads))
    summary = shop.train(*job, *flags, "--dev", "test.csv", "--test", "test.csv", "--epochs", 100,
                         "--validation-steps", 16, "--early-stop", 2, "--export", "model")
    figures = [each["heads"][head][key] for each in summary["evaluations"]]
    assert summary["stopped_early"] and figures.index(best(figures)) == len(figures) - 3 > 0
    assert summary["test"]["heads"][head][key] == best(figures)
    assert (summary["test"]["auc"] is None) == bool(heads)
    assert export_metadata(shop.folder / "model")["steps"] == str(summary["steps"])
    assert "useless" not in shop.processes[-1].log


def test_the_progressive_window_follows_the_main_head(shop, job):
    shop.write("model.yaml", model_text("time", "buy"))
    latest = shop.train(*job, "--progressive-window", 500)["progressive"]
    assert latest["examples"] == 500 and latest["auc"] > 0.7
    assert "useless" not in shop.processes[-1].log
    shop.write("model.yaml", model_text("time"))
    assert 0.1 < shop.train(*job, "--progressive-window", 500)["progressive"]["rmse"] < 0.4


def test_each_useless_head_is_named(shop, job):
    others = list(examples(1500, 3))
    shop.write("odd.csv", table({**row, "user": other["user"], "seconds": other["seconds"]}
                                for row, other in zip(TEST_ROWS, others)))
    log = shop.run(*job, "--test", "odd.csv").expect(0, "no better than the mean's").log
    assert re.findall(r"the head (\w+) looks useless", log) == ["time", "match"]


def test_heavy_examples_do_not_make_a_model_look_useless(shop, job):
    shop.write("model.yaml", model_text("click"))
    assert shop.train(*job, "--weight", "price", "--test", "test.csv")["test"]["auc"] > 0.7
    assert "useless" not in shop.processes[-1].log


def test_reports_grids_and_comparisons_have_every_head(shop, job):
    flags = [*job, "--dev", "test.csv", "--test", "test.csv", "--report", "page.html"]
    ranks = tool(shop, "grid", *flags, "--grid-lr", "0,0.01", "--metric", "mae").splitlines()
    assert "dev time.mae" in ranks[0] and ranks[1].split()[3] == "0.01"
    page = (shop.folder / "page.html").read_text()
    assert re.findall("<h2>Head (.*)</h2>", page) == list(HEADS)
    assert page.count("<figcaption>ROC") == 2 and "<figcaption>RMSE on the dev set" in page
    figures = json.loads(next(shop.folder.glob("*/*lr0.01/curves.json")).read_text())
    curves, recall = figures["curves"]["heads"]["match"], figures["dev"]["heads"]["match"]["recall"]
    assert dict(curves.pop("recall"))[10] == pytest.approx(recall)
    assert curves == {"dev_recall": [[64, recall]]}
    shop.write("model.yaml", model_text("time", "match"))
    tool(shop, "grid", *flags, "--grid-lr", "0,0.01", "--metric", "mae", status=2,
         says=["another model file"])

    compare = ["compare", *job, "--test", "test.csv", "--mode", "async", "--cluster-auc-delta"]
    assert "RMSE of time" in tool(shop, *compare, 1, "--save-baseline", "baseline.json")
    assert "against baseline: the test recall of match" in tool(
        shop, *compare, 0, "--baseline", "baseline.json", status=1)


@pytest.mark.parametrize("heads, flags, message", [
    ([], ["--negative-sample-rate", 0.5], "whose only head is binary"),
    (["click", "match"], ["--upstream-sample-rate", 0.5], "whose only head is binary"),
    (["time"], ["--test", "test.csv", "--min-auc", 0.6], "--min-auc needs a binary head"),
    (["time"], ["--dev", "test.csv", "--metric", "auc"], "needs a binary head"),
    (["match"], ["--progressive-window", 100], "cannot follow the retrieval head"),
    ([], ["--dev", "test.csv", "--metric-head", "clik"], "did you mean click?"),
    ([], ["--dev", "test.csv", "--metric-head", "buy", "--metric", "rmse"],
     "needs a regression head"),
    ([], ["--continue-from", ".", "--change-columns"], "--init-params"),
    ([], ["--dev", "test.csv", "--model", "lr", "--metric", "rmse"], "needs a model file"),
    ([], ["--export", "absent/model"], "--export"), ([], ["--export", "."], "--export"),
    ([], ["--export", "model.yaml"], "would overwrite model.yaml"),
    ([], ["--model", "wrong.yaml"], "did you mean interest?")])
def test_a_mistake_is_reported_once_and_starts_no_daemon(shop, job, heads, flags, message):
    shop.write("model.yaml", model_text(*heads))
    shop.write("wrong.yaml", model_text().replace("item, interest", "item, intrest"))
    line, = shop.run(*job, *TWO_BY_TWO, *flags).expect(2, message).log.splitlines()
    assert "trainer" not in line


def test_a_single_binary_head_samples_negatives_and_passes_gates(shop, job):
    shop.write("model.yaml", model_text("click"))
    flags = [*job, "--negative-sample-rate", 0.25, "--test", "test.csv", "--export", "model"]
    shop.run(*flags, "--min-auc", 0.99).expect(2, "rejected")
    assert not (shop.folder / "model").exists()
    summary = shop.train(*flags, "--min-auc", 0.7)
    assert summary["examples"] < 3000 and 0.85 < summary["test"]["calibration"] < 1.15
    assert predict(shop, "model").sum() / column("clicked").sum() == pytest.approx(
        summary["test"]["calibration"], 1e-6)


def test_what_has_no_effect_draws_a_warning(shop, job):
    shop.write("model.yaml", model_text("match"))
    shop.write("job.env", "EXPORT=yes\nOUTPUTS=logs\nCOLUMN=3\nMETRIC_HEAD=x\n")
    shop.run(*job, "--steps", 1, "--config", "job.env", "--hidden", 4, "--label", "clicked").expect(
        0, "own columns and layers: --label, --hidden", "are not trained: history, price,",
        "match retrieves item", "the option's key is SOUNDER_EXPORT")


def test_a_head_that_sees_its_own_label_draws_a_warning(shop, job):
    """It is no leak for the head buy to see the click."""
    text = model_text().replace("layers:", "  was_clicked: {column: Clicked}\nlayers:")
    shop.write("model.yaml", text.replace("buy_logit: {type: linear, input: top",
                                          "buy_logit: {type: linear, input: [top, was_clicked]"))
    assert "warning" not in shop.start("sounder", "model", "model.yaml").expect(0).log
    shop.write("model.yaml", text.replace("pair], hidden", "pair, was_clicked], hidden"))
    for words in ["model", "model.yaml"], ["run", *job, "--steps", 1]:
        log = shop.start("sounder", *words).expect(0, "the feature was_clicked").log
        assert re.findall(r"the head (\w+) sees its own label", log) == ["click"]


def test_inspect_shows_what_the_file_reads(shop, job):
    shown = tool(shop, "inspect", "test.csv", "--model", "model.yaml")
    missing = 100 * np.isnan(column("bought")).mean()
    assert re.search(rf"(?m)^buy +label +bought +{missing:.1f}%", shown)
    assert re.search(r"(?m)^history +sequence +history +item .* 60 +mean length", shown)
