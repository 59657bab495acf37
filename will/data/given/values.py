"""Paths and arrays, which any form of given data may hold."""

from os import PathLike
from typing import Any

import numpy as np

from will.base.arrays import Array, to_host
from will.errors import InputError
from will.matrix import Matrix


def is_path(value: object) -> bool:
    return isinstance(value, str | PathLike)


def as_array(values: Any) -> Array:
    """The values as an array with samples first. A Matrix has a sample in each column."""
    if isinstance(values, Matrix):
        return to_host(values.tensor)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"the samples do not form an array: {error}") from error
