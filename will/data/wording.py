"""Small helpers for messages about data."""

from collections.abc import Iterable
from itertools import islice

_MOST_LISTED = 12
_LONGEST_QUOTE = 60


def quoted(text: object) -> str:
    text = str(text)
    return repr(text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}...")


def listed(items: Iterable[object]) -> str:
    """The first few, for a message."""
    some = [str(item)[: 4 * _LONGEST_QUOTE] for item in islice(items, _MOST_LISTED + 1)]
    return ", ".join([*some[:_MOST_LISTED], "..."] if len(some) > _MOST_LISTED else some)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
