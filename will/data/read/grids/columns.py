"""Makes a table of a grid, whose columns can be read as numbers or as texts."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from will.base.arrays import Array
from will.data.cells import MISSING_SPELLINGS, distinct, is_number, key_of
from will.data.dialect import Dialect
from will.data.limits import LARGEST_VALUE
from will.data.quantities import split_quantity
from will.data.read.grids.decimal_marks import DecimalMarks
from will.data.read.grids.expected import Expected, names_of_training
from will.data.read.grids.grid import Grid
from will.data.read.grids.numbers import holds_numbers, numbers_in
from will.data.read.grids.pieces import CELLS_IN_A_CHUNK, JOINT, texts_in
from will.data.table import Column, Reading, Table, place_among
from will.data.wording import listed

_LONGEST_MISSING_WORD = 32
_CELLS_JUDGED = 200


def table_of(grid: Grid, expected: Expected, names: Sequence[str] = ()) -> Table:
    """A grid as a table. `names` are the columns that an earlier chunk was found to have."""
    if grid.remarks:
        expected.request.notices.notice(f"{grid.name}: {listed(grid.remarks)}")
        grid.remarks.clear()
    grid.names = list(names or names_of_training(grid, expected))
    reader, count = _Reader(grid, expected), len(grid.cells)
    columns = [CellColumn(reader, at) for at in range(len(grid.names))]
    return Table(
        grid.name,
        columns,
        Reading((grid.name,), count),
        grid.rows_before + np.arange(count),
        lines=grid.lines,
        has_header=bool(grid.header),
        dialect=reader.dialect,
        held=grid.held,
    )


class _Reader:
    """Parses a grid's columns. It caches the results, but of large ones only the last."""

    def __init__(self, grid: Grid, expected: Expected) -> None:
        self.grid, self.options, trained = grid, expected.request.options, expected.dialect
        words = self.options.missing_words
        self.words = set() if words == ("none",) else set(map(key_of, words))
        self.marks = DecimalMarks(grid, self.options.decimal_mark, trained, self.words)
        self.missing = {"", *self.words} if words else set(MISSING_SPELLINGS)
        self.match_case = self.options.match_case or bool(trained and trained.match_case)
        self.kept_words = grid.by_place(trained.columns, trained.not_missing) if trained else {}
        self.numeric: dict[int, bool] = {}
        self._numbers: dict[int, tuple[Array, list[int]]] = {}
        self._spellings: dict[int, tuple[list[str], Array]] = {}

    def numbers(self, column: int) -> tuple[Array, list[int]]:
        """The numbers, and the first row of each piece that holds something else."""
        if column not in self._numbers:
            if len(self._numbers) * len(self.grid.cells) > CELLS_IN_A_CHUNK:
                self._numbers = {}
            mark, parts, wrong, rows = self.marks.of(column), [], [], 0
            for piece in self.grid.cells.columns[column]:
                values, places = numbers_in(piece, mark, self.words)
                cells = texts_in(piece) if places else []
                if mixed := [at for at in places if is_number(cells[at])]:
                    raise self.grid.bad_cell(rows + mixed[0], column, self.marks.why_not(mark))
                wrong += [rows + at for at in places[:1]]
                parts.append(values)
                rows += len(values)
            self._numbers[column] = np.concatenate(parts), wrong
        return self._numbers[column]

    def spellings(self, column: int) -> tuple[list[str], Array]:
        """The different texts in order of appearance, and each cell's index among them."""
        if column not in self._spellings:
            self._spellings = {k: v for k, v in self._spellings.items() if v[1].itemsize < 4}
            seen: dict[str, int] = {}
            parts = []
            for cells in map(texts_in, self.grid.cells.columns[column]):
                for cell in dict.fromkeys(cells):
                    seen.setdefault(cell, len(seen))
                parts.append(np.fromiter(map(seen.__getitem__, cells), np.intp, len(cells)))
            codes = np.concatenate(parts, dtype=np.min_scalar_type(len(seen)), casting="unsafe")
            self._spellings[column] = list(seen), codes
        texts, codes = self._spellings[column]
        return texts, codes.astype(np.intp)

    def is_missing(self, text: str) -> bool:
        return len(text) <= _LONGEST_MISSING_WORD and key_of(text) in self.missing

    def dialect(self) -> Dialect:
        grid, places = self.grid, range(len(self.grid.names))
        return Dialect(
            tuple(self._storable_names()),
            bool(grid.header),
            tuple(grid.marks.get(at, "") for at in places),
            tuple(self.kept_words.get(at, "") for at in places),
            self.match_case,
            grid.delimiter,
            grid.encoding,
            grid.sheet,
            grid.of_files,
        )

    def _storable_names(self) -> Iterator[str]:
        """The names to store. An ignored column's is hidden, as it may be a sample's cell."""
        names, given = self.grid.names, self.options.ignore_columns
        ignored = {place_among(names, name) for name in given}
        for at, name in enumerate(names):
            is_private = at in ignored and key_of(name) not in map(key_of, given)
            yield f"column {at + 1}" if is_private and f"column {at + 1}" not in names else name


class CellColumn(Column):
    def __init__(self, reader: _Reader, at: int) -> None:
        grid = self._grid = reader.grid
        self._reader, self._at, self._count = reader, at, len(grid.cells)
        self.name, self.where = grid.names[at], f"{grid.name}: {grid.title(at)}"
        self.declared = grid.types[at] if grid.types else ""

    @property
    def match_case(self) -> bool:
        return self._reader.match_case

    @match_case.setter
    def match_case(self, value: bool) -> None:
        self._reader.match_case = value

    def holds_numbers(self) -> bool:
        reader, at = self._reader, self._at
        if at not in reader.numeric:
            reader.numeric[at] = holds_numbers(self._grid.cells.columns[at], reader.words)
        return reader.numeric[at]

    def first_cells(self) -> list[str]:
        piece = self._grid.cells.columns[self._at][0]
        start = piece[: 200 * _CELLS_JUDGED] if isinstance(piece, str) else piece[:_CELLS_JUDGED]
        return texts_in(start)[: -1 if len(start) < len(piece) else None][:_CELLS_JUDGED]

    def words_for_gaps(self) -> list[str]:
        if self._reader.options.missing_words or self.declared == "category":
            return []
        words = filter(self._reader.is_missing, filter(None, self._reader.spellings(self._at)[0]))
        return sorted(words, key=lambda word: (key_of(word) != "na", word))

    def keep_word(self, word: str) -> None:
        self._reader.kept_words[self._at] = word

    def _numbers(self, remedy: str | None) -> Array:
        grid, (values, wrong) = self._grid, self._reader.numbers(self._at)
        if wrong and remedy is not None:
            raise grid.bad_cell(wrong[0], self._at, f"is not a number{remedy}")
        huge = np.abs(values) > LARGEST_VALUE
        if huge.any() and remedy is not None:
            why = "is infinite or too large; correct or empty it"
            raise grid.bad_cell(huge.argmax(), self._at, why)
        return np.where(huge, np.nan, values)

    def _quantities(self, of_durations: bool) -> tuple[Array, list[str], Array]:
        reader, at = self._reader, self._at
        if self.holds_numbers() and not reader.numbers(at)[1]:
            return super()._quantities(of_durations)
        texts, codes = reader.spellings(at)
        parts = [
            ("", "") if reader.is_missing(each) else split_quantity(each, of_durations)
            for each in texts
        ]
        written = JOINT.join(each if isinstance(each, str) else "" for each, _ in parts)
        mark = reader.marks.of(at, [written])
        values, wrong = numbers_in(written, mark, reader.words)
        if wrong:
            raise self._grid.bad_cell(np.argmax(codes == wrong[0]), at, reader.marks.why_not(mark))
        values = np.array(
            [v if isinstance(own, str) else own for v, (own, _) in zip(values, parts, strict=True)]
        )
        forms, places = distinct(np.array([form for _, form in parts], object))
        return np.where(np.abs(values) > LARGEST_VALUE, np.nan, values)[codes], forms, places[codes]

    def _texts(self, with_gaps: bool) -> tuple[list[str], Array]:
        reader = self._reader
        texts, codes = reader.spellings(self._at)
        if with_gaps:
            return texts, codes
        if self.declared == "category" and not reader.options.missing_words:
            present = np.array([text not in ("", "?") for text in texts])
        else:
            value = reader.kept_words.get(self._at)
            present = np.array([text == value or not reader.is_missing(text) for text in texts])
        renumbered = np.where(present, present.cumsum() - 1, -1)
        return list(itertools.compress(texts, present)), renumbered[codes]

    def _cell(self, row: int) -> str:
        return self._grid.cells[row, self._at]

    def _place(self, row: int) -> str:
        return self._grid.place(row, self._at)
