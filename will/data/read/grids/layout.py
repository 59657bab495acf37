"""Finds the titles and the header among the rows of a text file or a sheet."""

import bisect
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
from will.data.read.grids.rows import Block, Row, Sifter, filled, remark, uneven
from will.errors import InputError

ROWS_JUDGED = 200
ROWS_WITH_HEADER = 20
_YEAR, _LIKE_A_YEAR = re.compile(r"(19|20)\d\d"), re.compile(r"[12]\d{3}")


def grids_of(
    name: str,
    blocks: Iterator[Block],
    expected: Expected,
    remarks: list[str],
    has_numbers: bool = False,
    has_comments: bool = False,
) -> Iterator[Grid]:
    """A chunk for each block.

    With `has_numbers`, some cells may be a `Number`. With `has_comments`, no sample starts with #.
    """
    first, blocks = _first_rows(blocks)
    if not first:
        raise InputError(f"{name}: there are no samples")
    titles, header, body, width = _parts(name, first, expected)
    remarks += [f"line {line} is taken as a title" for line, _ in titles]
    if header and body and _continues_header(header, [cells for _, cells in body]):
        line, lower = body.pop(0)
        remark(remarks, f"line {line} is taken as a second row of the header")
        header = _joined(header, lower)
    elif header and titles and len(set(header)) < width == len(titles[-1][1]):
        header = _joined(titles[-1][1], header)
    start = max((line for line, _ in first[: len(first) - len(body)]), default=0)
    sifter, any_rows = Sifter(name, header, width, expected.keeps_places, remarks), False
    for lines, rows in blocks:
        skipped = bisect.bisect_right(lines, start)
        if has_comments:
            rows = [row[:1] if row and row[0].startswith("#") else row for row in rows]
        lines, rows = sifter.samples(lines[skipped:], rows[skipped:])
        if rows:
            any_rows = True
            cells = CellStore.of_rows(rows, has_numbers)
            yield Grid(name, None, header, cells, np.array(lines), remarks)
    if not any_rows:
        raise InputError(
            f"{name}: there are no samples, only a header; if that is a sample, set header = no"
        )


def usual_width(rows: Iterable[Sequence[str]]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _first_rows(blocks: Iterator[Block]) -> tuple[list[Row], Iterator[Block]]:
    """The first rows, to judge the layout by, and all the blocks again."""
    first: list[Row] = []
    seen: Block = [], []
    for lines, rows in blocks:
        first += itertools.islice(filled((lines, rows)), ROWS_JUDGED - len(first))
        seen = ([*seen[0], *lines], [*seen[1], *rows]) if seen[1] else (lines, rows)
        if len(first) == ROWS_JUDGED:
            break
    return first, itertools.chain([seen], blocks)


def _parts(
    name: str, rows: list[Row], expected: Expected
) -> tuple[list[Row], list[str] | None, list[Row], int]:
    """The titles, the header, the rows below, and their width."""
    wanted = expected.header
    if wanted is None:
        wanted = _line_with_names(rows, expected)
    if type(wanted) is int:
        titles = [row for row in rows if row[0] < wanted]
        if wanted not in (line for line, _ in rows):
            raise InputError(f"{name}: header = {wanted}, but there is no header on that line")
        width = _width(rows[len(titles) :])
    else:
        width = _width(rows)
        titles = list(itertools.takewhile(lambda row: _is_title(row[1], width), rows))
        titles = titles if len(titles) < len(rows) else []
    body = rows[len(titles) :]
    if wanted or (wanted is None and _is_header([cells for _, cells in body], expected)):
        line, cells = body.pop(0)
        if any(cells[width:]) or len(cells) < width - 1:
            raise uneven(name, line, cells, width)
        header = [cells[0].lstrip("# "), *map(str, cells[1:])]
        if len(header) < width and _has_row_names([cells for _, cells in body]):
            header.insert(0, "")
        return titles, [*header, ""][:width], body, width
    suspects = [row for row in titles if not _is_surely_title(row[1], width, expected)]
    return [row for row in titles if row not in suspects], None, suspects + body, width


def _line_with_names(rows: list[Row], expected: Expected) -> int | None:
    """The line of a header that has the known names, if no sample is above it."""
    names = set(map(key_of, expected.inputs))
    if not names and expected.as_trained:
        options = expected.request.options
        names = {
            key_of(each) for each in options.label_column if not re.fullmatch(r"-?\d{1,3}", each)
        }
    elif len(names) < 2:
        return None
    for at, (line, cells) in enumerate(rows[:ROWS_WITH_HEADER] if names else ()):
        if names <= set(map(key_of, cells)) and len(cells) >= _width(rows[at:]):
            return line
        if sum(map(is_number, cells)) > (at + 1 < len(rows) and not _is_like(cells, rows[-1][1])):
            break
    return None


def _is_like(one: list[str], other: list[str]) -> bool:
    return list(map(is_number, one)) == list(map(is_number, other))


def _width(rows: list[Row]) -> int:
    """The width of most rows, unless those only leave off empty cells under the last names."""
    usual, widest = usual_width(cells for _, cells in rows), max(len(cells) for _, cells in rows)
    header, *others = (cells for _, cells in rows if len(cells) == widest)
    start = next(cells for _, cells in rows if len(cells) >= usual)
    return (
        widest if others and header is start and header[-1] and not is_number(header[-1]) else usual
    )


def _continues_header(header: list[str], rows: list[list[str]]) -> bool:
    """Whether the first row has units or names, where all the others have numbers."""
    if len(rows[0]) != len(header) or any(map(is_number, rows[0])):
        return False
    first, *others = (row for row in rows if len(row) == len(header))
    columns = zip(first, *others, strict=True) if len(others) > 2 else ()
    above = [
        top for top, *cells in columns if all(map(is_number, filter(None, cells))) and any(cells)
    ]
    words = [cell for cell in above if not is_missing(cell, True)]
    if any(
        character.isdigit() and not cell.endswith(("2", "3", ")", "]"))
        for cell in words
        for character in cell
    ):
        return False
    is_bare = all(
        cell in (*words, name) or is_missing(cell, True)
        for cell, name in zip(first, header, strict=False)
    )
    return len(words) > (0 if is_bare and len(first) > 1 else 1)


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    """Two header rows as one. A name that spans columns stands in the first, or in each."""
    spans: list[str] = []
    for name in upper:
        spans.append(name or "".join(spans[-1:]))
    counts = Counter(spans)
    return [
        top if top and counts[top] == 1 else f"{top} {own}".strip()
        for top, own in zip(spans, lower, strict=True)
    ]


def _has_row_names(rows: list[list[str]]) -> bool:
    """Whether the rows start with names, which R writes without a name in the header."""
    names = [cells[0] for cells in rows]
    are_names = all(name.isdecimal() or not is_number(name) for name in names)
    return are_names and len(set(names)) == len(names) > 1 and any(cells[-1] for cells in rows)


def _is_title(cells: list[str], width: int) -> bool:
    if len(cells) == width == 2 and not cells[0]:  # a Series, with its index
        return False
    count = sum(map(bool, cells))
    return 2 * count <= width or count < min(width - 1, len(cells) + 1) or any(cells[width:])


def _is_surely_title(cells: list[str], width: int, expected: Expected) -> bool:
    """Whether an odd first line is a title, and no damaged row, where no header follows."""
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
    if any(map(is_number, first)) and not (
        words and (_is_axis(first, others) or _are_years(first, others))
    ):
        return False
    return not any(keys[at] in map(key_of, cells) for at, cells in below.items())


def _is_header_of_training(row: list[str], keys: list[str], expected: Expected) -> bool | None:
    """Whether a row is a header; None if training's names and cells do not settle it."""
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
    """Whether the row has pandas's default names, with or without an index."""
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


def _are_years(first: list[str], others: list[list[str]]) -> bool:
    """Whether a row's numbers are years, above cells that are none."""
    years = [at for at, cell in enumerate(first) if is_number(cell)]
    below = [row[at] for row in others for at in years if at < len(row)]
    are_years = all(_YEAR.fullmatch(first[at]) for at in years)
    return (
        are_years
        and len(others) > 2
        and 20 * sum(bool(_LIKE_A_YEAR.fullmatch(c)) for c in below) < len(below)
    )
