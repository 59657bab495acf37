"""The mean of several predictions for one sample: those of folds, or of a recording's windows."""

from collections.abc import Mapping, Sequence

import numpy as np

from will.activations.softmax import LogSoftmax
from will.base.arrays import Array
from will.base.shape import to_nhwc
from will.costs.base import CrossEntropy
from will.costs.pixels import PixelCost
from will.data.dataset import Dataset
from will.data.feed import Feed
from will.matrix import Matrix
from will.net import Net, Node, Output
from will.ops.base import Batch, Tensors


def averages_exponentials(output: Output) -> bool:
    """Whether the outputs are logarithms of probabilities."""
    return isinstance(output.node.op, LogSoftmax)


class OverFolds:
    """Averages (folds, N, C, H, W) over the folds."""

    def first(self, values: Array) -> Array:
        return values[0]

    def mean(self, values: Array) -> Array:
        return values.mean(axis=0)

    def log_mean_exp(self, values: Array) -> Array:
        return (np.logaddexp.reduce(values, axis=0) - np.log(len(values))).astype(values.dtype)


class OverWindows:
    """Averages (windows, C, H, W) over each sample's windows, which follow each other."""

    def __init__(self, counts: Array, weights: Array) -> None:
        self._firsts, self._weights = counts.cumsum() - counts, weights.reshape(-1, 1, 1, 1)

    def first(self, values: Array) -> Array:
        return values[self._firsts]

    def mean(self, values: Array) -> Array:
        return np.add.reduceat(values * self._weights, self._firsts).astype(values.dtype)

    def log_mean_exp(self, values: Array) -> Array:
        weighted = values + np.log(self._weights)
        return np.logaddexp.reduceat(weighted, self._firsts).astype(values.dtype)


Over = OverFolds | OverWindows


def needed_for_means(net: Net, results: Sequence[Node]) -> list[Node]:
    """The nodes to compute for `means`. A mean's loss comes from what the cost reads."""
    scored = {each.loss: each.scored for each in net.outputs.values()}
    return list(dict.fromkeys(scored.get(node, node) for node in results))


def means(
    net: Net,
    results: Sequence[Node],
    found: Mapping[Node, Array],
    over: Over,
    dataset: Dataset,
    batch: Batch,
) -> list[Array]:
    """The mean outputs and their losses. Any other node's value is the first fold's or window's."""
    outputs = {node: each for each in net.outputs.values() for node in (each.node, each.loss)}

    def mean(node: Node) -> Array:
        if not (output := outputs.get(node)):
            return over.first(found[node])
        if node is output.node:
            return _mean_output(output, found[node], over)
        return _losses(output, _mean_scored(output, found[output.scored], over), dataset, batch)

    return list(map(mean, results))


def _mean_output(output: Output, values: Array, over: Over) -> Array:
    return over.log_mean_exp(values) if averages_exponentials(output) else over.mean(values)


def _mean_scored(output: Output, scored: Array, over: Over) -> Array:
    """What the cost would read of the mean output. `scored` holds the outputs, or their logits."""
    cost, scored = output.cost, scored.astype(float)
    if isinstance(cost, PixelCost):
        return over.log_mean_exp(scored - np.logaddexp.reduce(scored, axis=-3, keepdims=True))
    if output.scored is output.node or not isinstance(cost, CrossEntropy):
        return _mean_output(output, scored, over)
    if cost.binary:
        yes, no = -np.logaddexp(0, -scored), -np.logaddexp(0, scored)
        return over.log_mean_exp(yes) - over.log_mean_exp(no)
    totals = np.logaddexp.reduce(scored.reshape(*scored.shape[:-3], -1), axis=-1)
    return over.log_mean_exp(scored - totals[..., None, None, None])


def _losses(output: Output, scored: Array, dataset: Dataset, batch: Batch) -> Array:
    """The cost of each sample, computed on the host."""
    x = np.ascontiguousarray(to_nhwc(scored, output.scored.shape))
    inputs = Matrix.sharing(x), Matrix.sharing(np.zeros((len(x), *output.target.shape.hwc)))
    Feed(dataset).targets[output.name].fill(np.arange(len(x)), inputs[1])
    y = Matrix.sharing(np.zeros((len(x), 1, 1, 1)))
    saved = {
        k: Matrix.sharing(np.zeros((len(x), *v.shape.hwc))) for k, v in output.cost.saved().items()
    }
    losses = output.cost.forward(Tensors(inputs, y, y, False, batch, output.loss.salt, saved))
    return np.asarray(y if losses is None else losses).reshape(-1, 1, 1, 1)
