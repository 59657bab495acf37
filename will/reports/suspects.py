"""Finds photos that deserve a look: wrong labels, and copies of training photos in scored data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Data, Dataset
from will.data.lazy import digests
from will.data.storage import pieces

_SMALLEST_PHOTO = 64  # pixels a side; of smaller images, such as digits, many look alike
_MOST_COMPARED = 20_000  # photos of each set, evenly spaced, so that the time has a bound
_MOST_DESCRIPTORS = 4096
_GRID = 16
_RIDGE = 0.3
_FEWEST_IN_A_CLASS = 4
_LEAST_ODDS = 10
_NEAR = 0.16  # of the usual squared distance between photos of a class


class Photo(NamedTuple):
    part: str
    """train, validation or test."""
    dataset: Dataset
    at: int


class Mislabelled(NamedTuple):
    photo: Photo
    likely: int
    """The class that the other photos suggest."""
    probability: float


class Duplicate(NamedTuple):
    photo: Photo
    original: Photo
    exact: bool


@dataclass(frozen=True)
class Suspects:
    """The clearest cases come first."""

    mislabelled: list[Mislabelled]
    duplicates: list[Duplicate]


def find_suspects(data: Data, on_features: Data) -> Suspects:
    """`on_features` is what training ran on. Labels are judged only if that is cached features."""
    train = data.train
    if train is None or train.labels is None or min(train.x.shape[1:3]) < _SMALLEST_PHOTO:
        return Suspects([], [])
    photos, descriptors = {}, {}
    for part in ("train", "validation", "test"):
        if dataset := getattr(data, part):
            chosen = np.arange(0, len(dataset), -(-len(dataset) // _MOST_COMPARED))
            photos[part] = [Photo(part, dataset, at) for at in chosen.tolist()]
            descriptors[part] = _describe(getattr(on_features, part), chosen)
    centre = descriptors["train"].mean(axis=0)
    descriptors = {part: _unit(each - centre) for part, each in descriptors.items()}
    duplicates = _duplicates(photos, descriptors)
    if not (on_features.train and on_features.train.holds_features):
        return Suspects([], duplicates)
    everyone = [photo for each in photos.values() for photo in each]
    return Suspects(_mislabelled(everyone, np.vstack(list(descriptors.values()))), duplicates)


def label_of(photo: Photo) -> int:
    assert photo.dataset.labels is not None
    return int(photo.dataset.labels[photo.at])


def _describe(dataset: Dataset, chosen: Array) -> Array:
    """A vector for each sample: its features, or a coarse copy of its pixels or feature maps."""
    _, height, width, channels = dataset.x.shape
    grid = min(_GRID, max(int((_MOST_DESCRIPTORS / channels) ** 0.5), 1))
    rows, columns = (np.unique(np.arange(grid) * side // grid) for side in (height, width))
    vectors = []
    for piece in pieces(dataset.x):
        if len(indices := chosen[piece]):
            sums = np.add.reduceat(dataset.x[indices], rows, axis=1, dtype=np.float32)
            sums = np.add.reduceat(sums, columns, axis=2)
            sums /= np.outer(np.diff(rows, append=height), np.diff(columns, append=width))[
                ..., None
            ]
            vectors.append(sums.reshape(len(indices), -1)[:, :_MOST_DESCRIPTORS])
    described = np.vstack(vectors)
    return _unit(described - described.mean(axis=1, keepdims=True))


def _unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-20)


def _duplicates(photos: dict[str, list[Photo]], descriptors: dict[str, Array]) -> list[Duplicate]:
    originals, known = photos["train"], descriptors["train"]
    labels = np.array([label_of(photo) for photo in originals])
    spread = np.zeros(labels.max() + 1)
    for label in np.unique(labels):  # twice the variance is the mean squared distance
        spread[label] = 2 * known[labels == label].var(axis=0).sum()
    found: list[tuple[float, Duplicate]] = []
    for part in photos.keys() - {"train"}:
        exact = dict(_exact_copies(photos[part][0], originals[0]))
        found += [(-1, duplicate) for duplicate in exact.values()]
        for piece in pieces(np.broadcast_to(known[:, 0], (len(photos[part]), len(known)))):
            distances = 2 - 2 * descriptors[part][piece] @ known.T
            for photo, row in zip(photos[part][piece], distances, strict=True):
                nearest = int(row.argmin())
                if row[nearest] < _NEAR * spread[labels[nearest]] and photo.at not in exact:
                    found.append((row[nearest], Duplicate(photo, originals[nearest], exact=False)))
    found.sort(key=lambda each: (each[0], each[1].photo.part, each[1].photo.at))
    return [duplicate for _, duplicate in found]


def _exact_copies(scored: Photo, trained: Photo) -> Iterator[tuple[int, Duplicate]]:
    """Between the whole sets that these two photos belong to."""
    places = {digest: at for at, digest in enumerate(digests(trained.dataset.x))}
    for at, digest in enumerate(digests(scored.dataset.x)):
        if digest in places:
            original = trained._replace(at=places[digest])
            yield at, Duplicate(scored._replace(at=at), original, exact=True)


def _mislabelled(photos: list[Photo], features: Array) -> list[Mislabelled]:
    labels = np.array([label_of(photo) for photo in photos])
    sizes = np.bincount(labels)
    probabilities = _calibrated(_leave_one_out(features, labels), labels)
    given, likely = probabilities[np.arange(len(labels)), labels], probabilities.argmax(axis=1)
    odds = probabilities.max(axis=1) / np.maximum(given, 1e-30)
    doubted = np.flatnonzero((odds >= _LEAST_ODDS) & (sizes[labels] >= _FEWEST_IN_A_CLASS))
    return [
        Mislabelled(photos[at], int(likely[at]), float(probabilities[at].max()))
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
    penalty = _RIDGE * max(len(x) / x.shape[1], 1) * np.eye(x.shape[1])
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

    return softmax(max(np.geomspace(0.5, 32, 13), key=likelihood))
