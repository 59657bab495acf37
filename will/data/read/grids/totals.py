"""Finds the rows that only sum or average the others, as spreadsheets and reports have them."""

import re
from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data.cells import number_in
from will.data.read.grids.columns import table_of
from will.data.read.grids.expected import Expected
from will.data.read.grids.grid import Grid
from will.data.read.grids.pieces import JOINT
from will.data.table import Column, Table
from will.data.wording import counted, listed
from will.errors import InputError

_WORDS = "total|sum|gesamt|suma|somm|celkem|razem|toplam|ukupno|all"
_WORDS += "|итог|всего|合计|总计|小计|合計|小計|합계"
_WORDS += "|average|mean|mittel|moyenne|media|promedio|平均"
_NAMES_A_TOTAL = re.compile(rf"(?:^|[{JOINT}\s(]|sub|zwischen)(?:{_WORDS})")
_LONGEST_NAME, _MOST_NAMED = 60, 5000
_FEWEST_TERMS = 2
_OF_NUMBERS = f"{JOINT}0123456789.,-+eE"


def without_totals(grid: Grid, expected: Expected) -> Table:
    """The table without rows of totals, which lie at its ends or have words like Total."""
    table = table_of(grid, expected)
    numeric = [each for each in table.columns if each.holds_numbers()]
    named = _named_rows(grid, table) if numeric else []
    ends = [at for at in {0, len(table) - 1} - {*named} if any(_stands_out(c, at) for c in numeric)]
    if not (named or ends):
        return table
    totals = _totals(
        [values for each in numeric if (values := _numbers(each)) is not None], named, ends
    )
    if not totals:
        return table
    expected.request.notices.notice(
        f"{grid.name}: leaving out {counted(len(totals), 'row')} with totals of the others, on "
        f"line {listed(grid.lines[totals])}"
    )
    rest = replace(grid, cells=grid.cells.without(totals), lines=np.delete(grid.lines, totals))
    reading = table.reading.without("with totals", len(totals))
    return replace(
        table_of(rest, expected, grid.names), reading=reading, rows=np.delete(table.rows, totals)
    )


def _named_rows(grid: Grid, table: Table) -> list[int]:
    rows: set[int] = set()
    for column, pieces in zip(table.columns[:3], grid.cells.columns, strict=False):
        words = (each for each in pieces if isinstance(each, str) and each.strip(_OF_NUMBERS))
        if any(_NAMES_A_TOTAL.search(each.lower()) for each in words):
            texts, codes = column.texts(with_gaps=True)
            fitting = [
                len(t) < _LONGEST_NAME and bool(_NAMES_A_TOTAL.search(t.lower())) for t in texts
            ]
            rows.update(np.flatnonzero(np.array(fitting)[codes]).tolist())
    return sorted(rows) if len(rows) <= min(_MOST_NAMED, len(table) / 3 + 1) else []


def _stands_out(column: Column, row: int) -> bool:
    """Whether a cell is far above the first ones. This spares most tables a full reading."""
    first = [
        abs(number_in(cell, "point") or number_in(cell, "comma") or 0)
        for cell in column.first_cells()[1:-1][:20]
    ]
    own = max(abs(number_in(column.cell(row), mark) or 0) for mark in ("point", "comma"))
    return len(first) > _FEWEST_TERMS and bool(
        own > max(2, len(column) ** 0.5 / 2) * np.median(first)
    )


def _numbers(column: Column) -> Array | None:
    try:
        return column.numbers()
    except InputError:  # whatever uses the column says more
        return None


def _totals(columns: list[Array], named: list[int], ends: list[int]) -> list[int]:
    """The rows that sum all the others, or those since the last such row."""
    if not columns:
        return []
    values = np.stack(columns, axis=1)
    terms = np.delete(np.arange(len(values)), named)
    totals, start = [], 0
    for row in named:
        group = terms[terms.searchsorted(start) : terms.searchsorted(row)]
        if _sums(values[row], values[group], True) or _sums(values[row], values[terms], True):
            totals.append(row)
            start = row
    totals += (row for row in ends if _sums(values[row], values[terms[terms != row]], False))
    return sorted(totals)


def _sums(row: Array, terms: Array, is_named: bool) -> bool:
    """Whether at least half of a row's numbers are sums. A report sums only some columns."""
    counts, sums = np.count_nonzero(np.nan_to_num(terms), axis=0), np.nansum(terms, axis=0)
    slack = np.minimum(1e-3 * np.abs(row), 0.5 * np.sqrt(len(terms)))  # of rounded cells
    fits = (
        (np.abs(row - sums) <= slack) & (counts >= _FEWEST_TERMS + 2 * (not is_named)) & (row != 0)
    )
    if is_named and len(terms) > 2 * _FEWEST_TERMS:
        means = sums / np.maximum(np.count_nonzero(~np.isnan(terms), axis=0), 1)
        fits |= (np.abs(row - means) <= 2e-3 * np.abs(means)) & (terms != row).any(axis=0)
    return bool(fits.any()) and (2 + is_named) * fits.sum() >= np.count_nonzero(~np.isnan(row))
