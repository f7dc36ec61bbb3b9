"""sounder.train() and a model's methods."""
import json
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sounder
from sounder import _arrow, _native
from tables import ROOT, clicks, train, weights


def test_it_learns_and_reports(model, frame):
    held_out = clicks(1000, seed=2)
    figures = model.evaluate(held_out, by="shop", importance=True, against=model)
    scores = model.predict(held_out.drop(columns="click"))
    clicked = held_out.click.to_numpy() == 1
    assert figures["auc"] == pytest.approx((scores[clicked, None] > scores[~clicked]).mean(), 1e-3)
    assert figures["auc"] > 0.8 and model.summary["examples"] == len(frame)
    assert len(figures["segments"]) == 9 and next(iter(figures["importance"])) == "item"
    assert figures["against"]["auc_difference"]["value"] == 0


def test_a_cluster_gives_the_model_of_one_process(frame):
    alone = train(frame, slices=2, test=frame, dev=frame[:500])
    cluster = train(frame, pservers=2, trainers=2, test=frame, dev=frame[:500])
    assert weights(alone) == weights(cluster) and alone.summary["test"] == cluster.summary["test"]


def test_keywords_are_the_flags(frame, tmp_path):
    parts = [tmp_path / "a,b.csv", tmp_path / "c.csv"]
    frame[:900].to_csv(parts[0], index=False)
    frame[900:].to_csv(parts[1], index=False)
    model = train(parts, dense=("price",), hidden=np.array([8, 4]), shuffle=np.False_, epoch=2,
                  lr=1e-2, seed=None, export=tmp_path / "own", summary=tmp_path / "summary")
    subprocess.run([_native.program("sounder"), "run", "--train", *parts, "--dense=price",
                    "--hidden=8,4", "--shuffle=false", "--epochs=2", "--lr=0.01",
                    "--export", tmp_path / "tool"], check=True)
    assert weights(model) == weights(sounder.load(tmp_path / "tool"))
    assert weights(model) == weights(sounder.load(tmp_path / "own"))
    assert model.summary == json.loads((tmp_path / "summary").read_text())


@pytest.mark.parametrize("options, kind, message", [
    ({"batchsize": 8}, TypeError, "'batchsize' .nearest: 'batch_size'"),
    ({"train": "x"}, TypeError, "not an option of this call"),
    ({"epoch": 1, "epochs": 2}, TypeError, "twice"),
    ({"dense": {"price": "log"}}, TypeError, "flat list"),
    ({"dense": ["a,b"]}, ValueError, "comma"),
    ({"dim": -1}, sounder.InvalidError, '^--dim: "-1" is not a whole number'),
    ({"label": "clack", "pservers": 1, "trainers": 2}, sounder.InvalidError,
     "^[^\n]*the train frame: [^\n]*clack[^\n]*$"),
    ({"wait_for": "absent", "wait_seconds": 0.01}, sounder.Error, "gave up"),
])
def test_errors_have_the_cause(frame, options, kind, message):
    with pytest.raises(kind, match=message) as caught:
        train(frame, **options)
    assert isinstance(caught.value, sounder.InvalidError) or kind is not sounder.InvalidError


def test_warnings_point_at_the_caller(model, frame):
    with pytest.warns(sounder.SounderWarning, match="continuous.*price") as caught:
        sounder.train(frame, dense="shop", progress=False)
    assert caught[0].filename == __file__
    with pytest.warns(sounder.SounderWarning, match="every value of item is unknown"):
        model.predict(frame.assign(item="new"))


def test_it_saves_loads_and_pickles(model, frame, tmp_path):
    scores = model.predict(frame)
    model.save(tmp_path / "model")
    loaded = sounder.load(tmp_path / "model")
    train(frame, seed=2).save(tmp_path / "model")
    copy = pickle.loads(pickle.dumps(model))
    assert (loaded.predict(frame) == scores).all() and (copy.predict(frame) == scores).all()
    assert loaded.evaluate(frame) == copy.evaluate(frame) and copy.summary == model.summary
    assert weights(train(frame, init_params=model, steps=0)) == weights(model)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert model.summary["model_hash"] in repr(model) and str(tmp_path / "model") in repr(loaded)
    with pytest.raises(FileNotFoundError, match="absent/model'"):
        model.save(tmp_path / "absent/model")


def test_it_has_the_programs_version():
    assert f'VERSION "{sounder.__version__}"' in (ROOT / "common/base/version.h").read_text()


def test_it_loads_checkpoints_and_names_what_is_no_model(frame, tmp_path):
    model = train(frame, checkpoints=tmp_path / "saved")
    assert weights(sounder.load(tmp_path / "saved")) == weights(model)
    (tmp_path / "junk").write_text("not a model at all")
    with pytest.raises(sounder.InvalidError, match="junk"):
        sounder.load(tmp_path / "junk")
    with pytest.raises(FileNotFoundError):
        sounder.load(tmp_path / "absent")
    own = sounder.load(ROOT / "tests/fixtures/release-0.1.0/library/model.safetensors")
    with pytest.raises(sounder.InvalidError, match="own model"):
        own.predict(frame)


def test_lookup_gives_the_tools_embeddings(model, tmp_path):
    model.save(tmp_path / "model")
    printed = subprocess.check_output([_native.program("sounder"), "lookup", "--from",
                                       tmp_path / "model", "--column", "item", "i1", "i2", ""])
    expected = np.array([line.split(b"\t")[1:] for line in printed.splitlines()], np.float32)
    values = ["--help", "a\tb\nc", *map(str, range(10000)), "i1", "i2", None]
    rows = model.lookup("item", values)
    assert rows.shape == (len(values), 8) and (rows[-3:] == expected).all()
    assert (model.lookup("shop", np.array([3.0])) == model.lookup("shop", pa.array([3]))).all()
    assert model.lookup("item", []).shape == (0, 8)
    with pytest.raises(sounder.InvalidError, match="no column"):
        model.lookup("itme", ["a"])


@pytest.mark.filterwarnings("error::sounder.SounderWarning")
def test_a_model_file_has_heads_and_layers(tmp_path):
    with open(tmp_path / "visits.csv", "w") as file:
        subprocess.run([sys.executable, ROOT / "examples/models/make_visits.py", "1000", "1"],
                       stdout=file, check=True)
    frame = pd.read_csv(tmp_path / "visits.csv")
    model = train(frame, model=ROOT / "examples/models/esmm.yaml")
    of_csv = train(tmp_path / "visits.csv", model=ROOT / "examples/models/esmm.yaml")
    assert weights(model) == weights(of_csv) and model.heads == ["click", "buy"]
    np.testing.assert_allclose(model.predict(frame), model.predict(tmp_path / "visits.csv"), 1e-8)
    assert model.predict(frame, outputs=["click_tower"]).shape == (1000, 32)


def test_threads_share_a_model(model, frame):
    with ThreadPoolExecutor(4) as pool:
        parts = pool.map(model.predict, [frame[i:i + 100] for i in range(0, len(frame), 100)])
    assert (np.concatenate(list(parts)) == model.predict(frame)).all()


def test_scoring_releases_the_gil(model, frame, monkeypatch):
    """With so long an interval, another thread runs only when this one lets go."""
    model.predict(frame)  # the first call declares the types, which the real function must get
    library = _native.library("sounder-score")
    score = library.sounder_score_arrow
    turns, done = [0], threading.Event()

    def count():
        while not done.wait(0.001):
            turns[0] += 1

    def watched(*arguments):
        before = turns[0]
        result = score(*arguments)
        during.append(turns[0] - before)
        return result

    during = []
    large = pd.concat([frame] * (2 * _arrow.ROWS_PER_CALL // len(frame)))
    monkeypatch.setattr(library, "sounder_score_arrow", watched)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    counter = threading.Thread(target=count)
    counter.start()
    try:
        table = pa.Table.from_pandas(large).combine_chunks()
        for _ in range(50):  # a busy host may give the other thread no turn during one call
            model.predict(table)
            if sum(during):
                break
    finally:
        sys.setswitchinterval(interval)
        done.set()
        counter.join()
    assert sum(during) > 0


def test_auto_chooses_the_options_of_a_frame(frame):
    assert train(frame, auto=True, test=clicks(1000, seed=2)).summary["test"]["auc"] > 0.8
