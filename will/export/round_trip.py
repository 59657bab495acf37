"""Runs an exported file in ONNX Runtime beside will, on made-up samples."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
from PIL import Image

from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import to_nchw, to_nhwc
from will.data.dataset import Dataset
from will.data.preprocessing import Preprocessing
from will.data.transforms.columns import Columns
from will.data.transforms.columns.base import Column
from will.data.transforms.columns.categories import CategoryColumn
from will.data.transforms.columns.dates import DateColumn
from will.data.transforms.columns.numbers import NumberColumn
from will.data.transforms.columns.one_hot import OneHotColumn, PlainColumn
from will.data.transforms.columns.text import TextColumn
from will.export.builder import extents
from will.export.inputs import IMAGE, INPUT, shape_of_images, tensor_dtype
from will.net import Net
from will.runtime.model import Model

_ROWS, _TENSORS = 64, 3
_TOLERANCE, _OF_RESIZED_IMAGES = 1e-3, 2e-2
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Feeds = dict[str, Array]


@dataclass(frozen=True)
class Trial:
    samples: int
    difference: float
    """The largest of any output, in its own units."""
    agrees: bool
    """Whether that is no more than rounding explains."""


def try_out(file: bytes, model: Model, preprocessing: Preprocessing, raw: bool) -> Trial:
    """Raises whatever ONNX Runtime does, if it cannot run the file."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, model.backend.threads
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    x, feeds = _samples(model.net, preprocessing, raw)
    actual = np.concatenate([session.run(None, each)[0] for each in feeds])
    dataset = Dataset("", x, preprocessing=preprocessing, id_counts=model.net.id_counts)
    expected = preprocessing.in_target_units(model.predict(dataset)).reshape(actual.shape)
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    difference = float(np.abs(actual[~same] - expected[~same]).max(initial=0))
    tolerance = _OF_RESIZED_IMAGES if raw and not preprocessing.columns else _TOLERANCE
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return Trial(len(x), difference, bool(difference <= tolerance * largest))


def _samples(net: Net, preprocessing: Preprocessing, raw: bool) -> tuple[Array, list[Feeds]]:
    """As a dataset holds them, and as the file takes them in one or more calls."""
    random, inputs = np.random.default_rng(0), net.input.shape
    if (columns := preprocessing.columns) and net.id_counts is None:
        columns = replace(columns, columns=tuple(map(_with_made_up_terms, columns.columns)))
        table = _table(columns, preprocessing, random)
        x, _ = columns.apply(table, _ROWS, Notices(lambda _: None))
        x = to_nhwc(x[:].reshape(_ROWS, -1), inputs)
        if raw:
            return x, [{cells.name: cells.values for cells in table}]
    elif raw and (shape := shape_of_images(net, preprocessing)):
        sizes = [(shape.width * w + 1, shape.height * h + 1) for w, h in ((3, 2), (1, 2))]
        photos = [_photo(size, shape.channels, random) for size in sizes]
        fit = preprocessing.image_fit
        fitted = [np.atleast_3d(np.asarray(fit.apply(each, shape))) for each in photos]
        x = to_nhwc(to_nchw(np.stack(fitted)), inputs)
        return x, [{IMAGE: np.atleast_3d(np.asarray(each))} for each in photos]
    else:
        x = net.random_input(random, _TENSORS)
        if scaling := preprocessing.input_scaling:
            x = (2 * x - 1) * scaling.std + scaling.mean
        if raw and columns:
            cells = to_nchw(x).reshape(len(x), -1).T.astype(float)
            return x, [dict(zip(columns.names, cells, strict=True))]
    tensor = to_nchw(x).reshape(len(x), *extents(inputs))
    return x, [{INPUT: tensor.astype(tensor_dtype(net, preprocessing))}]


def _with_made_up_terms(column: Column) -> Column:
    """No text can be made from hashes."""
    if not isinstance(column, TextColumn):
        return column
    return replace(column, terms=tuple(map(str, range(column.id_count))), hashed=False)


def _photo(size: tuple[int, int], channels: int, random: np.random.Generator) -> Image.Image:
    blotches = Image.fromarray(random.integers(0, 256, (9, 9, 3), np.uint8))
    return blotches.resize(size).convert("RGB" if channels == 3 else "L")


@dataclass(frozen=True)
class _Cells:
    """`values` are as a raw graph takes them: float64 for numbers and dates, else text."""

    name: str
    values: Array
    where = "a made-up column"
    match_case = True

    def holds_numbers(self) -> bool:
        return self.values.dtype != object

    def numbers(self, remedy: str | None) -> Array:
        return self.values

    def texts(self) -> tuple[list[str], Array]:
        cells = [each if isinstance(each, str) else _date(each) for each in self.values]
        texts = sorted(set(cells) - {""})
        return texts, np.array([texts.index(cell) if cell else -1 for cell in cells])


def _date(seconds: float) -> str:
    moment = None if np.isnan(seconds) else _EPOCH + timedelta(seconds=seconds)
    return moment.replace(tzinfo=None).isoformat(" ") if moment else ""


def _table(
    columns: Columns, preprocessing: Preprocessing, random: np.random.Generator
) -> list[_Cells]:
    """Values like those of training, with some missing."""
    scaling, table = preprocessing.input_scaling, []
    stds = scaling.std if scaling and len(scaling.std) == columns.width else [1.0] * columns.width
    for column in columns.columns:
        values = _values(column, stds[columns.places[column.name][0]], random)
        values[random.random(_ROWS) < 0.1] = "" if values.dtype == object else np.nan
        table.append(_Cells(column.name, values))
    return table


def _values(column: Column, std: float, random: np.random.Generator) -> Array:
    if isinstance(column, PlainColumn):
        return random.normal(column.fill or 0, std, _ROWS)
    if isinstance(column, NumberColumn):
        edges = column.edges
        values = np.interp(random.random(_ROWS), np.linspace(0, 1, len(edges)), edges)
        return values.round() if isinstance(column, DateColumn) else values
    if isinstance(column, CategoryColumn):
        texts = [spellings[0] for spellings in column.categories]
    else:
        assert isinstance(column, OneHotColumn | TextColumn)
        texts = list(column.categories if isinstance(column, OneHotColumn) else column.terms)
    return random.choice(np.array([*texts, "unseen"], object), _ROWS)
