"""Makes datasets quickly for a program that calls `predict` again and again."""

from dataclasses import replace
from typing import Any

import numpy as np

from will.data.dataset import Dataset
from will.data.encoding import fit_values
from will.data.given import Given
from will.data.schema import Input, Schema
from will.data.sources import Sources
from will.data.table import ArrayColumn

_MOST_KINDS = 64
_MOST_SAMPLES = 1024  # with more, the saving is too small to keep their names for


class GivenInTurn:
    """How an array of numbers is read follows from its shape and dtype, so that is decided once.

    Its values are fitted and checked every time.
    """

    def __init__(self, sources: Sources, schema: Schema) -> None:
        self._sources, self._schema = sources, schema
        self._known: dict[object, tuple[Dataset, Input]] = {}

    def dataset(self, x: Any) -> Dataset:
        kind = (x.shape, x.dtype) if type(x) is np.ndarray and x.dtype.kind in "biuf" else None
        context = self._sources.context
        if known := self._known.get(kind):
            (empty, stored), port = known, context.ports.input
            values = fit_values(empty.name, x, port, stored, context)
            return replace(empty, inputs={port.name: values})
        dataset = self._sources.given(Given(x), self._schema, "predict")
        if kind and _is_all_of(x, dataset) and len(x) <= _MOST_SAMPLES:
            if len(self._known) >= _MOST_KINDS:
                self._known = {}
            stored = dataset.schema.inputs.get(context.ports.input.name, Input())
            self._known[kind] = replace(dataset, inputs={}, cells=None, rows=None), stored
        return dataset


def _is_all_of(x: Any, dataset: Dataset) -> bool:
    """Whether the array was taken as the net's one input, and not as photos, say."""
    columns = dataset.cells.every if dataset.cells else []
    if len(columns) != 1 or len(dataset.inputs) != 1 or dataset.windows:
        return False
    return isinstance(columns[0], ArrayColumn) and columns[0].values is x
