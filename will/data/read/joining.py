"""Pairs samples with the labels in another file, by the ids or names that both carry."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.data.cells import value_key
from will.data.media.kinds import NAMED_AS_MEDIA
from will.data.table import Table
from will.data.wording import counted, listed, quoted
from will.errors import InputError

_ID_NAME = re.compile(
    r"(?:^|[\W_])(?:ids?|uid|uuid|key|idx|index|names?|files?|filenames?|paths?)$"
    r"|^(?:id[\W_].*|image|img|sample|row|unnamed: 0)$",
    re.I,
)
_PADDING = re.compile(r"(?<![^/])0+(?=\d+$)")


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(re.sub(r"(?<=[a-z])(?=I[dD]$)", " ", name.strip())))


def _exact(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


def _stem(name: str) -> str:
    return NAMED_AS_MEDIA.sub("", _exact(name))


def _loose(name: str) -> str:
    """The name without leading zeros, since a spreadsheet turns 007 into 7 or 7.0."""
    return _PADDING.sub("", value_key(_stem(name)))


_FORMS: tuple[Callable[[str], str], ...] = (_exact, _stem, _loose)


class NameIndex:
    """Finds ids, and paths by their ends: `a`, `a.png` and `cat/a.png` name `pets/cat/a.png`."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._tables: dict[tuple[int, int], dict[str, list[int]]] = {}

    def find(self, name: str) -> tuple[int, list[int]]:
        """How loosely the name had to be read, from 0, and the places of the names it fits."""
        for looseness, form in enumerate(_FORMS if name else ()):
            key = form(name)
            if found := self._table(looseness, key.count("/") + 1).get(key):
                return looseness, found
        return len(_FORMS), []

    def _table(self, looseness: int, depth: int) -> dict[str, list[int]]:
        if (looseness, depth) not in self._tables:
            table = self._tables[looseness, depth] = {}
            for at, name in enumerate(map(_FORMS[looseness], self._names)):
                table.setdefault("/".join(name.split("/")[-depth:]), []).append(at)
        return self._tables[looseness, depth]


def label_rows(
    file: str, ids: Sequence[str], label_ids: Sequence[str], lines: Array
) -> tuple[Array, Array]:
    """Pairs of a sample and a row that labels it, in the samples' order."""
    index, how_loose = NameIndex(ids), [len(_FORMS)] * len(ids)
    pairs = []
    for row, name in enumerate(label_ids):
        looseness, found = index.find(name)
        if len({_exact(ids[at]) for at in found}) > 1:
            raise InputError(
                f"{file}:{lines[row]}: this id may mean any of the samples "
                f"{listed(at + 1 for at in found)}; write more of its name"
            )
        for at in found:
            how_loose[at] = min(how_loose[at], looseness)
            pairs.append((at, row, looseness))
    closest = sorted((at, row) for at, row, looseness in pairs if looseness == how_loose[at])
    samples, rows = np.array(closest, np.intp).reshape(-1, 2).T
    return samples, rows


def ambiguous(place: str, name: str, fitting: Iterable[str]) -> InputError:
    return InputError(
        f"{place}: {quoted(name)} may mean any of {listed(fitting)}; write more of its name"
    )


def report_unpaired(
    table: Table, unlabelled: Sequence[str], unused: Sequence[str], notices: Notices
) -> Table:
    """Warns of samples without labels and the reverse, and counts them as left out."""
    file = table.label_file
    if unlabelled:
        notices.warn(
            f"{table.name}: leaving out {counted(len(unlabelled), 'sample')} without a label "
            f"in {file}: {listed(unlabelled)}"
        )
    if unused:
        notices.warn(
            f"{file}: leaving out {counted(len(unused), 'label')} without a sample in "
            f"{table.name}: {listed(unused)}"
        )
    reading = table.reading.without("without a label", len(unlabelled))
    return replace(table, reading=replace(reading, unused_labels=len(unused)))
