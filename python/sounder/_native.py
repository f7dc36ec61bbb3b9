"""Finds the programs and libraries, which are laid out as a checkout's build/ is."""

from __future__ import annotations

import ctypes
import functools
import os
import subprocess
from pathlib import Path

from ._errors import Error, error_of


@functools.cache
def root() -> Path:
    """The folder with bin/ and lib/: the wheel's own, or else $SOUNDER_BUILD, or else build/."""
    package = Path(__file__).resolve().parent
    if (package / "_native" / "bin").is_dir():
        return package / "_native"
    build = Path(os.environ.get("SOUNDER_BUILD") or package.parents[1] / "build").resolve()
    if not (build / "bin" / "sounder").exists():
        raise Error(f"there is no {build}/bin/sounder; run `make`, or set SOUNDER_BUILD")
    return build


def program(name: str) -> Path:
    """`name` is "sounder", "trainer" or "pserver"."""
    return root() / "bin" / name


@functools.cache
def version() -> str:
    return subprocess.check_output([program("sounder"), "--version"], text=True).split()[1]


@functools.cache
def library(name: str) -> ctypes.CDLL:
    """`name` is "sounder" or "sounder-score". A call into it releases the GIL."""
    return ctypes.CDLL(str(root() / "lib" / f"lib{name}.so.1"))


class CallError(ctypes.Structure):
    """struct sounder_error."""

    _fields_ = (("status", ctypes.c_int), ("message", ctypes.c_char * 1024))

    def exception(self) -> Error:
        return error_of(self.status, self.message.decode(errors="replace"))
