"""A list of recordings may give each row's start and end, to take just that stretch."""

import re
from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data.cells import key_of
from will.data.media.kinds import RECORDINGS, stretch
from will.data.read.request import Request
from will.data.table import ArrayColumn, Column, Table, place_among
from will.errors import InputError

_UNIT = r"(?:[ _]?time)?(?:[ _(]*(?:in )?(s|secs?|seconds|ms)\)?)?"
_START = re.compile(rf"(?:t_?|time[ _])?(?:start|begin|onset){_UNIT}")
_END = re.compile(rf"(?:t_?|time[ _])?(?:end|stop|offset|duration){_UNIT}")


def with_stretches(table: Table, request: Request) -> Table:
    """Moves start and end columns into the paths, so that nothing else need know of them."""
    names = [each.name for each in table.columns]
    aside = {place_among(names, each) for each in request.options.ignore_columns}
    free = [each for at, each in enumerate(table.columns) if at not in aside]
    starts, ends = ([c for c in free if each.fullmatch(key_of(c.name))] for each in (_START, _END))
    sounds = [each for each in free if starts and ends and RECORDINGS.names(each.cell(0))]
    if len(sounds) != 1:
        return table
    (sound,) = sounds
    start = starts[0]
    end = min(ends, key=lambda each: "duration" in key_of(each.name))
    begins = np.nan_to_num(_seconds(start))
    stops = _seconds(end) + begins * ("duration" in key_of(end.name))
    request.notices.notice(
        f"{table.name}: each row is the stretch from {start.name} to {end.name} of its recording; "
        "to take whole recordings, list those in ignore_columns"
    )
    paths = (
        stretch(table.locate(cell), *ends)
        for cell, *ends in zip(sound.cells(), begins, stops, strict=True)
    )
    column = ArrayColumn(sound.name, np.array(list(paths), object), table.name, RECORDINGS.type)
    columns = [
        column if each is sound else each for each in table.columns if each not in (start, end)
    ]
    return replace(table, columns=columns)


def _seconds(column: Column) -> Array:
    values, forms, codes = column.quantities()
    if odd := [at for at, form in enumerate(forms) if form not in ("", "# s")]:
        row = int(np.argmax(codes == odd[0]))
        raise InputError(f"{column.place(row)}: this is no time; write seconds, or 1:23.5")
    return values / 1000 if "ms" in re.split(r"[\W_]", key_of(column.name)) else values
