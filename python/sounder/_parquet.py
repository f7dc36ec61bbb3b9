"""Writes a table as Parquet through the plug-in, for the processes of a job to read."""

from __future__ import annotations

import ctypes
import functools
import os
from ctypes import POINTER, c_bool, c_char_p, c_void_p
from pathlib import Path

from . import _native
from ._arrow import Array, Schema, Table
from ._errors import Error, InvalidError

_FAULT_BYTES = 512


@functools.cache
def _plugin() -> ctypes.CDLL:
    path = _native.root() / "lib" / "sounder" / "libsounder-parquet.so"
    if not path.exists():
        raise Error(f"a frame needs the plug-in {path}; run `make deps` before `make`")
    plugin = ctypes.CDLL(str(path))
    plugin.sounder_parquet_create.argtypes = (c_char_p, POINTER(Schema), c_char_p)
    plugin.sounder_parquet_create.restype = c_void_p
    plugin.sounder_parquet_add.argtypes = (c_void_p, POINTER(Array), c_char_p)
    plugin.sounder_parquet_add.restype = c_bool
    plugin.sounder_parquet_close.argtypes = (c_void_p, c_char_p)
    plugin.sounder_parquet_close.restype = c_bool
    return plugin


def _failure(path: Path, fault: bytes) -> Error:
    cause = fault.decode(errors="replace")
    if cause.startswith(("IOError", "Out of memory")):
        return Error(f"cannot copy the frame to {path.parent.parent} (see TMPDIR): {cause}")
    return InvalidError(f"the frame has a column that Parquet cannot hold: {cause}")


def write(table: Table, path: Path) -> None:
    plugin = _plugin()
    fault = ctypes.create_string_buffer(_FAULT_BYTES)
    writer = plugin.sounder_parquet_create(os.fsencode(path), table.schema(), fault)
    if not writer:
        raise _failure(path, fault.value)
    try:
        for batch in table.record_batches():
            if not plugin.sounder_parquet_add(writer, batch, fault):
                raise _failure(path, fault.value)
    finally:
        is_closed = plugin.sounder_parquet_close(writer, fault)
    if not is_closed:
        raise _failure(path, fault.value)
