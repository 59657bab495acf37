"""The metric that epochs are compared by."""

import numpy as np

from will.data.dataset import Dataset
from will.errors import InputError
from will.net import Net
from will.runtime.decisions import class_names, is_multi_label
from will.runtime.score import OF_MASKS

METRICS = ("loss", "accuracy", "auc", "f1", "rmse", "mae", *OF_MASKS)
AUTO = "auto"
HIGHER_IS_BETTER = frozenset({"accuracy", "auc", "f1", *OF_MASKS})
_OF_REGRESSION = ("rmse", "mae")
_DIGITS = 12  # means of the same fractions differ only by rounding


def merit(metric: str, value: float) -> float:
    """The value as a sort key, for which lower is better."""
    return -round(value, _DIGITS) if metric in HIGHER_IS_BETTER else value


def metric_for(asked: str, dataset: Dataset | None) -> str:
    """What `auto` stands for: AUC for one output with two classes or more, else the loss."""
    if asked != AUTO:
        return asked
    labels = dataset.labels if dataset and len(dataset.truths) == 1 else None
    return "auc" if labels is not None and labels.min() < labels.max() else "loss"


def require_metric(metric: str, where: str, net: Net, dataset: Dataset) -> None:
    """Refuse a metric that the task lacks."""
    start, (net, dataset) = f"{where}metric = {metric}", _output_for(metric, net, dataset)
    if not _has(metric, net, dataset):
        if dataset.truth.masks is not None:
            raise InputError(f"{start} is not for masks; choose loss, iou, dice or accuracy")
        if metric in OF_MASKS:
            raise InputError(f"{start} is for masks, but {dataset.name} has none")
        if metric in _OF_REGRESSION:
            raise InputError(
                f"{start} is for regression, but {dataset.name} has classes; "
                "choose loss, accuracy, auc or f1"
            )
        raise InputError(
            f"{start} is for classes or labels, but {dataset.name} is a regression; "
            "choose loss, rmse or mae"
        )


def require_contrast(metric: str, where: str, net: Net, name: str, dataset: Dataset) -> None:
    """Refuse data on which AUC or F1 cannot tell one epoch from another."""
    if metric not in ("auc", "f1"):
        return
    net, dataset = _output_for(metric, net, dataset)
    truth = dataset.targets if dataset.labels is None else dataset.labels
    assert truth is not None
    if np.array_equal(truth.min(axis=0), truth.max(axis=0)):
        what = "the same labels"
        if dataset.labels is not None:
            what = f"the class {class_names(net, dataset.schema.output)[truth[0]]}"
        raise InputError(
            f"{where}metric = {metric} needs samples of two kinds, but all {len(dataset):,} {name} "
            f"samples have {what}; give it more {name} data, or choose another metric"
        )


def _output_for(metric: str, net: Net, dataset: Dataset) -> tuple[Net, Dataset]:
    """The first output that has the metric, or else the first of all."""
    every = [(net.of_output(k), dataset.of_output(k).with_truth()[0]) for k in net.outputs]
    return next((each for each in every if _has(metric, *each)), every[0])


def _has(metric: str, net: Net, dataset: Dataset) -> bool:
    if dataset.truth.masks is not None or metric in OF_MASKS:
        return dataset.truth.masks is not None and metric in ("loss", "accuracy", *OF_MASKS)
    if metric in HIGHER_IS_BETTER:
        return dataset.labels is not None or is_multi_label(net, dataset)
    return metric not in _OF_REGRESSION or dataset.labels is None
