"""Weka's ARFF, dense or sparse."""

import itertools
import re
from collections.abc import Iterator

import numpy as np

from will.data.read.grids.grid import Grid
from will.data.read.grids.pieces import CellStore
from will.data.wording import counted, quoted
from will.errors import InputError

_START = re.compile(r"\s*(?:%[^\n]*\n\s*)*@(?:relation|attribute)\s", re.I)
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.I)
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|[,{{}}]|[^,{{}}\s]+""")
_NEEDS_TOKENS = re.compile(r"""['"%{\t]""")
_OTHER_LINES = ("@relation", "@input", "@output")  # the last two are KEEL's
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


def is_arff(start: str) -> bool:
    return bool(_START.match(start))


def arff_chunks(name: str, blocks: Iterator[list[str]]) -> Iterator[Grid]:
    header: list[str] = []
    types: list[str] = []
    omitted: list[str] = []
    numbers, in_data, any_rows = itertools.count(1), False, False
    for block in blocks:
        rows, lines = [], []
        for line, number in zip(map(str.strip, block), numbers, strict=False):
            if not line or line.startswith("%"):
                continue
            try:
                if in_data:
                    rows.append(_row(line, omitted))
                    lines.append(number)
                elif line.lower().startswith("@data") and header:
                    in_data = True
                elif not line.lower().startswith(_OTHER_LINES):
                    attribute, kind, value = _attribute(line)
                    header.append(attribute)
                    types.append(kind)
                    omitted.append(value)
            except ValueError as error:
                shown = "" if in_data else f": {quoted(line)}"  # a row may hold ignored cells
                raise InputError(f"{name}:{number}: {error}{shown}") from error
        if rows:
            any_rows = True
            cells = CellStore.of_rows(rows)
            yield Grid(
                name, None, header, cells, np.array(lines), [], decimal_mark="point", types=types
            )
    if not any_rows:
        raise InputError(f"{name}: this ARFF file has no samples after a line @data")


def _attribute(line: str) -> tuple[str, str, str]:
    """An attribute's name and type, and the value that a sparse row means by omitting it."""
    if not (found := _ATTRIBUTE.fullmatch(line)):
        raise ValueError("ARFF needs @attribute NAME TYPE here, or @data after those")
    name, kind = _unquoted(found[1]), found[2]
    if kind.lower().startswith("relational"):
        raise ValueError("will cannot read ARFF's relational attributes")
    if kind.startswith("{"):
        return name, "category", _value(_items(kind[1:].partition("}")[0])[0])
    if kind.lower().startswith(("numeric", "real", "integer")):
        return name, "number", "0"
    return name, "", ""


def _row(line: str, omitted: list[str]) -> list[str]:
    if not _NEEDS_TOKENS.search(line) and len(cells := line.split(",")) == len(omitted):
        return cells
    items = _items(line)
    if any(item[:1] == ["{"] for item in items[1:]):
        raise ValueError("will cannot use ARFF's instance weights; remove them")
    if items[0][:1] == ["{"]:
        return _sparse_row(items, omitted)
    if len(items) == 1 < len(omitted):  # Weka takes blanks for commas
        items = [[token] for token in items[0]]
    if len(items) > len(omitted) and not items[-1]:
        items.pop()
    if len(items) != len(omitted):
        raise ValueError(
            f"this row has {counted(len(items), 'value')}, but the ARFF header has "
            f"{counted(len(omitted), 'attribute')}"
        )
    return list(map(_value, items))


def _sparse_row(items: list[list[str]], omitted: list[str]) -> list[str]:
    if items[-1][-1:] != ["}"]:
        raise ValueError("this sparse ARFF row lacks its closing brace")
    del items[0][0], items[-1][-1]
    cells = list(omitted)
    for index, *value in filter(None, items):
        if not (index.isdecimal() and int(index) < len(cells) and value):
            raise ValueError(
                f"a sparse ARFF row needs pairs of an index below {len(cells)} and a value"
            )
        cells[int(index)] = _value(value)
    return cells


def _items(text: str) -> list[list[str]]:
    """The tokens between commas."""
    items: list[list[str]] = [[]]
    for token in _TOKEN.findall(text):
        if token == ",":
            items.append([])
        elif not token.startswith("%"):
            items[-1].append(token)
    return items


def _value(tokens: list[str]) -> str:
    return " ".join(map(_unquoted, tokens))


def _unquoted(token: str) -> str:
    if len(token) < 2 or token[0] != token[-1] or token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])
