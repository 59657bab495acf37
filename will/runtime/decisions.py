"""From a net's outputs to probabilities, and from those to classes or labels."""

import math
from collections.abc import Sequence

import numpy as np

from will.activations.elementwise import Sigmoid
from will.activations.softmax import LogSoftmax, Softmax
from will.base.arrays import Array
from will.costs.base import CrossEntropy
from will.data.dataset import Dataset
from will.data.ports import OutputPort
from will.data.schema import Target
from will.data.storage import pieces
from will.net import Net

NO_CLASS = -1
"""What an output with a NaN in it predicts."""
_RARE = 0.4  # well under a half, so that sets with even classes agree on the positive one
_NEGATIVES = frozenset({"0", "-1", "no", "n", "false", "neg", "negative"})


def class_names(net: Net, target: Target) -> list[str]:
    return list(target.classes or map(str, range(max(net.output.shape.size, 2))))


def output_names(count: int, names: Sequence[str]) -> list[str]:
    return list(names) or [f"output_{number}" for number in range(count)]


def is_multi_label(net: Net, dataset: Dataset) -> bool:
    """Whether the net ends in several sigmoids, and each of their targets is 0 or 1."""
    port = OutputPort.of(net, next(iter(net.outputs.values())))
    if dataset.labels is not None or dataset.targets is None or dataset.autoencodes:
        return False
    if not (port.sigmoids and port.shape.is_flat and port.shape.size > 1):
        return False
    targets = dataset.targets
    one = 255 if targets.dtype == np.uint8 else 1
    return all(((targets[at] == 0) | (targets[at] == one)).all() for at in pieces(targets))


def positive_class(net: Net, dataset: Dataset) -> int | None:
    """The class that F1 and average precision are about, if there are two."""
    classes = class_names(net, dataset.schema.output)
    if dataset.labels is None or len(classes) != 2:
        return None
    if thresholds := dataset.schema.output.thresholds:
        return int(classes[1] in thresholds)
    is_rare = np.count_nonzero(dataset.labels == 0) < _RARE * len(dataset)
    return 0 if is_rare and classes[0].lower() not in _NEGATIVES else 1


def gives_probabilities(net: Net) -> bool:
    return type(net.output.op) in (Softmax, LogSoftmax, Sigmoid) or _gives_logits(net)


def probabilities(net: Net, outputs: Array) -> Array:
    """The probabilities, (N, outputs). Other outputs, as with `cost = mse`, stay as they are."""
    outputs = outputs.reshape(len(outputs), -1)
    if type(net.output.op) is LogSoftmax:
        return np.exp(outputs)
    if not _gives_logits(net):
        return outputs
    logits = outputs.astype(float)
    if logits.shape[1] == 1:
        return np.exp(-np.logaddexp(0, -logits))
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def probability_of(number: int, chances: Array) -> Array:
    """One class's probability. A single output is that of the second class."""
    if chances.shape[1] > 1:
        return chances[:, number]
    return chances[:, 0] if number else 1 - chances[:, 0].astype(float)


def predicted_classes(
    net: Net, outputs: Array, target: Target, threshold: Array | None = None
) -> Array:
    """Each sample's class: by the threshold if there is one, else the likeliest."""
    outputs = outputs.reshape(len(outputs), -1)
    if thresholds := target.thresholds:
        positive = int(class_names(net, target)[1] in thresholds)
        chances = probability_of(positive, probabilities(net, outputs))
        bar = [*thresholds.values()] if threshold is None else threshold
        classes = np.where(chances >= bar, positive, 1 - positive)
    elif outputs.shape[1] > 1:
        classes = outputs.argmax(axis=1)
    else:
        classes = (outputs[:, 0] >= (0 if _gives_logits(net) else 0.5)).astype(np.intp)
    if math.isnan(outputs.max()):
        classes[np.isnan(outputs).any(axis=1)] = NO_CLASS
    return classes


def predicted_labels(chances: Array, target: Target) -> Array:
    """Whether each probability reaches its threshold."""
    thresholds = target.thresholds
    return chances >= (np.array([*thresholds.values()]) if thresholds else 0.5)


def _gives_logits(net: Net) -> bool:
    return isinstance(net.cost, CrossEntropy) and net.loss.inputs[0] is net.output
