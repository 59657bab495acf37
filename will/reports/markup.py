"""Escaping of text from users' files, and the HTML that all of will's pages are made of."""

import html
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from will.version import __version__

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_REFRESH = '<meta http-equiv="refresh" content="10">'


def printable(text: str) -> str:
    """The text without control characters, or the lone surrogates of odd file names."""
    return _UNPRINTABLE.sub("\ufffd", text)


def escape(text: str) -> str:
    """Escapes for HTML and SVG, as content or as a quoted attribute."""
    return html.escape(printable(text))


def document(title: str, state: str, facts: Iterable[str], body: str, *sheets: str) -> str:
    """A page that needs no other file and runs no script. `sheets` add to page.css."""
    files = (Path(__file__).with_name(name) for name in ("page.css", *sheets))
    style = "".join(file.read_text(encoding="utf-8") for file in files)
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
{_REFRESH if state in ("training", "searching") else ""}
<title>{escape(title)}</title><style>{style}</style></head>
<body><header><h1>{escape(title)}</h1>
{f'<span class="state {state}">{state}</span>' if state else ""}
<p>{" &middot; ".join(map(escape, facts))}</p></header>
{body}
<footer>will {__version__}</footer></body></html>
"""


def card(title: str, note: str, body: str) -> str:
    """A section of the report. Each argument is HTML already."""
    return f"<section><h2>{title}<small>{note}</small></h2>{body}</section>"


def tile(value: str, label: str, kind: str = "") -> str:
    """One of the figures at the top of the report."""
    return f'<div class="{kind}"><b>{escape(value)}</b>{escape(label)}</div>'


def html_table(
    rows: Sequence[Sequence[str]], align: str, kind: str, row_kinds: Sequence[str] = ()
) -> str:
    """A head and rows of HTML cells. `align` has a `<` or `>` for each column; kinds are CSS."""
    sides = [' class="text"' if side == "<" else "" for side in align]
    lines = []
    for at, row in enumerate(rows):
        tag = "td" if at else "th"
        cells = (f"<{tag}{side}>{cell}</{tag}>" for side, cell in zip(sides, row, strict=True))
        own = f' class="{row_kinds[at - 1]}"' if at and row_kinds else ""
        lines.append(f"<tr{own}>{''.join(cells)}</tr>")
    return f'<div class="scrolls"><table class="{kind}">{"".join(lines)}</table></div>'
