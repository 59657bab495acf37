"""Finds wrong labels of photos and texts, and copies of training photos in scored data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Data, Dataset
from will.data.splitting.lookalikes import (
    MOST_COMPARED,
    NEAR_IN_PIXELS,
    SMALLEST_PHOTO,
    directions,
    sketches,
    spreads,
)
from will.data.storage import select

_MOST_FEATURES = 4096
_ROWS_AT_ONCE = 256
_RIDGE = 2.0
_FEWEST_IN_A_CLASS = 4
_LEAST_ODDS = 10
# As NEAR_IN_PIXELS. Features also show a copy that was cropped or turned.
_NEAR_IN_FEATURES = 0.12


class Sample(NamedTuple):
    part: str
    """train, validation or test."""
    dataset: Dataset
    at: int


class Mislabelled(NamedTuple):
    sample: Sample
    likely: int
    """The class that the other samples suggest."""
    probability: float


class Duplicate(NamedTuple):
    sample: Sample
    original: Sample


@dataclass(frozen=True)
class Suspects:
    """The clearest cases come first."""

    mislabelled: list[Mislabelled]
    duplicates: list[Duplicate]


def find_suspects(data: Data, on_features: Data) -> Suspects:
    """`on_features` is what training ran on. Labels are judged only if that is cached features."""
    train = data.train
    if train is None or train.labels is None or train.truth.missing is not None:
        return Suspects([], [])
    # Steady sounds of one class all look alike, and one of several inputs decides no label.
    is_photo = min(train.x.shape[1:3]) >= SMALLEST_PHOTO and not train.schema.input.spectrogram
    if not (train.schema.text_column or (is_photo and len(train.inputs) == 1)):
        return Suspects([], [])
    sets = {part: each for part in ("train", "validation", "test") if (each := getattr(data, part))}
    chosen = {part: _some_of(len(each)) for part, each in sets.items()}
    samples = [Sample(part, sets[part], at) for part in sets for at in chosen[part].tolist()]
    copies, mislabelled = [], []
    if is_photo:
        trained, *scored = (sketches(select(sets[part].x, chosen[part])) for part in sets)
        for mirror in (1, -1):
            pixels = directions([trained, *(each[:, :, ::mirror] for each in scored)])
            copies += _near_copies(samples, pixels, NEAR_IN_PIXELS)
    for name in on_features.train.of_features if on_features.train else ():
        features = directions(
            [_pooled(getattr(on_features, p).inputs[name], chosen[p]) for p in sets]
        )
        copies += _near_copies(samples, features, _NEAR_IN_FEATURES) if is_photo else []
        mislabelled = _mislabelled(samples, features)
    first: dict[tuple[str, int], Duplicate] = {}
    for copy in copies:
        first.setdefault((copy.sample.part, copy.sample.at), copy)
    return Suspects(mislabelled, list(first.values()))


def label_of(sample: Sample) -> int:
    assert sample.dataset.labels is not None
    return int(sample.dataset.labels[sample.at])


def _some_of(count: int) -> Array:
    return np.arange(0, count, -(-count // MOST_COMPARED))


def _pooled(features: Array, indices: Array) -> Array:
    """Feature maps that are large are averaged over their pixels."""
    if features[0].size <= _MOST_FEATURES:
        return features[indices]
    return np.array([features[at].mean(axis=(0, 1))[:_MOST_FEATURES] for at in indices])


def _near_copies(samples: list[Sample], vectors: Array, nearness: float) -> list[Duplicate]:
    """The training photos come first."""
    labels = np.array([label_of(sample) for sample in samples if sample.part == "train"])
    known = vectors[: len(labels)]
    spread = spreads(known, labels)
    found = []
    for start in range(len(known), len(samples), _ROWS_AT_ONCE):
        distances = 2 - 2 * (vectors[start : start + _ROWS_AT_ONCE] @ known.T)
        for at, nearest in enumerate(distances.argmin(axis=1)):
            if distances[at, nearest] < nearness * spread[nearest]:
                found.append((distances[at, nearest], start + at, nearest))
    return [Duplicate(samples[at], samples[nearest]) for _, at, nearest in sorted(found)]


def _mislabelled(samples: list[Sample], features: Array) -> list[Mislabelled]:
    labels = np.array([label_of(sample) for sample in samples])
    sizes = np.bincount(labels)
    probabilities = _calibrated(_leave_one_out(features, labels), labels)
    given, likely = probabilities[np.arange(len(labels)), labels], probabilities.argmax(axis=1)
    odds = probabilities.max(axis=1) / np.maximum(given, 1e-30)
    doubted = np.flatnonzero((odds >= _LEAST_ODDS) & (sizes[labels] >= _FEWEST_IN_A_CLASS))
    return [
        Mislabelled(samples[at], int(likely[at]), float(probabilities[at].max()))
        for at in doubted[np.argsort(-odds[doubted], kind="stable")]
    ]


def _leave_one_out(features: Array, labels: Array) -> Array:
    """Each sample's class scores from a ridge regression on all the others, in closed form."""
    sizes = np.bincount(labels)
    weights = (len(labels) / np.count_nonzero(sizes) / sizes[labels])[:, None]
    x = features - np.average(features, axis=0, weights=weights[:, 0]).astype(features.dtype)
    if len(x) < x.shape[1]:  # fewer columns with the same inner products
        x = np.linalg.cholesky((x @ x.T).astype(float) + 1e-4 * np.eye(len(x)))
    x = np.hstack([x, np.ones((len(x), 1), x.dtype)])
    y, weighted = np.eye(len(sizes), dtype=x.dtype)[labels], x * weights.astype(x.dtype)
    penalty = _RIDGE * np.eye(x.shape[1])
    solved = x @ np.linalg.inv(x.T @ weighted + penalty).astype(x.dtype)
    leverage = np.einsum("ij,ij->i", solved, weighted)[:, None]
    return (solved @ (weighted.T @ y) - leverage * y) / (1 - leverage)


def _calibrated(scores: Array, labels: Array) -> Array:
    """Softmax, as sharp as explains the labels best if some of them are wrong at random."""

    def softmax(sharpness: float) -> Array:
        powers = np.exp(sharpness * (scores - scores.max(axis=1, keepdims=True)))
        return powers / powers.sum(axis=1, keepdims=True)

    def likelihood(sharpness: float) -> float:
        given = softmax(sharpness)[np.arange(len(labels)), labels]
        return np.log(0.98 * given + 0.02 / scores.shape[1]).sum()

    return softmax(max(np.geomspace(1, 64, 13), key=likelihood))
