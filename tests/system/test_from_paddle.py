"""examples/paddle/convert.py, on a model that PaddlePaddle trained, saved and scored."""
import importlib.util
import os
import pickle
import resource
import sys

import numpy as np
import pytest
from xxhash import xxh3_64_intdigest as xxh3

from harness import ROOT
from saved import read_export

CONVERTER = ROOT / "examples/paddle/convert.py"
FIXTURE = ROOT / "tests/fixtures/paddle"
MODEL, CLICKS = FIXTURE / "rec.pdparams", FIXTURE / "clicks.txt"


@pytest.fixture(scope="module")
def converter():
    """The script as a module, which spares each of the small cases a start of Python."""
    spec = importlib.util.spec_from_file_location("convert", CONVERTER)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def parameters(converter):
    return converter.read_parameters(MODEL)


def convert(shop, model, *flags, **popen):
    return shop.start(sys.executable, CONVERTER, model, "start", *flags, **popen)


def predict(shop, conversion, data=CLICKS):
    shop.train(*conversion.expect(0).output.split(), "--init-params", "start", "--train", CLICKS,
               "--steps", 0, "--checkpoints", "saved")
    assert "start as usual" not in shop.processes[-1].log
    scored = shop.start("sounder", "predict", "--from", "saved", "--input", data).expect(0)
    return [float(line) for line in scored.output.split()]


def paddles(name="predictions.txt"):
    return pytest.approx(list(np.loadtxt(FIXTURE / name)), abs=1e-6)


def test_predictions_are_paddles(shop):
    assert predict(shop, convert(shop, MODEL)) == paddles()
    assert shop.summary()["rows"] == 26 * 120


def test_a_static_graph_with_a_padding_row(shop):
    conversion = convert(shop, FIXTURE / "rec_static.pdparams", "--padding-idx", 0)
    assert predict(shop, conversion) == paddles("predictions-padded.txt")


def test_only_the_ids_of_some_files(shop):
    lines = CLICKS.read_text().splitlines(keepends=True)
    files = [shop.write("a", "".join(lines[:20])), shop.write("b", "".join(lines[20:]))]
    ids = {token for line in lines for token in line.split() if token[0].isdigit()}
    other = next(f"1:{row}" for row in range(1, 120) if f"1:{row}" not in ids)
    data = shop.write("data", "".join(lines) + f"{lines[0].strip()} {other}\n")
    *known, unknown = predict(shop, convert(shop, MODEL, "--ids-from", *files), data)
    assert known == paddles()
    assert unknown == known[0], "an id that was left out counts as an absent slot"
    assert shop.summary()["rows"] == len(ids)


def test_a_cluster_trains_on_from_paddles_loss(shop):
    shop.train(*convert(shop, MODEL).expect(0).output.split(), "--init-params", "start",
               "--train", CLICKS, "--epochs", 10, "--pservers", 2, "--trainers", 2)
    clicked = np.array([line.startswith("click:1") for line in CLICKS.read_text().splitlines()])
    predictions = np.loadtxt(FIXTURE / "predictions.txt")
    loss = -np.log(np.where(clicked, predictions, 1 - predictions)).mean()
    assert shop.losses()[0] == pytest.approx(loss, abs=1e-6)
    assert shop.losses()[-1] < 0.9 * loss


@pytest.mark.threads
def test_a_sliced_table_of_many_pieces(shop, converter, parameters):
    """The layout is that of paddle.save with protocol 2, for a table of 1 GiB or more."""
    small = parameters.pop("embedding.weight")
    table = np.resize(small + 1, (converter.PIECE_ROWS + len(small), 3))
    table[0], table[-len(small):] = small[0], small
    names = [f"embedding.weight@@.{i}" for i in range(3)]
    parameters |= dict(zip(names, np.array_split(table.ravel(), 3)))
    parameters["UnpackBigParamInfor@@"] = {
        "embedding.weight": {"OriginShape": table.shape, "slices": names}}
    model = shop.write("sliced", pickle.dumps(parameters, protocol=2))
    data = shop.write("data", f"click:0 1:5 1:{converter.PIECE_ROWS + 7}\n")
    convert(shop, model, "--ids-from", data).expect(0)
    written = read_export(shop.folder / "start")
    assert np.array_equal(written["embedding.rows"], [table[5] - small[0], small[7] - small[0]])
    texts = [b"5", b"%d" % (converter.PIECE_ROWS + 7)]
    assert written["embedding.ids"].view(np.uint64).tolist() == [
        xxh3(text, xxh3(b"1")) for text in texts]


def zeros(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize("changes, message", [
    ({"embedding.weight": None}, "no table called embedding.weight"),
    ({"linear_2.bias": None}, "linear_2"),
    ({"linear_1.weight": None, "linear_1.bias": None}, "lacks linear_1.bias, linear_1.weight"),
    ({"wide_part.weight": zeros(13, 1)}, "dnn has no wide_part.weight"),
    ({"epoch": 3}, "its entry epoch is not a tensor"),
    ({"linear_1.bias": np.zeros(6, np.float16)}, "<f2, not float32"),
    ({"linear_1.bias": zeros(6) + np.nan}, "linear_1.bias .* not finite"),
    ({"embedding.weight": zeros(360)}, "not a matrix"),
    ({"linear_1.bias": zeros(7)}, "linear_1's weight and bias do not fit"),
    ({"linear_1.weight": zeros(11, 6)}, "linear_1 does not take the outputs of linear_0"),
    ({"linear_2.weight": zeros(6, 1), "linear_2.bias": zeros(1)}, "has 1 outputs"),
    ({"linear_0.weight": zeros(92, 12)}, "92 inputs .* --dense-input-dim"),
])
def test_another_model_is_refused(shop, converter, parameters, changes, message):
    changed = {name: value for name, value in (parameters | changes).items() if value is not None}
    with pytest.raises(converter.Refusal, match=message):
        converter.read_model(shop.write("other", pickle.dumps(changed)), 13)


@pytest.mark.parametrize("content", [b"", b"\0\0\0\0", MODEL.read_bytes()[:3000], pickle.dumps([])],
                         ids=["empty", "binary", "cut", "list"])
def test_another_file_is_refused(shop, converter, content):
    with pytest.raises(converter.Refusal, match="other: it is not a whole .pdparams file"):
        converter.read_model(shop.write("other", content), 13)


@pytest.mark.parametrize("text, message", [
    ("click:0 1:5\nclick:0 2:120\n", "data:2: slot 2: '120' is not a plain number from 0 to 119"),
    ("click:0 1:-1\n", "'-1' is not"),
    ("click:0 1:007\n", "'007' is not"),
    ("0\t5\t68fd1e64\n", "found no ids"),
])
def test_other_ids_are_refused(shop, converter, text, message):
    with pytest.raises(converter.Refusal, match=message):
        converter.rows_used([shop.write("data", text)], converter.read_model(MODEL, 13))


def test_a_pickle_runs_no_code(shop):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("made",)

    model = shop.write("model", pickle.dumps({"embedding.weight": MakesAFolder()}))
    convert(shop, model).expect(2, "calls for posix.mkdir")
    assert not (shop.folder / "made").exists()


def test_an_input_is_not_written_over(converter):
    with pytest.raises(converter.Refusal, match="it is an input"):
        converter.check_output(MODEL, [CLICKS, MODEL])


def test_a_failed_write_leaves_the_old_file(shop):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

    old = shop.write("start", "old")
    convert(shop, MODEL, preexec_fn=limit_files).expect(2, "cannot write start: File too large")
    assert old.read_text() == "old"
    assert list(shop.folder.glob("start*")) == [old]
