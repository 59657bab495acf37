"""Finds photos and recordings that were saved again: resized, compressed, mirrored or louder."""

import numpy as np

from will.base.arrays import Array
from will.data.store import of_each

SMALLEST_PHOTO = 64  # pixels a side; of smaller images, such as digits, many look alike
MOST_COMPARED = 20_000  # the time grows with the square
# Parts of the usual squared distance between two samples of a class. Steady sounds are all alike.
NEAR_IN_PIXELS, _NEAR_IN_SOUND = 0.05, 0.002
_ROWS_AT_ONCE = 256
_MOST_COPIES = 12
_SKETCH = (12, 12, 3)


def originals(x: Array, labels: Array, is_sound: bool) -> Array:
    """For each sample, the first that looks like it."""
    firsts = np.arange(len(x))
    if not (is_sound or min(x.shape[1:3]) >= SMALLEST_PHOTO) or len(x) > MOST_COMPARED:
        return firsts
    small = sketches(x)
    for mirror in (1,) if is_sound else (1, -1):
        vectors, mirrored = np.split(directions([small, small[:, :, ::mirror]]), 2)
        limits = (_NEAR_IN_SOUND if is_sound else NEAR_IN_PIXELS) * spreads(vectors, labels)
        for start in range(0, len(x), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            near = 2 - 2 * (mirrored[rows] @ vectors[: rows.stop].T) < limits[: rows.stop]
            np.minimum(firsts[rows], near.argmax(axis=1), out=firsts[rows], where=near.any(axis=1))
    while not np.array_equal(firsts, further := firsts[firsts]):
        firsts = further
    is_a_kind = np.bincount(firsts)[firsts] > max(_MOST_COPIES, len(x) // 20)
    return np.where(is_a_kind, np.arange(len(x)), firsts)


def sketches(samples: Array) -> Array:
    """A tiny colour copy of each image."""

    def sketched(images: Array) -> Array:
        for axis, cells in enumerate(_SKETCH[:2], 1):
            starts = np.arange(cells) * images.shape[axis] // cells
            counts = np.diff(starts, append=images.shape[axis]).clip(1)
            sums = np.add.reduceat(images, starts, axis, np.float32)
            images = sums / counts.reshape(-1, *[1] * (3 - axis)).astype(np.float32)
        return images[..., :3].copy() if images.shape[3] >= 3 else images[..., :1].repeat(3, axis=3)

    return of_each(samples, "sketches", sketched)


def directions(parts: list[Array]) -> Array:
    """A unit vector for each sample, without its own mean and scale, or what all samples share."""
    vectors = np.vstack([each.reshape(len(each), -1) for each in parts], dtype=np.float32)
    for axis in (1, 0):
        vectors -= vectors.mean(axis=axis, keepdims=True)
        vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-20)[:, None]
    return vectors


def spreads(vectors: Array, labels: Array) -> Array:
    """For each sample, the mean squared distance within its class, which is twice the variance."""
    by_class = np.zeros(labels.max() + 1, np.float32)
    for label in np.unique(labels):
        by_class[label] = 2 * vectors[labels == label].var(axis=0).sum()
    return by_class[labels]
