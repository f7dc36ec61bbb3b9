"""Keyword arguments as flags. The names come from the options table, and C checks the values."""

from __future__ import annotations

import difflib
import functools
import json
import os
import subprocess
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._errors import InvalidError


class Option(NamedTuple):
    keyword: str
    repeats: bool  # each item of a list gets a flag of its own, since a path may hold a comma


@functools.cache
def table() -> dict[str, Option]:
    """The options by keyword and by alias, without those that only a command line has."""
    rows = json.loads(subprocess.check_output([_native.program("sounder"), "options", "--json"]))
    return {
        name.replace("-", "_"): Option(row["name"].replace("-", "_"), row["repeats"])
        for row in rows
        for name in (row["name"], row["alias"])
        if name and not row["flag_only"]
    }


def settle(keywords: Mapping[str, Any], taken: Iterable[str] = ()) -> dict[str, Any]:
    """Resolves aliases, and leaves out each None. `taken` are the options that the caller sets."""
    options = {}
    for name, value in keywords.items():
        if name not in table():
            nearest = difflib.get_close_matches(name, table(), n=1, cutoff=0)[0]
            raise TypeError(f"unknown option {name!r} (nearest: {table()[nearest].keyword!r})")
        keyword = table()[name].keyword
        if value is None:
            continue
        if keyword in taken:
            raise TypeError(f"{name!r} is not an option of this call")
        if keyword in options:
            raise TypeError(f"{keyword!r} is given twice, once by another name")
        options[keyword] = value
    return options


def items_of(value: object) -> list[Any]:
    """A list's items, or else the one value."""
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=str)
    if isinstance(value, Iterable) and not isinstance(value, (str, bytes, Mapping)):
        return list(value)
    return [value]


def spell(value: object) -> str:
    """The value as a flag or a table's cell has it."""
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    if isinstance(value, (bytes, os.PathLike)):
        return os.fsdecode(value)
    return str(value)


def flags(options: Mapping[str, Any]) -> list[str]:
    """Takes settled options."""
    words = []
    for keyword, value in options.items():
        items = items_of(value)
        if any(isinstance(item, Mapping) or len(np.shape(item)) > 0 for item in items):
            raise TypeError(f"{keyword} takes a value or a flat list, not {value!r}")
        texts = [spell(item) for item in items]
        if not table()[keyword].repeats:
            if not isinstance(value, (str, os.PathLike)) and any("," in text for text in texts):
                raise InvalidError(f"{keyword}: an item of a list cannot hold a comma: {texts}")
            texts = [",".join(texts)]
        words += [f"--{keyword.replace('_', '-')}={text}" for text in texts]
    return words
