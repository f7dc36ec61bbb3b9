"""Trains and scores CTR models with Sounder. docs/python.md is the guide.

model = sounder.train(frame, label="click")
model.predict(frame)
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import Error, InvalidError, SounderWarning
from ._model import Model, load, train

if TYPE_CHECKING:
    from ._classifier import Classifier as Classifier

    __version__: str

# Classifier is left out, so that `import *` needs no scikit-learn.
__all__ = ["Error", "InvalidError", "Model", "SounderWarning", "load", "train"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Imports the parts that need scikit-learn or PyTorch on first use."""
        if name == "__version__":
            return _native.version()
        if name == "Classifier":
            return importlib.import_module("._classifier", __name__).Classifier
        if name == "torch":
            return importlib.import_module(".torch", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
