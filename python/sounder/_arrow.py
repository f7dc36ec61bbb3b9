"""Tables in Apache Arrow's C data interface, which needs no Arrow library. No value is copied.

https://arrow.apache.org/docs/format/CDataInterface.html fixes the structures. Sounder's C code only
borrows them, so the ones that are made here free nothing: each keeps its `owner` alive instead.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_int64, c_void_p
from typing import Any, NamedTuple

from ._errors import Error

# A call into C cannot be interrupted, so Ctrl-C waits for at most this many rows.
ROWS_PER_CALL = 1 << 17

_NULLABLE = 2
_Release = CFUNCTYPE(None, c_void_p)
_KEEP = _Release(lambda _: None)


class Schema(ctypes.Structure):
    owner: object


class Array(ctypes.Structure):
    owner: object


Schema._fields_ = (
    ("format", c_char_p),
    ("name", c_char_p),
    ("metadata", c_void_p),
    ("flags", c_int64),
    ("n_children", c_int64),
    ("children", POINTER(POINTER(Schema))),
    ("dictionary", POINTER(Schema)),
    ("release", _Release),
    ("private_data", c_void_p),
)
Array._fields_ = (
    ("length", c_int64),
    ("null_count", c_int64),
    ("offset", c_int64),
    ("n_buffers", c_int64),
    ("n_children", c_int64),
    ("buffers", POINTER(c_void_p)),
    ("children", POINTER(POINTER(Array))),
    ("dictionary", POINTER(Array)),
    ("release", _Release),
    ("private_data", c_void_p),
)


class _Stream(ctypes.Structure):
    _fields_ = (
        ("get_schema", CFUNCTYPE(c_int, c_void_p, POINTER(Schema))),
        ("get_next", CFUNCTYPE(c_int, c_void_p, POINTER(Array))),
        ("get_last_error", CFUNCTYPE(c_char_p, c_void_p)),
        ("release", _Release),
        ("private_data", c_void_p),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Exported:
    """Releases what another library has exported, once nothing here points into it."""

    def __init__(self, structure: Schema | Array, stream: object) -> None:
        self._structure = structure
        self._address = ctypes.addressof(structure)
        self._stream = stream

    def __del__(self) -> None:
        if self._structure.release:
            self._structure.release(self._address)


def make_schema(form: str, name: str = "", children: Sequence[Schema] = ()) -> Schema:
    pointers = (POINTER(Schema) * len(children))(*[ctypes.pointer(child) for child in children])
    return Schema(
        form.encode(), name.encode(), None, _NULLABLE, len(children), pointers, release=_KEEP
    )


def make_array(rows: int, buffers: Sequence[Any], children: Sequence[Array] = ()) -> Array:
    """The buffers are contiguous NumPy arrays. The first, of validity, may be None."""
    addresses = [None if buffer is None else buffer.ctypes.data for buffer in buffers]
    array = Array(
        length=rows,
        null_count=0 if buffers[0] is None else -1,
        n_buffers=len(buffers),
        n_children=len(children),
        buffers=(c_void_p * len(buffers))(*addresses),
        children=(POINTER(Array) * len(children))(*[ctypes.pointer(child) for child in children]),
        release=_KEEP,
    )
    array.owner = buffers
    return array


def renamed(field: Schema, name: str, owner: object = None) -> Schema:
    copy = Schema.from_buffer_copy(field)
    copy.name = name.encode()
    copy.owner = (field, owner)
    return copy


def sliced(array: Array, first: int, rows: int, owner: object = None) -> Array:
    copy = Array.from_buffer_copy(array)
    copy.offset += first
    copy.length = rows
    if copy.null_count and rows != array.length:
        copy.null_count = -1  # unknown
    copy.owner = (array, owner)
    return copy


class Batch(NamedTuple):
    rows: int
    columns: list[Array]


class Table(NamedTuple):
    fields: list[Schema]
    batches: Iterable[Batch]  # a stream's can be read once

    def names(self) -> list[str]:
        return [field.name.decode() for field in self.fields]

    def schema(self) -> Schema:
        return make_schema("+s", children=self.fields)

    def record_batches(self) -> Iterator[Array]:
        for batch in self.batches:
            for first in range(0, batch.rows, ROWS_PER_CALL):
                rows = min(ROWS_PER_CALL, batch.rows - first)
                yield make_array(rows, [None], [sliced(c, first, rows) for c in batch.columns])

    def beside(self, other: Table) -> Table:
        """Adds the columns of a table that has as many rows, in one batch."""
        (added,) = other.batches
        batches = []
        first = 0
        for batch in self.batches:
            columns = [sliced(column, first, batch.rows) for column in added.columns]
            batches.append(Batch(batch.rows, batch.columns + columns))
            first += batch.rows
        assert first == added.rows
        return Table(self.fields + other.fields, batches)


def _receive(capsule: object, getter: str, structure: Schema | Array) -> _Exported:
    address = _capsule_pointer(capsule, b"arrow_array_stream")
    stream = _Stream.from_address(address)
    if getattr(stream, getter)(address, structure) != 0:
        cause = stream.get_last_error(address) or b"it gives no cause"
        raise Error(f"cannot read the frame: {cause.decode(errors='replace')}")
    return _Exported(structure, capsule)


def _read_batches(capsule: object) -> Iterator[Batch]:
    while True:
        array = Array()
        owner = _receive(capsule, "get_next", array)
        if not array.release:
            return
        columns = [array.children[i].contents for i in range(array.n_children)]
        yield Batch(array.length, [sliced(c, array.offset, array.length, owner) for c in columns])


def table_of_stream(source: Any) -> Table:
    capsule = source.__arrow_c_stream__()  # which releases the stream when it is freed
    schema = Schema()
    owner = _receive(capsule, "get_schema", schema)
    if schema.format != b"+s":
        raise TypeError(f"a {type(source).__name__} is one column, and a table is needed")
    fields = [schema.children[i].contents for i in range(schema.n_children)]
    named = [renamed(field, (field.name or b"").decode(), owner) for field in fields]
    return Table(named, _read_batches(capsule))
