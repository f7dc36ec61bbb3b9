"""A model's export, held open: it needs no name, and goes with its last user, even a killed one."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_PIECE_BYTES = 1 << 20


class Export:
    def __init__(self, file: IO[bytes], name: str) -> None:
        self.descriptor = os.dup(file.fileno())
        self.path = f"/proc/self/fd/{self.descriptor}"  # also in a child that inherits it
        self.name = name  # for messages
        weakref.finalize(self, os.close, self.descriptor).atexit = False

    @classmethod
    def open(cls, path: str | os.PathLike[str], name: str) -> Export:
        with open(path, "rb") as file:
            return cls(file, name)

    @classmethod
    def of_bytes(cls, contents: bytes) -> Export:
        with tempfile.TemporaryFile() as file:
            file.write(contents)
            file.flush()
            return cls(file, "the model")

    def pieces(self) -> Iterator[bytes]:
        offset = 0
        while piece := os.pread(self.descriptor, _PIECE_BYTES, offset):
            offset += len(piece)
            yield piece

    def copy_to(self, path: Path) -> None:
        """Replaces the file by renaming, since a scorer may have it mapped."""
        path = path.resolve()
        if path.exists() and not path.is_file():
            raise FileExistsError(f"{path} is not a regular file, so a model cannot replace it")
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        try:
            with open(draft, "xb") as file:
                file.writelines(self.pieces())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from None  # not the draft's name
        finally:
            draft.unlink(missing_ok=True)
