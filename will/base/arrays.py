"""Moving arrays between the host and a GPU. Elsewhere, numpy's functions dispatch by type."""

from typing import Any, TypeAlias

import numpy as np

from will.errors import InputError

Array: TypeAlias = Any  # numpy's or CuPy's


def device_of(array: Array) -> str:
    return "cpu" if isinstance(array, np.ndarray | np.generic) else "cuda"


def to_host(array: Array) -> Array:
    return array if device_of(array) == "cpu" else array.get()


def to_device(array: Array, device: str) -> Array:
    if device == "cpu":
        return to_host(array)
    if device != "cuda":
        raise InputError(f"unknown device {device!r}; the choices are cpu and cuda")
    try:
        import cupy
    except ImportError as error:
        raise InputError(
            "a GPU needs CuPy: install will with its cuda12 or cuda13 extra, to match the driver"
        ) from error
    try:
        return cupy.asarray(array)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise InputError(f"no GPU can be used ({error}); see that nvidia-smi lists one") from error


def copy_into(target: Array, values: Array) -> None:
    """Copy a host array into a C-ordered one, whichever GPU that is on."""
    if device_of(target) == "cpu":
        target[...] = values
    else:
        target.set(np.ascontiguousarray(values, target.dtype))
