"""Finds the titles, the header and the samples among the rows of a text file or a sheet."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from will.data.cells import is_missing, is_number, key_of
from will.data.media.kinds import NAMED_AS_MEDIA
from will.data.read.grids.expected import Expected
from will.data.read.grids.grid import Grid
from will.data.read.grids.pieces import CellStore
from will.data.wording import counted
from will.errors import InputError

ROWS_JUDGED = 200
ROWS_WITH_HEADER = 20
MOST_REMARKS = 100
_DASHES = re.compile(r"\s*(:?--+:?)?\s*")

Row = tuple[int, list[str]]
"""A line number, and the cells that start on that line."""
Block = tuple[Sequence[int], list[list[str]]]
"""Line numbers, and rows that may be empty or have blanks around their cells."""


def grids_of(
    name: str,
    blocks: Iterator[Block],
    expected: Expected,
    remarks: list[str],
    has_numbers: bool = False,
) -> Iterator[Grid]:
    """A chunk for each block. With `has_numbers`, some cells may be a `Number`."""
    first, blocks = _first_rows(blocks)
    if not first:
        raise InputError(f"{name}: there are no samples")
    titles, header, body, width = _parts(name, first, expected)
    remarks += [f"line {line} is taken as a title" for line, _ in titles]
    starts = [cells[0] for _, cells in body]
    sifter = _Sifter(name, header, width, 2 * sum(map(is_number, starts)) > len(starts), remarks)
    start: Block = [line for line, _ in body], [cells for _, cells in body]
    rest, any_rows = next(blocks), False
    for block in itertools.chain([([*start[0], *rest[0]], start[1] + rest[1])], blocks):
        lines, rows = sifter.samples(*block)
        if rows:
            any_rows = True
            cells = CellStore.of_rows(rows, has_numbers)
            yield Grid(name, None, header, cells, np.array(lines), remarks)
    if not any_rows:
        raise InputError(
            f"{name}: there are no samples, only a header; if that is a sample, set header = no"
        )


def filled(block: Block) -> Iterator[Row]:
    """The rows that are not empty, without blanks around their cells."""
    for line, cells in zip(*block, strict=True):
        # A Number stays one only if it is left alone.
        cells = [cell if cell == (bare := cell.strip()) else bare for cell in cells]
        if any(cells):
            yield line, cells


def usual_width(rows: Iterable[Sequence[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def remark(remarks: list[str], text: str) -> None:
    if len(remarks) < MOST_REMARKS:
        remarks.append(text)


def _first_rows(blocks: Iterator[Block]) -> tuple[list[Row], Iterator[Block]]:
    """Those to judge by, and the blocks after them, of which there is at least one."""
    first: list[Row] = []
    for lines, rows in blocks:
        first += itertools.islice(filled((lines, rows)), ROWS_JUDGED - len(first))
        if len(first) == ROWS_JUDGED:
            used = lines.index(first[-1][0]) + 1
            return first, itertools.chain([(lines[used:], rows[used:])], blocks)
    return first, iter([([], [])])


def _parts(
    name: str, rows: list[Row], expected: Expected
) -> tuple[list[Row], list[str] | None, list[Row], int]:
    """The titles, the header, the rows below, and their width."""
    wanted = expected.header
    if wanted is None and (names := set(map(key_of, expected.inputs))):
        named = (
            line for line, cells in rows[:ROWS_WITH_HEADER] if names <= set(map(key_of, cells))
        )
        wanted = next(named, None) if len(names) > 1 else None
        if wanted and any(is_number(cell) for line, row in rows if line < wanted for cell in row):
            wanted = None  # those may be samples
    if type(wanted) is int:
        titles = [row for row in rows if row[0] < wanted]
        if wanted not in (line for line, _ in rows):
            raise InputError(f"{name}: header = {wanted}, but there is no header on that line")
        width = usual_width(cells for _, cells in rows[len(titles) :])
    else:
        width = usual_width(cells for _, cells in rows)
        titles = list(itertools.takewhile(lambda row: _is_title(row[1], width), rows))
        titles = titles if len(titles) < len(rows) else []
    body = rows[len(titles) :]
    if wanted or (wanted is None and _is_header([cells for _, cells in body], expected)):
        line, cells = body.pop(0)
        if any(cells[width:]) or len(cells) < width - 1:
            raise _uneven(name, line, cells, width)
        header = [cells[0].lstrip("# "), *map(str, cells[1:])]
        if len(header) < width and _has_row_names([cells for _, cells in body]):
            header.insert(0, "")
        return titles, [*header, ""][:width], body, width
    suspects = [row for row in titles if not _is_surely_title(row[1], width, expected)]
    return [row for row in titles if row not in suspects], None, suspects + body, width


def _has_row_names(rows: list[list[str]]) -> bool:
    """R writes them without a name in the header."""
    names = [cells[0] for cells in rows]
    are_names = all(name.isdecimal() or not is_number(name) for name in names)
    return are_names and len(set(names)) == len(names) > 1 and any(cells[-1] for cells in rows)


def _is_title(cells: list[str], width: int) -> bool:
    if len(cells) == width == 2 and not cells[0]:  # a Series, with its index
        return False
    count = sum(map(bool, cells))
    return 2 * count <= width or count < min(width - 1, len(cells) + 1) or any(cells[width:])


def _is_surely_title(cells: list[str], width: int, expected: Expected) -> bool:
    """Without a header below it, an odd first line may be a damaged row or header."""
    if cells[0].startswith("#") and not is_missing(cells[0], among_numbers=True):
        return True
    if len(cells) == width and any(expected.fits(each[0], cells[0]) for each in expected.layouts):
        return False
    return not any(cells[1:]) and not is_number(cells[0]) and width > 2


def _is_header(rows: list[list[str]], expected: Expected) -> bool:
    first, *others = rows
    keys = [key_of(cell.lstrip("# ")) for cell in first]
    if any(NAMED_AS_MEDIA.search(cell) for cell in first):
        return False
    if expected.inputs and (verdict := _is_header_of_training(first, keys, expected)) is not None:
        return verdict
    words = [
        at for at, cell in enumerate(first) if not is_number(cell) and not is_missing(cell, True)
    ]
    if expected.names & {keys[at] for at in words}:
        return True
    if _counts_columns(first):
        return True
    below = {at: [row[at] for row in others if at < len(row) and row[at]] for at in words}
    if any(2 * sum(map(is_number, cells)) > len(cells) for cells in below.values()):
        return True
    if any(map(is_number, first)) and not (words and _is_axis(first, others)):
        return False
    return not any(keys[at] in map(key_of, cells) for at, cells in below.items())


def _is_header_of_training(row: list[str], keys: list[str], expected: Expected) -> bool | None:
    """None if training's names and cells do not settle it."""
    if set(map(key_of, expected.inputs)) <= set(keys):
        return True
    for layout in expected.layouts:
        if len(layout) == len(row):
            verdicts = [expected.fits(*pair) for pair in zip(layout, row, strict=True)]
            named = sum(key_of(name) == key for name, key in zip(layout, keys, strict=True))
            if verdicts.count(True) > max(verdicts.count(False), named):
                return None if _counts_columns(row) else False
    unnamed = expected.dialect and not expected.dialect.header and len(row) in expected.widths
    return (
        False if unnamed and all(expected.fits(n, "x") is None for n in expected.inputs) else None
    )


def _counts_columns(row: list[str]) -> bool:
    """pandas's default names, with or without an index."""
    counting = [str(at) for at in range(len(row))]
    return (len(row) > 2 and row == counting) or (len(row) > 1 and row == ["", *counting[:-1]])


def _is_axis(first: list[str], others: list[list[str]]) -> bool:
    """Whether a row's numbers are years or wavelengths: they alone rise in even steps."""

    def rises(row: list[str]) -> bool:
        numbers = [cell for cell in row if is_number(cell)]
        if not all(cell.isascii() and cell.isdecimal() for cell in numbers):
            return False
        steps = {b - a for a, b in itertools.pairwise(map(int, numbers))}
        are_years = all(1900 <= int(cell) <= 2100 for cell in numbers)
        return len(steps) == 1 and min(steps) > 0 and (len(numbers) > 3 or are_years)

    return len(others) > 1 and rises(first) and not any(map(rises, others))


def _is_rule(cells: list[str]) -> bool:
    """A line of dashes, as below the header of a Markdown table or of a database's listing."""
    return (
        len(cells) > 1
        and any("---" in cell for cell in cells)
        and all(map(_DASHES.fullmatch, cells))
    )


def _uneven(name: str, line: int, cells: list[str], width: int) -> InputError:
    remedy = "look for a stray quote mark" if '"' in "".join(cells) else "correct it"
    return InputError(
        f"{name}:{line}: this row has {counted(len(cells), 'cell')}, but the others have "
        f"{width}; {remedy}, or set delimiter"
    )


class _Sifter:
    """Keeps the samples, and leaves out empty rows, comments and repeats of the header."""

    def __init__(
        self, name: str, header: list[str] | None, width: int, numeric: bool, remarks: list[str]
    ) -> None:
        """`numeric`: the first column holds numbers, so no sample starts with #."""
        self._name, self._header, self._width = name, header, width
        self._numeric, self._remarks = numeric, remarks

    def samples(self, lines: Sequence[int], rows: list[list[str]]) -> Block:
        if set(map(len, rows)) == {self._width}:  # then a look at the first cells may do
            starts = {row[0].strip() for row in rows}
            odd = {"", self._header[0] if self._header else ""}
            if (
                starts.isdisjoint(odd)
                and not (self._numeric and "#" in "".join(starts))
                and not _is_rule(rows[0])
            ):
                return lines, rows
        kept = [row for row in filled((lines, rows)) if self._is_sample(*row)]
        return [line for line, _ in kept], [cells[: self._width] for _, cells in kept]

    def _is_sample(self, line: int, cells: list[str]) -> bool:
        is_comment = cells[0].startswith("#") and (
            len(cells) != self._width or (self._numeric and not is_missing(cells[0], True))
        )
        if cells == self._header and not all(map(is_number, cells)):
            remark(self._remarks, f"line {line} repeats the header")
        elif _is_rule(cells):
            remark(self._remarks, f"line {line} is taken as a rule")
        elif is_comment:
            remark(self._remarks, f"line {line} is taken as a comment")
        elif len(cells) < self._width or any(cells[self._width :]):
            raise _uneven(self._name, line, cells, self._width)
        else:
            return True
        return False
