#!/usr/bin/env python3
"""Scores a file with an exported model in NumPy, by the rules of docs/scoring.md.

Prints one probability a line. Needs only numpy and xxhash.
"""
import math
import sys

import numpy as np

from export import Export, Floats, Refused
from features import Example, Slot, read_examples


def relu(x: Floats) -> Floats:
    return np.maximum(x, 0)


def layer(model: Export, name: str, x: Floats) -> Floats:
    y: Floats = model.tensors[f"{name}.weight"] @ x + model.tensors[f"{name}.bias"]
    return y


def depth(model: Export, stack: str) -> int:
    return sum(name.startswith(f"{stack}.") and name.endswith(".weight") for name in model.tensors)


def normalized(model: Export, name: str, y: Floats) -> Floats:
    if f"{name}.weight" in model.tensors:
        mean, variance, weight, bias = (model.tensors[f"{name}.{part}"] for part in
                                        ["running_mean", "running_var", "weight", "bias"])
        y = (y - mean) / np.sqrt(variance + 1e-5) * weight + bias
    return y


def vectors(model: Export, table: str, slot: Slot) -> Floats:
    """One for each of the slot's ids."""
    rows = np.zeros((len(slot), model.tensors[f"{table}.rows"].shape[1]))
    for i, feature in enumerate(slot):
        rows[i] = model.row(table, feature.id)
        if feature.added:
            rows[i] -= model.initial_row(table, feature.id)
        rows[i] *= feature.value / (len(slot) if model.layout["means"] else 1)
    return rows


def pooled(model: Export, table: str, slots: list[Slot]) -> Floats:
    """One vector for each slot."""
    return np.array([vectors(model, table, slot).sum(axis=0) for slot in slots])


def side_by_side(model: Export, example: Example) -> Floats:
    return np.append(pooled(model, "embedding", example.slots), example.numbers)


def dot_products(rows: Floats) -> Floats:
    """Of the pairs (1, 0), (2, 0), (2, 1) and so on."""
    products: Floats = (rows @ rows.T)[np.tril_indices(len(rows), -1)]
    return products


def mlp(model: Export, x: Floats) -> float:
    last = depth(model, "deep") - 1
    for n in range(last):
        x = relu(normalized(model, f"norm.{n}", layer(model, f"deep.{n}", x)))
    return float(layer(model, f"deep.{last}", x)[0])


def linear(model: Export, example: Example) -> float:
    weights = pooled(model, "first_order", example.slots)
    return float(weights.sum() + layer(model, "linear", np.array(example.numbers))[0])


def pairs(model: Export, example: Example) -> float:
    if len(example.slots) == 1:
        return float(dot_products(vectors(model, "embedding", example.slots[0])).sum())
    return float(dot_products(pooled(model, "embedding", example.slots)).sum())


def deep(model: Export, example: Example) -> float:
    return mlp(model, side_by_side(model, example))


def cross(model: Export, example: Example) -> float:
    x = first = side_by_side(model, example)
    for n in range(depth(model, "cross")):
        x = first * layer(model, f"cross.{n}", x) + x
    return float(layer(model, "head.0", x)[0])


def dlrm(model: Export, example: Example) -> float:
    bottom = np.array(example.numbers)
    for n in range(depth(model, "bottom")):
        bottom = relu(layer(model, f"bottom.{n}", bottom))
    rows = np.vstack([pooled(model, "embedding", example.slots), bottom])
    return mlp(model, np.append(bottom, dot_products(rows)))


def ctr(model: Export, example: Example) -> float:
    deep_slot, wide_slot = example.slots
    deep_output = max(mlp(model, vectors(model, "deep_embedding", deep_slot).sum(axis=0)), 0)
    wide_output = vectors(model, "wide_embedding", wide_slot).sum()
    first, second = layer(model, "head", np.array([deep_output, wide_output]))
    return float(second - first)


TERMS = {
    "lr": [linear],
    "fm": [linear, pairs],
    "dnn": [deep],
    "wide-deep": [linear, deep],
    "deepfm": [linear, pairs, deep],
    "dcn": [cross, deep],
    "dlrm": [dlrm],
    "ctr": [ctr],
}


def probability(model: Export, example: Example) -> float:
    logit = sum(term(model, example) for term in TERMS[model.kind])
    return math.exp(-np.logaddexp(0, -logit - math.log(model.layout["negative_share"])))


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit("usage: score.py MODEL.safetensors FILE")
    try:
        model = Export(sys.argv[1])
        if model.kind not in TERMS:
            raise Refused(f"the {model.kind} model is not supported")
        for example in read_examples(model, sys.argv[2]):
            print(f"{probability(model, example):.9g}")
    except (OSError, Refused) as error:
        sys.exit(f"score.py: {error}")


if __name__ == "__main__":
    main()
