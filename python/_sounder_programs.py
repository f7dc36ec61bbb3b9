"""The commands that pip puts on the PATH. Each becomes the real program, under the same process id.

This lies outside the package, so that it loads no NumPy and no other sounder.py can hide it.
"""

import os
import shutil
import signal
import sys
from typing import NoReturn


def _become(name: str) -> NoReturn:
    here = os.path.dirname(os.path.abspath(__file__))
    root = os.path.join(here, "sounder", "_native")
    if not os.path.isdir(root):  # after `pip install --editable`
        root = os.path.join(os.path.dirname(here), "build")
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    path = os.path.join(root, "bin", name)
    # The commands that a program suggests start as it was called.
    called = name if shutil.which(name) == sys.argv[0] else sys.argv[0]
    try:
        os.execv(path, [called, *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"cannot start {path}: {error.strerror}")


def sounder() -> NoReturn:
    _become("sounder")


def trainer() -> NoReturn:
    _become("trainer")


def pserver() -> NoReturn:
    _become("pserver")
