"""Splits a table's cell of several ids or numbers. It refuses the rarer ways to print a list."""
import re
from typing import Optional

from export import Refused
from formats import SPACES, Cell, Layout, Scalar, is_missing

NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
ITEM = rf"""'[^'\\]*'|"[^"\\]*"|{NUMBER}|nan|None|null"""
LIST = rf"\[\s*(?:(?:{ITEM})(?:(?:\s*,\s*(?:{ITEM}))*|(?:\s+(?:{ITEM}))*))?\s*\]"


def item_text(item: str) -> Scalar:
    if item[0] in "'\"":
        return item[1:-1]
    return None if item in ("nan", "None", "null") else item.removesuffix(".")


def bracketed(text: str, separator: str) -> Optional[list[Scalar]]:
    """The items of [1, 2], ['a', "b"] or [1 2]; None if the text is no list."""
    if re.fullmatch(LIST, text):
        return [item_text(item) for item in re.findall(ITEM, text)]
    may_be_list = not separator.strip(", ") or re.search(r"np\.|array\(|\\|\.\.\.", text)
    if may_be_list and re.fullmatch(r"\[.*\]|array\(\[.*\)", text, re.DOTALL):
        raise Refused(f"{text} is not a list of plain numbers and quoted strings")
    return None


def without_blanks(items: list[Scalar]) -> list[Scalar]:
    return [item for item in items if item is None or item.strip(SPACES)]


def split_ids(layout: Layout, cell: Cell) -> list[Scalar]:
    if isinstance(cell, list):
        return without_blanks(cell)
    text, separator = (cell or "").strip(SPACES), layout["multi_separator"]
    if layout["reading"] >= 2 and (items := bracketed(text, separator)) is not None:
        return without_blanks(items)
    if is_missing(layout, text, layout["decimal"]):
        return []
    if not separator and not re.fullmatch(NUMBER, text):
        raise Refused(f"{text} is not a list in brackets, and the model has no separator")
    return without_blanks(list(text.split(separator)) if separator else [text])


def split_numbers(layout: Layout, cell: Cell) -> list[Scalar]:
    if isinstance(cell, list):
        return without_blanks(cell)
    text, separator = (cell or "").strip(SPACES), layout["multi_separator"]
    separator = separator if separator in text else ""
    if (items := bracketed(text, separator)) is not None:
        return without_blanks(items)
    if is_missing(layout, text, layout["decimal"]):
        return []
    return without_blanks(list(text.split(separator) if separator else re.split(r"[,\s]", text)))
