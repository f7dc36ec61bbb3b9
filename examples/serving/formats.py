"""Splits the lines of a clean file into each column's texts. It refuses what needs guessing."""
import csv
import itertools
import json
import re
import string
import unicodedata
from collections import defaultdict
from typing import Any, Iterable, Iterator, Optional, Union

from export import Refused

Layout = dict[str, Any]
Scalar = Optional[str]  # None is a null
Cell = Union[Scalar, list[Scalar]]
Item = tuple[Any, float]  # a text, or in a table a Cell; and its value
Record = dict[str, list[Item]]  # by column_key

CRITEO = ["label", *(f"I{n}" for n in range(1, 14)), *(f"C{n}" for n in range(1, 27))]
TABLES = ("criteo", "csv", "parquet", "jsonl")
MISSING = {"na", "n/a", "#n/a", "<na>", "null", "none", "\\n"}
SPACES = string.whitespace + "\u00a0"
THOUSANDS = {".": r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.0*)?",
             ",": r"[-+]?[1-9][0-9]{0,2}(\.[0-9]{3})+(,0*)?"}


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def column_key(layout: Layout, name: str) -> str:
    if layout["format"] in TABLES:
        name = name.strip(SPACES).removeprefix("#")
    return nfc(name if layout["format"] == "vw" else name.casefold())


def without_zero_fraction(text: str, mark: str) -> str:
    match = re.fullmatch(r"(-?[0-9]+)[.,]0+", text)
    return match[1] if match and not text.endswith(".000" if mark == "," else ",000") else text


def is_missing(layout: Layout, text: Scalar, mark: str) -> bool:
    text = without_zero_fraction((text or "").strip(SPACES), mark)
    return not text or text.lower() in map(str.lower, layout.get("missing", MISSING))


def spelling(layout: Layout, text: Scalar, mark: str) -> str:
    """The one spelling of a category, in data whose decimal mark is a point, a comma or unknown."""
    if text is None or is_missing(layout, text, mark):
        return ""
    text = without_zero_fraction(text.strip(SPACES), mark)
    if re.fullmatch(r"[0-9]e\+[0-9]{2}", text) and float(text) < 1e15:
        return str(int(float(text)))
    if mark in THOUSANDS and re.fullmatch(THOUSANDS[mark], text):
        return re.sub("[+.,]", "", text.partition(mark)[0])
    if re.fullmatch(r"-?[0-9]+,[0-9]+", text):
        return text.replace(",", ".")
    return nfc(text)


def number(text: str, mark: str = ".") -> float:
    text = text.strip(SPACES)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if not re.fullmatch(rf"[-+]?([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)([eE][-+]?[0-9]+)?", text):
        raise Refused(f'"{text}" is not a plain number with the decimal mark "{mark}"')
    value = float(text.replace(mark, "."))
    if abs(value) > 3.4028235e38:
        raise Refused(f"{text} is beyond a 32-bit float")
    return value


def index(text: str) -> str:
    if not re.fullmatch("[0-9]+", text):
        raise Refused(f'"{text}" is not a whole number')
    return str(int(text))


def words(text: str) -> list[str]:
    return re.findall(r"[^ \t\n]+", text)


def valued(word: str) -> Item:
    name, colon, value = word.partition(":")
    return name, number(value) if colon else 1


def indexed(word: str) -> Item:
    text, value = valued(word)
    return index(text), value


def after_label(line: str) -> list[str]:
    parts = words(line.partition("#")[0])
    if not parts:
        raise Refused("a line holds only a comment")
    return parts if ":" in parts[0] else parts[1:]


def orders(layout: Layout) -> list[list[str]]:
    """The keys of a line's columns where no header names them: with the label, and without."""
    names = layout["names"] or (CRITEO if layout["format"] == "criteo" else [])
    keys = [column_key(layout, name) for name in names]
    labels = [column_key(layout, column["name"]) for column in layout["columns"]
              if column["role"] == "label"]
    return [keys, [key for key in keys if key not in labels]]


def libsvm(layout: Layout, line: str) -> Record:
    return {"features": [indexed(word) for word in after_label(line)
                         if not word.startswith("qid:")]}


def libffm(layout: Layout, line: str) -> Record:
    record = defaultdict(list)
    for word in after_label(line):
        field, _, rest = word.partition(":")
        record[index(field)].append(indexed(rest))
    return record


def vw(layout: Layout, line: str) -> Record:
    if "|" not in line:
        raise Refused("the line has no namespace")
    record = defaultdict(list)
    for section in line.split("|")[1:]:
        first, *rest = re.split(r"[ \t\n]+", section)
        namespace, scale = valued(first)
        nameless = itertools.count()
        for name, value in map(valued, filter(None, rest)):
            if not name and layout["reading"] >= 2:
                name = str(next(nameless))
            record[nfc(namespace) or "(default)"].append((nfc(name), value * scale))
    return record


def ctr(layout: Layout, line: str) -> Record:
    cells = line.split("\t")
    if len(cells) not in (2, 3):
        raise Refused("expected deep ids, wide items and perhaps a label, between tabs")
    return {"deep": [(index(word), 1) for word in words(cells[0])],
            "wide": [indexed(word) for word in words(cells[1])]}


def slot(layout: Layout, line: str) -> Record:
    record: Record = defaultdict(list)
    for word in words(line):
        name, colon, text = word.partition(":")
        if not colon:
            raise Refused(f'"{word}" is not NAME:VALUE')
        record[column_key(layout, name)].append((text, 1))
    return record


def multislot(layout: Layout, line: str) -> Record:
    runs: list[list[Item]] = []
    rest = words(line)
    while rest:
        count = int(index(rest.pop(0)))
        if count > len(rest):
            raise Refused("the line ends before its last slot does")
        runs.append([(text, 1) for text in rest[:count]])
        del rest[:count]
    for keys in orders(layout):
        if len(keys) == len(runs):
            return dict(zip(keys, runs))
    raise Refused(f"the line has {len(runs)} slots, not {len(layout['names'])}")


def split_cells(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    except csv.Error as error:
        raise Refused(f"only standard quotes are supported: {error}") from error


def input_keys(layout: Layout) -> set[str]:
    return {column_key(layout, column["name"]) for column in layout["columns"]
            if column["role"] in ("category", "number")}


def table_shape(layout: Layout, first_line: str) -> tuple[str, list[str], bool]:
    """The separator, the keys of the cells, and whether the first line is a header."""
    inputs = input_keys(layout)
    for separator in sorted("\t,;|\x01", key=first_line.count, reverse=True):
        cells, = csv.reader([first_line], delimiter=separator, skipinitialspace=True)
        header = [column_key(layout, cell) for cell in cells]
        if all(header.count(key) == 1 for key in inputs):
            return separator, header, True
        for keys in orders(layout):
            if len(keys) == len(cells) and inputs.isdisjoint(header):
                return separator, keys, False
    raise Refused("the first line is neither a header with the model's columns nor a row of them")


def without_escapes(line: str) -> str:
    if '\\"' in line:
        raise Refused("only standard quotes are supported, and this one follows a backslash")
    return line


def json_scalar(value: Any) -> Scalar:
    """The text that a table would hold."""
    if isinstance(value, (list, dict)):
        raise Refused("an object or a list of lists cannot be a feature")
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, float):
        return None if value is None else str(value)
    if value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    spellings = (f"{value:.{digits}g}" for digits in (15, 16, 17))
    return next((text for text in spellings if float(text) == value), None)


def json_record(layout: Layout, line: str) -> Record:
    try:
        fields = {column_key(layout, key): value for key, value in json.loads(line).items()}
    except (ValueError, AttributeError) as error:
        raise Refused("the line is not a JSON object") from error
    record: Record = {}
    for key in input_keys(layout):
        value = fields.get(key)
        cell = list(map(json_scalar, value)) if isinstance(value, list) else json_scalar(value)
        record[key] = [(cell, 1)]
    return record


def table(layout: Layout, lines: Iterator[str]) -> Iterator[Record]:
    first_line = next(lines, None)
    if first_line is None:
        return
    if first_line.startswith("{"):
        layout["decimal"] = "."
        for line in itertools.chain([first_line], lines):
            if line.strip():
                yield json_record(layout, line)
        return
    separator, keys, has_header = table_shape(layout, first_line)
    rows = lines if has_header else itertools.chain([first_line], lines)
    for cells in split_cells(map(without_escapes, rows), separator):
        if not cells:
            continue
        if len(cells) == 1 and not cells[0].strip():
            raise Refused("the line may be blank, or hold one empty cell")
        if len(cells) != len(keys):
            raise Refused(f"the line has {len(cells)} cells, not {len(keys)}")
        if all(column_key(layout, cell) == key for cell, key in zip(cells, keys)):
            raise Refused("the header is repeated")
        yield {key: [(cell, 1)] for key, cell in zip(keys, cells)}


def read_records(layout: Layout, lines: Iterator[str]) -> Iterator[Record]:
    if layout["format"] in TABLES:
        return table(layout, lines)
    parse = {"libsvm": libsvm, "libffm": libffm, "vw": vw, "ctr": ctr, "slot": slot,
             "multislot": multislot}[layout["format"]]
    return (parse(layout, line) for line in lines if line.strip(" \n"))
