"""Samples for a net whose input holds ids: whole numbers that are never scaled or rounded."""

import numpy as np

from will.base.arrays import Array
from will.base.shape import to_nchw
from will.data.storage import allocate, pieces
from will.errors import InputError


def as_ids(name: str, x: Array, counts: Array) -> Array:
    """(N, H, W, C) samples as signed integers, each below its place's entry of `counts`."""
    for piece in pieces(x):
        _require_ids(name, x[piece], counts, piece.start)
    if x.dtype.kind == "i":
        return x
    ids = allocate(x.shape, np.dtype(np.int16 if x.itemsize == 1 else np.int64))
    ids[...] = x  # as uint8 they would count as pixels, and be divided by 255
    return ids


def _require_ids(name: str, x: Array, counts: Array, first: int) -> None:
    def refuse(wrong: Array, why: str) -> None:
        if wrong.any():
            sample, channel, row, column = np.argwhere(to_nchw(wrong))[0]
            value, count = x[sample, row, column, channel], counts[row, column, channel]
            why = why.format(last=count - 1)
            raise InputError(f"{name}: sample {first + sample + 1} holds {value}, {why}")

    if x.dtype.kind == "f":
        refuse(x != np.floor(x), "but this net takes ids, which are whole numbers")
        exact = 2 ** (np.finfo(x.dtype).nmant + 1)
        refuse(x >= exact, f"which {x.dtype} may have rounded; store the ids as integers")
    refuse(x < 0, "but ids count from 0; renumber them")
    refuse(
        x >= counts,
        "but the net's ids run from 0 to {last}; renumber them, or train with more num_embeddings",
    )
