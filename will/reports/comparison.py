"""The frame of the pages that compare runs or trials. Like a report, they need no other file."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from will.reports.markup import escape
from will.version import __version__

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def document(title: str, state: str, facts: Iterable[str], body: str) -> str:
    """`body` is HTML already. While the state is `searching`, a browser reloads the page."""
    sheets = (Path(__file__).with_name(name) for name in ("page.css", "comparison.css"))
    style = "".join(sheet.read_text(encoding="utf-8") for sheet in sheets)
    return f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
{'<meta http-equiv="refresh" content="10">' if state == "searching" else ""}
<title>{escape(title)}</title><style>{style}</style></head>
<body><header><h1>{escape(title)}</h1>
{f'<span class="state {state}">{state}</span>' if state else ""}
<p>{" &middot; ".join(map(escape, facts))}</p></header>
{body}
<footer>will {__version__}</footer></body></html>
"""


def html_table(rows: Sequence[Sequence[str]], align: str, styles: Sequence[str]) -> str:
    """The first row is the head, and each other has a CSS class in `styles`. Cells are HTML."""

    def cells(tag: str, row: Sequence[str]) -> str:
        sides = (' class="text"' if side == "<" else "" for side in align)
        return "".join(f"<{tag}{s}>{cell}</{tag}>" for cell, s in zip(row, sides, strict=True))

    body = (f'<tr class="{s}">{cells("td", r)}</tr>' for r, s in zip(rows[1:], styles, strict=True))
    table = f"<thead><tr>{cells('th', rows[0])}</tr></thead><tbody>{''.join(body)}</tbody>"
    return f'<div class="scrolls"><table class="list compared">{table}</table></div>'
