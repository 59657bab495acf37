"""Judges a model on a dataset. Every sample counts once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from will.data.dataset import Dataset
from will.devices import Array
from will.model import Model


@dataclass(frozen=True)
class Score:
    samples: int
    loss: float
    classes: list[str] | None = None
    confusion: Array | None = None
    """Counts by true class (row) and predicted class (column)."""

    @property
    def accuracy(self) -> float | None:
        return None if self.confusion is None else int(self.confusion.trace()) / self.samples

    def to_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {"test_samples": self.samples, "test_loss": self.loss}
        if self.confusion is not None:
            result["test_accuracy"] = self.accuracy
            result |= {"classes": self.classes, "confusion": self.confusion.tolist()}
        return result


def evaluate(model: Model, dataset: Dataset) -> Score:
    net, loss = model.net, 0.0
    confusion = np.zeros((net.output.shape.size,) * 2, int) if dataset.labels is not None else None
    for samples, (outputs, losses) in model.infer(dataset, [net.output, net.loss]):
        loss += losses.sum(dtype=float)
        if confusion is not None and dataset.labels is not None:
            predicted = outputs.reshape(len(outputs), -1).argmax(axis=1)
            np.add.at(confusion, (dataset.labels[samples], predicted), 1)
    return Score(len(dataset), float(loss) / len(dataset), dataset.encoding.classes, confusion)
