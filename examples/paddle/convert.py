#!/usr/bin/env python3
"""Converts PaddleRec's dnn model to a file for --init-params, and prints the options it needs.

It needs NumPy and xxhash, but not Paddle. docs/from-paddle.md has the details.
"""
import argparse
import json
import math
import os
import pickle
import struct
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest as xxh3

Array = NDArray[Any]

# The table's name, and how a layer's weight and bias end: in a dynamic graph, and in a static one.
NAMINGS = [("embedding.weight", "weight", "bias"), ("SparseFeatFactors", "w_0", "b_0")]
PARAMETER_NAMES = "StructuredToParameterName@@"
SLICED_PARAMETERS = "UnpackBigParamInfor@@"
TYPES = {"F32": "<f4", "I64": "<i8"}
PIECE_ROWS = 1 << 16


class Refusal(Exception):
    """Input that cannot be converted."""


@dataclass
class Layer:
    weight: Array  # [outputs, inputs]
    bias: Array


@dataclass
class Model:
    table: Array
    layers: list[Layer]
    slots: list[str]


@dataclass
class Tensor:
    type: str
    shape: tuple[int, ...]
    pieces: Iterable[Array]


class SavedType:
    """Stands in for a pickled numpy.dtype."""

    def __init__(self, code: str, *_: object) -> None:
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = state[1] + self.code


class SavedArray:
    """Stands in for a pickled numpy.ndarray, whichever version of NumPy wrote it."""

    def __init__(self, *_: object) -> None:
        self.values: Array = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, saved_type, by_column, data = state
        if saved_type.code != "<f4":
            raise Refusal(f"it holds values of the type {saved_type.code}, not float32")
        self.values = np.frombuffer(data, "<f4").reshape(shape, order="F" if by_column else "C")


class ArrayUnpickler(pickle.Unpickler):
    """A pickle may call any function that it names. This one gets only stand-ins."""

    STAND_INS = {
        "numpy.core.multiarray._reconstruct": SavedArray,
        "numpy._core.multiarray._reconstruct": SavedArray,
        "numpy.ndarray": SavedArray,
        "numpy.dtype": SavedType,
        "_codecs.encode": lambda text, _: text.encode("latin-1"),
    }

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in self.STAND_INS:
            raise Refusal(f"it calls for {module}.{name}, which no plain state dict does")
        return self.STAND_INS[f"{module}.{name}"]


def arrays_of(saved: dict[str, Any]) -> dict[str, Array]:
    """Under pickle protocols 2 and 3, Paddle cuts a parameter of 1 GiB or more into slices."""
    saved.pop(PARAMETER_NAMES, None)
    arrays = {}
    for name, cut in saved.pop(SLICED_PARAMETERS, {}).items():
        slices = [saved.pop(part).values for part in cut["slices"]]
        arrays[name] = np.concatenate(slices).reshape(cut["OriginShape"])
    for name, entry in saved.items():
        if not isinstance(entry, SavedArray):
            raise Refusal(f"its entry {name} is not a tensor")
        arrays[str(name)] = entry.values
    return arrays


def read_parameters(path: Path) -> dict[str, Array]:
    if path.is_dir():
        raise Refusal("it is a folder; name a .pdparams file")
    with path.open("rb") as file:
        try:
            return arrays_of(ArrayUnpickler(file).load())
        except (Refusal, OSError):
            raise
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise Refusal("it is not a whole .pdparams file, from paddle.save or "
                          f"paddle.static.save ({error!r})") from error


def listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:4]) + (", ..." if len(ordered) > 4 else "")


def find_parts(parameters: dict[str, Array]) -> tuple[Array, list[Layer]]:
    for table, weight, bias in NAMINGS:
        if table in parameters:
            break
    else:
        raise Refusal("it has no table called embedding.weight or SparseFeatFactors, "
                      f"only: {listed(parameters)}")
    depth = max(2, sum(name.startswith("linear_") for name in parameters) // 2)
    pairs = [(f"linear_{i}.{weight}", f"linear_{i}.{bias}") for i in range(depth)]
    expected = {table}.union(*pairs)
    if missing := expected - parameters.keys():
        raise Refusal(f"it lacks {listed(missing)}")
    if extra := parameters.keys() - expected:
        raise Refusal(f"PaddleRec's dnn has no {listed(extra)}")
    return parameters[table], [Layer(parameters[w].T, parameters[b]) for w, b in pairs]


def check_values(parameters: dict[str, Array]) -> None:
    for name, values in parameters.items():
        if values.size == 0 or not np.isfinite(values).all():
            raise Refusal(f"{name} is empty, or has a value that is not finite")


def check_shapes(table: Array, layers: list[Layer]) -> None:
    if table.ndim != 2:
        raise Refusal("its table is not a matrix")
    for i, layer in enumerate(layers):
        if layer.weight.ndim != 2 or layer.bias.shape != layer.weight.shape[:1]:
            raise Refusal(f"linear_{i}'s weight and bias do not fit each other")
        if i > 0 and layer.weight.shape[1] != len(layers[i - 1].bias):
            raise Refusal(f"linear_{i} does not take the outputs of linear_{i - 1}")
    if len(layers[-1].bias) != 2:
        raise Refusal(f"its last layer has {len(layers[-1].bias)} outputs, not a softmax's 2")


def slot_names(inputs: int, dim: int, numbers: int) -> list[str]:
    count, rest = divmod(inputs - numbers, dim)
    if numbers < 1 or count < 1 or rest:
        raise Refusal(f"its {inputs} inputs are not rows of {dim} and then {numbers} numbers; "
                      "give the --dense-input-dim of its config.yaml")
    return [str(slot) for slot in range(1, count + 1)]


def read_model(path: Path, numbers: int) -> Model:
    try:
        parameters = read_parameters(path)
        table, layers = find_parts(parameters)
        check_values(parameters)
        check_shapes(table, layers)
        return Model(table, layers, slot_names(layers[0].weight.shape[1], table.shape[1], numbers))
    except Refusal as refusal:
        raise Refusal(f"cannot convert {path}: {refusal}") from refusal


def zero_row(model: Model, row: int) -> None:
    if not 0 <= row < len(model.table):
        raise Refusal(f"--padding-idx must be from 0 to {len(model.table) - 1}")
    model.table = model.table.copy()
    model.table[row] = 0


def ids_in(path: Path, model: Model) -> Iterator[tuple[str, int]]:
    slots = set(model.slots)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            for slot, colon, text in (token.partition(":") for token in line.split()):
                if not colon or slot not in slots:
                    continue
                row = int(text) if text.isdecimal() else -1
                if str(row) != text or not 0 <= row < len(model.table):
                    raise Refusal(f"{path}:{number}: slot {slot}: {text!r} is not a plain number "
                                  f"from 0 to {len(model.table) - 1}")
                yield slot, row


def rows_used(paths: list[Path], model: Model) -> dict[str, Array]:
    used = {slot: np.zeros(len(model.table), bool) for slot in model.slots}
    for path in paths:
        for slot, row in ids_in(path, model):
            used[slot][row] = True
    if not any(marks.any() for marks in used.values()):
        raise Refusal("--ids-from found no ids; it reads plain slot text, such as click:0 1:7373")
    return used


def all_rows(model: Model) -> dict[str, Array]:
    return dict.fromkeys(model.slots, np.ones(len(model.table), bool))


def pieces(chosen: dict[str, Array]) -> Iterator[tuple[str, Array]]:
    for slot, marks in chosen.items():
        for start in range(0, len(marks), PIECE_ROWS):
            yield slot, start + np.flatnonzero(marks[start:start + PIECE_ROWS])


def hashed_ids(slot: str, rows: Array) -> Array:
    seed = xxh3(slot.encode())
    return np.array([xxh3(b"%d" % row, seed) for row in rows.tolist()], np.uint64).view(np.int64)


def table_tensors(table: Array, chosen: dict[str, Array]) -> dict[str, Tensor]:
    """Each slot gets its own copy of the table, less row 0: see with_row_0."""
    count = sum(int(marks.sum()) for marks in chosen.values())
    ids = (hashed_ids(slot, rows) for slot, rows in pieces(chosen))
    values = (table[rows] - table[0] for _, rows in pieces(chosen))
    return {"embedding.ids": Tensor("I64", (count,), ids),
            "embedding.rows": Tensor("F32", (count, table.shape[1]), values)}


def with_row_0(first: Layer, model: Model) -> Layer:
    """An absent slot is row 0 to Paddle but zeros to Sounder, so that row moves into the bias."""
    all_absent = np.tile(model.table[0].astype(np.float64), len(model.slots))
    return Layer(first.weight, first.bias + first.weight[:, :len(all_absent)] @ all_absent)


def with_one_output(head: Layer) -> Layer:
    """The softmax of two outputs is the sigmoid of their difference."""
    return Layer(head.weight[1:] - head.weight[:1], head.bias[1:] - head.bias[:1])


def layer_tensors(model: Model) -> dict[str, Tensor]:
    first, *middle, head = model.layers
    tensors = {}
    for i, layer in enumerate([with_row_0(first, model), *middle, with_one_output(head)]):
        tensors[f"deep.{i}.weight"] = Tensor("F32", layer.weight.shape, [layer.weight])
        tensors[f"deep.{i}.bias"] = Tensor("F32", layer.bias.shape, [layer.bias])
    return tensors


def safetensors(tensors: dict[str, Tensor], metadata: dict[str, str]) -> Iterator[bytes]:
    entries, end = {}, 0
    for name, tensor in tensors.items():
        start, end = end, end + math.prod(tensor.shape) * np.dtype(TYPES[tensor.type]).itemsize
        entries[name] = {"dtype": tensor.type, "shape": tensor.shape, "data_offsets": [start, end]}
    header = json.dumps({"__metadata__": metadata, **entries}).encode()
    header += b" " * (-len(header) % 8)
    yield struct.pack("<Q", len(header)) + header
    for tensor in tensors.values():
        for piece in tensor.pieces:
            yield piece.astype(TYPES[tensor.type]).tobytes()


def write_atomically(path: Path, content: Iterable[bytes]) -> None:
    partial = path.with_name(f"{path.name}.partial-{os.getpid()}")
    try:
        with partial.open("wb") as file:
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def check_output(output: Path, inputs: list[Path]) -> None:
    if output.exists() and (not output.is_file() or any(map(output.samefile, inputs))):
        raise Refusal(f"cannot write {output}: it is an input, or not a plain file")


def sounder_options(model: Model) -> str:
    hidden = ",".join(str(len(layer.bias)) for layer in model.layers[:-1])
    return (f"--model dnn --dim {model.table.shape[1]} --hidden {hidden} --embedding-scale 0 "
            f"--label click --dense dense_feature --features {','.join(model.slots)},dense_feature")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="rec.pdparams or rec_static.pdparams")
    parser.add_argument("output", type=Path, help="the safetensors file to write")
    parser.add_argument("--ids-from", type=Path, nargs="+", default=[], metavar="FILE",
                        help="give each slot only the rows that it has in this slot text")
    parser.add_argument("--dense-input-dim", type=int, default=13, metavar="N",
                        help="how many numbers dense_feature holds (13)")
    parser.add_argument("--padding-idx", type=int, metavar="N",
                        help="the embedding's padding_idx, if the model was given one")
    return parser.parse_args()


def convert(arguments: argparse.Namespace) -> None:
    check_output(arguments.output, [arguments.model, *arguments.ids_from])
    model = read_model(arguments.model, arguments.dense_input_dim)
    if arguments.padding_idx is not None:
        zero_row(model, arguments.padding_idx)
    chosen = rows_used(arguments.ids_from, model) if arguments.ids_from else all_rows(model)
    tensors = table_tensors(model.table, chosen) | layer_tensors(model)
    options = sounder_options(model)
    write_atomically(arguments.output, safetensors(tensors, {"flags": options}))
    print(f"wrote {arguments.output}: {len(model.layers)} layers, and "
          f"{tensors['embedding.ids'].shape[0]:,} rows for {len(model.slots)} slots",
          file=sys.stderr)
    print(options)


if __name__ == "__main__":
    try:
        convert(parse_arguments())
    except (Refusal, OSError) as failure:
        print(f"convert.py: {failure}", file=sys.stderr)
        sys.exit(2)
