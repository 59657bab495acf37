"""A table's columns that name its rows, or that decide which of them are for validation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from will.base.arrays import Array
from will.data.context import ReadRequest
from will.data.dates import all_seconds
from will.data.transforms.columns import Cells
from will.data.transforms.columns.dates import order_shown
from will.data.wording import counted
from will.errors import InputError

Finder = Callable[[str, str], Cells]
"""Gives the column that an INI's value and key mean, or raises an InputError."""


@dataclass(frozen=True)
class Roles:
    """Each has a value for every row of the file."""

    ids: Array | None = None
    groups: Array | None = None
    times: Array | None = None


def read_roles(find: Finder, request: ReadRequest) -> Roles:
    options, training = request.options, request.part == "train"
    ids = groups = times = None
    if options.id_column:
        try:
            texts, codes = find(options.id_column, "id_column").texts()
            ids = np.array([*texts, ""], object)[codes]
        except InputError as error:
            if training:
                raise
            request.notices.notice(f"{error}; its rows are numbered instead")
    if training and options.split_by_group:
        groups = _groups(find(options.split_by_group, "split_by_group"))
    if training and options.split_by_time:
        times = _times(find(options.split_by_time, "split_by_time"), request)
    return Roles(ids, groups, times)


def _groups(cells: Cells) -> Array:
    """A row without a group is a group of its own."""
    texts, codes = cells.texts()
    return np.where(codes < 0, len(texts) + np.arange(len(codes)), codes)


def _times(cells: Cells, request: ReadRequest) -> Array:
    if cells.holds_numbers():
        times = cells.numbers("split_by_time needs dates or numbers")
    else:
        texts, codes = cells.texts()
        order = request.options.date_order or order_shown(texts, cells.where, "set date_order")
        times = np.append(all_seconds(texts, order), np.nan)[codes]
    if unknown := int(np.isnan(times).sum()):
        request.notices.warn(
            f"{cells.where} has no date or number in {counted(unknown, 'row')}; "
            "split_by_time leaves those in the training data"
        )
    return times
