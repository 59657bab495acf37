"""Decides which rows are kept when cells are missing. No target is made up."""

from collections.abc import Sequence

import numpy as np

from will.base.arrays import Array
from will.data.context import Context
from will.data.table import Column, Table
from will.data.wording import counted, listed, quoted
from will.errors import InputError

Gaps = Sequence[tuple[Column, Array]]
"""Columns, each with the rows that lack a value."""


def any_of(gaps: Gaps, count: int) -> Array:
    return np.any([np.zeros(count, bool), *(missing for _, missing in gaps)], axis=0)


def rows_to_keep(table: Table, fillable: Gaps, needed: Gaps, context: Context) -> Array:
    """Which rows stay, by `missing_values`. A row is of no use without its `needed` cells."""
    policy, is_useless = context.options.missing_values, any_of(needed, len(table))
    lacking = is_useless | any_of(fillable, len(table))
    if policy == "error" and lacking.any():
        row, order = int(lacking.argmax()), {id(each): at for at, each in enumerate(table.every)}
        column = min(
            (c for c, missing in [*fillable, *needed] if missing[row]), key=lambda c: order[id(c)]
        )
        cell, choices = column.cell(row), "drop" if is_useless[row] else "drop or fill"
        raise InputError(
            f"{column.place(row)}: {quoted(cell)} is a missing value "
            f"({counted(lacking.sum(), 'row')} in all); set missing_values = {choices}"
            + ", or missing_words = none if it is a value"
            * cell.isalpha()
        )
    dropped = is_useless if policy == "fill" else lacking
    cells = (column.cell(int(missing.argmax())) for column, missing in needed if missing.any())
    word = next(filter(str.isalpha, cells), None)
    hint = f"; if {quoted(word)} is a class, set missing_words = none" if word else ""
    for verb, rows, more in (("dropped", dropped, hint), ("filled in", lacking & ~dropped, "")):
        if rows.any():
            lines = table.rows + 1 if table.lines is None else table.lines
            context.notices.notice(
                f"{table.label_file}: {verb} {counted(rows.sum(), 'row')} with missing values, "
                f"on line {listed(lines[rows])}{more}"
            )
    return ~dropped
