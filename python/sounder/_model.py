"""Training, and what a trained model can do."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _frames, _options
from ._arrow import Table
from ._columns import is_missing
from ._errors import InvalidError
from ._export import Export
from ._job import new_job
from ._scorer import Scorer

# Linux allows a command line and its environment 128 KiB at the least.
_OPERAND_BYTES_MAX = 96 << 10
_SHOWN = ("examples", "steps", "rows", "model_hash")


class Model:
    """A trained model, from train() or load(). It pickles, and threads may share it."""

    summary: dict[str, Any]
    """The job's results, as --summary writes them. It is empty after load()."""

    def __init__(self, export: Export, summary: dict[str, Any]) -> None:
        self.summary = summary
        self._export = export
        self._scorer: Scorer | None = None

    def __repr__(self) -> str:
        figures = [f"{key}={self.summary[key]}" for key in _SHOWN if key in self.summary]
        return f"<sounder.Model {' '.join(figures) or f'from {self._export.name}'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (b"".join(self._export.pieces()), self.summary)

    @property
    def heads(self) -> list[str]:
        """The names of predict()'s columns. A built-in model has one, "probability"."""
        return list(self._open_scorer().heads)

    def predict(self, data: Any, **options: Any) -> NDArray[np.float64]:
        """Scores a frame, a path or a list of paths, which need no label.

        Returns a value for each row or, with several heads or `outputs`, a row of values. The
        options are those of `sounder predict`. Without any, a frame is scored where it lies.
        """
        settled = _settle(options, taken=["from", "input", "keep"])
        if settled or _frames.is_paths(data):
            values = self._predict_with_tool(data, settled)
        else:
            table = _frames.table_of(data)
            values = self._open_scorer().score(table)
        return values[:, 0] if values.shape[1] == 1 else values

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        """Returns "auc", "logloss" and the model's other figures on a frame or on files.

        The options are those of `sounder evaluate`: `by` adds "segments", `importance` adds
        "importance", and `against`, which may be a Model, adds "against".
        """
        settled = _settle(options, taken=["from", "test"])
        with new_job({"from": self._export, "test": data, **settled}) as job:
            summary = job.run_for_summary("evaluate")
        figures = summary.pop("test")
        return {**summary, **figures}

    def lookup(self, column: str, values: Iterable[Any]) -> NDArray[np.float32]:
        """Returns the embeddings of a column's values, as [values, width]. None is the missing one.

        A value that training never saw has its initial embedding, as it does in predict().
        """
        texts = [_spell_value(value) for value in _options.items_of(values)]
        rows: list[list[float]] = []
        with new_job({"from": self._export, "column": column}) as job:
            for run in _runs(texts or ["0"]):  # any value shows the width
                rows += _read_rows(job.run_for_output("lookup", ["--", *run]).read_bytes(), run)
        return np.array(rows, np.float32)[: len(texts)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the safetensors file that `sounder export` would, whole or not at all."""
        self._export.copy_to(Path(path))

    def _open_scorer(self) -> Scorer:
        if not self._scorer:
            self._scorer = Scorer(self._export)
        return self._scorer

    def _predict_with_tool(self, data: Any, options: dict[str, Any]) -> NDArray[np.float64]:
        with new_job({"from": self._export, "input": data, **options}) as job:
            printed = job.run_for_output("predict")
            if printed.stat().st_size == 0:
                return np.empty((0, len(self.heads)))
            return np.loadtxt(printed, delimiter="\t", ndmin=2)


def _unpickle(contents: bytes, summary: dict[str, Any]) -> Model:
    return Model(Export.of_bytes(contents), summary)


def _settle(options: Mapping[str, Any], taken: list[str]) -> dict[str, Any]:
    return {
        keyword: value._export if isinstance(value, Model) else value
        for keyword, value in _options.settle(options, taken).items()
    }


def _spell_value(value: Any) -> str:
    """As C spells the cell of a frame that holds it."""
    value = value.as_py() if hasattr(value, "as_py") else value  # of a pyarrow array
    if isinstance(value, np.datetime64):
        is_date = np.datetime_data(value.dtype)[0] == "D"
        value = (value if is_date else value.astype("M8[us]")).item()
    if is_missing(value):
        return ""
    if isinstance(value, datetime.datetime) and value.tzinfo:
        value = value.astimezone(datetime.timezone.utc)
    return _options.spell(value)


def _runs(texts: list[str]) -> Iterator[list[str]]:
    """Cuts the values into runs that fit on a command line, with a pointer and a NUL for each."""
    first = 0
    size = 0
    for end, text in enumerate(texts, 1):
        size += len(os.fsencode(text)) + 9
        if size >= _OPERAND_BYTES_MAX or end == len(texts):
            yield texts[first:end]
            first, size = end, 0


def _read_rows(printed: bytes, texts: list[str]) -> Iterator[list[float]]:
    """Each line starts with its value, which may itself hold tabs and line breaks."""
    end = -1
    for text in texts:
        start = end + 1 + len(os.fsencode(text))
        end = printed.index(b"\n", start)
        yield [float(cell) for cell in printed[start:end].split()]


def _frame_defaults(table: Table, options: dict[str, Any]) -> dict[str, Any]:
    """Makes floats numbers. Parquet forgets which of them were categoricals, so this names them."""
    coded = [
        name
        for name, field in zip(table.names(), table.fields)
        if field.dictionary and field.dictionary.contents.format[:1] in b"efg"
        if name not in (options.get("label"), options.get("weight"), options.get("trials"))
    ]
    if "dense" in options:
        return options
    if coded:
        named = ",".join(map(_options.spell, _options.items_of(options.get("categorical", []))))
        options = {**options, "categorical": ",".join([named, *coded])}
    return {"dense_floats": True, **options}


def train(data: Any, *, progress: bool = True, **options: Any) -> Model:
    """Trains a model on a frame, a path or a list of paths, as `sounder run` does.

    The keyword arguments are its options, with underscores: `label="click"`, `hidden=[64, 32]`,
    `pservers=2`. `dev` and `test` may be frames too. Unless `dense` is given, a frame's floats are
    numeric features, and its other columns categories.
    """
    settled = _settle(options, taken=["train"])
    if not _frames.is_paths(data):
        data = _frames.table_of(data)
        settled = _frame_defaults(data, settled)
    # Under Slurm or mpirun, the tool would otherwise become one daemon of a larger job.
    with new_job({"launcher": "none", "train": data, **settled}) as job:
        export = job.result_file("export", "a temporary file")
        summary = job.run_for_summary("run", progress)
        return Model(Export.open(export, "the model"), summary)


def load(path: str | os.PathLike[str]) -> Model:
    """Opens an export, a folder of checkpoints or a --publish folder, as it is now."""
    name = os.fspath(path)
    if os.path.isdir(path):
        with new_job({"from": path}) as job:
            output = job.result_file("output", "a temporary file")
            job.run("export")
            model = Model(Export.open(output, name), {})
    else:
        model = Model(Export.open(path, name), {})
    try:
        model._open_scorer()
    except InvalidError as error:
        if "a program's own model" not in str(error):  # which still has embeddings to look up
            raise
    return model
