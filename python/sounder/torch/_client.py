"""libsounder's training calls over NumPy arrays. common/api/sounder.h describes each."""

from __future__ import annotations

import ctypes
import functools
import logging
import math
import os
import threading
from collections.abc import Mapping, Sequence
from ctypes import byref, c_bool, c_char_p, c_float, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import Error, InvalidError

Floats = NDArray[np.float32]
Ids = NDArray[np.int64]  # libsounder reads the same bits as unsigned

START_OVER, STOPPED = 3, 4  # of enum sounder_status


class StartOverError(Error):
    """A member of the job was restarted, and the weights are back at the last checkpoint."""


class StoppedError(Error):
    """The job was asked to stop, and has."""


class Table(NamedTuple):
    name: str
    width: int
    scale: float


class Place(ctypes.Structure):
    _fields_ = (("steps", c_uint64), ("slices", c_uint32), ("first_slice", c_uint32),
                ("own_slices", c_uint32), ("finished", c_bool))


class _Spec(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("rows", c_size_t), ("columns", c_size_t),
                ("center", c_float), ("radius", c_float))


class _Rows(ctypes.Structure):
    _fields_ = (("ids", c_void_p), ("count", c_size_t), ("values", c_void_p))


class _Gradient(ctypes.Structure):
    _fields_ = (("examples", c_uint64), ("loss", ctypes.c_double),
                ("rows", ctypes.POINTER(_Rows)), ("dense", c_void_p))


def _log(line: bytes) -> None:
    text = line.decode(errors="replace")
    is_trouble = text.startswith(("warning: ", "error: "))
    logging.getLogger("sounder").log(logging.WARNING if is_trouble else logging.INFO, "%s", text)


_LISTENER = ctypes.CFUNCTYPE(None, c_char_p)(_log)


@functools.cache
def _library() -> ctypes.CDLL:
    library = _native.library("sounder")
    library.sounder_listen(_LISTENER)
    return library


def _call(name: str, *arguments: object, returns: type = c_bool) -> Any:
    function, error = getattr(_library(), f"sounder_{name}"), _native.CallError()
    function.restype = returns
    if result := function(*arguments, byref(error)):
        return result
    failure = error.exception()
    kind = {START_OVER: StartOverError, STOPPED: StoppedError}.get(error.status)
    raise kind(str(failure)) if kind else failure


def _tensor_spec(name: str, shape: Sequence[int]) -> _Spec:
    """The pservers know only vectors and matrices."""
    if len(shape) < 2:
        return _Spec(name.encode(), math.prod(shape), 0)
    return _Spec(name.encode(), shape[0], math.prod(shape[1:]))


class Client:
    """One trainer of a job. Threads take turns at it. Arrays must be contiguous."""

    def __init__(self, flags: Sequence[str], tables: Sequence[Table],
                 shapes: Mapping[str, Sequence[int]]) -> None:
        self._tables = tables
        self._shapes = shapes
        self._lock = threading.Lock()
        self._process = os.getpid()
        words = (c_char_p * (len(flags) + 1))(*map(os.fsencode, flags))
        self._handle = c_void_p(_call("connect", words, returns=c_void_p))

    def declare(self, initial_dense: Floats) -> Place:
        tables = [_Spec(name.encode(), 0, width, 0, scale) for name, width, scale in self._tables]
        tensors = [_tensor_spec(name, shape) for name, shape in self._shapes.items()]
        place = Place()
        self.call("declare_from", (_Spec * len(tables))(*tables), c_size_t(len(tables)),
                  (_Spec * len(tensors))(*tensors), c_size_t(len(tensors)),
                  c_void_p(initial_dense.ctypes.data), byref(place))
        return place

    def pull_rows(self, table: Table, ids: Ids) -> Floats:
        rows = np.empty((len(ids), table.width), np.float32)
        self.call("pull", self._describe({table: (ids, rows)}), None)
        return rows

    def pull_dense(self) -> Floats:
        dense = np.empty(sum(map(math.prod, self._shapes.values())), np.float32)
        self.call("pull", None, c_void_p(dense.ctypes.data))
        return dense

    def push(self, examples: int, loss: float, rows: Mapping[Table, tuple[Ids, Floats]],
             dense: Floats) -> None:
        """The loss and its gradients are sums over the examples."""
        self.call("push", byref(_Gradient(examples, loss, self._describe(rows), dense.ctypes.data)))

    def call(self, name: str, *arguments: object) -> None:
        if os.getpid() != self._process:
            raise InvalidError("a forked process, such as a DataLoader's worker, cannot use its "
                               "parent's Trainer")
        with self._lock:
            if not self._handle:
                raise InvalidError("the Trainer is closed")
            _call(name, self._handle, *arguments)

    def close(self) -> None:
        if os.getpid() == self._process:
            with self._lock:
                handle, self._handle = self._handle, c_void_p()
                _library().sounder_close(handle)

    def _describe(self, rows: Mapping[Table, tuple[Ids, Floats]]) -> ctypes.Array[_Rows]:
        described = (_Rows * len(self._tables))()
        for table, (ids, values) in rows.items():
            described[self._tables.index(table)] = _Rows(ids.ctypes.data, len(ids),
                                                         values.ctypes.data)
        return described
