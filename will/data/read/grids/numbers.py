"""Reads a column's cells as numbers, with a decimal mark that is known."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import numpy as np

from will.base.arrays import Array
from will.data.cells import is_missing, is_number, key_of, marks_for, number_in, numbers_among
from will.data.read.grids.pieces import JOINT, Piece, texts_in

_CELLS_JUDGED = 1000
_WORTH_ARRAYS = 8000  # characters
_MOST_DIGITS = 15
_POWERS = np.array([10**power for power in range(_MOST_DIGITS + 1)], float)
_GAPS = dict.fromkeys(["", "NA", "?"], "nan")
_TWO_WAYS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def marked_cells(pieces: Iterable[Piece]) -> Iterator[str]:
    """The cells that hold a point or a comma."""
    for piece in pieces:
        if isinstance(piece, str) and ("." in piece or "," in piece):
            *first, rest = piece.split(JOINT, _CELLS_JUDGED)  # which mostly show enough
            for part in (JOINT.join(first), rest):
                cells = dict.fromkeys(part.split(JOINT))
                yield from (cell for cell in cells if "." in cell or "," in cell)


def mark_shown(pieces: Iterable[Piece]) -> str | None:
    """The decimal mark of the first cell that can be read with one mark alone."""
    for cell in marked_cells(pieces):
        if not _TWO_WAYS.fullmatch(cell) and len(marks := marks_for(cell)) == 1:
            return marks[0]
    return None


def numbers_in(piece: Piece, mark: str, missing: Collection[str]) -> tuple[Array, list[int]]:
    """The numbers, with NaN for gaps and for other text; and the places of such text.

    `missing` are the keys of further words for a missing value.
    """
    values, wrong = _numbers_in(piece, mark, missing)
    codes = numbers_among(missing)
    return np.where(np.isin(values, codes), np.nan, values) if codes else values, wrong


def _numbers_in(piece: Piece, mark: str, missing: Collection[str]) -> tuple[Array, list[int]]:
    if not isinstance(piece, str):
        return piece.astype(float), []
    if len(piece) < _WORTH_ARRAYS or not (found := _short_decimals(piece, mark)):
        return _one_by_one(piece, mark, missing)
    values, others = found
    if not len(others):
        return values, []
    cells = piece.split(JOINT)
    values[others], wrong = _one_by_one(
        JOINT.join(cells[at] for at in others.tolist()), mark, missing
    )
    return values, others[wrong].tolist()


def _short_decimals(piece: str, mark: str) -> tuple[Array, Array] | None:
    """The cells such as -12.5, and the places of the others. None if those are many.

    Their digits and the power of ten are exact as floats, so the quotient is what `float` gives.
    """
    codes = np.frombuffer(f"{piece}{JOINT}".encode(errors="replace"), np.uint8)
    ends = np.flatnonzero(codes == ord(JOINT))
    lengths = np.diff(ends, prepend=-1) - 1
    if 2 * np.count_nonzero(lengths > _MOST_DIGITS) > len(ends):
        return None
    is_negative = codes[ends - lengths] == ord("-")
    values, (digits, points, decimals) = np.zeros(len(ends)), np.zeros((3, len(ends)), np.uint8)
    places = ends - lengths
    for _ in range(min(lengths.max(), _MOST_DIGITS)):
        code = codes.take(places)
        places += code != ord(JOINT)
        is_digit = (digit := code - np.uint8(ord("0"))) < 10
        values *= is_digit * np.uint8(9) + np.uint8(1)
        values += digit * is_digit
        digits += is_digit
        decimals += is_digit * points
        points += code == ord("," if mark == "comma" else ".")
    is_plain = (digits + points + is_negative == lengths) & (digits > 0) & (points <= 1)
    values /= _POWERS.take(decimals, mode="clip")
    return np.where(is_negative, -values, values), np.flatnonzero(~is_plain)


def _one_by_one(piece: str, mark: str, missing: Collection[str]) -> tuple[Array, list[int]]:
    if "_" not in piece and ("." if mark == "comma" else ",") not in piece:
        cells = piece.replace(",", ".").split(JOINT)
        for texts in (cells, map(_GAPS.get, cells, cells)):
            with suppress(ValueError):
                return np.fromiter(map(float, texts), float, len(cells)), []
    cells = piece.split(JOINT)
    found = {cell: _number(cell, mark, missing) for cell in set(cells)}
    values = list(map(found.__getitem__, cells))
    return np.array(values, float), [at for at, value in enumerate(values) if value is None]


def _number(cell: str, mark: str, missing: Collection[str]) -> float | None:
    if (value := number_in(cell, mark)) is not None:
        return value
    return np.nan if is_missing(cell, among_numbers=True) or key_of(cell) in missing else None


def holds_numbers(pieces: list[Piece], missing: Collection[str]) -> bool:
    """Whether most cells are numbers, judged by some of them."""
    if not any(isinstance(piece, str) for piece in pieces):
        return True
    every = [cell for piece in pieces[:: 1 + len(pieces) // 16] for cell in texts_in(piece)]
    cells = every[:: 1 + len(every) // _CELLS_JUDGED]
    with suppress(ValueError):
        np.array(cells, float)
        return True
    present = {
        cell: is_number(cell)
        for cell in set(cells)
        if not is_missing(cell, among_numbers=True) and key_of(cell) not in missing
    }
    verdicts = [present[cell] for cell in cells if cell in present]
    return 2 * sum(verdicts) >= len(verdicts)
