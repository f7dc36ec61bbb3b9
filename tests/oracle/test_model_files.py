"""Model files against file_reference.py: their outputs, losses and gradients.

RANDOM_MODELS=N in the environment tries N random graphs."""
import csv
import json
import math
import os
import sys

import numpy as np
import pytest
import torch
import yaml

from file_reference import FileReference
from harness import BUILD, ROOT
from random_models import ACTIVATIONS, FEATURES, TABLES, RandomModel, make_batches
from saved import read_export

torch.set_num_threads(1)

EXAMPLES = sorted((ROOT / "examples/models").glob("*.yaml"))
TOLERANCE, SEED = 1e-5, 5


def write_batches(shop, batches):
    return [shop.write(f"{number}.csv", "".join(
        ",".join(cells) + "\n" for cells in [batch[0], *(e.values() for e in batch)]))
        for number, batch in enumerate(batches)]


def run_sounder(shop, spec, batches, *flags):
    model = shop.write("model.yaml", yaml.safe_dump(spec, sort_keys=False))
    process = shop.start(BUILD / "tests/oracle/run_graph", "--model", model, "--seed", SEED,
                         "--train", *write_batches(shop, batches), *flags)
    return json.loads(process.expect(0).output)


def shaped(tensor):
    shape = [tensor["rows"], tensor["columns"]] if tensor["columns"] else [tensor["rows"]]
    return np.reshape(tensor["values"], shape)


def sounder_figures(tensors, outcome):
    figures = {"loss": outcome["loss"]}
    for kind in "in_training", "predicted", "layers":
        figures.update({f"{kind} {name}": values for name, values in outcome[kind].items()})
    first = 0
    for name, tensor in tensors.items():
        figures[f"gradient {name}"] = outcome["gradients"][first:first + len(tensor["values"])]
        first += len(tensor["values"])
    figures.update({f"gradient {name}.rows": table["gradients"]
                    for name, table in outcome["tables"].items() if table["gradients"]})
    return {name: np.array(values, float).ravel() for name, values in figures.items()}


def make_reference(spec, batches, tensors, outcome, dtype=torch.float64):
    tables = {name: (table["ids"], np.reshape(table["rows"], (-1, table["width"])))
              for name, table in outcome["tables"].items()}
    return FileReference(spec, {name: shaped(tensor) for name, tensor in tensors.items()}, tables,
                         sum(batches, []), SEED, dtype)


def reference_figures(reference, batch, number, weight):
    """The gradient of a running statistic stands for the batch's own statistic."""
    reference.run(batch)
    figures = {f"predicted {name}": x for name, x in reference.outputs.items()}
    figures.update({f"layers {name}": x for name, (x, mask) in reference.values.items()
                    if mask is None})
    for module in reference.modules.values():
        module.momentum = 1
    loss, gradients = reference.differentiate(batch, (0, number, 0), weight)
    gradients.update({name: x for name, x in reference.tensors.items() if ".running_" in name})
    figures.update({f"in_training {name}": x for name, x in reference.outputs.items()})
    figures.update({f"gradient {name}": x for name, x in gradients.items() if x.numel()})
    return {"loss": np.array([loss]),
            **{name: x.detach().double().numpy().ravel() for name, x in figures.items()}}


def distance(actual, expected):
    """The largest difference, as a share of the largest value if that is above 1."""
    assert actual.shape == expected.shape
    largest = abs(actual - expected).max(initial=0) / abs(expected).max(initial=1)
    return math.inf if math.isnan(largest) else largest


def compare(shop, spec, batches, *flags, skips_unstable=False):
    """Returns what was compared. A batch is unstable if PyTorch itself, in float32, comes near the
    tolerance, as where a random graph normalises values that are almost equal."""
    result = run_sounder(shop, spec, batches, *flags)
    weight = "w" if "--weight" in flags else None
    compared = []
    for number, (batch, outcome) in enumerate(zip(batches, result["batches"], strict=True)):
        exact, rounded = (make_reference(spec, batches, result["tensors"], outcome, dtype)
                          for dtype in (torch.float64, torch.float32))
        actual = sounder_figures(result["tensors"], outcome)
        expected = reference_figures(exact, batch, number, weight)
        assert actual.keys() == expected.keys()
        for name, ids in exact.read.items():
            assert ids == set(outcome["tables"][name]["ids"]) or name.endswith(".frequency")
        wrong = {name: gap for name in expected
                 if (gap := distance(actual[name], expected[name])) > TOLERANCE}
        if wrong and skips_unstable and any(
                distance(values, expected[name]) > TOLERANCE / 4
                for name, values in reference_figures(rounded, batch, number, weight).items()):
            continue
        assert not wrong, f"batch {number} of\n{yaml.safe_dump(spec, sort_keys=False)}"
        compared.append(expected)
    return compared


def model_of(layers, heads=None):
    """Unless there are `heads`, one reads the last layer."""
    layers = yaml.safe_load(layers) or {}
    if not heads:
        layers["logit"] = {"type": "linear", "input": list(layers)[-1], "units": 1}
    return {"features": FEATURES, "tables": TABLES, "layers": layers,
            "heads": yaml.safe_load(heads or "click: {input: logit, label: y}")}


POOLED = "\np: {type: pool, input: x}"
LAYERS = [
    "x: {type: concat, input: [%s]}" % ", ".join(
        name for name, feature in FEATURES.items() if feature.get("type") != "sequence"),
    "x: {type: linear, input: [a, n], units: 3}",
    "x: {type: linear, input: a, units: 3, bias: false, activation: relu}",
    "x: {type: mlp, input: a, hidden: []}",
    *(f"x: {{type: mlp, input: [a, v], hidden: [7, 5], activation: {name}, {more}}}"
      for name in [*ACTIVATIONS, "none"] for more in ["", "batch_norm: true, dropout: 0.3"]),
    "x: {type: mlp, input: [s, t], hidden: [7, 5], dropout: 0.3}" + POOLED,
    "x: {type: add, input: [a, b, v], scale: 0.5}",
    "x: {type: multiply, input: [a, b, v], scale: -2}",
    "x: {type: multiply, input: [mean_scored, a, n]}",
    *(f"x: {{type: {name}, input: [a, bag]}}"
      for name in [*ACTIVATIONS, "softmax", "normalize", "layer_norm"]),
    *(f"x: {{type: {name}, input: [s, t]}}" + POOLED
      for name in ["softmax", "normalize", "layer_norm", "dot", "fm", "dots", "cross", "bilinear"]),
    "x: {type: normalize, input: bag}",
    "x: {type: dot, input: [a, b]}",
    "x: {type: fm, input: [a, b, bag, v]}",
    "x: {type: dots, input: [a, b, bag, v]}",
    "x: {type: cross, input: [a, n, pair], depth: 3}",
    "x: {type: bilinear, input: [a, mean_bag], heads: 2}",
    "x: {type: pool, input: [s, t], pooling: mean}",
    "x: {type: attention, query: [a, b], keys: [s, t], hidden: [6, 3]}",
    "x: {type: attention, query: a, keys: s, hidden: [], softmax: true}",
    "x: {type: attention, query: b, keys: u, hidden: [6], softmax: true, activation: sigmoid, "
    "dropout: 0.3}",
    "x: {type: attention, query: fixed, keys: fixed_s, hidden: [6]}",
    "x: {type: transformer, input: s}" + POOLED,
    "x: {type: transformer, input: [s, t], heads: 2, depth: 2, hidden: 5, dropout: 0.2, "
    "target: [a, b]}" + POOLED,
    "x: {type: transformer, input: u, positions: false, target: b}\n"
    "y: {type: attention, query: a, keys: x, hidden: [4], softmax: true}",
    "x: {type: transformer, input: [a, b, bag], heads: 2, depth: 2, dropout: 0.2}",
    "x: {type: mixture, experts: [a, b, bag], gate: [v, pair]}",
    "x: {type: mixture, experts: [s, t], gate: s}" + POOLED,
    # A value is listed twice.
    *(f"x: {{type: {name}, input: [a, a]}}"
      for name in ["concat", "add", "multiply", "dot", "fm", "dots", "bilinear", "transformer"]),
    # A value is in two concatenations, and is read alone before, between and after them.
    "p: {type: tanh, input: a}\nq: {type: tanh, input: [b, a]}\nr: {type: gelu, input: a}\n"
    "x: {type: tanh, input: [a, b, p]}\ny: {type: silu, input: a}\n"
    "z: {type: concat, input: [q, r, x, y]}",
    # A ReLU has several readers, with and without dropout.
    *(f"h: {{type: mlp, input: a, hidden: [4], dropout: {share}}}\n"
      "p: {type: linear, input: h, units: 4}\nq: {type: linear, input: h, units: 4}\n"
      f"x: {{type: add, input: [{terms}]}}" for share in [0, 0.3] for terms in ["p, q", "h, p"]),
    # No head reads some layers, and a batch has no items, beside a batch normalisation.
    "idle: {type: mlp, input: [a, b], hidden: [3], batch_norm: true}\n"
    "x: {type: mlp, input: b, hidden: [3], batch_norm: true}",
]


@pytest.mark.parametrize("layers", LAYERS)
def test_a_layer(shop, layers):
    first, *_ = compare(shop, model_of(layers), make_batches(1))
    own = [abs(values).max() for name, values in first.items()
           if name.startswith("gradient") and not name.startswith("gradient logit")]
    assert max(own) > 100 * TOLERANCE


TOWERS = """
p: {type: linear, input: [a, bag], units: 1}
q: {type: linear, input: [b, n], units: 1}
r: {type: dot, input: [a, b]}
"""
HEADS = [
    "h: {type: binary, input: [p, q, r, n], label: y, loss_weight: 0.3}",
    "h: {input: p, label: y}\ni: {input: q, label: z, given: h}\nj: {input: p, label: y, given: i}",
    "h: {type: regression, input: p, label: amount}\n"
    "i: {type: regression, input: [p, q], label: amount, transform: log, loss_weight: 2}",
    "h: {type: retrieval, query: bag, item: b, id: b}",
    "h: {type: retrieval, query: [a, p], item: [fixed, q], id: fixed, temperature: 0.3, "
    "loss_weight: 0.5}\ni: {input: r, label: y}",
    "h: {type: retrieval, query: a, item: a, id: pair}",
]


@pytest.mark.parametrize("flags", [[], ["--weight", "w"]], ids=["plain", "weighted"])
@pytest.mark.parametrize("heads", HEADS)
def test_a_head(shop, heads, flags):
    first, *_ = compare(shop, model_of(TOWERS, heads), make_batches(2), *flags)
    assert abs(first["gradient a.rows"]).max() > 100 * TOLERANCE


def test_layers_start_as_pytorchs_do(shop):
    torch.manual_seed(0)
    spec = model_of("m: {type: mlp, input: [a, b], hidden: [64, 64], batch_norm: true}\n"
                    "c: {type: cross, input: m}\nl: {type: layer_norm, input: c}\n"
                    "x: {type: transformer, input: [m, l]}", "h: {input: n, label: y}")
    batches = make_batches(3)[:1]
    result = run_sounder(shop, spec, batches)
    reference = make_reference(spec, batches, result["tensors"], result["batches"][0])
    reference.run(batches[0])
    for name, tensor in result["tensors"].items():
        spread = float((reference.fresh[name] - tensor["center"]).abs().max())
        assert 0.9 * tensor["radius"] <= spread <= 1.001 * tensor["radius"], name


@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_MODELS", 60))))
def test_a_random_graph(shop, seed):
    flags = [["--weight", "w"], ["--cpu-level", "portable"], []][seed % 3]
    assert compare(shop, RandomModel(seed).spec(), make_batches(seed), *flags, skips_unstable=True)


def make_visits(shop, count):
    process = shop.start(sys.executable, ROOT / "examples/models/make_visits.py", count, 1)
    return list(csv.DictReader(process.expect(0).output.splitlines()))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example(shop, path):
    visits = make_visits(shop, 80)
    compare(shop, yaml.safe_load(path.read_text()), [visits[:48], visits[48:]])


def train_and_export(shop, name, *flags):
    shop.train("--model", "model.yaml", "--train", "0.csv", "--shuffle=false", "--split=example",
               "--optimizer=sgd", "--sparse-optimizer=sgd", "--embedding-scale=0.5",
               "--checkpoints", name, *flags)
    shop.start("sounder", "export", "--from", name, "--output", name + ".st").expect(0)
    return read_export(shop.folder / (name + ".st"))


def test_a_cluster_trains_as_the_reference_does(shop):
    """Every kind of head, over shared tables with rates of their own."""
    steps, size, rates = 4, 24, {"item.rows": 0.5, "match.frequency.rows": 1}
    spec = yaml.safe_load((ROOT / "examples/models/din.yaml").read_text())
    spec["tables"] = {"item": {"lr": rates["item.rows"]}}
    spec["layers"]["top"].update(batch_norm=True, dropout=0.2, hidden=[8])
    spec["layers"]["more"] = {"type": "linear", "input": "top", "units": 1}
    spec["heads"].update(yaml.safe_load("""
        buy: {input: more, label: buy, given: click}
        stay: {type: regression, input: more, label: seconds, transform: log, loss_weight: 0.1}
        match: {type: retrieval, query: user, item: item, id: item}"""))
    shop.write("model.yaml", yaml.safe_dump(spec, sort_keys=False))
    visits = make_visits(shop, steps * size)
    write_batches(shop, [visits])
    start = train_and_export(shop, "start")
    end = train_and_export(shop, "end", "--init-params=start.st", "--batch-size", size, "--lr=0.1",
                           "--sparse-lr=0.2", "--seed", SEED, "--pservers=2", "--slices=1")

    tables = {name[:-4]: (ids.tolist(), start[name[:-4] + ".rows"])
              for name, ids in start.items() if name.endswith(".ids")}
    reference = FileReference(spec, start, tables, visits, SEED)
    losses = []
    for step in range(steps):
        loss, gradients = reference.differentiate(visits[step * size:][:size], (0, step, 0))
        losses.append(loss)
        weights = {**reference.tensors, **{f"{n}.rows": x for n, x in reference.tables.items()}}
        for name, gradient in gradients.items():
            weights[name].data -= rates.get(name, 0.2 if name.endswith(".rows") else 0.1) * gradient
    assert shop.losses() == pytest.approx(losses, abs=TOLERANCE)
    for name, expected in weights.items():
        assert distance(end[name], expected.detach().numpy()) < TOLERANCE, name
