"""A model's predictions, as CSV or JSON."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import compress
from typing import Any

import numpy as np

from will.costs.base import CrossEntropy
from will.data.dataset import Dataset, Preprocessing
from will.data.transforms.targets import Classes
from will.net import Net
from will.reports.markup import printable
from will.runtime.decisions import NO_CLASS, output_names, predicted_classes, predicted_labels
from will.runtime.model import Model

_FORMULA = re.compile("[\t\r]|\\s*[-=+@\uff0d\uff1d\uff0b\uff20]")  # also the full-width signs
_NUMBER = re.compile(r"[-+]\d+(\.\d+)?")
_NEEDS_QUOTES = re.compile('[,;\t"\r\n]')  # with the separators of other locales


class Predictions:
    """The outputs are layer_out's A, in the target's own units, flattened width first."""

    def __init__(
        self, model: Model, preprocessing: Preprocessing, dataset: Dataset, among_others: bool
    ) -> None:
        self.shape, count = model.net.output.shape, model.net.output.shape.size
        self.classes = preprocessing.classes
        self.columns = (
            self.classes[-count:]
            if self.classes
            else output_names(count, preprocessing.target_names)
        )
        self.samples = list(_names(dataset, among_others))
        outputs = model.predict(dataset)
        self.outputs = preprocessing.in_target_units(outputs).reshape(len(outputs), -1)
        self.predictions: list[str | float | None] = [None] * len(outputs)
        """A class, the labels that reach their thresholds, or the value of a single output."""
        self.predicts_numbers = False
        if self.classes:
            chosen = predicted_classes(model.net, outputs, preprocessing).tolist()
            self.predictions = [None if at == NO_CLASS else self.classes[at] for at in chosen]
        elif preprocessing.thresholds or preprocessing.tags:
            rows = predicted_labels(self.outputs, preprocessing).tolist()
            self.predictions = ["|".join(compress(self.columns, row)) for row in rows]
        elif count == 1:
            self.predictions, self.predicts_numbers = self.outputs[:, 0].tolist(), True

    def to_json(self) -> dict[str, Any]:
        rows = zip(self.samples, self.predictions, self.outputs.tolist(), strict=True)
        keys = ("sample", "prediction", "outputs")
        facts = {"predictions": [dict(zip(keys, row, strict=True)) for row in rows]}
        return (
            {"columns": self.columns} | facts | ({"classes": self.classes} if self.classes else {})
        )

    def csv_lines(self, header: bool = True) -> Iterator[str]:
        number = "%.7g" if self.outputs.dtype == np.float32 else "%.12g"
        numbers = ",".join([number] * len(self.columns))
        text_cell = cache(_text_cell)
        if header:
            yield ",".join(map(_text_cell, ["sample", "prediction", *self.columns]))
        for sample, said, outputs in zip(self.samples, self.predictions, self.outputs, strict=True):
            cell = number % said if isinstance(said, float) else text_cell(said or "")
            yield f"{_text_cell(sample)},{cell},{numbers % tuple(outputs.tolist())}"


def with_presumed_classes(preprocessing: Preprocessing, net: Net) -> Preprocessing:
    """Plain weights name no classes. If the net picks one of its outputs, they are numbered."""
    count = net.output.shape.size
    picks_one = isinstance(net.cost, CrossEntropy) and (count == 1 or not net.cost.binary)
    if preprocessing.classes or preprocessing.target_names or not picks_one:
        return preprocessing
    return preprocessing.adding(Classes(tuple(map(str, range(max(count, 2))))))


def _names(dataset: Dataset, among_others: bool) -> Iterator[str]:
    """Among several files' samples, a row's number alone would not say which one it is."""
    for name in map(dataset.sample_name, range(len(dataset))):
        yield f"{dataset.name}:{name}" if among_others and name.isdecimal() else name


def _text_cell(text: str) -> str:
    """With an apostrophe before whatever a spreadsheet would take for a formula."""
    is_formula = _FORMULA.match(text) and not _NUMBER.fullmatch(text)
    text = "'" * bool(is_formula) + printable(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
