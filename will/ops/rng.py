"""Random numbers that depend only on the seed, the step and an element's place in the batch.

There is no generator state to save, and every device, kernel and replica draws the same values.
"""

import hashlib
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.matrix import Matrix
from will.ops.base import Tensors


def key_for_step(seed: int, step: int) -> Array:
    """The value of `Batch.rng_key` for one step."""
    digest = hashlib.blake2b(f"{seed} {step}".encode(), digest_size=8).digest()
    return np.frombuffer(digest, "<u4").copy()


def random_bits(index: Any, first_word: Any, second_word: Any, salt: Any) -> Any:
    """32 well-mixed bits for each uint32 index."""
    return _mix(_mix(index + first_word) ^ (second_word + salt))


def _mix(bits: Any) -> Any:
    """The finaliser of MurmurHash3."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


def bits_for(t: Tensors) -> Matrix:
    """A random uint32 for each element of the op's output."""
    rng_key, start = t.batch.rng_key, t.batch.first * t.y.rows % 2**32
    index = np.arange(t.y.tensor.size, dtype=np.uint32, like=rng_key) + start
    bits = random_bits(index, rng_key[:1], rng_key[1:], t.salt)
    return Matrix.sharing(bits.reshape(t.y.tensor.shape))
