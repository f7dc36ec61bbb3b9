"""sounder evaluate, against training's own figures and NumPy's."""
import csv
import json
import subprocess

import numpy as np
import pytest

from harness import SANITIZED, Workshop
from page import MARKUP, Page

FEATURES = ["--label", "y", "--dense", "price", "--multi", "seen", "--multi-separator", "^",
            "--ignore", "id,region,w,views,clicks,stay,kinds"]
QUICK = ["--batch-size", 50, "--lr", 0.03, "--dim", 4]
MODEL_FILE = """
features:
  user: {}
  item: {}
  pair: {type: cross, columns: [user, item]}
  price: {type: number}
  band: {type: bucket, column: price, buckets: 4}
  seen: {type: sequence, separator: ^, length: 3, table: item}
  kinds: {type: sequence, separator: ^, length: 3}
layers:
  history: {type: concat, input: [seen, kinds]}
  query: {type: concat, input: [item, user]}
  interest: {type: attention, query: query, keys: history, hidden: [4]}
  top: {type: mlp, input: [user, item, pair, price, band, interest], hidden: [8]}
  logit: {type: linear, input: top, units: 1}
  seconds: {type: linear, input: top, units: 1}
heads:
  match: {type: retrieval, query: user, item: item, id: item}
  stay: {type: regression, input: seconds, label: stay}
  click: {type: binary, input: logit, label: y}
"""


def make_rows(count, seed):
    random = np.random.default_rng(seed)
    rows = []
    for i in range(count):
        user, item, price = random.integers(8), random.integers(30), round(random.random(), 2)
        chance = 1 / (1 + np.exp(3 - user / 2 - (user + item) % 2 - price))
        seen = random.integers(30, size=random.integers(4))
        rows.append({"id": i, "y": int(random.random() < chance), "user": f"u{user}",
                     "item": f"i{item}", "price": price, "region": random.choice(["n", "s", ""]),
                     "seen": "^".join(f"i{each}" for each in seen),
                     "kinds": "^".join(f"k{each % 3}" for each in seen),
                     "w": random.integers(1, 9) / 2, "views": 4,
                     "clicks": random.binomial(4, chance),
                     "stay": user + price if i % 3 else ""})
    return rows


ROWS = make_rows(1500, 2)


def write_rows(shop, name, rows):
    with (shop.folder / name).open("w", newline="", errors="surrogateescape") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return shop.folder / name


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """train.csv and test.csv, and the exports `full`, `blind` (to the user) and `file`."""
    shop = Workshop(tmp_path_factory.mktemp("saved"))
    write_rows(shop, "train.csv", make_rows(2000, 1))
    write_rows(shop, "test.csv", ROWS)
    shop.write("model.yaml", MODEL_FILE)
    for name, flags in {
            "full": [*FEATURES[:-1], "id,region,views,clicks,stay,kinds", "--weight", "w"],
            "blind": [*FEATURES[:-1], FEATURES[-1] + ",user"],
            "file": ["--model", "model.yaml"]}.items():
        shop.train("--train", "train.csv", *QUICK, *flags, "--export", name)
    return shop.folder


def evaluate(shop, model, test, *flags, **popen):
    shop.start("sounder", "evaluate", "--from", model, "--test", test, "--summary", "summary.json",
               *flags, **popen).expect(0)
    return shop.summary()


def predict(shop, model, test):
    process = shop.start("sounder", "predict", "--from", model, "--input", test).expect(0)
    return np.array(process.output.split(), float)


def column(name, rows=ROWS):
    return np.array([row[name] for row in rows])


def wins(labels, scores):
    """[positives, negatives]: whether the positive is scored higher."""
    return (np.sign(scores[labels == 1, None] - scores[labels == 0]) + 1) / 2


def auc(labels, scores, weights):
    return np.average(wins(labels, scores),
                      weights=np.outer(weights[labels == 1], weights[labels == 0]))


def losses(labels, scores):
    return -np.log(np.where(labels, scores, 1 - scores))


@pytest.mark.parametrize("flags", [
    ["--label", "y", "--weight", "w", "--ignore", "id,region", "--group-by", "region",
     "--negative-sample-rate", 0.5],
    ["--label", "clicks", "--trials", "views", "--model", "deepfm", "--group-by", "user"],
    ["--label", "price", "--label-threshold", 0.5, "--missing", "u1"],
    ["--model", "model.yaml", "--group-by", "user"],
])
def test_every_kind_of_saved_model_gives_the_figures_of_training(shop, saved, flags):
    shop.write("model.yaml", MODEL_FILE)
    run = shop.run("--train", saved / "train.csv", "--test", saved / "test.csv", *QUICK, *flags,
                   "--export", "export", "--checkpoints", "checkpoints", "--publish", "published",
                   "--summary", "trained.json").expect(0)
    trained = json.loads((shop.folder / "trained.json").read_text())["test"]
    for model in ["export", "checkpoints", "published"]:
        assert evaluate(shop, model, saved / "test.csv") == {"test": trained}
        assert shop.processes[-1].output in run.output
    assert evaluate(shop, "export", saved / "test.csv", "--by", "views", "--importance")[
        "segments"]["4"] == {key: trained[key] for key in trained if key != "bad_lines"}


@pytest.mark.parametrize("by", ["region", "user"])
def test_segments_have_the_figures_of_their_examples(shop, saved, by):
    scores = predict(shop, saved / "full", saved / "test.csv")
    with_bad = [dict(ROWS[0], y="maybe"), *ROWS[:1100], dict(ROWS[1], price="x"), *ROWS[1100:]]
    segments = evaluate(shop, saved / "full", write_rows(shop, "bad.csv", with_bad), "--by", by,
                        "--max-bad-lines", 2)["segments"]
    assert set(segments) == set(column(by))
    sizes = [figures["examples"] for figures in segments.values()]
    assert sizes == sorted(sizes, reverse=True)
    for value, figures in segments.items():
        own = column(by) == value
        y, p, w = column("y")[own], scores[own], column("w")[own]
        assert figures == pytest.approx({
            "examples": own.sum(), "auc": auc(y, p, w), "calibration": p @ w / (y @ w),
            "logloss": np.average(losses(y, p), weights=w),
            "accuracy": np.average((p > 0.5) == y, weights=w)}, abs=1e-6)


def test_values_past_the_limit_share_a_segment(shop, saved):
    rows = [dict(ROWS[0], id="(other)"), *ROWS[1:]]
    segments = evaluate(shop, saved / "full", write_rows(shop, "ids.csv", rows), "--by", "id")[
        "segments"]
    assert len(segments) == 1001 and segments["999"]["auc"] is None
    assert (segments["(other)"]["examples"], segments["(other)*"]["examples"]) == (1, 500)
    assert "the limit is 1000 values" in shop.processes[-1].log


def test_a_column_that_the_model_never_saw_may_hold_any_bytes(shop, saved):
    rows = [dict(row, note=["caf\udce9", "caf\udce8", "\\0"][row["id"] % 3]) for row in ROWS[:30]]
    summary = evaluate(shop, saved / "full", write_rows(shop, "notes.csv", rows), "--by", "note")
    assert list(summary["segments"]) == ["caf\\xE9", "caf\\xE8", "\\0"]


def mix(bits):
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb % 2**64
    return bits ^ bits >> 31


def donors(seed, count):
    """The permutation that --importance makes of that seed."""
    start, order = mix(~seed % 2**64), []
    for i in range(count):
        other = (mix((start + (i + 1) * 0x9e3779b97f4a7c15) % 2**64) >> 32) * (i + 1) >> 32
        order.append(i)
        order[i], order[other] = order[other], i
    return order


@pytest.mark.parametrize("model, moves", [
    ("full", [["user"], ["item"], ["price"], ["seen"]]),
    ("file", [["user"], ["item"], ["price"], ["seen", "kinds"]])])
def test_importance_is_the_loss_on_a_file_with_that_column_shuffled(shop, saved, model, moves):
    rows = sorted(ROWS, key=lambda row: row["user"])
    flags = [saved / model, write_rows(shop, "sorted.csv", rows), "--importance", "--seed", 7]
    summary = evaluate(shop, *flags, "--threads", 3)
    assert summary == evaluate(shop, *flags, "--threads", 1)
    importance = summary["importance"]
    assert set(importance) == set(sum(moves, [])) and summary["importance_examples"] == len(rows)
    assert next(iter(importance)) == "user" and importance["user"] > 0.1
    for names in moves:
        mixed = [{**row, **{name: rows[donor][name] for name in names}}
                 for row, donor in zip(rows, donors(7, len(rows)))]
        after = evaluate(shop, saved / model, write_rows(shop, "mixed.csv", mixed))["test"]
        assert {importance[name] for name in names} == {summary["test"]["auc"] - after["auc"]}
        for head, key, sign in [("stay", "rmse", -1), ("match", "recall", 1)] * (model == "file"):
            assert summary["head_importance"][head][names[0]] == sign * (
                summary["test"]["heads"][head][key] - after["heads"][head][key])


def test_a_pipe_gives_what_a_file_does(shop, saved):
    flags = ["--by", "region", "--importance"]
    with subprocess.Popen(["cat", saved / "test.csv"], stdout=subprocess.PIPE) as cat:
        piped = evaluate(shop, saved / "file", "-", *flags, stdin=cat.stdout)
    assert piped == evaluate(shop, saved / "file", saved / "test.csv", *flags)


def test_the_difference_has_delongs_interval_on_the_lines_that_both_read(shop, saved):
    y = column("y")
    scores = [predict(shop, saved / name, saved / "test.csv") for name in ["blind", "full"]]
    with_bad = [*ROWS[:5], dict(ROWS[0], w=-1), *ROWS[5:]]
    summary = evaluate(shop, saved / "blind", write_rows(shop, "bad.csv", with_bad), "--against",
                       saved / "full", "--max-bad-lines", 1)
    against = summary["against"]
    assert (summary["test"]["examples"], against["examples"]) == (len(ROWS) + 1, len(ROWS))
    assert against["test"] == {**evaluate(shop, saved / "full", saved / "test.csv")["test"],
                               "bad_lines": 1}
    gaps = wins(y, scores[0]) - wins(y, scores[1])
    loss_gaps = losses(y, scores[0]) - losses(y, scores[1])
    for key, value, parts in [("auc", gaps.mean(), [gaps.mean(0), gaps.mean(1)]),
                              ("logloss", loss_gaps.mean(), [loss_gaps])]:
        margin = 1.959964 * sum(part.var(ddof=1) / len(part) for part in parts) ** 0.5
        assert against[f"{key}_difference"] == pytest.approx(
            {"value": value, "low": value - margin, "high": value + margin}, abs=1e-6)


def test_the_gates_refuse_a_model_and_still_write_its_summary(shop, saved):
    def judge(model, *flags):
        return shop.start("sounder", "evaluate", "--from", saved / model, "--test",
                          saved / "test.csv", "--summary", "summary.json", *flags)

    judge("blind", "--against", saved / "file", "--max-auc-drop", 0.01).expect(2, "is rejected")
    drop = -shop.summary()["against"]["auc_difference"]["value"]
    judge("blind", "--against", saved / "file", "--max-auc-drop", drop + 1e-9).expect(0)
    judge("file", "--against", saved / "file", "--max-auc-drop", 0, "--min-auc", 0.6).expect(0)
    assert shop.summary()["against"]["auc_difference"] == {"value": 0, "low": 0, "high": 0}
    judge("full", "--min-auc", 0.99).expect(2, "--min-auc is 0.99")
    judge("full", "--max-calibration", 0.1).expect(2, "--max-calibration is 0.1")


@pytest.mark.parametrize("flags, message", [
    ([], "--test is needed"),
    (["--test", "test.csv", "--by", "regoin"], "--by"),
    (["--test", "test.csv", "--by", "user,item"], "--by takes one column"),
    (["--test", "test.csv", "--max-auc-drop", 0], "needs --against"),
    (["--test", "test.csv", "--against", "absent"], "--against: absent"),
    (["--test", "-", "--against", "full"], "can be read only once"),
    (["--test", "test.csv", "--summary", "test.csv"], "would overwrite"),
    (["--test", "test.csv", "--report", "full"], "would overwrite"),
    (["--test", "empty.csv", "--importance", "--by", "user"], "holds no examples"),
    (["--test", "unlabelled.csv"], "it has no column y"),
])
def test_a_mistake_is_named(shop, saved, flags, message):
    for name in ["full", "test.csv"]:
        shop.write(name, (saved / name).read_bytes())
    shop.write("empty.csv", ",".join(ROWS[0]) + "\n")
    shop.write("unlabelled.csv", "user,item,price,seen\nu1,i1,1,i2\n")
    shop.start("sounder", "evaluate", "--from", "full", *flags, stdin=subprocess.PIPE).expect(
        2, message)


def test_models_of_different_labels_are_not_compared(shop, saved):
    shop.train("--train", saved / "train.csv", "--label", "y", "--positive", 0, "--export", "not")
    shop.start("sounder", "evaluate", "--from", saved / "full", "--against", "not", "--test",
               saved / "test.csv").expect(2, "the models predict different things")


def test_names_and_values_stay_text(shop):
    values = [MARKUP, "</td></table><img src=x>", "a\tb\\n\nc", "\x1b[2J", "é\u202e"]
    name = MARKUP[:-2]
    rows = [{"y": i % 5 % 2, name: values[i % len(values)]} for i in range(120)]
    write_rows(shop, "odd.csv", rows)
    shop.train("--train", "odd.csv", "--export", MARKUP)
    summary = evaluate(shop, MARKUP, "odd.csv", "--by", name, "--importance", "--against", MARKUP,
                       "--report", "page")
    assert list(summary["segments"]) == values
    assert "\x1b" not in shop.processes[-1].output
    page = Page(shop.folder / "page")
    _, _, segments, importance, _ = page.tables
    assert [row[0] for row in segments[:3]] == [name, *values[:2]] and importance[1][0] == name
    assert not {"script", "b", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes


def test_regression_and_retrieval_heads_have_curves(shop, saved):
    summary = evaluate(shop, saved / "file", saved / "test.csv", "--curves", "curves")
    heads = json.loads((shop.folder / "curves").read_text())["curves"]["heads"]
    assert dict(heads["match"]["recall"])[10] == pytest.approx(
        summary["test"]["heads"]["match"]["recall"])
    scores = shop.start("sounder", "predict", "--from", saved / "file", "--input",
                        saved / "test.csv", "--outputs", "stay").expect(0).output.split()
    misses = np.array([abs(float(score) - row["stay"])
                       for score, row in zip(scores, ROWS) if row["stay"] != ""])
    bounds, shares = zip(*heads["stay"]["errors"])
    assert len(bounds) > 50 and shares[-1] >= 0.99
    for bound, share in zip(bounds, shares):  # predict rounds what it prints
        assert sum(misses <= bound - 1e-5) <= round(share * len(misses)) <= sum(
            misses <= bound + 1e-5)


def test_the_report_has_each_heads_segments_and_importance(shop, saved):
    summary = evaluate(shop, saved / "file", saved / "test.csv", "--by", "user", "--importance",
                       "--report", "page")
    page = Page(shop.folder / "page")
    assert page.tags.count("figure") == 4
    for h, (head, key) in enumerate([("match", "recall"), ("stay", "rmse"), ("click", "auc")]):
        segments, importance = page.tables[2 + 3 * h:4 + 3 * h]
        assert {row[0]: row[2] for row in segments[1:]} == {
            value: f"{figures['heads'][head][key]:.4f}"
            for value, figures in summary["segments"].items()}
        assert [row[:2] for row in importance[1:]] == [
            [name, f"{loss:.5f}"] for name, loss in summary["head_importance"][head].items()]


@pytest.mark.parametrize("line, flags, strongest", [
    ("{y} {u}:1 {i}:0.5", ["--format", "libsvm"], None),
    ("{y} |user u{u} |item i{i}:0.5 more", ["--format", "vw"], "user"),
    ("click:{y} user:{u} item:{i} item:7", ["--format", "slot"], "user"),
    ("{u}\t7:0.5\t{y}", ["--model", "ctr", "--lr", 0.003, "--epochs", 5], "deep"),
    ('{{"y": {y}, "user": {u}, "item": [{i}, 7]}}', ["--format", "jsonl"], "user"),
    ("{y}" + "\t{i}" * 13 + "\t0000000{u}" + "\t" * 25, ["--format", "criteo"], "C1"),
])
def test_importance_in_other_formats(shop, line, flags, strongest):
    shop.write("data", "".join(
        line.format(y=row["y"], u=row["user"][1:], i=10 + row["id"] % 3) + "\n" for row in ROWS))
    trained = shop.train("--train", "data", "--test", "data", *QUICK, *flags, "--export", "model")
    summary = evaluate(shop, "model", "data", "--importance")
    assert summary["test"] == trained["test"]
    name, loss = next(iter(summary["importance"].items()))
    assert name == (strongest or name) and loss > 0.1


def test_parquet_gives_what_text_does(shop, saved):
    arrow = pytest.importorskip("pyarrow")
    table = arrow.table({name: [row[name] for row in ROWS] for name in ["y", "user", "price"]})
    pytest.importorskip("pyarrow.parquet").write_table(table, shop.folder / "test.parquet")
    shop.train("--train", "test.parquet", *QUICK, "--export", "model")
    for flags in [["--importance"], ["--by", "user"]]:
        assert (evaluate(shop, "model", "test.parquet", *flags)
                == evaluate(shop, "model", saved / "test.csv", *flags))


@pytest.mark.skipif(SANITIZED, reason="it is large")
def test_importance_past_the_sample_of_a_sorted_file(shop):
    def write(name, times):
        return shop.write(name, "y,x\n" + "".join(
            f"{y},{x}\n" * (times * count)
            for y, x, count in [(0, "a", 4), (1, "a", 1), (0, "b", 1), (1, "b", 4)]))

    shop.train("--train", write("train.csv", 200), *QUICK, "--model", "lr", "--export", "model")
    summary = evaluate(shop, "model", write("test.csv", 120000), "--importance")
    assert summary["test"]["auc"] == pytest.approx(0.8)
    assert 740000 < summary["importance_examples"] <= 1000000
    assert summary["importance"] == {"x": pytest.approx(0.3, abs=0.003)}
