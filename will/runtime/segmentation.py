"""Masks from a net that gives a class for each pixel, and their scores. Both are at full size."""

from collections.abc import Generator, Iterator, Sequence

import numpy as np

from will.base.arrays import Array
from will.costs.pixels import PixelCost
from will.data.dataset import Dataset
from will.data.features.mask import Mask
from will.data.schema import Schema
from will.net import Net, Node
from will.runtime.model import Model
from will.runtime.score import Counts, Mistake, Score

_PIXELS_AT_ONCE = 1 << 24  # whose frozen features are held
_COUNTED_AT_ONCE = 1 << 20
_MOST_MISTAKES, _SHOWN_SIDE = 8, 360


def mask_of(net: Net, schema: Schema | None) -> Mask | None:
    """The classes of a net that gives masks, or None. Those of plain weights are numbered."""
    if not isinstance(net.cost, PixelCost):
        return None
    return (schema and schema.output.mask) or Mask(tuple(range(net.output.shape.channels)))


def predicted_masks(model: Model, dataset: Dataset) -> Iterator[Array]:
    """Each sample's (H, W) class numbers."""
    with model.predicting:
        yield from (ids for ids, _ in _masks(model, dataset, []))


def score_masks(model: Model, dataset: Dataset) -> Score:
    """The pixels of all samples count together. The worst samples have the lowest IoU."""
    mask, wholes = mask_of(model.net, dataset.schema), dataset.truth.masks
    assert mask is not None and wholes is not None
    total, loss, worst = np.zeros((len(mask.names),) * 2, np.int64), 0.0, list[Mistake]()
    for at, (ids, own_loss) in enumerate(_masks(model, dataset, [model.net.loss])):
        confusion = _confusion(truth := wholes[at](), ids, len(total))
        total, loss = total + confusion, loss + own_loss
        if (iou := _score(1, own_loss, mask, confusion).iou) is not None and iou < 1:
            step = 1 + (max(ids.shape) - 1) // _SHOWN_SIDE
            truth, ids = truth[::step, ::step].copy(), ids[::step, ::step].copy()
            worst.append(Mistake(at, dataset.sample_name(at), own_loss, truth, ids, iou))
            worst = sorted(worst, key=lambda each: each.confidence or 0)[:_MOST_MISTAKES]
    return _score(len(dataset), loss / len(dataset), mask, total, worst)


def _masks(model: Model, dataset: Dataset, losses: list[Node]) -> Iterator[tuple[Array, float]]:
    """Each sample's mask, and its tiles' mean loss. Only one row of tiles is held at a time."""
    net, noted = model.net, list[float]()

    def outputs() -> Generator[Array, None, None]:
        for _, some in dataset.in_windows().pieces(1 + _PIXELS_AT_ONCE // net.output.shape.pixels):
            for _, batch in model.infer(some, [net.output, *losses]):
                for output, *own in zip(*batch, strict=True):
                    noted.append(sum(each.item() for each in own))
                    yield output

    tiles = outputs()
    for tiling in [None] * len(dataset) if dataset.tilings is None else dataset.tilings:
        noted.clear()
        ids = tiling.likeliest(tiles) if tiling else next(tiles).argmax(axis=0)
        yield ids, sum(noted) / len(noted)
    tiles.close()


def _confusion(truth: Array, ids: Array, count: int) -> Array:
    cells, truth, ids = np.zeros((1 + count) * count, np.int64), truth.ravel(), ids.ravel()
    for start in range(0, len(ids), _COUNTED_AT_ONCE):
        some = slice(start, start + _COUNTED_AT_ONCE)
        cells += np.bincount((truth[some].astype(int) + 1) * count + ids[some], None, len(cells))
    return cells.reshape(-1, count)[1:]  # the first row has the ignored pixels


def _score(
    samples: int, loss: float, mask: Mask, confusion: Array, mistakes: Sequence[Mistake] = ()
) -> Score:
    counts = Counts(confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal())
    return Score(
        samples, loss, mask.names, confusion, mistakes=mistakes, counts=counts, of_pixels=True
    )
