"""Writes entries back as one INI that gives the same run."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from will.config.ini import COMMON, Entry, Origin, fold, printable, quote
from will.config.option import InputPath, Option, find_input
from will.config.outline import VARS, Outline
from will.config.stack import is_shipped
from will.config.vocabulary import Known, Vocabulary

Merged = dict[str, list[Entry]]


def merge(entries: Iterable[Entry], vocabulary: Vocabulary) -> Merged:
    """Each section's deciding entries, in their order, with today's spellings."""
    outline = Outline(entries)
    merged: Merged = {COMMON: [], **({VARS: []} if VARS in outline.definitions else {})}
    for name, found in outline.sections.items():
        lines, known = [entry for entry in found if entry.key], vocabulary(name)
        merged[name] = (_last if outline.has_own_keys(name) else _winners)(lines, known)
    return merged


def deciding(entries: Iterable[Entry], vocabulary: Vocabulary) -> list[Entry]:
    """The original entries that no later one overrides."""
    outline, result = Outline(entries), []
    for name, found in outline.sections.items():
        known = {} if outline.has_own_keys(name) else vocabulary(name)
        result += _deciding([entry for entry in found if entry.key], known)
    return result


def render(merged: Merged, origins: bool = False) -> str:
    """The INI's text. With `origins`, comments give the file and line of unobvious values."""
    files = {e.origin.source for entries in merged.values() for e in entries if e.origin.line}
    blocks = []
    for section, entries in merged.items():
        lines = [f"[{section}]"]
        for entry in entries:
            line = f"{entry.key} = {quote(entry.value)}".rstrip()
            remark = _remark(entry.origin, entries[0].origin, len(files)) if origins else ""
            lines.append(f"{line:<39} # {printable(remark)}" if remark else line)
        blocks.append("\n".join(lines))
    # A file name that is not valid text must not keep a checkpoint from being saved.
    return ("\n\n".join(blocks) + "\n").encode(errors="replace").decode()


def _remark(origin: Origin, first: Origin, files: int) -> str:
    """A value's origin; empty for the only file, or for the section's own shipped file."""
    if is_shipped(origin):
        name = Path(origin.source).name
        return "" if origin.source == first.source else str(origin._replace(source=name))
    return "" if origin.line and files == 1 else str(origin)


def _last(entries: list[Entry], known: Known) -> list[Entry]:
    """The last value of each key, under its first spelling: `width` may be no `image_width`."""
    spellings: dict[str, str] = {}
    last: dict[str, Entry] = {}
    for entry in entries:
        key = fold(entry.key)
        last.pop(key, None)
        value = _value(entry, known.get(key, []))
        last[key] = replace(entry, key=spellings.setdefault(key, entry.key.lower()), value=value)
    return list(last.values())


def _winners(entries: list[Entry], known: Known) -> list[Entry]:
    winners = []
    for entry in _deciding(entries, known):
        declarations = known.get(fold(entry.key), [])
        key = _usual_spelling(entry.key, declarations, known)
        winners.append(replace(entry, key=key, value=_value(entry, declarations)))
    return winners


def _deciding(entries: list[Entry], known: Known) -> list[Entry]:
    """The entries that still set something, as `window` does before a later `window_width`."""
    winners: list[Entry] = []
    decided: set[str] = set()
    for entry in reversed(entries):
        declarations = known.get(fold(entry.key), [])
        if any(each.forbids(entry.origin) for each in declarations):
            continue
        names = {each.name for each in declarations} or {fold(entry.key)}
        if not names <= decided:
            winners.append(entry)
        decided |= names
    return winners[::-1]


def _usual_spelling(key: str, declarations: list[Option], known: Known) -> str:
    """An option's own name, provided that it means what `key` does to every type."""
    names = (
        each.part[0] if each.part and each.is_whole(key) else each.name for each in declarations
    )
    return next((name for name in names if known[fold(name)] == declarations), key)


def _value(entry: Entry, declarations: list[Option]) -> str:
    """An entry's value, with a path that was found beside its INI spelt out in full."""
    if not declarations or declarations[0].kind is not InputPath or "://" in entry.value:
        return entry.value
    try:
        names = declarations[0].items(entry.value)
        return ", ".join(find_input(name, entry.origin.folder).as_posix() for name in names)
    except ValueError:
        return entry.value
