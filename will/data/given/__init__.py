"""Makes a table of what a program hands to a Brain: arrays, frames, images or their paths."""

from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from will.data.features.sequence import stacked
from will.data.given import frames
from will.data.given.images import images_in
from will.data.given.values import as_array, is_path
from will.data.ports import Ports
from will.data.read.formats import read
from will.data.read.grids.frames import is_frame
from will.data.read.request import Request
from will.data.schema import Schema
from will.data.table import ArrayColumn, Table, samples_in
from will.errors import InputError
from will.matrix import Matrix

__all__ = ["NOTHING", "Given", "Handed", "are_texts", "is_path", "label_file"]

ARRAYS = "the arrays"


@dataclass(eq=False)
class Given:
    x: Any
    y: Any = None

    def table(self, request: Request, schema: Schema, ports: Ports) -> Table:
        x = frames.in_training_order(_plainer(self.x, schema), schema)
        if are_texts(x, schema, ports):
            x = {schema.text_column or "text": x}
        y = frames.aligned_targets(self.y, x, request) if request.needs_labels else None
        if is_path(x):
            return read(Path(x), label_file(y), request)
        lacks_y, titles = y is None and request.needs_labels, frames.titles_of(x, ports.input)
        if (
            is_frame(x)
            and not isinstance(x, Matrix)
            and (lacks_y or not frames.is_array(x, request, schema, ports))
        ):
            return frames.table_of_frame(x, y, request, schema, ports)
        if lacks_y:
            raise InputError("y is missing; only an autoencoder (aem = 1) needs no targets")
        table = _samples(x, titles, request, schema, ports)
        labels = [] if y is None else frames.label_columns(y, table.name, ports)
        for each in (each for each in labels if len(each) != len(table)):
            raise InputError(
                f"{table.name}: there are {len(table):,} samples but {len(each):,} targets"
            )
        return replace(table, labels=labels)


@dataclass(frozen=True)
class Handed:
    """The data that a program gives for one training run, in place of the config's."""

    train: Given | None = None
    validation: Given | None = None


NOTHING = Handed()


def are_texts(x: Any, schema: Schema, ports: Ports) -> bool:
    """Whether it is a list of strings, for a net that takes texts and not paths."""
    if not (isinstance(x, list | tuple) and any(isinstance(each, str) for each in x[:100])):
        return False
    takes_words = ports.input.embedding or ports.input.takes_texts
    return bool(schema.text_column if schema.inputs else takes_words)


def label_file(y: Any) -> Path | None:
    if y is not None and not is_path(y):
        raise InputError("x is a path, so y must be that of a label file, or be left out")
    return None if y is None else Path(y)


def _samples(x: Any, titles: list[str], request: Request, schema: Schema, ports: Ports) -> Table:
    port = ports.input
    if (sequences := stacked(ARRAYS, x, port)) is not None:
        return Table.of(ARRAYS, [ArrayColumn("x", sequences, ARRAYS, is_nhwc=True)])
    if (images := images_in(x, request, port, bool(schema.input.row))) is not None:
        from will.data.given.in_memory import column_of_images

        column, held = column_of_images("x", images, request.hints.has_sound)
        return Table.of(column.where, [column], held=held)
    values = as_array(x)
    is_padded = port.padding is not None and values.ndim > 1
    if (
        request.part == "predict"
        and values.size == port.shape.size
        and values.shape[:1] > (1,)
        and not is_padded
    ):
        raise InputError(
            f"x has the shape {values.shape}, which is one sample; samples come first, so pass [x]"
        )
    return Table.of(ARRAYS, [ArrayColumn("x", samples_in(ARRAYS, values), ARRAYS, titles=titles)])


def _plainer(x: Any, schema: Schema) -> Any:
    """Turns a Series into a table's row or else a list, and a structured array into a table."""
    if isinstance(x, np.ndarray) and x.dtype.names:
        return {name: x[name] for name in x.dtype.names}
    if (
        schema.is_of_table
        and hasattr(x, "iloc")
        and x.ndim == 1
        and {f.column for f in schema.features} & set(x.index)
    ):
        return dict(x)
    if getattr(x, "ndim", 0) == 1 and len(x) and any(map(is_path, islice(x, 100))):
        return list(x)
    return x
