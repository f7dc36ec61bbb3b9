"""libsounder-score, on Arrow tables. Any number of threads may score at once."""

from __future__ import annotations

import ctypes
import functools
import weakref
from ctypes import POINTER, c_bool, c_char, c_char_p, c_int, c_size_t, c_uint64, c_void_p

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrow import Array, Schema, Table
from ._errors import error_of, warn
from ._export import Export
from ._native import CallError

_HEADS_MAX = 32
_WARNING_BYTES = 2048
# In fewer rows, it is no surprise if all of a column's values are new to the model.
_WARNING_ROWS_MIN = 100


class _Head(ctypes.Structure):
    _fields_ = (("name", c_char * 64), ("type", c_int))


class _RecordBatch(ctypes.Structure):
    _fields_ = (("schema", POINTER(Schema)), ("batch", POINTER(Array)), ("earlier_rows", c_uint64))


@functools.cache
def _library() -> ctypes.CDLL:
    library = _native.library("sounder-score")
    library.sounder_scorer_open.argtypes = (c_char_p, POINTER(CallError))
    library.sounder_scorer_open.restype = c_void_p
    library.sounder_scorer_heads.argtypes = (c_void_p, POINTER(_Head), c_size_t)
    library.sounder_scorer_heads.restype = c_size_t
    library.sounder_score_arrow.argtypes = (
        c_void_p,
        POINTER(_RecordBatch),
        POINTER(c_char_p),
        c_size_t,
        c_void_p,
        c_char_p,
        POINTER(CallError),
    )
    library.sounder_score_arrow.restype = c_bool
    library.sounder_scorer_close.argtypes = (c_void_p,)
    library.sounder_scorer_close.restype = None
    return library


class Scorer:
    def __init__(self, export: Export) -> None:
        library = _library()
        error = CallError()
        self._handle = library.sounder_scorer_open(export.path.encode(), error)
        if not self._handle:
            raise error_of(error.status, str(error.exception()).replace(export.path, export.name))
        # At exit, a daemon thread may still be scoring.
        weakref.finalize(self, library.sounder_scorer_close, self._handle).atexit = False
        heads = (_Head * _HEADS_MAX)()
        count = library.sounder_scorer_heads(self._handle, heads, _HEADS_MAX)
        self.heads: list[str] = [head.name.decode() for head in heads[:count]]

    def score(self, table: Table) -> NDArray[np.float64]:
        """Returns [rows, heads]."""
        library = _library()
        heads = (c_char_p * len(self.heads))(*(head.encode() for head in self.heads))
        schema = ctypes.pointer(table.schema())
        warning = ctypes.create_string_buffer(_WARNING_BYTES)
        error = CallError()
        parts = [np.empty((0, len(heads)))]
        done = 0
        for batch in table.record_batches():
            parts.append(np.empty((batch.length, len(heads))))
            checks = done == 0 and batch.length >= _WARNING_ROWS_MIN
            if not library.sounder_score_arrow(
                self._handle,
                _RecordBatch(schema, ctypes.pointer(batch), done),
                heads,
                len(heads),
                parts[-1].ctypes.data,
                warning if checks else None,
                error,
            ):
                raise error.exception()
            done += batch.length
        for line in warning.value.decode(errors="replace").splitlines():
            warn(line)
        return np.concatenate(parts)
