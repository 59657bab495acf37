"""Runs an exported file in ONNX Runtime beside will, on made-up samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

import numpy as np
from PIL import Image

from will.base.arrays import Array
from will.base.log import Notices
from will.base.shape import to_nchw, to_nhwc
from will.data.dataset import Dataset
from will.data.features.base import Feature
from will.data.features.mask import Mask
from will.data.features.text import Text
from will.data.media.images.tiles import tiling_of
from will.data.row import Row
from will.data.schema import Schema, Target
from will.data.table import Column
from will.export.builder import extents
from will.export.inputs import IMAGE, GraphInput, graph_inputs
from will.net import Net
from will.runtime.model import Model
from will.runtime.segmentation import mask_of

_ROWS, _TENSORS, _PHOTOS = 64, 3, 2
_TOLERANCE, _OF_RESIZED_IMAGES = 1e-3, 2e-2
_OF_INT8 = 0.15  # a value that rounds the other way changes how all later layers round
_OF_MASKS = 0.1  # of the pixels, since a made-up image leaves many undecided
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Feeds = dict[str, Array]


@dataclass(frozen=True)
class Trial:
    samples: int
    difference: float
    """The largest gap in any output, in its own units; or the share of pixels that differ."""
    agrees: bool
    """Whether that is no more than rounding explains."""


def try_out(file: bytes, model: Model, schema: Schema, raw: bool) -> Trial:
    """Raises whatever ONNX Runtime does, if it cannot run the file."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, model.backend.threads
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    inputs, random = graph_inputs(model.net, schema, raw), np.random.default_rng(0)
    if raw and (mask := mask_of(model.net, schema)):
        return _of_masks(lambda x: session.run(None, {IMAGE: x})[0], model, schema, mask)
    count = _ROWS if all(each.own.row for each in inputs) else _PHOTOS if raw else _TENSORS
    samples, feeds = {}, Feeds()
    for each in inputs:
        samples[each.port.name], own = _samples(model.net, each, count, random)
        feeds |= own
    calls = [feeds]
    if resizes := raw and count != _ROWS:  # it takes one image at a time
        calls = [
            {k: v[at] if isinstance(v, list) else v[at : at + 1] for k, v in feeds.items()}
            for at in range(count)
        ]
    found = map(np.concatenate, zip(*(session.run(None, each) for each in calls), strict=True))
    outputs, difference, agrees = model.outputs(Dataset("", samples, schema=schema)), 0.0, True
    tolerance = _OF_RESIZED_IMAGES if resizes else _TOLERANCE
    if any(node.quantised for node in model.net.nodes):
        tolerance = _OF_INT8
    for (name, values), actual in zip(outputs.items(), found, strict=True):
        expected = schema.outputs.get(name, Target()).in_own_units(values).reshape(actual.shape)
        same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        gap = float(np.abs(actual[~same] - expected[~same]).max(initial=0))
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        agrees &= bool(gap <= tolerance * largest)
        difference = float(np.maximum(difference, gap))
    return Trial(count, difference, agrees)


def _of_masks(run: Callable[[Array], Array], model: Model, schema: Schema, mask: Mask) -> Trial:
    """Compares the masks of an image that is stretched, and of one that is cut into tiles."""
    [each], random, shares = graph_inputs(model.net, schema, True), np.random.default_rng(0), []
    assert each.image is not None
    image, shape = each.image
    for times in (0.7, 1.6):
        width, height = (1 + int(side * times / max(image.scale, 0.25)) for side in shape[:2])
        photo = _photo((width, height), shape.channels, random)
        tiling = tiling_of(height, width, shape, image.scale)
        x = np.stack([image.fit.part([photo], box, shape) for box in tiling.boxes])
        chances = model.predict(Dataset("", {each.port.name: x}, schema=schema))
        differs = mask.decode(tiling.likeliest(iter(chances))) != run(
            np.atleast_3d(np.asarray(photo))
        )
        shares.append(float(np.atleast_3d(differs).any(axis=2).mean()))
    return Trial(len(shares), max(shares), max(shares) <= _OF_MASKS)


def _samples(
    net: Net, each: GraphInput, count: int, random: np.random.Generator
) -> tuple[Array, Feeds]:
    """Made-up samples, both as a dataset holds them and as the file takes them."""
    port, row, scaling = each.port, each.own.row, each.own.scaling
    if row and not port.takes_ids and (table := _table(each, row, count, random)):
        x, _ = Row(tuple(map(_with_made_up_terms, row.features))).encode(
            table, Notices(lambda _: None)
        )
        x = to_nhwc(x[:].reshape(count, -1), port.shape)
        if each.is_raw:
            return x, {cells.name: cells.values for cells in table}
    elif each.is_raw and each.image:
        image, shape = each.image
        sizes = [(shape.width * w + 1, shape.height * h + 1) for w, h in ((3, 2), (1, 2))]
        photos = [_photo(size, shape.channels, random) for size in sizes]
        fitted = [np.atleast_3d(np.asarray(image.fit.apply(photo, shape))) for photo in photos]
        x = to_nhwc(to_nchw(np.stack(fitted)), port.shape)
        return x, {each.name: [np.atleast_3d(np.asarray(photo)) for photo in photos]}
    else:
        x = net.random_input(random, count, port.name)
        if scaling:
            x = (2 * x - 1) * scaling.std + scaling.mean
        if each.is_raw and row:
            cells = to_nchw(x).reshape(count, -1).T.astype(float)
            return x, dict(zip(row.names, cells, strict=True))
    return x, {each.name: to_nchw(x).reshape(count, *extents(port.shape)).astype(each.dtype)}


def _with_made_up_terms(feature: Feature) -> Feature:
    """The feature with made-up terms, since no text can be made from hashes."""
    if not isinstance(feature, Text):
        return feature
    return replace(feature, terms=tuple(map(str, range(feature.id_count))), hashed=False)


def _photo(size: tuple[int, int], channels: int, random: np.random.Generator) -> Image.Image:
    blotches = Image.fromarray(random.integers(0, 256, (9, 9, 3), np.uint8))
    return blotches.resize(size).convert("RGB" if channels == 3 else "L")


class _Cells(Column):
    """`values` are as a raw graph takes them: float64 for numbers and dates, else text."""

    where, match_case = "a made-up column", True

    def __init__(self, name: str, values: Array) -> None:
        self.name, self.values, self._count = name, values, len(values)

    def holds_numbers(self) -> bool:
        return bool(self.values.dtype != object)

    def _numbers(self, remedy: str | None) -> Array:
        return self.values

    def _texts(self, with_gaps: bool) -> tuple[list[str], Array]:
        cells = list(map(self._cell, range(self._count)))
        texts = sorted(set(cells) - {""})
        return texts, np.array([texts.index(cell) if cell else -1 for cell in cells])

    def _cell(self, row: int) -> str:
        return cell if isinstance(cell := self.values[row], str) else _date(cell)

    def _place(self, row: int) -> str:
        return self.where


def _date(seconds: float) -> str:
    moment = None if np.isnan(seconds) else _EPOCH + timedelta(seconds=seconds)
    return moment.replace(tzinfo=None).isoformat(" ") if moment else ""


def _table(each: GraphInput, row: Row, count: int, random: np.random.Generator) -> list[_Cells]:
    """Values like those of training, with some missing. Empty if a plugin's cannot be made up."""
    table = []
    for feature in row.features:
        values = _with_made_up_terms(feature).made_up(count, each.own.std_of(feature) or 1, random)
        if values is None:
            return []
        values[random.random(count) < 0.1] = "" if values.dtype == object else np.nan
        table.append(_Cells(feature.column, values))
    return table
