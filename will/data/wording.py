"""Small helpers for messages about data."""

from collections.abc import Iterable
from itertools import islice

_LONGEST_QUOTE = 60


def quoted(text: object) -> str:
    text = str(text)
    return repr(text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}...")


def listed(items: Iterable[object], most: int = 12) -> str:
    """The first few items, for a message."""
    return ", ".join(item[: 4 * _LONGEST_QUOTE] for item in _first(items, most))


def in_lines(items: Iterable[object]) -> str:
    """The first few items, each on a line of its own."""
    return "\n".join(_first(items, 10))


def _first(items: Iterable[object], most: int) -> list[str]:
    some = list(map(str, islice(items, most + 1)))
    return some[:most] + ["..."] * (len(some) > most)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
