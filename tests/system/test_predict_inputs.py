"""What `predict`, `inspect`, `lookup` and the scorers make of tables in any format."""
import csv
import io
import json
import random
import subprocess
import sys

import numpy as np
import pytest

from harness import BUILD, ROOT, Workshop
from saved import export_metadata

UNKNOWN = "is unknown to the model"
BRISK = ["--batch-size", 20, "--dim", 3, "--hidden", 6, "--lr", 0.02, "--sparse-lr", 0.1]
ROLES = ["--dense", "price,shape", "--multi", "tags", "--ignore", "note", "--missing", "?,-1"]
MODEL_FILE = """
features:
  shop: {dim: 3}
  city: {dim: 3}
  tags: {type: list, dim: 3}
  price: {type: bucket, boundaries: [5], dim: 3}
layers:
  near: {type: concat, input: [shop, tags]}
  logit: {type: linear, input: [near, city, price], units: 1}
heads:
  click: {input: logit, label: click}
"""


def visits(count, seed):
    rng = random.Random(seed)
    rows = []
    for n in range(count):
        shop = rng.randrange(-1, 8)
        rows.append({"click": int(shop % 2 + rng.random() > 1.1), "shop": shop,
                     "city": rng.choice(["Lyon", "Graz", "NA", "?", None]),
                     "price": rng.choice([None, -1.0, round(rng.uniform(0, 9), 2)]),
                     "tags": rng.sample(["new", "red hat", "7", "?"], rng.randrange(4)),
                     "shape": [round(rng.random(), 1), shop % 2 + 0.5, 2.0], "note": f"n{n}"})
    return rows


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n", **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def write(shop, stem, kind, rows):
    name = f"{stem}.{kind}"
    if kind != "parquet":
        return shop.write(name, {"csv": as_csv, "jsonl": as_jsonl}[kind](rows))
    arrow = pytest.importorskip("pyarrow")
    if not (BUILD / "lib/sounder/libsounder-parquet.so").exists():
        pytest.skip("the Parquet plug-in is not built")
    path = shop.write(name, "")
    pytest.importorskip("pyarrow.parquet").write_table(arrow.Table.from_pylist(rows), path)
    return path


def train(shop, data, *flags):
    shop.start("trainer", "--train", data, *flags, "--checkpoints", "checkpoint",
               "--export", "export").expect(0)
    return shop.folder / "export"


def predict(shop, model, data, *flags, **popen):
    return shop.start("sounder", "predict", "--from", model, "--input", data, *flags, **popen)


def cells(process):
    return [line.split("\t") for line in process.expect(0).output.split("\n")[:-1]]


KINDS = ["csv", "jsonl", "parquet"]
FRESH = visits(60, 2)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    shop = Workshop(tmp_path_factory.mktemp("model"))
    return train(shop, write(shop, "train", "csv", visits(300, 1)), *BRISK, *ROLES)


@pytest.fixture(scope="module")
def scores(tmp_path_factory, model):
    shop = Workshop(tmp_path_factory.mktemp("scores"))
    process = predict(shop, model, write(shop, "fresh", "csv", FRESH)).expect(0)
    assert process.log == "" and len(set(process.output.split())) > 50
    return process.output.split()


@pytest.mark.parametrize("trained_on", KINDS)
def test_a_model_of_any_table_scores_every_other(shop, scores, trained_on):
    own = train(shop, write(shop, "train", trained_on, visits(300, 1)), *BRISK, *ROLES)
    assert export_metadata(own)["sounder_export"] == "2"
    for kind in KINDS:
        data = write(shop, "fresh", kind, FRESH)
        assert predict(shop, own, data).expect(0).output.split() == scores
    header, _, body = as_csv(FRESH).partition("\n")
    for text, arguments in (body, [header]), (as_jsonl(FRESH), []):
        with shop.write("lines", text).open() as lines:
            scorer = shop.start(BUILD / "examples/serving/score", own, *arguments, stdin=lines)
        assert scorer.expect(0).output.split() == scores
    for kind in "csv", "jsonl":
        by_hand = shop.start(sys.executable, "-B", ROOT / "examples/serving/score.py", own,
                             f"fresh.{kind}", env={"OPENBLAS_NUM_THREADS": "1"})
        np.testing.assert_allclose(np.array(by_hand.expect(0).output.split(), float),
                                   np.array(scores, float), rtol=0, atol=1e-6)


def test_predict_takes_the_inputs_own_spellings(shop, model, scores):
    rows = [{**row, "price": "nil" if row["price"] is None else row["price"],
             "tags": "+".join(row["tags"])} for row in FRESH]
    data = shop.write("fresh", as_csv(rows, delimiter="¦"))
    flags = ["--separator", "¦", "--multi-separator", "+"]
    predict(shop, model, data, *flags).expect(2, '"nil" is not a number')
    found = predict(shop, model, data, *flags, "--missing", "nil,?,-1").expect(0)
    assert found.output.split() == scores


@pytest.mark.parametrize("kind", KINDS)
def test_kept_columns_come_first(shop, model, scores, kind):
    rows = [{"n_z": n, "Request": f"r\t{n}\n\\", **row, "n_a": n + 0.25}
            for n, row in enumerate(FRESH)]
    data = write(shop, "day=2031-05-01/part", kind, rows)
    found = cells(predict(shop, model, data, "--keep", "request,n_*,day,click,note,shop,note"))
    assert found == [[f"r\\t{n}\\n\\\\", str(n), str(n + 0.25), "2031-05-01", str(row["click"]),
                      row["note"], str(row["shop"]), row["note"], score]
                     for n, (row, score) in enumerate(zip(FRESH, scores))]


@pytest.mark.parametrize("kind", KINDS)
def test_a_bad_line_keeps_its_place_and_its_cells(shop, model, scores, kind):
    rng = random.Random(3)
    rows = [{**row, "price": str(row["price"] or "") if row["price"] != 0 else "0", "id": n}
            for n, row in enumerate(FRESH * 40)]
    expected = [[str(n), score] for n, score in enumerate(scores * 40)]
    bad = {0, 1023, 1024, len(rows) - 1, *rng.sample(range(len(rows)), 30)}
    for n in bad:
        rows[n]["price"], expected[n][1] = "dear", "nan"
    assert cells(predict(shop, model, write(shop, "fresh", kind, rows), "--keep", "id",
                         "--max-bad-lines", len(bad), "--threads", 3)) == expected


def test_a_line_that_falls_apart_gives_empty_cells(shop, model, scores):
    data = shop.write("fresh", as_jsonl(FRESH[:1]) + '{"note": \n' + as_jsonl(FRESH[1:2]))
    assert cells(predict(shop, model, data, "--keep", "note", "--max-bad-lines", 1)) == [
        ["n0", scores[0]], ["", "nan"], ["n1", scores[1]]]


def test_a_pattern_is_matched_in_a_pipe(shop, model, scores):
    process = predict(shop, model, "-", "--keep", "no*", stdin=subprocess.PIPE)
    process.popen.communicate(as_csv(FRESH).encode())
    assert cells(process) == [[row["note"], score] for row, score in zip(FRESH, scores)]


def test_keep_names_what_it_cannot_find(shop, model):
    data = write(shop, "fresh", "csv", FRESH)
    for name in "request", "n_*":
        predict(shop, model, data, "--keep", name).expect(2, f'no column "{name}" for --keep')
    predict(shop, model, write(shop, "fresh", "jsonl", FRESH), "--keep", "request").expect(
        0, '--keep names "request", which is not in the first lines')
    assert cells(predict(shop, model, shop.write("bare", "{}\n"), "--keep", "request"))[0][0] == ""
    assert cells(predict(shop, model, shop.write("empty", ""), "--keep", "request")) == []
    own = train(shop, shop.write("train", "1 3:1\n0 4:1\n"))
    predict(shop, own, "train", "--keep", "features").expect(2, "libsvm format has none")


def test_keep_with_no_header(shop, lines):
    own = train(shop, shop.write("train", "".join(lines[:50])), "--model", "lr")
    plain = predict(shop, own, "train").expect(0).output.split()
    assert cells(predict(shop, own, "train", "--keep", "label,C2")) == [
        [line[0], line.split("\t")[15], score] for line, score in zip(lines, plain)]


def test_keep_with_paddles_slots(shop):
    own = train(shop, shop.write("train", "click:1 a:3 a:4 b:5\nclick:0 a:6 b:7\n"))
    data = shop.write("fresh", "id:x a:3 a:4 b:5\nid:y b:7\n")
    process = predict(shop, own, data, "--keep", "i*,a")
    assert [row[:2] for row in cells(process)] == [["x", "3 4"], ["y", ""]] and process.log == ""


@pytest.mark.parametrize("form", ["export", "checkpoint"])
def test_a_column_of_unknown_values_is_named(shop, model, form):
    rows = [{**row, "shop": f"s{row['shop']}"} for row in FRESH * 40]
    process = predict(shop, model.parent / form, write(shop, "fresh", "csv", rows))
    assert len(cells(process)) == len(rows)
    assert f"every value of shop {UNKNOWN}" in process.log and process.log.count("\n") == 1
    rows[-1]["shop"] = 3
    assert predict(shop, model.parent / form, write(shop, "fresh", "csv", rows)).expect(0).log == ""


def test_missing_values_do_not_hide_unknown_ones(shop, model):
    rows = [{**row, "city": row["city"] and "Oslo", "tags": ["x"] * len(row["tags"])}
            for row in FRESH]
    predict(shop, model, write(shop, "fresh", "jsonl", rows)).expect(0, f"city, tags {UNKNOWN}")


def test_shifted_columns_are_noticed(shop):
    own = train(shop, shop.write("train", "red,5,1\nblue,6,0\n" * 5), "--columns", "hue,size,click")
    data = shop.write("fresh", "70,red,5\n71,blue,6\n")
    predict(shop, own, data).expect(0, f"every value of hue, size {UNKNOWN}")
    process = predict(shop, own, data, "--columns", "id,hue,size", "--keep", "id")
    assert [row[0] for row in cells(process)] == ["70", "71"] and process.log == ""
    process = predict(shop, own, shop.write("fresh", '{"hue": "red", "sise": 5}\n'))
    process.expect(0, "every value of size is missing")


def test_a_model_file_keeps_columns_and_names_unknown_features(shop):
    shop.write("model.yaml", MODEL_FILE)
    own = train(shop, write(shop, "train", "jsonl", visits(100, 1)), "--model", "model.yaml")
    rows = [{**row, "city": "Oslo", "id": n} for n, row in enumerate(FRESH)]
    data = write(shop, "fresh", "csv", rows)
    plain = predict(shop, own, data).expect(0, f"every value of city {UNKNOWN}").output.split()
    assert cells(predict(shop, own, data, "--keep", "id,city")) == [
        [str(n), "Oslo", score] for n, score in enumerate(plain)]
    process = predict(shop, own, data, "--keep", "id", "--outputs", "near")
    assert {len(row) for row in cells(process)} == {7} and process.log == ""


@pytest.mark.parametrize("flags", [ROLES, ["--model", "model.yaml", "--missing", "?,-1"]])
def test_lookup_spells_values_as_training_did(shop, flags):
    shop.write("model.yaml", MODEL_FILE)
    own = train(shop, write(shop, "train", "jsonl", visits(100, 1)), *flags)

    def embeddings(column, *values):
        process = shop.start("sounder", "lookup", "--from", own, "--column", column, "--", *values)
        return [row[1:] for row in cells(process)]
    empty, question, namibia = embeddings("city", "", "?", "NA")
    assert empty == question != namibia
    empty, minus_one, three, spelt_out = embeddings("shop", "", "-1.0", "3", "3.0")
    assert empty == minus_one != three == spelt_out


def inspect(shop, *arguments):
    return shop.start("sounder", "inspect", *arguments).expect(0).output


@pytest.mark.parametrize("kind", KINDS)
def test_inspect_sees_one_table_in_every_format(shop, kind):
    report = inspect(shop, write(shop, "fresh", kind, FRESH), *ROLES)
    assert report.startswith(f"format: {kind}\n") and ("separator" in report) == (kind == "csv")
    assert f"click rate: {100 * np.mean([row['click'] for row in FRESH]):.2f}%" in report
    columns = {line.split()[0]: line.split()[1:] for line in report.split("\n\n")[1].splitlines()}
    missing = np.mean([row["city"] in ("?", None) for row in FRESH])
    assert columns["city"] == ["category", f"{100 * missing:.1f}%", "3"]
    assert columns["tags"][::2] == ["categories", "3"]
    assert columns["shape"][:4] == ["3", "numbers", "(log)", "0.0%"]


@pytest.mark.parametrize("kind, place", [("csv", "line 3"), ("jsonl", "line 2"),
                                         ("parquet", "bids.parquet: row 2")])
def test_inspect_names_the_first_bad_line(shop, kind, place):
    write(shop, "bids", kind, [{"click": 1, "bid": "4"}, {"click": 0, "bid": "low"}])
    report = inspect(shop, f"bids.{kind}", "--dense", "bid")
    assert f"bad lines: 1; the first: {place}: column bid" in report


@pytest.mark.parametrize("separator, flags, shown", [
    ("\t", [], "tab"), ("\x01", [], "\\x01"), ("¦", ["--separator", "¦"], "¦")])
def test_inspect_shows_a_separator_as_the_option_takes_it(shop, separator, flags, shown):
    data = shop.write("table", f"click{separator}city\n1{separator}Lyon\n")
    assert f"separator: {shown}\n" in inspect(shop, data, *flags)
    assert "examples: 1\n" in inspect(shop, data, "--separator", shown)


def test_inspect_does_not_blame_the_label_for_bad_lines(shop):
    report = inspect(shop, shop.write("bids", "click\tbid\n1\t7.250\n0\t1.625\n"), "--dense", "bid")
    assert "no example could be read" in report and "--decimal" in report
    assert "--label" not in report
    assert "no label (see --label)" in inspect(shop, shop.write("bids", "shop,bid\n1,2\n"))


def test_inspect_counts_clicks_among_trials(shop):
    data = shop.write("totals", "city,click,views\nLyon,1,10\nGraz,4,30\nOslo,0,0\n")
    assert "click rate: 12.50%" in inspect(shop, data, "--trials", "views")
