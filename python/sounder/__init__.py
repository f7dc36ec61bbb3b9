"""Trains and scores CTR models with Sounder. docs/python.md is the guide."""

from ._errors import Error, InvalidError, SounderWarning

__all__ = ["Error", "InvalidError", "SounderWarning"]
