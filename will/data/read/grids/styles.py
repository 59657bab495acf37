"""Tells how a table's cells are delimited and quoted, from its first lines."""

import csv
import itertools
from dataclasses import dataclass, replace
from functools import cached_property

from will.data.cells import is_number, key_of
from will.data.dialect import DELIMITER_NAMES, ONE_COLUMN
from will.data.read.grids.expected import Expected
from will.data.read.grids.grid import BLANKS
from will.data.read.grids.layout import ROWS_JUDGED, ROWS_WITH_HEADER, usual_width
from will.data.read.grids.records import Style
from will.errors import InputError

_DELIMITERS = ("\t", ";", "|", ",", "\uff0c")
_RARE_DELIMITERS = ("~", "^", ":")
_LONGEST_SAMPLE = 20_000  # characters, for the library


@dataclass
class Trial:
    """The first rows, in one style."""

    style: Style
    lines: list[str]
    is_whole: bool
    """Whether the lines are the whole file. If not, they may end within a cell."""

    def __post_init__(self) -> None:
        self.rows: list[list[str]] = []
        self._is_sound = True
        try:
            self._read(strict=True)
        except csv.Error as error:
            if self.is_whole or "end of data" not in str(error):
                self._is_sound = False
                self._read(strict=False)

    def _read(self, strict: bool) -> None:
        self.rows.clear()
        for row in itertools.islice(
            filter(any, self.style.reader(self.lines, strict=strict)), ROWS_JUDGED
        ):
            self.rows.append([cell.strip() for cell in row])

    @cached_property
    def width(self) -> int:
        return usual_width(self.rows)

    @cached_property
    def evenness(self) -> float:
        """The share of the rows that have the usual width. Comments do not count against it."""
        rows = [row for row in self.rows if len(row) == self.width or row[0][:1] != "#"]
        return sum(len(row) == self.width for row in rows) / max(1, len(rows))

    @property
    def is_table(self) -> bool:
        """Whether it is valid, and has several columns."""
        return self._is_sound and self.evenness == 1 and self.width > 1

    @property
    def share_of_numbers(self) -> float:
        cells = [cell for row in self.rows[:ROWS_WITH_HEADER] for cell in row]
        return sum(map(is_number, cells)) / len(cells)

    def has_header(self, names: set[str]) -> bool:
        rows = (row for row in self.rows[:ROWS_WITH_HEADER] if len(row) >= self.width)
        return any(names <= set(map(key_of, row)) for row in rows)


def style_of(
    name: str, lines: list[str], is_whole: bool, declared: str | None, expected: Expected
) -> Trial:
    """Chooses a style: by training's names, else the one valid table, else with clevercsv."""

    def tried(delimiter: str) -> Trial:
        return Trial(Style(delimiter, expected.request.options.quotes), lines, is_whole)

    if insisted := expected.delimiter or declared:
        return _with_likely_quotes(tried(insisted))
    trained = expected.dialect.delimiter if expected.dialect else None
    text = "".join(lines[:ROWS_JUDGED])
    present = [each for each in dict.fromkeys([trained, *_DELIMITERS]) if each and each in text]
    trials = {each: tried(each) for each in (*present, BLANKS, ONE_COLUMN)}
    if expected.inputs and (known := _as_in_training(list(trials.values()), expected)):
        return _with_likely_quotes(known)
    blanks = trials[BLANKS]
    if valid := [each for each in trials.values() if each.is_table and each is not blanks]:
        best = _one_of(name, valid)
        return (
            blanks
            if blanks.is_table and all(map(_has_numbers, best.rows[1:] or best.rows))
            else best
        )
    if blanks.is_table and not any(_holds(cell, present) for row in blanks.rows for cell in row):
        return blanks
    if likely := {each for each, trial in trials.items() if each != BLANKS and trial.width > 1}:
        return _with_likely_quotes(trials[_likeliest(lines, likely).delimiter])
    others = [blanks] * (blanks.width > 1) or [trials[ONE_COLUMN]]
    rare = map(tried, _RARE_DELIMITERS if expected.as_trained and blanks.width < 2 else ())
    return next((each for each in rare if each.is_table), others[0])


def _as_in_training(trials: list[Trial], expected: Expected) -> Trial | None:
    names = set(map(key_of, expected.inputs))
    if named := [each for each in trials if each.has_header(names)]:
        return max(named, key=lambda each: each.evenness)
    fitting = [
        each
        for each in trials
        if each.evenness == 1 and expected.fit_a_layout(each.rows[:ROWS_WITH_HEADER])
    ]
    if tables := [each for each in fitting if each.is_table]:
        return max(tables, key=lambda each: each.share_of_numbers)
    return trials[-1] if trials[-1] in fitting else None


def _one_of(name: str, valid: list[Trial]) -> Trial:
    """The trial that gives the most numbers. A tab is never text, and `, ` mostly is."""
    most = max(each.share_of_numbers for each in valid)
    first, *others = (each for each in valid if each.share_of_numbers == most)
    if all(line.count(",") == line.count(", ") for line in first.lines[:ROWS_JUDGED]):
        others = [each for each in others if each.style.delimiter != ","]
    if others and first.style.delimiter != "\t":
        one, other = (
            DELIMITER_NAMES.get(d := each.style.delimiter, d) for each in (first, others[0])
        )
        raise InputError(
            f"{name}: its lines can be split in two ways; set delimiter = {one} or {other}"
        )
    return first


def _has_numbers(row: list[str]) -> bool:
    """Whether one cell holds several, as when blanks separate columns with decimal commas."""
    return any(not is_number(cell) and sum(map(is_number, cell.split())) > 1 for cell in row)


def _holds(cell: str, delimiters: list[str]) -> bool:
    return any(each in cell for each in delimiters) and not is_number(cell)


def _with_likely_quotes(trial: Trial) -> Trial:
    """Tries other quoting: Spark's backslash escapes, and Weka's apostrophes."""
    style, text = trial.style, "".join(trial.lines[:ROWS_JUDGED])
    if (
        trial.is_table
        or trial.width < 2
        or style.quotes is False
        or not ("'" in text or "\\" in text)
    ):
        return trial
    found = replace(_likeliest(trial.lines, {style.delimiter}), quotes=style.quotes)
    other = replace(trial, style=found)
    return other if other.is_table else trial


def _likeliest(lines: list[str], delimiters: set[str]) -> Style:
    from clevercsv import Detector

    below_titles = lines[
        min(len(lines) // 2, ROWS_WITH_HEADER) * (len(delimiters) > 1) : ROWS_JUDGED
    ]
    sample = "".join(below_titles)[:_LONGEST_SAMPLE]
    found = Detector().detect(sample, delimiters=sorted(delimiters))
    if not (found and found.delimiter in delimiters):
        return Style(max(sorted(delimiters), key=sample.count))
    return Style(found.delimiter, None, found.quotechar or '"', found.escapechar or None)
