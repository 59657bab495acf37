"""Finds the merged cells of an OpenDocument workbook, which the library does not report."""

import zipfile
from typing import IO
from xml.parsers import expat

Span = tuple[tuple[int, int], tuple[int, int]]
"""The row and the column of a merged cell's first corner, and of its last."""

_TABLE = "urn:oasis:names:tc:opendocument:xmlns:table:1.0 "


def spans_of_ods(file: IO[bytes]) -> dict[str, list[Span]] | None:
    """Each sheet's merged cells. None if the workbook is of another kind."""
    if not zipfile.is_zipfile(file) or "content.xml" not in zipfile.ZipFile(file).namelist():
        return None
    sheets: dict[str, list[Span]] = {}
    spans: list[Span] = []
    row = next_row = column = 0

    def visit(tag: str, keys: dict[str, str]) -> None:
        nonlocal spans, row, next_row, column
        if (tag := tag.removeprefix(_TABLE)) == "table":
            spans, next_row = sheets.setdefault(keys.get(f"{_TABLE}name", ""), []), 0
        elif tag == "table-row":
            row, column = next_row, 0
            next_row += int(keys.get(f"{_TABLE}number-rows-repeated", 1))
        elif tag.endswith("table-cell"):
            if (height := int(keys.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                spans.append(((row, column), (row + height - 1, column)))
            column += int(keys.get(f"{_TABLE}number-columns-repeated", 1))

    parser = expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler = visit
    with zipfile.ZipFile(file).open("content.xml") as content:
        parser.ParseFile(content)
    return sheets
