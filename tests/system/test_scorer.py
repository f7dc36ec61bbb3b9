"""libsounder-score, and what the two libraries show of themselves."""
import re
import subprocess

import numpy as np
import pytest

from harness import BUILD, ROOT, SANITIZED
from saved import safetensors

pytestmark = pytest.mark.threads

SCORE = BUILD / "examples/serving/score"
FORMATS = ROOT / "tests/fixtures/formats"


def export(shop, name, *flags):
    shop.start("trainer", "--batch-size", 50, *flags, "--checkpoints", f"{name}.saved").expect(0)
    shop.start("sounder", "export", "--from", f"{name}.saved", "--output", name).expect(0)
    return shop.folder / name


def predict(shop, model, data, *flags):
    return shop.start("sounder", "predict", "--from", model, "--input", data, *flags
                      ).expect(0).output


def score(shop, model, text, *header):
    with shop.write("lines", text).open() as lines:
        return shop.start(SCORE, model, *header, stdin=lines)


@pytest.mark.parametrize("flags", [
    ["--model", "deepfm", "--batch-norm", "--dropout", 0.2, "--negative-sample-rate", 0.5],
    ["--model", "dcn", "--sparse-optimizer", "sgd", "--l2", 0.1, "--l2-rows", "all"],
    ["--model", "dlrm", "--dense-transform", "standardize", "--mode", "geo"],
])
def test_a_score_has_the_bits_of_predict(shop, lines, flags):
    model = export(shop, "model", "--train", shop.write("train", "".join(lines[:500])), *flags)
    fresh = "".join(lines[400:700])
    expected = predict(shop, "model.saved", shop.write("fresh", fresh))
    assert len(set(expected.split())) > 250
    assert predict(shop, model, "fresh", "--cpu-level", "portable", "--batch-size", 7) == expected
    assert score(shop, model, fresh).expect(0).output == expected
    assert score(shop, model, re.sub(r"(?m)^[01]\t", "", fresh)).expect(0).output == expected


@pytest.mark.parametrize("name, flags", [
    ("slot.txt", []), ("libsvm.txt", []), ("libffm.txt", []), ("vw.txt", []), ("ctr.txt", []),
    ("ctr.txt", ["--model", "ctr"]),
])
def test_every_format_is_scored(shop, name, flags):
    model = export(shop, "model", "--train", FORMATS / name, *flags)
    text, expected = (FORMATS / name).read_text(), predict(shop, model, FORMATS / name)
    assert score(shop, model, text).expect(0).output == expected
    assert score(shop, model, "\ufeff" + text).expect(0).output == expected
    score(shop, model, "  \n").expect(2, "blank")


def test_a_tables_cells_are_found_by_its_header(shop):
    rows = [(n % 2, f"c{n % 5}", n / 4) for n in range(100)]
    shop.write("t.csv", "label,city,price\n" + "".join("%d,%s,%g\n" % row for row in rows))
    model = export(shop, "model", "--train", "t.csv", "--dense", "price")
    text = "".join(f'{price};"{city}"\r\n' for _, city, price in rows)
    assert score(shop, model, text, "Price;CITY").expect(0).output == predict(shop, model, "t.csv")
    assert score(shop, model, "\ufeffc1,2\n", "city,price").expect(0).output == score(
        shop, model, "c1,2\n", "city,price").expect(0).output
    score(shop, model, text).expect(2, "need a header")
    score(shop, model, text, "price;town").expect(2, "city")
    score(shop, model, "dear;Lyon\n", "price;city").expect(2, 'line 1: column price: "dear"')


def test_what_is_no_export_is_refused(shop, clicks):
    whole = export(shop, "model", "--train", clicks, "--steps", 2).read_bytes()
    for model, message in [
            ("nowhere", "nowhere"), ("model.saved", "is a checkpoint"),
            (shop.write("cut", whole[:-9]), "cut"), (shop.write("empty", ""), "empty"),
            (shop.write("other", safetensors({"a": np.zeros(1, "f")})), "does not describe")]:
        score(shop, model, "").expect(2, message)


def test_models_are_swapped_under_load(shop, clicks):
    models = [export(shop, model, "--train", clicks, "--model", model, "--steps", 10)
              for model in ["deepfm", "lr"]]
    shop.start(BUILD / "tests/system/score_under_load", clicks, *models).expect(0)


def symbols(*arguments):
    listed = subprocess.check_output(["nm", "--format=just-symbols", *arguments], text=True)
    return {word.partition("@")[0] for word in listed.split() if not word.endswith(":")}


@pytest.mark.skipif(SANITIZED, reason="a sanitizer adds symbols")
def test_the_libraries_keep_to_themselves():
    header = (ROOT / "common/api/sounder.h").read_text()
    declared = set(re.findall(r"(?m)^\w.*\b(sounder_\w+)\(", header))
    scoring = {name for name in declared if name.startswith("sounder_score")}
    for name, own in [("sounder", declared - scoring), ("sounder-score", scoring)]:
        static, shared = (BUILD / f"lib/lib{name}.{kind}" for kind in ["a", "so"])
        assert symbols("-g", "--defined-only", static) == own
        assert symbols("-D", "--defined-only", shared) == own
        assert not symbols("-u", static) & {"exit", "_exit", "printf", "puts", "stdout", "stderr",
                                            "setenv", "signal", "sigaction", "mallopt"}
    needed = subprocess.check_output(["ldd", shared], text=True)
    assert "jansson" in needed and not re.search("grpc|protobuf|blas|libuv", needed)
