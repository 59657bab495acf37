"""Writes a stack back as one INI that gives the same run."""

from collections.abc import Callable

from will.config.ini import COMMON, Entry, fold, quote
from will.config.option import InputPath, Option, find_input, split_list
from will.config.reader import Vocabulary
from will.config.stack import Stack


def render(
    stack: Stack, vocabulary_of: Callable[[str], Vocabulary | None], origins: bool = False
) -> str:
    """With `origins`, a comment on each value names the file and line that set it."""
    sections: dict[str, dict[str, tuple[str, Entry]]] = {COMMON: {}}
    for entry in stack.entries:
        winners = sections.setdefault(entry.section, {})
        if entry.key:
            declarations = (vocabulary_of(entry.section) or {}).get(fold(entry.key), [])
            key = _usual_spelling(entry.key, declarations)
            # Reinserting keeps the order, which decides between `window` and `window_width`.
            winners.pop(fold(key), None)
            winners[fold(key)] = (f"{key} = {quote(_value(entry, declarations))}", entry)
    blocks = []
    for section, winners in sections.items():
        lines = [
            f"{line:<39} # {entry.origin}" if origins else line.rstrip()
            for line, entry in winners.values()
        ]
        blocks.append("\n".join([f"[{section}]", *lines]))
    return "\n\n".join(blocks) + "\n"


def _usual_spelling(key: str, declarations: list[Option]) -> str:
    names = {
        each.part[0] if each.part and fold(each.part[0]) == fold(key) else each.name
        for each in declarations
    }
    return names.pop() if len(names) == 1 else key


def _value(entry: Entry, declarations: list[Option]) -> str:
    """A path found beside its INI is spelt so that it is found without that INI."""
    if not entry.value or not declarations or declarations[0].kind is not InputPath:
        return entry.value
    names = split_list(entry.value) if declarations[0].many else [entry.value]
    try:
        return ", ".join(find_input(name, entry.origin.folder).as_posix() for name in names)
    except ValueError:
        return entry.value
