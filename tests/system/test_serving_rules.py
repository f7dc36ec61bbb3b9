"""The NumPy scorer, which follows docs/scoring.md, agrees with `sounder predict`."""
import csv
import gzip
import io
import random
import sys

import numpy as np
import pytest

from harness import ROOT
from saved import export_metadata

SCORER = ROOT / "examples/serving/score.py"
BRISK = ["--batch-size", 20, "--epochs", 2, "--dim", 3, "--hidden", "8,6", "--bottom-hidden", 5,
         "--lr", 0.02, "--sparse-lr", 0.1, "--embedding-scale", 0.3, "--seed", 7]
TABLE = ["--dense", "price:standardize,age:bucket,gain:log,share:none", "--buckets", 4,
         "--multi", "tags", "--multi-separator", "^", "--ignore", "note"]
HEADER = ["click", "price", "age", "gain", "share", "#Straße", "tags", "note"]
SPELLINGS = [
    "", "NA", "n/a", "#N/A", "<na>", "NULL", "None", "\\N", "nan", "260", "260.0", "260,00", "260.",
    "-3.00", "+3.0", "007.0", "1,5", "1.50", "1,234", "1.234", "1,000", "1.000", "+1,234,567.0",
    "1.234.567", "0,123", "1e+05", "1e+14", "1e+15", "1e5", "caf\u00e9", "cafe\u0301", "Lyon",
    "lyon", " Lyon\t", "\u00a0Lyon", "\u3000Lyon", "two\nlines", "two\r\nlines", 'a "b", c']


def export(shop, data, *flags, name="model"):
    shop.train("--train", shop.write(f"{name}.txt", data), "--checkpoints", name, *flags)
    shop.start("sounder", "export", "--from", name, "--output", "model.safetensors").expect(0)


def score(shop, data):
    return shop.start(sys.executable, "-B", SCORER, "model.safetensors", shop.write("input", data),
                      env={"OPENBLAS_NUM_THREADS": "1"})


def assert_agreement(shop, data):
    scorer = score(shop, data)
    predict = shop.start("sounder", "predict", "--from", "model.safetensors", "--input", "input")
    found, expected = (np.array(process.expect(0).output.split(), float)
                       for process in (scorer, predict))
    assert expected.std() > 0.02, "the model has learnt too little to show a mistake"
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


def draws(count, ids):
    """A label, a few ids that tell it, and a number that does too."""
    rng = random.Random(ids)
    for _ in range(count):
        some = [rng.randrange(ids) for _ in range(rng.randint(1, 4))]
        x = round(rng.uniform(-2, 2), 2)
        yield int(x + sum(id % 2 - 0.5 for id in some) > rng.gauss(0, 1)), some, x


def table_rows(count, ids):
    for n, (label, some, x) in enumerate(draws(count, ids)):
        numbers = [round(x * 7 + 50, 2), round(x * 0.7, 1), round(x * 90), x]
        numbers = [["", "NA"][n % 2] if n % 9 == j else value for j, value in enumerate(numbers)]
        tags = "^".join(map(str, some)) + ["", "^", "^ ^NA", "^ 2.0 "][n % 4] if n % 7 else ""
        yield [label, *numbers, SPELLINGS[n % len(SPELLINGS)], tags, n]


def table(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


TRAINING = table([HEADER, *table_rows(300, 12)])
# Another order and letter case, no label, and ids that training never saw.
UNSEEN = table(row[:0:-1] for row in [[name.upper().strip("#") for name in HEADER],
                                      *table_rows(80, 20)])


@pytest.mark.parametrize("flags", [
    ["--model", "lr", "--negative-sample-rate", 0.7, "--upstream-sample-rate", 0.5],
    ["--model", "fm", "--pooling", "mean"],
    ["--model", "fm", "--pooling", "mean", "--features", "tags"],
    ["--model", "dnn", "--batch-norm", "--dropout", 0.2],
    ["--model", "wide-deep", "--sparse-optimizer", "sgd", "--sparse-l2", 0.1, "--l2-rows", "all"],
    ["--model", "deepfm"],
    ["--model", "dcn", "--cross-layers", 3],
    ["--model", "dlrm", "--batch-norm"],
], ids=lambda flags: " ".join(map(str, flags)))
def test_models(shop, flags):
    export(shop, TRAINING, *BRISK, *TABLE, *flags)
    assert (float(export_metadata(shop.folder / "model.safetensors")["log_decay"]) < -0.1) == (
        "--l2-rows" in flags)
    assert_agreement(shop, UNSEEN)


def test_a_model_of_numbers_alone_with_no_header(shop):
    export(shop, table([row[:3] for row in table_rows(300, 12)], "\t"), *BRISK,
           "--columns", "click,price,age", "--dense", "price,age")
    assert_agreement(shop, table([row[1:3] for row in table_rows(40, 20)], "\t"))


def test_decimal_commas(shop):
    def german(count, ids):
        return table([HEADER, *([*(str(cell).replace(".", ",") for cell in row[:5]), *row[5:]]
                                for row in table_rows(count, ids))], ";")
    export(shop, german(300, 12), *BRISK, *TABLE)
    assert_agreement(shop, german(80, 20))


def test_added_columns(shop):
    export(shop, TRAINING, *BRISK, "--features", "#Straße,share", "--dense", "share", name="first")
    export(shop, TRAINING, *BRISK, *TABLE, "--continue-from", "first", "--change-columns")
    assert '"added":1' in export_metadata(shop.folder / "model.safetensors")["columns"]
    assert_agreement(shop, UNSEEN)


def test_lists_in_brackets(shop):
    forms = [str, lambda some: str(list(map(str, some))), lambda some: str(np.array(some)),
             lambda some: str([*some, None]), lambda some: "^".join(f"[{id}]" for id in some) + "^"]

    def text(count, ids):
        return table([["click", "tags", "pair"], *(
            [label, forms[n % 5](some), [str([x, 1.5]), f"{x:.2f} 1.5", f"{x:.2f}^0.5", ""][n % 4]]
            for n, (label, some, x) in enumerate(draws(count, ids)))])
    export(shop, text(300, 12), *BRISK, "--multi", "tags", "--multi-separator", "^",
           "--dense", "pair:standardize")
    assert_agreement(shop, text(80, 20))
    score(shop, 'tags,pair\n[np.int64(1)],\n').expect(1, "not a list of plain numbers")


def test_criteo(shop, lines):
    export(shop, "".join(lines[:300]), *BRISK, "--embedding-scale", 0.03, "--sparse-lr", 0.02)
    assert_agreement(shop, "".join(lines[300:340]))


def libsvm(label, some, x):
    return f"{2 * label - 1:+} qid:3 " + " ".join(f"0{id}:1" for id in some) + f" 99:{x} # note"


def libffm(label, some, x):
    return f"{label} " + " ".join(f"{id // 4}:{id:02}:0.5" for id in some) + f" 00:99:{x}"


def vw(label, some, x):
    spaces = " ".join(f"|{'aAbCd'[id // 4]}:0.5 0{id} cafe\u0301:2" for id in some)
    return f"{2 * label - 1} 1.5 'tag {spaces} | x:{x} :0.5 :{x}"


def slot(label, some, x):
    ids = " ".join(f"{'Ab'[id % 2]}:{id}" for id in some)
    return f"click:{label} {ids} c:{['NA', '1,234', '1234'][len(some) % 3]}" + (
        f" x:{x} x:{x * x + 3:.2f}" if some[0] else "")


def multislot(label, some, x):
    rest = some[1:]
    return f"1 {label} 1 {some[0]} {len(rest)} {' '.join(map(str, rest))} 2 {x} 0.5"


def ctr(label, some, x):
    return f"{' '.join(map(str, some))} {2**64 - 1}\t{some[0]}:0.5 99:{x}\t{label}"


@pytest.mark.parametrize("line, flags", [
    (libsvm, []),
    (libffm, ["--ignore", 1]),
    (libffm, ["--features", "0,2"]),
    (vw, ["--pooling", "mean"]),
    (slot, ["--dense", "x:standardize"]),
    (multislot, ["--format", "multislot", "--columns", "click,b,a,x"]),
    (ctr, []),
    (ctr, ["--model", "ctr", "--optimizer", "adam", "--lr", 0.003, "--sparse-lr", 0.02]),
])
def test_formats(shop, line, flags):
    def text(count, ids):
        return "".join(line(*draw) + "\n" for draw in draws(count, ids))
    export(shop, text(300, 12), *([] if "ctr" in flags else BRISK), "--batch-size", 20, *flags)
    assert_agreement(shop, text(60, 20))


def test_it_refuses_what_it_would_misread(shop):
    export(shop, "click,price,city\n1,3.5,Lyon\n", "--dense", "price")
    for data, reason in [
        (gzip.compress(b"price,city\n"), "not plain UTF-8"),
        ("Title\nprice,city\n", "neither a header"),
        ("price,city\n1,a\nprice,city\n", "example 2: the header is repeated"),
        ("price;city\n3,5;Lyon\n", '"3,5" is not a plain number'),
        ('price,city\n1,"a\\",b"\n', "only standard quotes"),
        ("price,city\n1\n", "1 cells, not 2"),
    ]:
        score(shop, data).expect(1, reason)
    shop.write("model.safetensors", (shop.folder / "model.safetensors").read_bytes()[:-4])
    score(shop, "").expect(1, "not a whole export")
