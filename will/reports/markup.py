"""Escapes text from users' files, for terminals and HTML."""

import html
import re

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Without control characters, or the lone surrogates of file names in another encoding."""
    return _UNPRINTABLE.sub("\ufffd", text)


def escape(text: str) -> str:
    """For HTML and SVG, as content or as a quoted attribute."""
    return html.escape(printable(text))


def card(title: str, note: str, body: str) -> str:
    """A section of the report. Each argument is HTML already."""
    return f"<section><h2>{title}<small>{note}</small></h2>{body}</section>"


def tile(value: str, label: str, kind: str = "") -> str:
    """One of the figures at the top of the report."""
    return f'<div class="{kind}"><b>{escape(value)}</b>{escape(label)}</div>'
