"""Each model, optimizer and part of the recipe against reference.py, from exported weights."""
import numpy as np
import pytest
import torch

from reference import Reference, category_id
from saved import read_export

STEPS, BATCH, SLOTS = 20, 32, 4
BASE = {"model": "deepfm", "dim": 4, "hidden": "12,6", "cross-layers": 2, "bottom-hidden": 8,
        "embedding-scale": 0.3, "dropout": 0, "batch-norm": False, "optimizer": "adam", "lr": 0.01,
        "sparse-optimizer": "adagrad", "sparse-lr": 0.03, "momentum": 0.8, "ftrl-l1": 0.002,
        "ftrl-l2": 0.1, "ftrl-beta": 0.01, "l2": 0, "sparse-l2": 0, "l2-rows": "touched",
        "weight-decay": 0, "clip-norm": 0, "lr-schedule": "constant", "warmup-proportion": 0,
        "slices": 1, "seed": 3, "steps": STEPS, "batch-size": BATCH}
MODELS = ["lr", "fm", "dnn", "wide-deep", "deepfm", "dcn", "dlrm"]
OPTIMIZERS = ["sgd", "momentum", "adagrad", "adam", "ftrl", "rowwise-adagrad"]
REGULARISED = {"dropout": 0.3, "batch-norm": True}


def optimized(name):
    return {"optimizer": name.replace("rowwise-", ""), "sparse-optimizer": name}


CASES = [
    *({"model": model} for model in MODELS),
    *({"model": model, **REGULARISED} for model in MODELS[2:]),
    *(optimized(name) for name in OPTIMIZERS),
    *({**optimized(name), "l2": 0.01, "sparse-l2": 0.05, "l2-rows": "all"} for name in OPTIMIZERS),
    *({**optimized(name), "weight-decay": 0.5, "l2-rows": rows, "batch-norm": True}
      for name in ["sgd", "momentum", "adam"] for rows in ["touched", "all"]),
    {"sparse-l2": 0.1},
    {"clip-norm": 0.3, **optimized("sgd")},
    {"lr-schedule": "linear", "warmup-proportion": 0.28},
    {"lr-schedule": "cosine", "warmup-proportion": 0.1},
    {"warmup-proportion": 0.5},
    {"weight": "w"},
    {"model": "dcn", **REGULARISED, "clip-norm": 0.5, "slices": 3, "pservers": 2, "trainers": 2},
    {"model": "fm", "format": "libsvm"},
]


def make_data(shop, job):
    """Returns the ids, their values, the numbers, the labels and the weights."""
    random = np.random.default_rng(1)
    count = STEPS * BATCH
    cells = random.integers(0, 30, (count, SLOTS))
    numbers = random.normal(size=(count, 3)).round(2)
    labels = (random.random(count) < 0.2 + 0.5 * (cells[:, 0] % 2)).astype(int)
    weights = random.integers(1, 9, count) / 4 if "weight" in job else np.ones(count)
    if "format" in job:
        cells, values = cells + 30 * np.arange(SLOTS), random.integers(1, 9, cells.shape) / 4
        shop.write("data", "".join(
            f"{y} " + " ".join(f"{i}:{v}" for i, v in zip(row, row_values)) + "\n"
            for y, row, row_values in zip(labels, cells, values)))
        ids = [[category_id("features", str(cell)) for cell in row] for row in cells]
        return ids, values, np.zeros((count, 1)), labels, weights
    job.update({"dense": "n0,n1,n2", "dense-transform": "none"},
               **({} if "weight" in job else {"ignore": "w"}))
    shop.write("data", "y,w,c0,c1,c2,c3,n0,n1,n2\n" + "".join(
        ",".join(map(str, [y, w, *row, *row_numbers])) + "\n"
        for y, w, row, row_numbers in zip(labels, weights, cells, numbers)))
    ids = [[category_id(f"c{s}", str(cell)) for s, cell in enumerate(row)] for row in cells]
    return ids, np.ones(cells.shape), numbers, labels, weights


def train_and_export(shop, job, name):
    shop.train("--train", "data", "--shuffle=false", "--split=example", "--checkpoints", name,
               *(f"--{key}={value}" for key, value in job.items()))
    shop.start("sounder", "export", "--from", name, "--output", name + ".st").expect(0)
    return read_export(shop.folder / (name + ".st"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join(map(str, case.values())))
def test_training_matches_the_reference(shop, case):
    job = {**BASE, **case}
    ids, *columns = make_data(shop, job)
    start = train_and_export(shop, {**job, **optimized("sgd"), "seed": 9}, "start")
    end = train_and_export(shop, {**job, "init-params": "start.st"}, "end")

    known = next(array for name, array in start.items() if name.endswith(".ids"))
    data = [torch.tensor(np.searchsorted(known, ids)),
            *(torch.tensor(column, dtype=torch.float64) for column in columns)]
    reference = Reference(job, start)
    losses = [reference.step(t, *(part[t * BATCH:][:BATCH] for part in data)) for t in range(STEPS)]
    assert shop.losses() == pytest.approx(losses, abs=1e-5)
    for name, weights in reference.w.items():
        assert abs(end[name] - weights.detach().numpy()).max() < 1e-5, name
    assert max(abs(end[name] - start[name]).max() for name in reference.w) > 1e-3

    scores = shop.start("sounder", "predict", "--from", "end.st", "--input", "data").expect(0)
    assert [float(line) for line in scores.output.split()] == pytest.approx(
        reference.logits(*data[:3]).sigmoid().tolist(), abs=1e-5)
