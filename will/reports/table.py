import unicodedata
from collections.abc import Sequence


def text_width(text: str) -> int:
    """The width in a terminal's columns, of which a Chinese character takes two."""
    if text.isascii():
        return len(text)
    shown = (letter for letter in text if not unicodedata.combining(letter))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in shown)


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Columns of plain text. `align` has a `<` or `>` for each."""
    widths = [max(map(text_width, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            f"{cell:{side}{width - text_width(cell) + len(cell)}}"
            for cell, side, width in zip(row, align, widths, strict=True)
        )
        for row in rows
    )
    return "\n".join(line.rstrip() for line in lines)
