"""NumPy arrays and lists as Arrow columns. Contiguous numbers are not copied."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arrow import Array, Batch, Schema, Table, make_array, make_schema, renamed
from ._errors import InvalidError
from ._options import spell

# Arrow's formats, by NumPy's kind and size.
_NUMBERS = dict(zip("i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split(), "csilCSILefg"))
_TIMES = {"D": "tdD", "s": "tss:", "ms": "tsm:", "us": "tsu:", "ns": "tsn:"}
_LISTS = (list, tuple, np.ndarray)


class _Column(NamedTuple):
    field: Schema
    array: Array


def _bitmap(bits: NDArray[np.bool_]) -> NDArray[np.uint8]:
    return np.packbits(bits, bitorder="little")


def _column(
    form: str, valid: NDArray[np.bool_], buffers: list[Any], child: _Column | None = None
) -> _Column:
    children = [child] if child else []
    validity = None if valid.all() else _bitmap(valid)
    return _Column(
        make_schema(form, "item", [child.field for child in children]),
        make_array(len(valid), [validity, *buffers], [child.array for child in children]),
    )


def _offsets(items: Sequence[Any]) -> NDArray[np.int64]:
    offsets = np.zeros(len(items) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, items), np.int64, len(items)), out=offsets[1:])
    return offsets


def is_missing(item: object) -> bool:
    """None, NaN, and pandas' NA and NaT."""
    if isinstance(item, (float, np.floating)):
        return bool(item != item)
    return item is None or type(item).__name__ in ("NAType", "NaTType")


def _encode(item: object) -> bytes:
    if isinstance(item, (Mapping, set, complex, *_LISTS)):
        kind = type(item).__name__
        raise TypeError(f"each argument must be a string or a number, or all lists; not a {kind}")
    return item if isinstance(item, bytes) else spell(item).encode(errors="surrogateescape")


def _of_text(items: list[Any], valid: NDArray[np.bool_]) -> _Column:
    try:
        encoded = list(map(str.encode, items))
    except (TypeError, UnicodeEncodeError):
        encoded = [_encode(item) if there else b"" for item, there in zip(items, valid)]
    return _column("Z", valid, [_offsets(encoded), np.frombuffer(b"".join(encoded), np.uint8)])


def _of_objects(items: list[Any], valid: NDArray[np.bool_]) -> _Column:
    """The column has the type that all its values share, and otherwise is text."""
    if set(map(type, items)) <= {str}:
        return _of_text(items, valid)
    valid = valid & ~np.fromiter(map(is_missing, items), bool, len(items))
    kinds = {type(item) for item, there in zip(items, valid) if there}

    def are(*wanted: type) -> bool:
        return bool(kinds) and all(issubclass(kind, wanted) for kind in kinds)

    def filled(blank: object) -> list[Any]:
        return [item if there else blank for item, there in zip(items, valid)]

    if are(*_LISTS):
        lists = filled(())
        child = _convert([item for each in lists for item in each])
        return _column("+L", valid, [_offsets(lists)], child)
    if are(bool, np.bool_):
        return _of_array(np.array(filled(False), bool), valid)
    if are(numbers.Integral):
        try:
            return _of_array(np.array([int(item) for item in filled(0)], np.int64), valid)
        except OverflowError:
            return _of_text(items, valid)
    if are(numbers.Real, Decimal):
        return _of_array(np.array(filled(0), np.float64), valid)
    return _of_text(items, valid)


def _of_array(values: NDArray[Any], valid: NDArray[np.bool_]) -> _Column:
    kind = values.dtype.kind
    if kind == "b":
        return _column("b", valid, [_bitmap(values)])
    if kind in "iuf":
        code = f"{kind}{min(values.itemsize, 8)}"
        return _column(_NUMBERS[code], valid, [np.require(values, code, ["C", "A"])])
    if kind == "m":
        return _of_array(values.astype(np.int64), valid & ~np.isnat(values))
    if kind == "M":
        unit = np.datetime_data(values.dtype)[0]
        unit = unit if unit in _TIMES else "s"
        counts = values.astype(f"M8[{unit}]").astype(np.int32 if unit == "D" else np.int64)
        return _column(_TIMES[unit], valid & ~np.isnat(values), [counts])
    if kind in "OSUT":
        return _of_objects(values.tolist(), valid)
    raise TypeError(f"values of type {values.dtype} cannot be a feature")


def _convert(values: Any) -> _Column:
    if isinstance(values, (list, tuple)):
        return _of_objects(list(values), np.ones(len(values), bool))
    array = np.asarray(values)
    if array.ndim not in (1, 2):
        raise TypeError("a column is a list, or an array of one or two dimensions")
    is_masked = isinstance(values, np.ma.MaskedArray)
    valid = np.ones(len(array), bool)
    if array.ndim == 2:
        items = _convert(values.ravel() if is_masked else array.ravel())
        return _column(f"+w:{array.shape[1]}", valid, [], items)
    return _of_array(array, valid & ~values.mask if is_masked else valid)


def table_of_columns(columns: Sequence[tuple[str, Any]]) -> Table:
    fields = []
    arrays: list[Array] = []
    for name, values in columns:
        try:
            field, array = _convert(values)
        except TypeError as error:
            raise TypeError(f"column {name}: {error}") from None
        if arrays and array.length != arrays[0].length:
            first = f"{columns[0][0]} has {arrays[0].length}"
            raise InvalidError(f"column {name} has {array.length} rows, and {first}")
        fields.append(renamed(field, name))
        arrays.append(array)
    return Table(fields, [Batch(arrays[0].length if arrays else 0, arrays)])
