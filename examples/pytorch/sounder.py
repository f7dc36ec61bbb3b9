"""libsounder through ctypes, over NumPy arrays; sounder.h describes each call.

Set LIBSOUNDER to the library's path if it is not installed.
"""
import ctypes
import math
import os
from collections.abc import Sequence
from ctypes import POINTER, byref, c_bool, c_char_p, c_float, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ids = NDArray[np.integer[Any]]
FAILED, INVALID, START_OVER, STOPPED = range(1, 5)


class Error(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Table(NamedTuple):
    name: str
    width: int
    radius: float = 0


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]  # the pservers see a vector, or a matrix of shape[0] rows
    radius: float = 0


class Place(ctypes.Structure):
    _fields_ = [("steps", c_uint64), ("slices", c_uint32), ("first_slice", c_uint32),
                ("own_slices", c_uint32), ("finished", c_bool)]


class _Error(ctypes.Structure):
    _fields_ = [("status", ctypes.c_int), ("message", ctypes.c_char * 1024)]


class _Spec(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("rows", c_size_t), ("columns", c_size_t),
                ("center", c_float), ("radius", c_float)]


class _Rows(ctypes.Structure):
    _fields_ = [("ids", c_void_p), ("count", c_size_t), ("values", c_void_p)]


class _Gradient(ctypes.Structure):
    _fields_ = [("examples", c_uint64), ("loss", ctypes.c_double), ("rows", POINTER(_Rows)),
                ("dense", c_void_p)]


_library = ctypes.CDLL(os.environ.get("LIBSOUNDER", "libsounder.so.1"))


def _call(name: str, *arguments: object, returns: type = c_bool) -> Any:
    function, error = getattr(_library, f"sounder_{name}"), _Error()
    function.restype = returns
    if result := function(*arguments, byref(error)):
        return result
    raise Error(error.status, error.message.decode(errors="replace"))


def _fold(shape: tuple[int, ...]) -> tuple[int, int]:
    return (shape[0], math.prod(shape[1:])) if len(shape) > 1 else (math.prod(shape), 0)


def _flat(ids: Sequence[Ids]) -> list[NDArray[np.uint64]]:
    if any(each.size and each.dtype.kind not in "iu" for each in ids):
        raise TypeError("ids are integers")
    return [each.astype(np.uint64, order="C").ravel() for each in ids]


class Client:
    """One trainer of a job. Leaving its `with` block before finish() ends the job as failed."""

    def __init__(self, flags: Sequence[str]) -> None:
        words = (c_char_p * (len(flags) + 1))(*map(os.fsencode, flags))
        self._handle = c_void_p(_call("connect", words, returns=c_void_p))
        self._tables: Sequence[Table] = ()
        self._dense_count = 0

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        _library.sounder_close(self._handle)
        self._handle = c_void_p()

    def declare(self, tables: Sequence[Table], tensors: Sequence[Tensor] = ()) -> Place:
        specs = [[_Spec(t.name.encode(), 0, t.width, 0, t.radius) for t in tables],
                 [_Spec(t.name.encode(), *_fold(t.shape), 0, t.radius) for t in tensors]]
        place = Place()
        self._ask("declare", *(part for each in specs for part in [
            (_Spec * len(each))(*each), c_size_t(len(each))]), byref(place))
        self._tables = tables
        self._dense_count = sum(math.prod(t.shape) for t in tensors)
        return place

    def pull(self, ids: Sequence[Ids]) -> tuple[list[Floats], Floats]:
        """Gives each table's rows, in the shape of its ids, and the tensors end to end."""
        rows = [np.empty((*each.shape, table.width), np.float32)
                for each, table in zip(ids, self._tables, strict=True)]
        dense, flat = np.empty(self._dense_count, np.float32), _flat(ids)
        self._ask("pull", self._describe(flat, rows), c_void_p(dense.ctypes.data))
        return rows, dense

    def push(self, examples: int, loss: float, ids: Sequence[Ids], rows: Sequence[Floats],
             dense: Floats) -> None:
        """Takes the loss and its gradients, in the shapes of pull(), summed over the examples."""
        flat = _flat(ids)
        *rows, dense = (np.ascontiguousarray(each, np.float32) for each in [*rows, dense])
        if dense.size != self._dense_count:
            raise ValueError(f"there are {self._dense_count} dense weights, not {dense.size}")
        self._ask("push", byref(_Gradient(examples, loss, self._describe(flat, rows),
                                          dense.ctypes.data)))

    def wait(self) -> None:
        self._ask("wait")

    def save(self) -> None:
        self._ask("save")

    def finish(self) -> None:
        self._ask("finish")

    def _ask(self, name: str, *arguments: object) -> None:
        if not self._handle:
            raise ValueError("the client is closed")
        _call(name, self._handle, *arguments)

    def _describe(self, ids: Sequence[Ids], rows: Sequence[Floats]) -> "ctypes.Array[_Rows]":
        described = (_Rows * len(self._tables))()
        for t, (table, own, values) in enumerate(zip(self._tables, ids, rows, strict=True)):
            if values.size != own.size * table.width or values.shape[-1] != table.width:
                raise ValueError(f"{table.name} needs {table.width} values for each id")
            described[t] = _Rows(own.ctypes.data, own.size, values.ctypes.data)
        return described
