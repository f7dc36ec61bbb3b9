"""Any library's frame as an Arrow table. It imports none of those libraries."""

from __future__ import annotations

import contextlib
import os
import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._arrow import Table, table_of_stream
from ._columns import table_of_columns
from ._errors import InvalidError


def is_paths(data: object) -> bool:
    items = data if isinstance(data, (list, tuple)) else [data]
    return all(isinstance(item, (str, os.PathLike)) for item in items)


def _is_pandas(data: object, kind: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, getattr(pandas, kind))


def is_frame(data: Any) -> bool:
    """Whether it has named columns."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if isinstance(data, Mapping):
        return not hasattr(data, "toarray")  # as SciPy's dictionary of keys has
    if _is_pandas(data, "Series"):
        return False
    return _is_pandas(data, "DataFrame") or hasattr(data, "__arrow_c_stream__")


def _plain(column: Any) -> Any:
    """A pandas column of a type that NumPy lacks as one of objects, and any other as it is."""
    if not _is_pandas(column, "Series") or isinstance(column.dtype, np.dtype):
        return column
    if getattr(column.dtype, "tz", None):
        column = column.dt.tz_convert("UTC")
    return column.astype(object)


def _of_pandas(frame: Any) -> Table:
    frame = frame.copy(deep=False)
    frame.index = range(len(frame))  # the only kind that is not exported as a column
    frame.columns = [str(name) for name in frame.columns]
    for name, count in Counter(frame.columns).items():
        if count > 1:
            raise InvalidError(f"the frame has two columns called {name}")
    for name, dtype in frame.dtypes.items():
        # Arrow would make structs of intervals, as from pandas.cut(), and counts of periods.
        values = getattr(getattr(dtype, "categories", None), "dtype", dtype)
        if _is_pandas(values, "IntervalDtype") or _is_pandas(values, "PeriodDtype"):
            frame[name] = frame[name].astype("category").cat.rename_categories(str)
    # pandas exports from version 2.2 on, through pyarrow, which refuses a column of mixed types.
    refusals = (AttributeError, ImportError, NotImplementedError, OverflowError, TypeError)
    with contextlib.suppress(ValueError, *refusals):
        return table_of_stream(frame)
    return table_of_columns([(name, _plain(column)) for name, column in frame.items()])


def table_of(frame: Any) -> Table:
    if isinstance(frame, Table):
        return frame
    if not is_frame(frame):
        raise TypeError(
            "the data must be a path, a list of paths, a pandas, Polars or Arrow table, or a dict "
            f"of columns; not a {type(frame).__name__}"
        )
    if _is_pandas(frame, "DataFrame"):
        return _of_pandas(frame)
    if isinstance(frame, np.ndarray):
        return table_of_columns([(name, frame[name]) for name in frame.dtype.names or ()])
    if isinstance(frame, Mapping):
        return table_of_columns([(str(name), _plain(column)) for name, column in frame.items()])
    return table_of_stream(frame)
