"""A model's predictions, as CSV or JSON."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import compress
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.costs.base import CrossEntropy
from will.data.calibration import level_names
from will.data.cells import key_of
from will.data.dataset import Dataset
from will.data.options import DataOptions
from will.data.schema import Schema, Target
from will.data.table import Column, no_such_column, rejoined, spelt_for_ini
from will.net import Net
from will.reports.markup import printable
from will.runtime.decisions import NO_CLASS, output_names, predicted_classes, predicted_labels
from will.runtime.model import Model

Cells = Array | list[str | None]
"""One column: numbers, or else texts."""

_CELLS_AT_ONCE = 1 << 16
_FORMULA = re.compile("[\t\r]|\\s*[-=+@\uff0d\uff1d\uff0b\uff20]")  # also the full-width signs
_NUMBER = re.compile(r"[-+]\d+(\.\d+)?")
_NEEDS_QUOTES = re.compile('[,;\t"\r\n]')  # with the separators of other locales


class Rows(ABC):
    """What --predict writes for one chunk of its data."""

    outputs: Array
    """The numbers of each row."""
    shape: Shape

    @abstractmethod
    def table(self) -> list[tuple[str, Cells]]:
        """Each column, with its name."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    def csv_lines(self, header: bool = True) -> Iterator[str]:
        names, columns = zip(*self.table(), strict=True)
        number, text_cell = (
            "%.7g" if self.outputs.dtype == np.float32 else "%.12g",
            cache(_text_cell),
        )
        line = ",".join("%s" if isinstance(each, list) else number for each in columns)
        if header:
            yield ",".join(map(_text_cell, names))
        for start in range(0, len(self.outputs), step := 1 + _CELLS_AT_ONCE // len(columns)):
            some = (each[start : start + step] for each in columns)
            cells = (
                map(text_cell, each) if isinstance(each, list) else each.tolist() for each in some
            )
            yield from map(line.__mod__, zip(*cells, strict=True))


class Predictions(Rows):
    """The outputs are each layer's A, in the target's own units, flattened width first."""

    def __init__(
        self,
        model: Model,
        schema: Schema,
        dataset: Dataset,
        among_others: bool,
        options: DataOptions,
        predicts: bool = True,
    ) -> None:
        """Unless it `predicts`, the values are only features."""
        self._predicts = predicts
        net, self.samples = model.net, list(sample_names(dataset, among_others))
        self._dataset, self._options = dataset, options
        self._outputs = [
            _Output(
                net.of_output(name),
                schema.outputs.get(name, Target()),
                schema.title_of(name),
                values,
            )
            for name, values in model.outputs(dataset).items()
        ]
        first, *others = self._outputs
        self.outputs = (
            np.hstack([each.values for each in self._outputs]) if others else first.values
        )
        self.shape = Shape.flat(self.outputs.shape[1]) if others else net.output.shape

    def table(self) -> list[tuple[str, Cells]]:
        first, *others = self._outputs
        columns: list[tuple[str, Cells]] = [("sample", self.samples)]
        if others:
            columns += (column for each in self._outputs for column in each.among_others())
        else:
            columns += [("prediction", first.said)] * self._predicts
            columns += zip(first.names, first.values.T, strict=True)
        cells, titles = self._dataset.cells, [each.title for each in self._outputs]
        names = titles + [each.name for each in cells.every] if cells else titles
        wanted = rejoined(names, self._options.output_columns)
        return [self._chosen(each, columns) for each in wanted] or columns

    def to_json(self) -> dict[str, Any]:
        first, *others = self._outputs
        said: list[Any] = listed_cells(first.said)
        facts: dict[str, Any] = {"columns": first.names}
        if others:
            titles = [each.title for each in self._outputs]
            rows = zip(*(listed_cells(each.said) for each in self._outputs), strict=True)
            said = [dict(zip(titles, row, strict=True)) for row in rows]
            facts["columns"] = [name for each in self._outputs for name in each.full_names]
        rows = zip(self.samples, said, self.outputs.tolist(), strict=True)
        facts["predictions"] = [
            dict(zip(("sample", "prediction", "outputs"), row, strict=True)) for row in rows
        ]
        return facts | ({"classes": list(first.classes)} if first.classes and not others else {})

    def _chosen(self, wanted: str, usual: list[tuple[str, Cells]]) -> tuple[str, Cells]:
        """A target's name means its prediction, even if the data has such a column."""
        known: dict[str, Any] = dict(
            column for each in self._outputs for column in each.among_others()
        )
        for column in self._dataset.cells.every if self._dataset.cells else ():
            known.setdefault(column.name, column)
        by_key = {spelt_for_ini(key_of(k)): (k, v) for k, v in reversed([*known.items(), *usual])}
        name, _, title = (wanted, "", "") if key_of(wanted) in by_key else wanted.partition(" as ")
        if key_of(name) not in by_key:
            names = [*known, *(each for each, _ in usual if each not in known)]
            raise no_such_column(self._dataset.name, names, name, "output_columns")
        own, cells = by_key[key_of(name)]
        cells = cells.cells(with_gaps=True).tolist() if isinstance(cells, Column) else cells
        return title.strip() or (own if "," in own else name.strip()), cells


class _Output:
    def __init__(self, net: Net, target: Target, title: str, outputs: Array) -> None:
        count = net.output.shape.size // (1 + len(target.quantiles))
        self.title, self.classes = title, target.classes
        self.names = list(target.classes[-count:]) or output_names(count, target.names)
        self.values = target.in_own_units(outputs).reshape(len(outputs), -1)
        self.said: Cells = [None] * len(outputs)
        """A class, the labels that reach their thresholds, or a single amount."""
        self._decides = bool(target.classes or target.thresholds or target.tags)
        if target.classes:
            chosen = predicted_classes(net, outputs, target).tolist()
            self.said = [None if at == NO_CLASS else target.classes[at] for at in chosen]
        elif self._decides:
            rows = predicted_labels(self.values, target).tolist()
            self.said = ["|".join(compress(self.names, row)) for row in rows]
        elif count == 1:
            self.said = self.values[:, 0]
        has_own_names = len(target.columns) == count and not (target.classes or target.tags)
        self.full_names = (
            self.names if has_own_names else [f"{title}={each}" for each in self.names]
        )
        if count == 1 and not self._decides:
            self.full_names = [title]
        of_levels = [f"{n}_{q}" for q in level_names(target.quantiles) for n in self.full_names]
        self.full_names = self.full_names + of_levels
        self.names += level_names(target.quantiles) if count == 1 else of_levels

    def among_others(self) -> list[tuple[str, Cells]]:
        values = zip(self.full_names, self.values.T, strict=True)
        return [*[(self.title, self.said)] * self._decides, *values]


def with_presumed_classes(schema: Schema, net: Net) -> Schema:
    """Plain weights name no classes, so an output that picks one of its values gets numbers."""
    outputs = {}
    for name, output in net.outputs.items():
        count, cost, target = (
            output.node.shape.size,
            output.cost,
            schema.outputs.get(name, Target()),
        )
        picks_one = isinstance(cost, CrossEntropy) and (count == 1 or not cost.binary)
        numbered = replace(target, classes=tuple(map(str, range(max(count, 2)))))
        outputs[name] = numbered if picks_one and not (target.classes or target.names) else target
    return replace(schema, outputs=outputs)


def listed_cells(cells: Cells) -> list[Any]:
    return cells if isinstance(cells, list) else list(cells.tolist())


def sample_names(dataset: Dataset, among_others: bool) -> Iterator[str]:
    """Among several files' samples, a row's number alone would not say which one it is."""
    for name in map(dataset.sample_name, range(len(dataset))):
        yield f"{dataset.name}:{name}" if among_others and name.isdecimal() else name


def _text_cell(text: str | None) -> str:
    """A CSV cell, with an apostrophe before whatever a spreadsheet would take for a formula."""
    if not text or text.isalnum():
        return text or ""
    is_formula = _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    text = "'" * bool(is_formula) + printable(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
