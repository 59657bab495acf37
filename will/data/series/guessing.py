"""Finds a table's time, series and target columns, and what the others may tell."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data import fingerprints
from will.data.cells import key_of
from will.data.context import Context
from will.data.features.category import Category
from will.data.features.series import Covariate, Series
from will.data.features.steps import NUMBER, SECOND, Step
from will.data.inference.columns import wanted_types
from will.data.inference.roles import NAMES_A_TIME
from will.data.inference.types import counts_rows, type_of
from will.data.series.times import holds_dates, times_in
from will.data.table import INDEX_NAMES, LABEL_NAMES, Column, Table
from will.data.wording import listed, quoted
from will.errors import InputError

_MOST_CATEGORIES, _MOST_INPUTS = 60, 200
_PARTS_OF_A_DATE = {"year", "month", "day", "hour", "quarter", "week"}


def series_in(table: Table, context: Context) -> tuple[Series, dict[str, str]]:
    """A series with its columns but nothing fitted; and why each other column is left out."""
    options, every = context.options, table.every
    if any(each.holds_samples() for each in every):
        raise InputError(f"{table.name}: a forecast needs a table with a time column and a target")
    left_out = {every[table.find(name, key)].name: key for name, key in options.never_inputs}

    def named(names: Sequence[str], key: str) -> list[Column]:
        return [every[table.find(name, key)] for name in names]

    targets = named(options.label_column, "label_column")
    wanted = [name for name in options.series_column if name.lower() != "none"]
    keys = named(wanted or [options.id_column] * bool(options.id_column), "series_column")  # type: ignore[list-item]
    free = [each for each in every if each.name not in left_out and each not in targets + keys]
    (time,) = named([options.time_column], "time_column") if options.time_column else [None]
    time = time or _time_among(free, table)
    are_dates = holds_dates(time)
    times, order = times_in(time, are_dates, options.date_order)
    free = [each for each in free if each is not time]
    target = _target_among(targets, free, table)
    free = [each for each in free if each is not target]
    if not (keys or options.series_column):
        keys = _keys_among(free, times)
    others = [each for each in free if each not in keys]
    types = wanted_types(table, context)
    covariates = _covariates(others, key_of_rows(keys, len(table)), left_out, types)
    series = Series(target.name, time.name, tuple(each.name for each in keys), date_order=order)
    step = Step(SECOND if are_dates else NUMBER, 1)
    left_out = {name: why for name, why in left_out.items() if name not in series.keys}
    return replace(series, step=step, covariates=tuple(covariates)), left_out


def key_of_rows(columns: Sequence[Column], count: int) -> Array:
    """A fingerprint of each row's series."""
    found = (each.texts(with_gaps=True) for each in columns)
    hashes = (fingerprints.of_texts(texts)[codes] for texts, codes in found)
    return fingerprints.mixed(np.zeros(count, np.uint64), *hashes)


def _time_among(columns: list[Column], table: Table) -> Column:
    found = list(filter(holds_dates, columns))
    numbers = [each for each in columns if each.holds_numbers()]
    if (
        not found
        and len(parts := [c.name for c in columns if key_of(c.name) in _PARTS_OF_A_DATE]) > 1
    ):
        raise InputError(
            f"{table.name}: {listed(map(quoted, parts))} seem to be parts of a date; join them in "
            "one column, as in 2021-12-31, or name one with time_column"
        )
    found = found or [each for each in numbers if NAMES_A_TIME.fullmatch(each.name)]
    found = found or [each for each in numbers[:-1] if _steps_evenly(each.numbers())][:1]
    if not found:
        raise InputError(
            f"{table.name}: none of its columns ({listed(each.name for each in table.every)}) "
            "seems to hold dates or step numbers; name one with time_column"
        )
    return max(found, key=lambda each: len(each.texts()[0]))


def _steps_evenly(values: Array) -> bool:
    gaps = np.diff(np.unique(values[~np.isnan(values)]))
    return len(gaps) >= 8 and bool(np.isclose(gaps, gaps.min(), rtol=0.05).mean() > 0.9)


def _target_among(named: list[Column], free: list[Column], table: Table) -> Column:
    if named[1:]:
        raise InputError(
            f"{table.name}: a forecast has one label_column; put the others in rows of their "
            "own, with a column that names each series"
        )
    numbers = [each for each in free if type_of(each, alone=False) == "number"]
    found = named or [each for each in numbers if key_of(each.name) in LABEL_NAMES] or numbers[-1:]
    if not found:
        raise InputError(f"{table.name}: it has no column of amounts to forecast")
    return found[0]


def _keys_among(columns: list[Column], times: Array) -> list[Column]:
    """The columns that tell series apart: they join the most rows into runs of times.

    A column that merely parts two rows of one time breaks more runs than it makes.
    """
    ranks = np.unique(times, return_inverse=True)[1].astype(np.uint64)
    texts = [each for each in columns if not each.holds_numbers()]
    codes = [c for c in columns if c.holds_numbers() and not np.any(c.numbers() % 1 != 0)]

    def links(keys: list[Column]) -> tuple[int, bool]:
        places = np.unique(key_of_rows(keys, len(times)) + ranks)
        return int(np.sum(np.diff(places) == 1)), len(places) == len(times)

    keys, (best, is_unique) = list[Column](), links([])
    while not is_unique and (
        tried := {c: links([*keys, c]) for c in texts + codes if c not in keys}
    ):
        column = max(tried, key=lambda each: tried[each][0])
        if tried[column][0] <= best:
            break
        keys, (best, is_unique) = [*keys, column], tried[column]
    for each in keys[:-1]:
        fewer = [other for other in keys if other is not each]
        keys = fewer if links(fewer)[0] >= best else keys
    keys = keys or [each for each in texts if len(each.texts(with_gaps=True)[0]) == 1][:1]
    return [each for each in columns if each in keys]


def _covariates(
    columns: list[Column], keys: Array, left_out: dict[str, str], wanted: dict[str, str]
) -> list[Covariate]:
    covariates = []
    for column in columns:
        kind = wanted.get(column.name) or type_of(column, False)
        texts, codes = column.texts()
        marks = len(texts) == 1 and (codes < 0).any()  # as a 1 or a blank does
        pairs = np.unique(fingerprints.mixed(keys, codes)[codes >= 0])
        is_static = len(pairs) == len(np.unique(keys[codes >= 0])) and not marks
        if len(texts) < 2 and not marks:
            left_out[column.name] = "it never varies"
        elif kind == "number" and (
            key_of(column.name) in INDEX_NAMES or counts_rows(column.name, column.numbers())
        ):
            left_out[column.name] = "it counts the rows"
        elif kind == "number" and not marks:
            covariates.append(Covariate(column.name, None, is_static))
        elif kind not in ("number", "category", "text") or len(texts) > _MOST_CATEGORIES:
            left_out[column.name] = f"a forecast takes numbers, or up to {_MOST_CATEGORIES} names"
        else:
            covariates.append(Covariate(column.name, Category.fit(column, True), is_static))
        if (inputs := sum(each.width for each in covariates)) > _MOST_INPUTS:
            raise InputError(
                f"{column.where}: with it the other columns give {inputs} inputs, and a forecast "
                f"takes {_MOST_INPUTS}; list some in ignore_columns. If each column is a series, "
                "put them in one, beside a column that names each row's series"
            )
    return covariates
