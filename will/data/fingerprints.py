"""A 64-bit number for each sample's content. Checkpoints store them, so they can never change."""

import hashlib
from collections.abc import Iterable

import numpy as np

from will.base.arrays import Array
from will.data.cells import value_key


def mixed(values: Array, *others: Array) -> Array:
    """A hash of several integer arrays, element by element (SplitMix64's finaliser)."""
    bits = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return mixed(bits ^ others[0].astype(np.uint64), *others[1:]) if others else bits


def of_texts(texts: Iterable[str]) -> Array:
    encoded = (text.encode(errors="backslashreplace") for text in texts)
    return np.frombuffer(
        b"".join(hashlib.blake2b(e, digest_size=8).digest() for e in encoded), "<u8"
    )


def of_cells(texts: Iterable[str], codes: Array, match_case: bool) -> Array:
    """A hash of each cell that is equal for all spellings of a value, and 0 for a gap."""
    keys = (value_key(text, match_case) for text in texts)
    unpadded = (key.lstrip("0") if key.isdecimal() else key for key in keys)
    return np.append(of_texts(unpadded), np.uint64(0))[codes]


def of_numbers(values: Array) -> Array:
    return mixed(np.where(np.isnan(values), np.inf, values + 0.0).astype("<f8").view("<u8"))


def of_rows(samples: Array) -> Array:
    """A hash of each sample. Numbers count as float32, whatever their dtype, and NaN as 0."""
    rows = samples.reshape(len(samples), -1)
    if rows.dtype != np.uint8:
        rows = np.nan_to_num(rows.astype("<f4") + 0, copy=False)
    elif spare := -rows.shape[1] % 4:
        rows = np.pad(rows, ((0, 0), (0, spare)))
    words = np.ascontiguousarray(rows).view("<u4")
    return mixed(np.einsum("ij,j->i", words, mixed(np.arange(words.shape[1])) | np.uint64(1)))
