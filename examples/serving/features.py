"""Turns a file into a model's inputs: slots of ids, and transformed numbers."""
import bisect
import math
from typing import Any, Iterator, NamedTuple, Optional

from export import Export, Refused, hash_text
from formats import TABLES, Item, Record, column_key, is_missing, number, read_records, spelling
from lists import split_ids, split_numbers

Column = dict[str, Any]


class Feature(NamedTuple):
    id: int
    value: float
    added: int


Slot = list[Feature]


class Example(NamedTuple):
    slots: list[Slot]
    numbers: list[float]


def hashed(key: str, items: list[Item], added: int = 0) -> Slot:
    seed = hash_text(key, 0) + added
    return [Feature(hash_text(text, seed), value, added) for text, value in items]


def unhashed(salt: int, items: list[Item], added: int) -> Slot:
    if any(int(text) >= 2**64 for text, _ in items):
        raise Refused("an id has more than 64 bits")
    return [Feature(int(text) ^ salt, value, added) for text, value in items]


def categories(model: Export, column: Column, items: list[Item]) -> list[Item]:
    layout = model.layout
    if layout["format"] in ("slot", "multislot"):
        return [(spelling(layout, text, "."), 1) for text, _ in items]
    if layout["format"] not in TABLES:
        return items
    (cell, _), = items
    if column.get("multi"):
        return [(spelling(layout, text, ""), 1) for text in split_ids(layout, cell) or [None]]
    return [(spelling(layout, cell, layout["decimal"]), 1)]


def values(model: Export, column: Column, items: list[Item]) -> list[Optional[float]]:
    """None stands for a missing one."""
    layout = model.layout
    texts, mark = [text for text, _ in items], layout["decimal"] or "."
    if column.get("multi"):
        texts, mark = split_numbers(layout, texts[0]), "."
    if len(texts) not in (0, column["width"]):
        raise Refused(f"{column['name']} has {len(texts)} numbers, not {column['width']}")
    return [None if is_missing(layout, text, mark) else number(text, mark)
            for text in texts or [""] * column["width"]]


def transformed(column: Column, j: int, x: Optional[float]) -> float:
    if x is None:
        return 0
    if column["transform"] == "log":
        return math.copysign(math.log1p(abs(x)), x)
    if column["transform"] == "standardize":
        mean, deviation = column["statistics"][2 * j:2 * j + 2]
        return float((x - mean) / deviation)
    return x


def bucket(column: Column, x: Optional[float]) -> Item:
    return "" if x is None else str(bisect.bisect_right(column["statistics"], x)), 1


def example_of(model: Export, record: Record) -> Example:
    layout = model.layout
    slots, numbers = [], []
    for column in layout["columns"]:
        key, added = column_key(layout, column["name"]), column.get("added", 0)
        items = record.pop(key, [])
        if not column.get("multi") and any(isinstance(cell, list) for cell, _ in items):
            raise Refused(f"{column['name']} holds a list, where one value is expected")
        if column["role"] == "category" and layout["format"] == "ctr":
            salt = 0 if model.kind == "ctr" else hash_text(key, 0) + added
            slots.append(unhashed(salt, items, added))
        elif column["role"] == "category":
            slots.append(hashed(key, categories(model, column, items), added))
        elif column["role"] == "number" and column["transform"] == "bucket":
            buckets = [bucket(column, x) for x in values(model, column, items)]
            slots.append(hashed(key, buckets, added))
        elif column["role"] == "number":
            numbers += [transformed(column, j, x)
                        for j, x in enumerate(values(model, column, items))]
    if layout["format"] in ("libffm", "vw") and not layout["closed"]:
        slots.append([feature for key, items in record.items() for feature in hashed(key, items)])
    if layout["format"] == "slot" and record and not layout["closed"]:
        raise Refused(f"the model has no slot {min(record)}")
    return Example(slots or [[]], numbers or [0.0])


def read_examples(model: Export, path: str) -> Iterator[Example]:
    done = 0
    with open(path, encoding="utf-8-sig") as file:
        try:
            for record in read_records(model.layout, file):
                yield example_of(model, record)
                done += 1
        except UnicodeError as error:
            raise Refused(f"{path} is not plain UTF-8 text") from error
        except Refused as error:
            raise Refused(f"{path}: example {done + 1}: {error}") from error
