"""Sorts a program's log into progress, which is shown, warnings, which are raised, and errors."""

from __future__ import annotations

import codecs
import os
import re
import shutil
import sys

from ._errors import warn

_CLEAR_LINE = "\r\033[K"
_LEVELLED = re.compile(r"\d\d:\d\d:\d\d [^:]+: (warning|error): (.*)")
# Where the model is and which commands to try next: of no use if the files are temporary.
_ADVICE = re.compile(r"[\d:]+ [^:]+: (to [a-z ]+:|the model is in|exported step) ")
_NOTEBOOK_COLUMNS = 100
_TAIL_LINES = 5


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Log:
    def __init__(self, shows: bool, names: dict[str, str]) -> None:
        """`names` has what to call the temporary files, by their paths."""
        in_notebook = _in_notebook()
        # A notebook shows standard error in red.
        self._stream = (sys.stdout if in_notebook else sys.stderr) if shows else None
        self._names = names
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unended = ""
        self._bar_width = 0
        self._warned: set[str] = set()
        self.errors: list[str] = []
        self.tail: list[str] = []
        self.bar_columns = 0  # unless a line can be redrawn
        if self._stream and in_notebook:
            self.bar_columns = _NOTEBOOK_COLUMNS
        elif self._stream and self._stream.isatty() and os.environ.get("TERM") != "dumb":
            self.bar_columns = shutil.get_terminal_size().columns

    def add(self, data: bytes) -> None:
        """On a terminal, each line and each state of the bar starts with _CLEAR_LINE."""
        *lines, unended = (self._unended + self._decoder.decode(data)).split("\n")
        _, clear, bar = unended.rpartition(_CLEAR_LINE)
        self._unended = clear + bar
        for line in lines:
            self._add_line(line.rpartition(_CLEAR_LINE)[2])
        if clear and "\r" not in bar:
            self._draw(bar)

    def end(self) -> None:
        self._draw("")

    def _add_line(self, line: str) -> None:
        if _ADVICE.match(line) and any(path in line for path in self._names):
            return
        for path in sorted(self._names, key=len, reverse=True):
            line = line.replace(path, self._names[path])
        self._draw("")
        levelled = _LEVELLED.fullmatch(line)
        if not levelled:
            self.tail = [*self.tail[1 - _TAIL_LINES :], line]
            self._write(line + "\n")
        elif levelled[1] == "error":
            self.errors.append(levelled[2])
        elif levelled[2] not in self._warned:
            self._warned.add(levelled[2])
            warn(levelled[2])

    def _draw(self, bar: str) -> None:
        """Overwrites with spaces, since a notebook knows no code that clears a line."""
        if bar or self._bar_width:
            self._write("\r" + bar.ljust(self._bar_width) + ("" if bar else "\r"))
            self._bar_width = len(bar)

    def _write(self, text: str) -> None:
        if self._stream:
            self._stream.write(text)
            self._stream.flush()
