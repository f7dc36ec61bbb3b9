"""Runs the sounder tool, and sees that none of its processes outlives the call.

The tool has a session of its own, so Ctrl-C reaches only Python, as it does in a notebook. Any
exception asks the job to stop, which lets it save if it has checkpoints; a second one kills it. If
the interpreter is killed, --parent-pid ends the tool, and the tool's death its children. They all
write to one log, so the end of that is the end of them all.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import signal
import struct
import subprocess
import termios
import tty
from collections.abc import Iterator, Sequence
from typing import IO

from . import _native
from ._errors import Error, error_of
from ._log import Log


def _open_channel(columns: int) -> tuple[int, int]:
    """Returns the ends to read and to write. The trainer draws its bar only on a terminal."""
    if columns:
        with contextlib.suppress(OSError):
            reader, writer = os.openpty()
            tty.setraw(writer)
            fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
            return reader, writer
    return os.pipe()


def _pieces(reader: int) -> Iterator[bytes]:
    try:
        while piece := os.read(reader, 1 << 16):
            yield piece
    except OSError as error:
        if error.errno != errno.EIO:  # which is how a terminal ends
            raise


def _drain(reader: int) -> None:
    for _ in _pieces(reader):
        pass


def _follow(pid: int, reader: int, log: Log) -> None:
    """The tool is not reaped yet, so its id cannot have passed to another process."""
    try:
        for piece in _pieces(reader):
            log.add(piece)
    except BaseException:
        try:
            os.kill(pid, signal.SIGTERM)
            _drain(reader)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            _drain(reader)
        raise


def _failure(command: str, status: int, log: Log) -> Error:
    """In a cluster, the other processes repeat the first one's error within their own."""
    errors = list(dict.fromkeys(log.errors))
    causes = [error for error in errors if not any(e != error and e in error for e in errors)]
    if causes:
        return error_of(status, "\n".join(causes))
    ending = f"died of signal {-status}" if status < 0 else f"ended with status {status}"
    return Error("\n".join([f"sounder {command} {ending}", *log.tail]))


def run(
    command: str,
    arguments: Sequence[str],
    log: Log,
    descriptors: Sequence[int],
    output: IO[bytes] | None,
) -> None:
    """The tool inherits `descriptors`. With no `output`, what it prints goes to the log."""
    variables = {name: value for name, value in os.environ.items() if name != "SOUNDER_BUILD"}
    if variables.get("TERM") == "dumb":
        del variables["TERM"]
    program = _native.program("sounder")
    reader, writer = _open_channel(log.bar_columns)
    try:
        try:
            tool = subprocess.Popen(
                [program, command, f"--parent-pid={os.getpid()}", *arguments],
                stdout=output or writer,
                stderr=writer,
                env=variables,
                pass_fds=descriptors,
                start_new_session=True,
            )
        finally:
            os.close(writer)
        try:
            _follow(tool.pid, reader, log)
        finally:
            status = tool.wait()
    finally:
        os.close(reader)
        log.end()
    if status != 0:
        raise _failure(command, status, log)
