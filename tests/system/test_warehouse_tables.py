"""Tables as warehouses and data frames write them: JSON Lines, partitions, lists and labels."""
import csv
import gzip
import io
import json
import random
import tarfile
import zlib

import pytest

IN_ORDER = ["--split", "example", "--shuffle", "false", "--batch-size", 40]
LISTS = ["--multi", "tags", "--multi-separator", "^"]
JOB = ["--dense", "bid", *IN_ORDER]


def make_rows(seed, count=240):
    draw = random.Random(seed)
    return [{"click": draw.randrange(2), "site": draw.choice([42, 7, 2**63 + 5, -3, None]),
             "city": draw.choice(["Oslo", "São Paulo", "a b", None]),
             "bid": draw.choice([0.25, 1e-7, 17.0, 3, None]),
             "tags": draw.sample([11, 12, 13, 14], draw.randrange(4))} for _ in range(count)]


ROWS = make_rows(1)


def as_csv(rows=ROWS, tags=lambda tags: "^".join(map(str, tags)), header=True, **dialect):
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", **dialect)
    writer.writerows([list(rows[0])] if header else [])
    writer.writerows([tags(value) if name == "tags" else value for name, value in row.items()]
                     for row in rows)
    return text.getvalue()


def as_json(rows=ROWS):
    return "".join(json.dumps(row) + "\n" for row in rows)


def model_of(shop, content, *flags, name="data"):
    return shop.train("--train", shop.write(name, content), *flags)["model_hash"]


def log_of(shop, content, *flags, status=0):
    return shop.run("--train", shop.write("data", content), *flags).expect(status).log


@pytest.mark.parametrize("seed", range(3))
def test_json_lines_give_the_model_of_their_table(shop, seed):
    rows = make_rows(seed)
    draw = random.Random(seed)

    def loosened(row):
        items = [(key, str(value) if key == "site" and value and draw.randrange(2) else value)
                 for key, value in row.items() if value not in (None, []) or draw.randrange(2)]
        return dict(draw.sample(items, len(items)))
    expected = model_of(shop, as_csv(rows), *JOB, *LISTS)
    text = as_json(map(loosened, rows))
    assert model_of(shop, text, *JOB) == expected
    assert "jsonl data" in shop.processes[-1].log
    assert model_of(shop, gzip.compress(("\ufeff" + text.replace("\n", "\r\n")).encode()), *JOB,
                    "--pservers", 2, "--trainers", 2, "--slices", 2) == model_of(
                        shop, as_csv(rows), *JOB, *LISTS, "--slices", 2)


def test_one_job_reads_json_lines_beside_a_table(shop):
    expected = model_of(shop, as_csv(), *JOB, *LISTS)
    shop.write("mixed/a.csv", as_csv(ROWS[:100]))
    shop.write("mixed/b.jsonl", as_json(ROWS[100:]))
    assert shop.train("--train", "mixed", *JOB, *LISTS)["model_hash"] == expected


@pytest.mark.parametrize("text, phrase", [
    ('{"click": 1, "a": 1}\n{"click": 0, "a": \n', "data:2: it is not a JSON object"),
    ('{"click": 1, "a": 1}\n{"a": 2}\n', "data:2: column click: the label is missing"),
    ('// made today\n{"click": 1, "a": 1}\n', "data:1: it is not a JSON object"),
    ('{"click": 1, "a": {"b": 1}}\n', "column a: it holds an object"),
    ('{"click": 1, "a": 1, "a": 2}\n{"click": 1, "a": 1}\n', "duplicate object key"),
    ('[{"click": 1, "a": 1}]\n', "it is one JSON array"),
    ('{\n "click": 1,\n "a": 1\n}\n', "jq -c"),
], ids=range(7))
def test_json_that_cannot_be_read_is_named(shop, text, phrase):
    assert phrase in log_of(shop, text, status=2)


def test_an_object_that_is_not_used_is_no_obstacle(shop):
    nested = as_json({**row, "context": {"os": [{"v": 1}]}} for row in ROWS)
    assert model_of(shop, nested, *JOB, "--ignore", "context") == model_of(shop, as_json(), *JOB)


@pytest.mark.parametrize("written, flags", [
    (str, []), (json.dumps, ["--multi-separator", ","]),
    (lambda tags: str(list(map(str, tags))), []),
    (lambda tags: json.dumps(list(map(str, tags))), []),
    (lambda tags: f"[{' '.join(map(str, tags))}]", []),
    (lambda tags: f"[{', '.join(f'np.int64({tag})' for tag in tags)}]", []),
    (lambda tags: "\x02".join(map(str, tags)), ["--multi-separator", r"\x02"]),
    (lambda tags: " ".join(map(str, tags)), ["--multi-separator", "space"]),
], ids=["python", "json", "python-strings", "json-strings", "numpy", "numpy-2", "hive", "spaces"])
def test_a_list_is_the_same_however_it_is_written(shop, written, flags):
    assert (model_of(shop, as_csv(tags=written), *JOB, "--multi", "tags", *flags)
            == model_of(shop, as_csv(), *JOB, *LISTS))


@pytest.mark.parametrize("written", [repr, ascii, json.dumps])
@pytest.mark.parametrize("dialect, flags", [
    ({}, []), ({"delimiter": "\t", "quotechar": None, "quoting": csv.QUOTE_NONE}, []),
    ({"doublequote": False, "escapechar": "\\"}, ["--quoting", "backslash"])],
    ids=["quoted", "bare", "spark"])
def test_escapes_in_a_list_stand_for_their_characters(shop, written, dialect, flags):
    draw = random.Random(3)
    letters = "ab/'\"\\\t\n\r,]é日\u0301\xa0😀"
    rows = [{"click": n % 2, "tags": ["".join(draw.choices(letters, k=draw.randint(1, 4)))
                                      for _ in range(draw.randrange(3))]} for n in range(120)]
    assert (model_of(shop, as_csv(rows, written, **dialect), "--multi", "tags", *flags, *IN_ORDER)
            == model_of(shop, as_json(rows), *IN_ORDER))


def test_a_table_of_times_is_not_taken_for_libffm(shop):
    text = as_csv([{"bought": n % 2, "at": f"2026-12-01 09:{n:02}:00"} for n in range(40)])
    assert "name its label with --label; its columns are bought, at" in log_of(shop, text, status=2)


@pytest.mark.parametrize("separator, flags", [
    ("\x01", []), ("\x01", ["--separator", r"\x01"]), ("¦", ["--separator", "¦"]),
    (" ", ["--separator", "space"]), ("\t", ["--separator", r"\t"]), ("~", ["--separator", "~"])])
def test_any_character_separates_cells(shop, separator, flags):
    text = as_csv(header=False, delimiter=separator)
    assert (model_of(shop, text, *JOB, *LISTS, "--columns", ",".join(ROWS[0]), *flags)
            == model_of(shop, as_csv(), *JOB, *LISTS))


def test_folders_give_columns(shop):
    days = {"2026-12-01": ROWS[:120], "a%2Fb": ROWS[120:]}
    flat = [{**row, "day": day.replace("%2F", "/")} for day, rows in days.items() for row in rows]
    for day, rows in days.items():
        shop.write(f"json/day={day}/part-0.json", as_json(rows))
        shop.write(f"json/day={day}/.part-0.json.crc", b"crc\0\1")
        shop.write(f"csv/day={day}/part-0.csv", as_csv(rows))
    shop.write("json/_SUCCESS", "")
    expected = model_of(shop, as_csv(flat), *JOB, *LISTS)
    assert shop.train("--train", "json", *JOB)["model_hash"] == expected
    assert shop.train("--train", "csv", *JOB, *LISTS, "--categorical", "day")[
        "model_hash"] == expected
    assert shop.train("--train", "csv", *JOB, *LISTS)["model_hash"] == model_of(
        shop, as_csv(), *JOB, *LISTS)
    assert shop.train("--train", "json/day=2026-12-01", *JOB)["model_hash"] == model_of(
        shop, as_json(ROWS[:120]), *JOB)


def test_missing_replaces_the_spellings(shop):
    spelt = [{key: "NaN" if value is None else value for key, value in row.items()} for row in ROWS]
    assert "--missing" in log_of(shop, as_csv(spelt), *JOB, *LISTS, status=2)
    expected = model_of(shop, as_csv(), *JOB, *LISTS)
    assert model_of(shop, as_csv(spelt), *JOB, *LISTS, "--missing", "?,NaN") == expected
    namibia = [{**row, "city": row["city"] or "NA"} for row in ROWS]
    assert model_of(shop, as_csv(namibia), *JOB, *LISTS) == expected
    assert model_of(shop, as_csv(namibia), *JOB, *LISTS, "--missing", "NaN") != expected


NUMBERS = [{"click": n % 2, "n_1": n % 7 / 4, "N_2": n % 5, "n_id": n % 3, "z": n % 4}
           for n in range(60)]


def test_patterns_name_columns(shop):
    def model(*flags):
        return model_of(shop, as_csv(NUMBERS), *flags)
    expected = model("--dense", "n_1,n_2")
    assert model("--dense", "n_?") == model("--dense", "n_*", "--categorical", "*_id") == expected
    assert model("--dense", "*:none") == model("--dense", "n_1,n_2,n_id,z", "--dense-transform",
                                               "none")
    assert model("--ignore", "n_*") == model("--features", "[yz]") != expected
    assert 'no column "m_*"' in log_of(shop, as_csv(NUMBERS), "--dense", "m_*", status=2)
    assert "choose one" in log_of(shop, as_csv(NUMBERS), "--dense", "z", "--categorical", "z",
                                  status=2)


@pytest.mark.parametrize("written", [str, lambda v: ",".join(map(str, v)),
                                     lambda v: f"[{' '.join(map(str, v))}]"])
def test_a_cell_of_several_numbers_is_a_vector(shop, written):
    vectors = [[n % 7 / 4, n % 5 / 2, 0.5] for n in range(60)]
    apart = [{"click": n % 2, "z": n % 4, "v1": a, "v2": b, "v3": c}
             for n, (a, b, c) in enumerate(vectors)]
    together = [{"click": n % 2, "z": n % 4, "v": written(v)} for n, v in enumerate(vectors)]
    expected = model_of(shop, as_csv(apart), "--dense", "v*", *IN_ORDER)
    assert model_of(shop, as_csv(together), "--dense", "v", *IN_ORDER) == expected
    together[9]["v"] = written([1.5, 2.5])
    assert "data:11: column v: it has 2 numbers, not 3" in log_of(
        shop, as_csv(together), "--dense", "v", status=2)


@pytest.mark.parametrize("write, flags", [(as_csv, []), (as_json, ["--ignore", "d*"])])
def test_a_pattern_passes_over_folders_that_are_not_features(shop, write, flags):
    expected = model_of(shop, write(NUMBERS), "--dense", "*")
    shop.write("run=x/day=mon/part-0", write(NUMBERS))
    assert shop.train("--train", "run=x", "--dense", "*", *flags)["model_hash"] == expected
    shop.run("--train", "run=x", "--dense", "r*").expect(2, 'no column "r*"')


def test_json_lines_to_test_on_may_lack_a_key_with_a_warning(shop):
    job = ["--train", shop.write("train", as_json()), "--dense", "bid", "--test"]
    renamed = shop.write("renamed", as_json().replace('"city"', '"town"'))
    shop.run(*job, renamed).expect(0, "renamed: none of its first 240 lines", "missing: city\n")
    assert "read as missing" not in shop.run(*job, "train", "--export", "model").expect(0).log
    renamed = shop.write("renamed", as_json().replace('"bid"', '"price"'))
    shop.start("sounder", "predict", "--from", "model", "--input", renamed).expect(
        0, "read as missing: bid\n")


def test_a_first_line_with_no_weight_does_not_drop_the_others(shop):
    rows = [{"click": n % 2, "z": n % 3, "w": n % 5 + 1} for n in range(20)]
    shop.write("test", as_json([{"click": 1, "z": 0}, *rows]))
    assert "test:1: column w" in log_of(shop, as_json(rows), "--weight", "w", "--test", "test",
                                        status=2)


def test_a_header_may_give_the_types(shop):
    def typed(names):
        return as_csv([dict(zip(names, [n % 2, n % 5, f"{n % 3} {n % 4}", n % 9 / 2]))
                       for n in range(40)], delimiter="\t")
    text = typed(["label:float", "user:token", "seen:token_seq", "age:float"])
    shown = shop.start("sounder", "inspect", shop.write("typed", text)).expect(0).output
    assert [line.split()[:2] for line in shown.splitlines() if ":" in line.split(" ")[0][:-1]] == [
        ["age:float", "number"], ["label:float", "label"], ["seen:token_seq", "categories"],
        ["user:token", "category"]]
    assert model_of(shop, text, "--ignore", "age") == model_of(shop, text, "--ignore", "age:float")


def test_the_index_of_pandas_may_be_ignored_by_name(shop):
    indexed = as_csv([{"Unnamed: 0": n, **row} for n, row in enumerate(NUMBERS)])
    assert model_of(shop, indexed, "--ignore", "Unnamed: 0") == model_of(shop, as_csv(NUMBERS))


def test_a_threshold_or_a_list_makes_labels_of_ratings(shop):
    def rated(label):
        return as_csv([{"user": n % 7, "stars": label(n % 5 + 1)} for n in range(50)])
    expected = model_of(shop, rated(lambda stars: int(stars >= 4)), "--label", "stars")
    for flags in (["--label-threshold", 3.5], ["--label-threshold", 4], ["--positive", "4,5"]):
        assert model_of(shop, rated(int), "--label", "stars", *flags) == expected
        assert "warning: the label" not in shop.processes[-1].log
    assert "none of the first 50 labels reach" in log_of(
        shop, rated(int), "--label", "stars", "--label-threshold", 6)
    assert "given twice" in log_of(shop, rated(int), "--label", "stars", "--positive", 4,
                                   "--positive", 5)


def test_clicks_among_trials_count_as_that_many_examples(shop):
    counts = [{"ad": "a", "clicks": 3, "views": 4}, {"ad": "b", "clicks": 1, "views": 5},
              {"ad": "c", "clicks": 0, "views": 2}] * 20
    shop.write("counts", as_csv(counts))
    shop.write("views", as_csv([{"ad": row["ad"], "clicks": int(n < row["clicks"]), "views": 1}
                                for row in counts for n in range(row["views"])]))
    job = ["--train", "counts", "--label", "clicks", "--model", "lr", "--epochs", 100]
    on_counts, on_views = (shop.train(*job, "--trials", "views", "--test", test)["test"]
                           for test in ("counts", "views"))
    for figure in ("auc", "logloss", "calibration"):
        assert on_counts[figure] == pytest.approx(on_views[figure], rel=1e-5)
    assert on_counts["auc"] == pytest.approx((3 * 6 + 3 * 0.5 + 2 + 4 * 0.5) / (4 * 7), abs=1e-3)
    shop.run(*job, "--weight", "views").expect(2, "--trials for counts of clicks")
    shop.run(*job, "--trials", "views", "--negative-sample-rate", 0.5).expect(2, "--trials")
    assert "there cannot be 3 clicks in 2 trials" in log_of(
        shop, "ad,click,views\na,3,2\n", "--trials", "views", status=2)


def test_a_row_of_totals_is_noticed(shop):
    report = "ad,click,views\n" + "".join(f"a{n},1,{n + 1}\n" for n in range(20))
    assert "totals" not in log_of(shop, report, "--trials", "views")
    assert "data:22 has as many --trials as all the other" in log_of(
        shop, report + "Total,20,210\n", "--trials", "views")


def test_a_model_file_takes_a_threshold_or_trials(shop):
    model = ["--model", shop.write("m.yaml", "features: {ad: {dim: 2}}\n"
                                   "layers: {logit: {type: linear, input: ad, units: 1}}\n"
                                   "heads: {click: {type: binary, input: logit, label: n}}\n")]
    counts = [{"ad": k % 7, "n": k % 4, "views": 3 + k % 3} for k in range(60)]
    assert (model_of(shop, as_csv(counts), *model, "--label-threshold", 2)
            == model_of(shop, as_csv([{**row, "n": row["n"] // 2} for row in counts]), *model))
    for threshold, share in ((0, "all"), (4, "none")):
        assert f"head click: {share} of the first 60 labels reach" in log_of(
            shop, as_csv(counts), *model, "--label-threshold", threshold)
    shop.write("views", as_json({**row, "n": int(k < row["n"]), "views": 1}
                                for row in counts for k in range(row["views"])))
    job = ["--train", "data", *model, "--trials", "views", "--group-by", "ad", "--test"]
    on_counts, on_views = (shop.train(*job, test)["test"] for test in ("data", "views"))
    for figure in ("auc", "logloss", "calibration", "group_auc"):
        assert on_counts[figure] == pytest.approx(on_views[figure], rel=1e-5)


def column_of(cell, count=300):
    return as_csv([{"click": n % 2, "zone": n % 3, "x": cell(n)} for n in range(count)])


@pytest.mark.parametrize("text, flags, phrase, remedy", [
    (column_of(lambda n: 9000 + n), [], "as a row's id does", ["--ignore", "x"]),
    (column_of(lambda n: n % 90), [], "look continuous", ["--categorical", "x"]),
    (column_of(lambda n: [n % 3, n % 5]), [], "lists in brackets", ["--multi", "x"]),
    (column_of(lambda n: f"{n % 3}|{n % 5}"), ["--multi", "x", "--multi-separator", ";"],
     'holds the separator ";": x', ["--multi-separator", "|"]),
    (column_of(lambda n: f"{n % 3}:0.{n}1|7:0.5"), ["--multi", "x", "--multi-separator", "|"],
     "ID:WEIGHT", ["--ignore", "x"]),
    ("".join(f"{1 - n % 2},z{n % 3},{n + 10}\n" for n in range(40)), ["--label", 1],
     "seems to have no header", ["--columns", "1,zone,x"]),
], ids=["row-id", "continuous", "brackets", "separator", "weights", "header"])
def test_a_warning_names_a_likely_mistake_and_its_remedy_ends_it(shop, text, flags, phrase, remedy):
    assert phrase in log_of(shop, text, *flags)
    assert phrase not in log_of(shop, text, *flags, *remedy)


def test_a_second_spelling_of_the_label_is_noticed_in_another_file(shop):
    for name, end in (("a", ""), ("b", ".")):
        shop.write(f"adult/{name}", "zone,income\n" + f"x,high{end}\ny,low{end}\n" * 10)
    job = ["--train", "adult", "--label", "income", "--positive"]
    shop.run(*job, "high").expect(0, 'the label has 4 values', '"high."')
    assert "the label has" not in shop.run(*job, "high,high.").expect(0).log


def test_nameless_features_of_vowpal_wabbit_are_numbered(shop):
    def lines(first, second):
        return "".join(f"{1 - 2 * (n % 2)} |f {first}:{n % 2}.5 {second}:{n % 3}\n"
                       for n in range(40))
    assert model_of(shop, lines("", ""), "--model", "lr") == model_of(
        shop, lines("0", "1"), "--model", "lr")


def test_slots_after_their_ids_are_refused(shop):
    text = "".join(f"{n % 2}:1 {9**18 + n}:2 {7**20 + n}:3\n" for n in range(30))
    assert "look like ID:SLOT" in log_of(shop, text, "--label", 1, status=2)


def test_an_archive_is_named_with_a_command_that_reads_it(shop):
    shop.write("table.csv", as_csv(NUMBERS))
    with tarfile.open(shop.folder / "data.tar.gz", "w:gz") as archive:
        archive.add(shop.folder / "table.csv", "table.csv")
    command = 'tar -xOf "$1"'
    shop.run("--train", "data.tar.gz").expect(2, "it is a tar file", command)
    assert shop.train("--train", "data.tar.gz", "--pipe-command", command)["examples"] == 60
    assert "it is a zlib file" in log_of(shop, zlib.compress(as_csv().encode()), status=2)
