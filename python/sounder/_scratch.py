"""A temporary folder that is removed even if the interpreter is killed.

A shell waits on a pipe, and removes the folder when it reads a line or the pipe's end. The job's
processes hold the pipe open too, so after a kill it waits until none of them can write any more.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_REMOVER = "trap '' HUP INT TERM; read -r line; command -p rm -rf -- \"$1\""


class Scratch(NamedTuple):
    path: Path
    keeper: int  # a descriptor for each process that uses the folder to inherit


@contextlib.contextmanager
def scratch_folder() -> Iterator[Scratch]:
    path = Path(tempfile.gettempdir(), f"sounder-{os.urandom(8).hex()}")
    remover = subprocess.Popen(
        ["/bin/sh", "-c", _REMOVER, "sounder-scratch", path],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert remover.stdin
    try:
        path.mkdir(0o700)
        yield Scratch(path, remover.stdin.fileno())
    finally:
        # A line, because a fork of this process may be holding the pipe open.
        remover.communicate(b"\n")
