"""Turns labels into what each output should give: class numbers, masks or values."""

from functools import partial

import numpy as np

from will.base.arrays import Array
from will.base.shape import to_nchw, to_nhwc
from will.data.context import Context
from will.data.dataset import Truth
from will.data.features.classes import Classes, Labels
from will.data.features.mask import IGNORED, of_each_mask
from will.data.features.sequence import lengths_of
from will.data.features.shaping import fit_shape
from will.data.inference.samples import Samples
from will.data.media.images.tiles import tiling_of
from will.data.ports import InputPort, OutputPort
from will.data.schema import Schema, Target
from will.data.storage import allocate, pieces
from will.data.windows import Windows
from will.data.wording import counted, listed, quoted
from will.errors import InputError


def truths_of(samples: Samples, x: Array, schema: Schema, context: Context) -> dict[str, Truth]:
    """`x` is the first input, shaped for the net."""
    first = context.ports.input
    ports = context.ports.outputs
    needs_labels = samples.part != "predict"
    if context.options.aem and needs_labels:
        return {name: Truth(values=_as_targets(x, first, port)) for name, port in ports.items()}
    if needs_labels and not samples.labels:
        raise InputError(
            f"{samples.table.name}: its samples have no labels. Put files in a folder for each "
            "class, name a label file such as train_data_label_file, or set aem = 1"
        )
    return {
        name: _masks(labels, samples.tilings, ports[name], first, x)
        if labels.mask
        else _truth(labels, ports[name], schema.outputs.get(name, Target()), first)
        for name, labels in samples.labels.items()
    }


def _truth(labels: Labels, port: OutputPort, target: Target, first: InputPort) -> Truth:
    y = labels.y
    if target.classes and labels.are_single:
        return Truth(Classes(labels).numbers(target.classes), missing=labels.missing)
    values = _values(labels, port, first)
    return Truth(
        y.reshape(len(y), -1).argmax(axis=1) if target.classes else None, values, labels.missing
    )


def _masks(
    labels: Labels, tilings: Array | None, port: OutputPort, first: InputPort, x: Array
) -> Truth:
    """The tiles of masks. Without `tilings`, the masks are arrays of the output's size."""
    y, mask, shape = labels.y, labels.mask, port.shape
    assert mask is not None
    if first.padding is not None and y.ndim == 3:
        shape = shape._replace(width=x.shape[3 if first.shape.is_flat else 2])
        y = _of_real_steps(labels, lengths_of(x, first.padding), shape.width)
    if tilings is None:
        tilings = [tiling_of(shape.height, shape.width, shape)] * len(y)
    masks = np.array([partial(mask.encode, *each) for each in zip(y, tilings, strict=True)], object)
    counts = np.array(list(map(len, tilings)))
    values = allocate((int(counts.sum()), *shape.hwc), mask.dtype)
    tiles = Windows.of({port.name: values}, None, counts)
    for at, ids in of_each_mask(labels.file, y, labels.place, lambda at: (at, masks[at]())):
        for place, tile in enumerate(tilings[at].cut(ids), tiles.firsts[at]):
            values[place, ..., 0] = tile
    return Truth(values=tiles.first_of(port.name), masks=masks, tiles=tiles)


def _of_real_steps(labels: Labels, lengths: Array, width: int) -> Array:
    """The labels of padded sequences, `width` for each. Those of the padding count for nothing."""
    y, steps = labels.y, min(labels.y.shape[2], width)
    if lengths.max() > steps:
        at = int(lengths.argmax())
        raise InputError(f"{labels.place(at)}: it has {lengths[at]} steps, but {steps} labels")
    padded = np.zeros((*y.shape[:2], width), np.result_type(y.dtype, np.int8))
    padded[..., :steps] = y[..., :steps]
    return np.where(np.arange(width) < lengths[:, None, None], padded, IGNORED)


def _as_targets(x: Array, source: InputPort, port: OutputPort) -> Array:
    if source.padding is not None:
        raise InputError("with aem = 1 the target is the input, which cannot have a padding_value")
    if port.shape.size != source.shape.size:
        raise InputError(
            f"with aem = 1 the target is the input, but {source.name} has {source.shape.size} "
            f"values ({source.shape}) and {port.name} has {port.shape.size}"
        )
    return x if port.shape == source.shape else to_nhwc(to_nchw(x[:]), port.shape)


def _values(labels: Labels, port: OutputPort, first: InputPort) -> Array:
    y = labels.y
    shape = port.shape
    of = f" ({listed(map(quoted, port.columns))})" * bool(port.columns)
    if y.ndim <= 2 and (found := np.size(y[0])) != shape.size:
        raise InputError(
            f"{labels.file}: there {'is' if found == 1 else 'are'} {counted(found, 'target')}{of} "
            f"for each sample, but {port.name} has {counted(shape.size, 'node')}; set node = "
            f"{found} there"
        )
    targets = fit_shape(labels.file, y, shape, port.name)
    if port.exclusive and not shape.is_flat and shape.channels > 1 and _is_one_hot(targets[0]):
        raise InputError(
            f"{labels.file}: its targets are one-hot masks, but the softmax of {port.name} is over "
            "the whole image; set active = pixel_softmax there"
        )
    if y.dtype == np.uint8:
        images = y.ndim > 2 or not shape.is_flat or shape.size == first.shape.size > 1
        if images and y.max() > 1:
            return targets
        # These are not pixels, so they get a type that the feed does not divide by 255.
        targets = targets.view(np.int8) if y.max() < 128 else targets.astype(np.int16)
    for piece in pieces(targets) if port.probabilities else ():
        beyond = ((targets[piece] < 0) | (targets[piece] > 1)).any(axis=(1, 2, 3))
        if beyond.any():
            raise InputError(
                f"{labels.place(piece.start + int(beyond.argmax()))}: the target{of} is not within "
                "0 to 1, as a softmax or sigmoid needs. For regression set active = none in "
                f"{port.name}; for classes give it a node for each"
            )
    return targets


def _is_one_hot(sample: Array) -> bool:
    """Whether it is one-hot at several pixels. The other pixels may have no class."""
    classes = np.count_nonzero(sample, axis=2)
    return bool(classes.max() == 1 < classes.sum() and sample.sum(dtype=float) > 1.5)
