"""CSV and TSV: the roles of columns, the ways in which tables are saved, and bad lines."""
import csv
import io
import json
import math
import random
import re
import resource
import subprocess
import unicodedata

import numpy as np
import pytest

from saved import export_metadata, read_export

HEADER = ["click", "price", "age", "city", "note", "tags"]
JOB = ["--dense", "price,age", "--multi", "tags", "--multi-separator", "^", "--batch-size", 50]
TWO_BY_TWO = ["--pservers", 2, "--trainers", 2]


def make_rows(count):
    draw = random.Random(1)
    return [[str(draw.randrange(2)), draw.choice(["", "0.25", "1234.5", "17.125", "-3.75"]),
             str(draw.randrange(18, 90)), draw.choice(["Zürich", "São Paulo", "260", "1.5", ""]),
             draw.choice(['say "hi"', "a,b;c", "two\nlines", "1,0\n0,1", "plain"]),
             "^".join(draw.sample("abcdef", draw.randrange(4)))] for _ in range(count)]


ROWS = make_rows(700)


def table(rows=ROWS, header=HEADER, change=None, **dialect):
    text = io.StringIO()
    body = [[change(name, cell) if change else cell for name, cell in zip(HEADER, row)]
            for row in rows]
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *body])
    return text.getvalue()


def relabel(yes, no):
    return table(change=lambda name, cell: [no, yes][int(cell)] if name == "click" else cell)


def with_commas(name, cell):
    return cell.replace(".", ",").replace("1234", "1.234") if name in ("price", "city") else cell


SAVED_AS = {
    "crlf": table().replace("\n", "\r\n"),
    "cr": table().replace("\n", "\r"),
    "utf-16-tabs": table(delimiter="\t").encode("utf-16"),
    "bom-no-last-newline": "\ufeff" + table()[:-1],
    "title": 'Clicks, by city\n\n"exported",today,,,,\n' + table(),
    "hint-semicolons": "sep=;\n" + table(delimiter=";"),
    "decimal-commas": table(change=with_commas, delimiter=";"),
    "quoted-decimal-commas": table(change=with_commas),
    "all-quoted": table(quoting=csv.QUOTE_ALL),
    "spaces": table(change=lambda _, cell: f" {cell} "),
    "header-case": table(header=[f" {name.upper()}" for name in HEADER]),
    "header-as-comment": "# " + table(),
    "floats": table(change=lambda _, cell: cell + ".0" if cell.isdigit() else cell),
    "missing-words": table(change=lambda name, cell: cell or {"price": "\\N"}.get(name, "NA")),
    "decomposed": unicodedata.normalize("NFD", table()),
    "other-order": table(rows=[row[::-1] for row in ROWS], header=HEADER[::-1]),
    "joined": table(ROWS[:300]) + table(ROWS[300:]),
    "row-numbers": "".join(f'{n or ""},{table([], row)}' for n, row in enumerate([HEADER, *ROWS])),
    "backslashes": table(doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL),
    "joined-with-quoted-header": table(ROWS[:300]) + table(ROWS[300:], quoting=csv.QUOTE_ALL),
    "yes-no": relabel("Yes", "NO"),
    "plus-minus": relabel("+1", "-1"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it(shop, form):
    expected = shop.train("--train", shop.write("clean", table()), *JOB, "--slices", 2)
    actual = shop.train("--train", shop.write("saved", SAVED_AS[form]), *JOB, "--slices", 2)
    assert (actual["model_hash"], actual["examples"]) == (expected["model_hash"], 700)


def test_other_ways_to_say_the_same(shop):
    def model(text, *flags, **popen):
        data = shop.write("data", text)
        with data.open("rb") as stdin:
            return shop.train("--train", data, *JOB, *flags, stdin=stdin)["model_hash"]
    expected = model(table())
    assert model(relabel("Sold", "kept"), "--positive", "sold") == expected
    assert model(table().partition("\n")[2], "--columns", ",".join(HEADER)) == expected
    assert model(table(), "--train", "", "--train", "-") == expected
    assert model(table().encode("cp1252"), "--pipe-command", "iconv -f cp1252 -t utf-8") == expected
    assert model(table(), "--ignore", "note") == model(table(), "--features", "TAGS,city,age,price")
    assert model(table(), "--pooling", "mean") != expected


def test_criteo_as_a_table_is_criteo(shop, clicks):
    names = ["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]
    as_table = shop.train("--train", clicks, "--columns", ",".join(names),
                          "--dense", ",".join(names[1:14]))
    assert "csv data" in shop.processes[-1].log
    assert as_table["model_hash"] == shop.train("--train", clicks)["model_hash"]


@pytest.mark.parametrize("text, flags, phrase", [
    ("click,x\n1,2\n", ["--label", "clk"], 'no column "clk" for --label; its columns are click, x'),
    ("click,y\n1,2\n", [], "click or y could be the label"),
    ("1,2\n0,3\n", [], "if it has no header, give --columns"),
    ("click,x,X\n1,2,3\n", [], "it has two columns called x"),
    ("click,x\n1,2\n", ["--dense", "click"], "--dense names click, which is the label"),
    ("click,x\n1,2\n", ["--ignore", "x"], "no column is left"),
    ("click,x\n1,a|b\n", ["--multi", "x"], "give --multi-separator"),
    ("click;x\n1;1,234\n", ["--dense", "x"], 'data:2: column x: the mark in "1,234" may be'),
    ("click;x\n1;1,5\n1;2.5\n", ["--dense", "x", "--decimal", "comma"], "data:3: column x"),
    ("click,x\n1,a\n2,b\n", [], 'data:3: column click: "2" is not a label'),
    ('click,x\n1,"a\nb"\n1,b,c\n', [], "data:4: column 3: the line has 3 columns, not 2"),
    ('click,x\n1,a\n1,"b\n0,c\n', [], "data:3: a quote is not closed"),
    ('click,x\n1,a\n1,"b', [], "data:3: column 2: its quote does not close"),
    (b"click,x\n1,caf\xe9\n", [], "data:2: column x: \"caf?\" is not UTF-8"),
    ("1,a,b\nclick,x,z\n1,a,b\n", [], "line 1 looks like an example"),
    ("click,w\n1,-2\n", ["--weight", "w", "--features", "w"], "no column is left"),
    ("click,x\n", [], "--train holds no examples"),
    ("click" + ",x" * 5000 + "\n", [], "the limit is 4096 columns"),
    ("click,x\n1," + "a^" * 70_000, ["--multi", "x", "--multi-separator", "^"], "than 65536 ids"),
    ("1 2\t3:1\t0\n", ["--model", "ctr", "--ignore", "deep"], "needs both of its columns"),
    ("just some words\n", [], "no format that Sounder knows"),
    ("click;x\n1;1.234\n", ["--dense", "x"], 'the mark in "1.234" may be'),
    ("click;x\n1;1,5\n1;1,5\n1;1.25\n", ["--dense", "x"], "data:4: column x"),
    ('y,q,a\n1,"red,x\n0,b,y\n0,55",z\n', ["--max-bad-lines", 9], "data:2: a quote joins lines"),
    ("y,a,b\n1,a,b\nb,a,y\n", ["--max-bad-lines", 9], "data:3: this header differs"),
    ("y,city,b\n1,Lyon,\n1,Paris, TX,\n", [], "data:3: column 4: the line has 4 columns"),
    ("user,event\n1,view\n3,click\n4,view\n", [], "name its label with --label"),
], ids=range(27))
def test_what_cannot_be_read_is_named(shop, text, flags, phrase):
    shop.run("--train", shop.write("data", text), *flags).expect(2, phrase)


@pytest.mark.parametrize("text, flags, examples, rows", [
    ('y,q,a\n1,"red,x\n0,b,y\n0,55",z\n', ["--quoting", "none"], 3, 6),
    ("y,a\n1,x\\,z\n", ["--quoting", "backslash"], 1, 1),
    (",click,event\n0,1,view\n1,0,click\n", [], 2, 2),
    ("click,a,b\nt,y,y\nf,n,y\n", [], 2, 3),
    ("#fff,1\n#000,0\nred,1\n", ["--columns", "colour,click"], 3, 3),
    ('y,n,id\n1,0.5,100000\n1,1,1e+05\n1,1,"100,000"\n', ["--dense", "n"], 3, 1),
    ("y;id\n1;1000\n1;1.000\n0;1000,000\n", ["--decimal", "comma"], 3, 1),
], ids=range(7))
def test_tables_that_are_easily_misread(shop, text, flags, examples, rows):
    summary = shop.train("--train", shop.write("data", text), "--model", "lr", *flags)
    assert (summary["examples"], summary["rows"]) == (examples, rows)


def test_a_pause_in_a_pipe_changes_nothing(shop):
    job = [*JOB, "--dense", "price:bucket,age:standardize"]
    expected = shop.train("--train", shop.write("data", table()), *job)["model_hash"]
    run = shop.run("--train", "-", *job, stdin=subprocess.PIPE, bufsize=0)
    header, _, rest = table().encode().partition(b"\n")
    run.popen.stdin.write(header + b"\n")
    run.await_log("waiting for data")
    run.popen.communicate(rest)
    assert expected in run.expect(0).output


def test_a_column_that_looks_continuous_draws_a_warning(shop):
    rows = "".join(f"{n % 2},{n / 7},{18 + n % 60},{n * 7919},{n % 7}\n" for n in range(300))
    shop.train("--train", shop.write("data", "click,price,age,user,day\n" + rows))
    assert re.search(r"look continuous.*: age,price\n", shop.processes[-1].log)


def export(shop):
    shop.start("sounder", "export", "--from", "saved", "--output", "model").expect(0)
    columns = json.loads(export_metadata(shop.folder / "model")["columns"])["columns"]
    return read_export(shop.folder / "model"), {column["name"]: column for column in columns}


def predict(shop, text, *flags):
    output = shop.start("sounder", "predict", "--from", "model", "--input", shop.write("new", text),
                        *flags).expect(0).output
    return np.array(output.split(), dtype=float)


def test_transforms_and_their_statistics_belong_to_the_model(shop):
    text = "y,a,b,c,d\n" + "".join(f"{n % 3 // 2},{n},{n},{n},{n}\n" for n in range(100))
    job = ["--dense", "a,b:standardize,c:bucket,d:none", "--buckets", 4, "--model", "lr"]
    first = shop.train("--train", shop.write("data", text), *job, *TWO_BY_TWO,
                       "--checkpoints", "saved")
    weights, columns = export(shop)
    assert columns["b"]["statistics"] == pytest.approx([49.5, np.std(np.arange(100))])
    assert columns["c"]["statistics"] == [25, 50, 75] and first["rows"] == 4
    scores = predict(shop, "D,c,extra,b,a\n7,,x,200,-9\n,,x,,\n")
    inputs = [-math.log(10), (200 - 49.5) / np.std(np.arange(100)), 7]
    assert np.log(scores / (1 - scores)) == pytest.approx(
        weights["linear.bias"] + [weights["linear.weight"][0] @ inputs, 0], abs=1e-6)

    other = shop.write("other", "y,a,b,c,d\n1,1,1,1,1\n0,2,2,2,2\n")
    shop.run("--train", "data", *job, "--dense", "a", "--checkpoints", "saved"
             ).expect(2, 'column b is "number (standardize)" there, and "category" here')
    (shop.folder / "saved").rename(shop.folder / "old")
    shop.train("--train", other, *job, "--init-params", "model", "--checkpoints", "saved")
    assert export(shop)[1] == columns


def test_prediction_keeps_empty_rows_and_the_decimal_mark(shop):
    shop.train("--train", shop.write("data", "y;p;x\n1;1.234;a\n0;2;b\n"), "--dense", "p",
               "--decimal", "comma", "--checkpoints", "saved")
    export(shop)
    scores = predict(shop, "p;x\n1.234;a\n;\n\n1234;a\n")
    assert len(scores) == 3 and scores[0] == scores[2] != scores[1]


@pytest.mark.parametrize("pooling, share", [("sum", 1), ("mean", 0.5)])
def test_several_categories_are_pooled(shop, pooling, share):
    shop.train("--train", shop.write("data", "y,x\n1,a\n1,a\n0,b|c\n"), "--multi", "x", "--model",
               "lr", "--multi-separator", "|", "--pooling", pooling, "--checkpoints", "saved")
    export(shop)
    scores = predict(shop, "x\nunseen\na\nb\nb|a\n")
    bias, a, b, both = np.log(scores / (1 - scores))
    assert a != b and both - bias == pytest.approx(share * (a + b - 2 * bias), abs=1e-6)


def test_a_weight_multiplies_the_loss(shop):
    shop.train("--train", shop.write("data", "y,x,w\n1,a,3\n0,b,0.5\n"), "--weight", "w",
               "--model", "lr")
    assert shop.losses() == pytest.approx([1.75 * math.log(2)])


BAD = ["2,1,1,a,b,c\n", "1,x,1,a,b,c\n", "1,1\n"]


def with_bad_lines(shop):
    text = table(ROWS[:200]) + BAD[0] + table(ROWS[200:])[len(table([])):] + BAD[1] + BAD[2]
    return shop.write("data", text)


@pytest.mark.parametrize("flags", [
    [], TWO_BY_TWO, ["--batch-size", 1, "--mode", "async"],
    *([*TWO_BY_TWO, "--batch-size", 1, "--mode", mode] for mode in ("sync", "async", "half-async")),
    [*TWO_BY_TWO, "--batch-size", 1, "--mode", "geo", "--geo-steps", 1],
], ids=range(7))
def test_bad_lines_are_skipped_counted_and_saved(shop, flags):
    job = ["--train", with_bad_lines(shop), *JOB, *flags, "--model", "lr", "--epochs", 2]
    shop.write("rejects", "from an earlier job\n")
    summary = shop.train(*job, "--max-bad-lines", 3, "--bad-lines-file", "rejects")
    assert (summary["examples"], summary["bad_lines"]) == (1400, 3)
    assert sorted((shop.folder / "rejects").read_text().splitlines(True)) == sorted(BAD)
    shop.run(*job, "--max-bad-lines", 2).expect(2, "3 bad lines are more than --max-bad-lines 2")


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_the_count_of_bad_lines_survives_a_resume(shop, mode):
    job = ["--train", with_bad_lines(shop), *JOB, "--mode", mode, "--shuffle", "false",
           "--checkpoints", "saved", "--max-bad-lines", 3]
    assert shop.train(*job, "--steps", 6)["bad_lines"] == 1
    assert shop.train(*job)["bad_lines"] == 3


def test_a_share_of_bad_lines_in_training_testing_and_prediction(shop):
    job = ["--train", with_bad_lines(shop), "--test", "data", *JOB]
    shop.run(*job, "--max-bad-lines", "0.4%").expect(2, "more than --max-bad-lines 0.4%")
    summary = shop.train(*job, "--max-bad-lines", "0.5%", "--checkpoints", "saved")
    assert (summary["test"]["examples"], summary["test"]["bad_lines"]) == (700, 3)
    export(shop)
    scores = predict(shop, table([]) + BAD[1] + "".join(BAD), "--max-bad-lines", 9)
    assert list(np.isnan(scores)) == [True, False, True, True]


def test_inspect(shop):
    data = shop.write("data", "Title\ny;x;n\n1;a;1,5\n0;a;\n0;b;2\n0;;2\n7;c;1\n")
    report = shop.start("sounder", "inspect", data, "--dense", "n").expect(0).output
    assert [" ".join(line.split()) for line in report.splitlines()] == [
        "format: csv", "separator: ;", "header: line 2", "decimal mark: comma", "examples: 4",
        "click rate: 25.00%",
        'bad lines: 1; the first: line 7: column y: "7" is not a label (0 or 1, or see --trials '
        "for counts of clicks, and --label-threshold for ratings)",
        "",
        "column role missing distinct", "n number (log) 25.0% 2", "x category 25.0% 2", "y label"]


def test_a_cell_of_a_wide_table_costs_no_more(shop):
    def cpu_seconds(columns):
        text = "click" + "".join(f",c{i}" for i in range(columns)) + f"\n1{',a' * columns}" * 10
        for i in range(80_000 // columns):
            shop.write(f"{columns}/{i}.csv", text)
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
        shop.start("trainer", "--model", "lr", "--train", columns).expect(0)
        return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
    assert cpu_seconds(4000) < 4 * cpu_seconds(400)
