"""One use of the sounder tool: its options, with frames and models made into files."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _frames, _options, _parquet, _process
from ._export import Export
from ._log import Log
from ._scratch import Scratch, scratch_folder

_DATA_OPTIONS = ("train", "dev", "test", "input")


class Job:
    def __init__(self, scratch: Scratch) -> None:
        self.options: dict[str, Any] = {}
        self._folder = scratch.path
        self._descriptors = [scratch.keeper]
        self._names: dict[str, str] = {}

    def add(self, keyword: str, value: Any) -> None:
        if isinstance(value, Export):
            self._descriptors.append(value.descriptor)
            self._names[value.path] = value.name
            value = value.path
        elif keyword in _DATA_OPTIONS and not _frames.is_paths(value):
            table = _frames.table_of(value)
            value = self._folder / f"{keyword}.parquet"
            self._names[str(value)] = f"the {keyword} frame"
            _parquet.write(table, value)
        self.options[keyword] = value

    def result_file(self, keyword: str, name: str) -> Path:
        """Where the tool is to write it: the user's choice, or else the temporary folder."""
        if not self.options.get(keyword):
            self.options[keyword] = self._folder / keyword
            self._names[str(self.options[keyword])] = name
        return Path(os.fsdecode(self.options[keyword]))

    def run(self, command: str, progress: bool = False) -> None:
        log = Log(progress, self._names)
        _process.run(command, _options.flags(self.options), log, self._descriptors, None)

    def run_for_summary(self, command: str, progress: bool = False) -> dict[str, Any]:
        path = self.result_file("summary", "the summary")
        self.run(command, progress)
        summary: dict[str, Any] = json.loads(path.read_bytes())
        return summary

    def run_for_output(self, command: str, operands: Sequence[str] = ()) -> Path:
        """Returns the file of what it has printed."""
        path = self._folder / "printed"
        arguments = [*_options.flags(self.options), *operands]
        with open(path, "wb") as output:
            _process.run(command, arguments, Log(False, self._names), self._descriptors, output)
        return path


@contextlib.contextmanager
def new_job(options: Mapping[str, Any]) -> Iterator[Job]:
    """Takes settled options. The job's files last as long as the block."""
    with scratch_folder() as scratch:
        job = Job(scratch)
        for keyword, value in options.items():
            job.add(keyword, value)
        yield job
