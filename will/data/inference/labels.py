"""Reads an output's targets from their columns, wherever those came from."""

from dataclasses import replace

import numpy as np

from will.base.arrays import Array
from will.data.cells import distinct, is_missing, is_number
from will.data.context import Context
from will.data.dialect import character_named
from will.data.features.classes import Labels
from will.data.features.mask import Mask, as_masks
from will.data.features.number import has_durations
from will.data.features.tags import Tags
from will.data.inference.spellings import settle_class
from will.data.inference.types import are_amounts
from will.data.ports import OutputPort
from will.data.quantities import is_bound, is_measure
from will.data.schema import Target
from will.data.table import ArrayColumn, Column, Table
from will.data.wording import counted, listed, quoted
from will.errors import InputError

_MOST_NUMBERED_CLASSES, _ROWS_JUDGED = 1000, 20_000
_MOST_GRADES = 12
_SECONDS = "# seconds"
_MANY_WITH_TAGS = 0.1
"""The share of samples with several labels below which those count as mistakes."""


def read_targets(
    columns: list[Column], table: Table, port: OutputPort, stored: Target | None, context: Context
) -> tuple[Array, list[Array], str | None]:
    """Texts or numbers; for each column the rows that lack one; and any quantities' unit."""
    first, *others = columns
    if isinstance(first, ArrayColumn) and not others:
        return np.asarray(first.values), [np.zeros(len(table), bool)], None
    if port.pixel_classes and not others:
        texts, codes = first.texts()
        return np.array([*map(table.locate, texts), ""], object)[codes], [codes < 0], None
    if not others and _are_quantities(first, port, stored, context):
        values, unit = amounts_in(first, stored, context)
        return values[:, None], [np.isnan(values)], unit
    if not others and not _has_many_numbers(first, port, stored, context):
        settle_class(first, port, stored, context.notices)
        texts, codes = first.texts()
        labels = np.array([*texts, ""], object)[codes]
        if _tags_among(table.label_file, texts, port, stored, context):
            is_gap = (codes < 0) & (first.cells(with_gaps=True) != "")  # an empty cell has no tags
            return labels, [is_gap], None
        few = len(texts) <= port.shape.size > 1
        is_text = first.declared == "category" or not first.holds_numbers()
        if few or is_text or _are_grades(texts, codes, port):
            return labels, [codes < 0], None
    remedy = ""
    if others and not all(each.holds_numbers() for each in columns):
        remedy = f", as each of {port.name}'s several targets must be; give it an output of its own"
    values = np.stack([each.numbers(remedy) for each in columns], axis=1)
    return values, list(np.isnan(values).T), None


def _are_quantities(
    column: Column, port: OutputPort, stored: Target | None, context: Context
) -> bool:
    """Whether the targets are amounts with units or bounds, or durations."""
    if stored:
        if stored.classes or stored.tags:
            return False
    elif (
        port.classifies
        or context.options.tag_separator
        or (port.shape.size > 1 and not port.is_open)
    ):
        return False
    if column.declared == "category" or (column.holds_bare_numbers() and not has_durations(column)):
        return False
    texts = [each for each in column.texts()[0] if not is_missing(each, among_numbers=True)]
    is_wanted = bool(stored) or port.classifies is False
    if not (is_wanted or len(texts) > _MOST_GRADES):
        return False
    some = texts[:: 1 + len(texts) // _ROWS_JUDGED]
    return bool(some) and are_amounts(some, is_wanted)


def amounts_in(column: Column, stored: Target | None, context: Context) -> tuple[Array, str]:
    """The targets' numbers, and their unit. A bound, such as `<5`, counts as its number."""
    of_durations = has_durations(column) or bool(stored and stored.unit == _SECONDS)
    values, forms, codes = column.quantities(of_durations)
    counts = np.bincount(codes, minlength=len(forms))
    own = [
        at
        for at in np.argsort(-counts, kind="stable")
        if counts[at] and forms[at] and not is_bound(forms[at])
    ]
    usual = next((forms[at] for at in own if is_measure(forms[at])), "")
    unit = (stored and stored.unit) or (_SECONDS if of_durations else usual)
    for at in (at for at in own if forms[at] != unit):
        row = int(np.argmax(codes == at))
        like = f"like {unit}; give all targets one unit" if unit else "a number"
        raise InputError(f"{column.place(row)}: {quoted(column.cell(row))} is not {like}")
    if not stored:
        bounds = sum(int(n) for n, form in zip(counts, forms, strict=True) if is_bound(form))
        facts = [f"it is learnt and predicted as the number in {unit}"] * bool(unit)
        facts += [f"a bound counts as its number, in {counted(bounds, 'row')}"] * bool(bounds)
        context.notices.notice(f"{column.where} is taken as amounts; {'; '.join(facts)}")
    return values, unit


def labels_of(labels: Labels, port: OutputPort, stored: Target | None, context: Context) -> Labels:
    """The labels, encoded as tags if they hold several, or with their `Mask` if they are masks."""
    if port.pixel_classes:
        if context.ports.are_several:
            raise InputError(f"{port.name} gives masks, so its net can have one input and output")
        y, known = as_masks(labels.file, labels.y, port), stored and stored.mask
        mask = known or Mask.fit(labels.file, y, labels.place, port, context)
        return replace(labels, y=y, mask=mask.ignoring(context.options.ignored_values()))
    y, file = labels.y.reshape(-1), labels.file
    if y.dtype.kind not in "OU" or not labels.are_single:
        return labels
    if not (tags := _tags_among(file, distinct(y)[0], port, stored, context)):
        return labels
    if not stored:
        context.notices.notice(f"{file}: {tags.account()}")
    return replace(labels, y=tags.encode(y, labels.match_case, labels.place), tags=tags)


def one_row_each(
    table: Table, keys: Array, at: int, port: OutputPort, stored: Target | None, context: Context
) -> Table:
    """Merges the rows with one key, which may each give a tag. `at` is the labels' column."""
    _, firsts, samples = np.unique(keys, return_index=True, return_inverse=True)
    if len(firsts) == len(keys):
        return table
    column, own = table.every[at], [dict[str, int]() for _ in firsts]
    for row, (sample, label) in enumerate(zip(samples, column.cells(with_gaps=True), strict=True)):
        own[sample].setdefault(label, row)
    torn = [list(each.values()) for each in own if len(each) > 1]
    are_many = len(torn) >= max(2, _MANY_WITH_TAGS * len(own)) and not column.holds_numbers()
    merged = table.subset(np.sort(firsts))
    if table.keys is None:
        merged = replace(
            merged, reading=replace(table.reading, found=table.reading.found - len(keys) + len(own))
        )
    if not (torn and _takes_tags(port, stored, context, are_many)):
        return _without_tags(table, merged, torn, context)
    context.notices.notice(
        f"{table.label_file}: its {len(keys):,} rows give the tags of {len(own):,} samples; "
        "tag_separator = none turns that off"
    )
    wanted = character_named(context.options.tag_separator or ";")
    separator = stored.tags.separator if stored and stored.tags else wanted
    cells = np.array([f"[{separator.join(own[each])}]" for each in np.argsort(firsts)], object)
    return merged.replacing(at, ArrayColumn(column.name, cells, table.label_file, "category"))


def _without_tags(table: Table, merged: Table, torn: list[list[int]], context: Context) -> Table:
    """Refuses or reports samples with different labels. `torn` has the rows of each."""
    remedy = "if they are tags, set tag_separator = semicolon"
    if table.keys is not None:
        for first, second, *_ in torn:
            line = table.place(first).rpartition(":")[2]
            raise InputError(
                f"{table.place(second)}: this id has another label on line {line}; keep one, or "
                f"{remedy}"
            )
        return merged
    if torn:
        lines = listed(table.place(rows[1]).rpartition(":")[2] for rows in torn)
        context.notices.warn(
            f"{table.label_file}: it gives different labels to {counted(len(torn), 'file')} (on "
            f"line {lines}), and each line is a sample of its own; {remedy}"
        )
    return table


def _takes_tags(
    port: OutputPort, stored: Target | None, context: Context, if_undecided: bool
) -> bool:
    if stored:
        return stored.tags is not None
    if separator := context.options.tag_separator:
        return separator != "none"
    if port.open_activation:
        return if_undecided
    return port.sigmoids and (port.is_open or port.shape.size > 1)


def _tags_among(
    file: str, labels: list[str], port: OutputPort, stored: Target | None, context: Context
) -> Tags | None:
    options = context.options
    if stored:
        return stored.tags
    return Tags.fit(file, labels, port, options.tag_separator, options.match_case)


def _are_grades(texts: list[str], codes: Array, port: OutputPort) -> bool:
    """Whether the labels are grades such as 1, 2, 3 and 4+. One odd cell is rather a mistake."""
    if not port.is_open or len(texts) > _MOST_GRADES:
        return False
    words = [at for at, text in enumerate(texts) if not (is_number(text) or is_missing(text, True))]
    return bool(words) and all(np.count_nonzero(codes == at) > 2 for at in words)


def _has_many_numbers(
    column: Column, port: OutputPort, stored: Target | None, context: Context
) -> bool:
    """Whether there are too many numbers for classes. Their texts then need not be held."""
    most = max(_MOST_NUMBERED_CLASSES, port.shape.size)
    if context.options.tag_separator or (stored and stored.tags) or len(column) <= most:
        return False
    return column.holds_numbers() and len(np.unique(column.numbers()[:_ROWS_JUDGED])) > most
