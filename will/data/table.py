"""Named raw columns. Every source of data becomes one, whatever its format."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.config.option import suggestion
from will.data.cells import distinct, key_of
from will.data.dialect import Dialect
from will.data.storage import select
from will.data.wording import listed, quoted
from will.errors import InputError

LABEL_NAMES = ("label", "labels", "target", "class", "y")
INDEX_NAMES = ("column 1", "id", "index", "unnamed: 0")
"""The names of a first column that only names the rows, as pandas and R write one."""


class Column:
    """One column of a table, or some of its rows.

    `name` is its header, and `where` starts a message about it. `declared` is its type, if the
    source states one.
    """

    name: str
    where: str
    declared = ""
    match_case = False
    """Whether texts that differ only in case are different."""
    _count: int
    _rows: Array | None = None

    def __len__(self) -> int:
        return self._count if self._rows is None else len(self._rows)

    def subset(self, rows: Array) -> Self:
        part = copy.copy(self)
        part._rows = rows if self._rows is None else self._rows[rows]
        return part

    def holds_numbers(self) -> bool:
        """Whether most cells are numbers."""
        raise NotImplementedError

    def holds_bare_numbers(self) -> bool:
        """Whether it holds numbers, and none has a unit or a bound."""
        return self.holds_numbers() and not any(self.quantities()[1])

    def holds_samples(self) -> bool:
        """Whether its source states that each cell is a whole sample."""
        return self.declared in ("array", "image", "audio")

    def numbers(self, remedy: str | None = None) -> Array:
        """Each cell's number, or NaN. With a `remedy`, a cell that is neither a number nor
        missing raises an error that ends in it."""
        values = self._numbers(remedy)
        return values if self._rows is None else values[self._rows]

    def quantities(self, of_durations: bool = False) -> tuple[Array, list[str], Array]:
        """The numbers, with `12 kg` as 12; the different forms, such as `# kg`; and each
        cell's index among those."""
        values, forms, codes = self._quantities(of_durations)
        rows = slice(None) if self._rows is None else self._rows
        return values[rows], forms, codes[rows]

    def texts(self, with_gaps: bool = False) -> tuple[list[str], Array]:
        """The distinct texts, and each cell's index among them: -1 where it is missing, unless
        `with_gaps` asks for every cell as it is written."""
        texts, codes = self._texts(with_gaps)
        if self._rows is None:
            return texts, codes
        codes = codes[self._rows]
        is_used = np.bincount(codes + 1, minlength=len(texts) + 1)[1:] > 0
        used = [texts[at] for at in np.flatnonzero(is_used).tolist()]
        return used, np.append(is_used.cumsum() - 1, -1)[codes]

    def cells(self, with_gaps: bool = False) -> Array:
        """Each cell's text; an empty one where it is missing."""
        texts, codes = self.texts(with_gaps)
        return np.array([*texts, ""], object)[codes]

    def cell(self, row: int) -> str:
        return self._cell(self._row(row))

    def first_cells(self) -> list[str]:
        """The file's first 200 cells, to judge the column by at little cost."""
        return [self._cell(row) for row in range(min(self._count, 200))]

    def place(self, row: int) -> str:
        """Where a cell is, for a message."""
        return self._place(self._row(row))

    def words_for_gaps(self) -> list[str]:
        """The words in it, such as NA, that are taken for a missing value, but may be values."""
        return []

    def keep_word(self, word: str) -> None:
        """Takes one of `words_for_gaps` as a value from now on."""

    def _row(self, row: int) -> int:
        return row if self._rows is None else int(self._rows[row])

    def _numbers(self, remedy: str | None) -> Array:
        raise NotImplementedError

    def _quantities(self, of_durations: bool) -> tuple[Array, list[str], Array]:
        return self._numbers(None), [""], np.zeros(self._count, np.int8)

    def _texts(self, with_gaps: bool) -> tuple[list[str], Array]:
        raise NotImplementedError

    def _cell(self, row: int) -> str:
        raise NotImplementedError

    def _place(self, row: int) -> str:
        raise NotImplementedError


class ArrayColumn(Column):
    """A column whose cells have a type already: samples of any shape, labels, or paths."""

    def __init__(
        self,
        name: str,
        values: Array,
        file: str,
        declared: str = "array",
        is_nhwc: bool = False,
        titles: Sequence[str] = (),
    ) -> None:
        """`is_nhwc` spares guessing the layout. `titles` name a sample's values."""
        self.name, self.where, self.declared, self._count = name, file, declared, len(values)
        self._values, self.is_nhwc, self.titles = values, is_nhwc, tuple(titles)

    @property
    def values(self) -> Array:
        if self._rows is None:
            return self._values
        is_text = self._values.dtype.kind in "OSU"
        return self._values[self._rows] if is_text else select(self._values, self._rows)

    def holds_numbers(self) -> bool:
        return self._values.dtype.kind in "biuf"

    def _numbers(self, remedy: str | None) -> Array:
        return self._values.astype(float)

    def _texts(self, with_gaps: bool) -> tuple[list[str], Array]:
        texts, codes = distinct(self._values.reshape(-1))
        return [
            t.decode(errors="replace") if isinstance(t, bytes) else str(t) for t in texts
        ], codes

    def _cell(self, row: int) -> str:
        return str(self._values[row])

    def _place(self, row: int) -> str:
        return f"{self.where}: sample {row + 1}"


@dataclass(frozen=True)
class Reading:
    """What became of the samples in a file or folder."""

    files: tuple[str, ...]
    found: int
    left_out: dict[str, int] = field(default_factory=dict)
    """The number of samples left out, by reason."""
    unused_labels: int = 0
    """The number of labels in the label file that name no sample."""

    def without(self, reason: str, count: int) -> Reading:
        counts = self.left_out | {reason: self.left_out.get(reason, 0) + count}
        return replace(self, left_out=counts) if count else self


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[Column]
    reading: Reading
    rows: Array
    """Each row's number in its source, from 0."""
    labels: Sequence[Column] = ()
    """The columns that came as labels, beside the samples."""
    all_are_targets: bool = True
    """Whether all `labels` are targets. A label file's columns are chosen by name."""
    lines: Array | None = None
    """Each row's line, in the file that has its label."""
    has_header: bool = False
    class_names: Sequence[str] = ()
    """What numbered labels stand for."""
    keys: Array | None = None
    """The id of each row's sample, if several rows may give labels to one."""
    paths: Array | None = None
    """Each row's file, in a folder of texts."""
    locate: Callable[[str], str] = str
    """Finds the file that a cell names."""
    dialect: Callable[[], Dialect] | None = None
    """Gives a table's dialect, with the decimal marks of the columns read so far."""
    is_generated: bool = False
    """Whether a DataPreparer made it without any training data."""
    held: Any = None
    """What must live as long as the table, such as a temporary folder."""

    @classmethod
    def of(cls, name: str, columns: Sequence[Column], **more: Any) -> Table:
        count = len(columns[0])
        return cls(name, columns, Reading((name,), count), np.arange(count), **more)

    @classmethod
    def of_arrays(cls, name: str, x: Array, y: Array | None = None, **more: Any) -> Table:
        x = ArrayColumn("x", samples_in(name, x), name)
        labels = [] if y is None else [ArrayColumn("y", samples_in(name, y), name)]
        if labels and len(labels[0]) != len(x):
            raise InputError(f"{name}: there are {len(x):,} samples but {len(labels[0]):,} targets")
        return cls.of(name, [x], labels=labels, **more)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def every(self) -> list[Column]:
        return [*self.columns, *self.labels]

    @property
    def has_names(self) -> bool:
        """Whether a config can name its columns."""
        return bool(self.dialect or self.has_header)

    @property
    def label_file(self) -> str:
        return self.reading.files[-1]

    def subset(self, rows: Array, reason: str = "") -> Table:
        """The table of these rows. With a `reason`, the others count as left out for it."""
        if len(rows) == len(self) and np.array_equal(rows, np.arange(len(self))):
            return self
        return replace(
            self,
            columns=[each.subset(rows) for each in self.columns],
            labels=[each.subset(rows) for each in self.labels],
            reading=self.reading.without(reason, len(self) - len(rows)) if reason else self.reading,
            rows=self.rows[rows],
            lines=None if self.lines is None else self.lines[rows],
            keys=None if self.keys is None else self.keys[rows],
            paths=None if self.paths is None else self.paths[rows],
        )

    def replacing(self, at: int, column: Column) -> Table:
        every, own = [*self.every[:at], column, *self.every[at + 1 :]], len(self.columns)
        return replace(self, columns=every[:own], labels=every[own:])

    def find(self, wanted: str, key: str, among_labels: bool = False) -> int:
        """The place in `every` of the column that an INI's key names."""
        names = [each.name for each in self.every]
        if among_labels and (at := place_among(names[len(self.columns) :], wanted)) is not None:
            return len(self.columns) + at
        at = place_among(names[: len(self.columns)], wanted)
        if at is None and (at := place_among(names, wanted)) is None:
            raise no_such_column(self.name, names, wanted, key)
        return at

    def find_all(self, wanted: Sequence[str], key: str) -> list[int]:
        """The places of several columns. A column of vectors has `name[0]`, `name[1]`, ..."""
        names, places = [key_of(each.name) for each in self.every], []
        for name in wanted:
            parts = [at for at, each in enumerate(names) if each.startswith(f"{key_of(name)}[")]
            places += parts if parts and key_of(name) not in names else [self.find(name, key)]
        return places

    def place(self, row: int) -> str:
        """Where a row's label is, for a message."""
        if self.paths is not None:
            return str(self.paths[row])
        if self.lines is not None:
            return f"{self.label_file}:{self.lines[row]}"
        if self.columns[0].declared in ("image", "audio"):
            return self.columns[0].cell(row)
        return f"{self.label_file}: sample {self.rows[row] + 1}"


def samples_in(name: str, values: object) -> Array:
    try:
        array = np.asarray(values)
        if array.dtype == object and not all(isinstance(v, str) for v in array.flat):
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name}: expected an array with samples first: {error}") from error
    if array.ndim == 0 or not len(array):
        raise InputError(f"{name}: there are no samples; expected an array with samples first")
    return array


def spelt_for_ini(name: str) -> str:
    """A column's name without the characters that an INI would take for its own."""
    return " ".join(re.sub(r"""[,;#$"'\uff0c\u3001]""", " ", name).split())


def place_among(names: Iterable[str], wanted: str) -> int | None:
    """A column's place, by its name, its number from 1, or a negative one from the end."""
    keys = list(map(key_of, names))
    for spellings in (keys, list(map(spelt_for_ini, keys))):
        if key_of(wanted) in spellings:
            return spellings.index(key_of(wanted))
    if re.fullmatch(r"-?[0-9]{1,9}", wanted) and 0 < abs(int(wanted)) <= len(keys):
        return int(wanted) - 1 if int(wanted) > 0 else len(keys) + int(wanted)
    return None


def rejoined(names: Iterable[str], wanted: Sequence[str]) -> tuple[str, ...]:
    """An INI's list of columns, with the names that it split at their commas whole again."""
    spans = {spelt_for_ini(key_of(name)): name.count(",") + 1 for name in names if "," in name}
    result, rest = [], list(wanted)
    while rest:
        fits = (
            n for key, n in spans.items() if key_of(" ".join(rest[:n])).partition(":")[0] == key
        )
        count = max(fits, default=1)
        result.append(" ".join(rest[:count]))
        del rest[:count]
    return tuple(result)


def no_such_column(file: str, names: Sequence[str], wanted: str, key: str) -> InputError:
    return InputError(
        f"{file}: {key} = {wanted}, but its columns, counting from 1, "
        f"are {listed(names)}{suggestion(wanted, names)}"
    )


def title_of(column: Column) -> str:
    is_numbered = re.fullmatch(r"column \d+", column.name)
    return column.name if is_numbered else f"column {quoted(column.name)}"
