"""Augments a batch on the GPU. The host still draws each sample's few numbers, so both agree."""

import functools

import numpy as np

from will.backends.base import Backend
from will.backends.cuda import lowering
from will.backends.cuda.toolbox import Launcher, Toolbox, source
from will.backends.verification import Errors, relative_error
from will.base.arrays import Array
from will.data.augmentation.images import NOISE_SALT, Augmenter
from will.data.preparer import COLOUR_JITTER, MOVES

ON_THE_GPU = frozenset((*MOVES, *COLOUR_JITTER, "cutout"))
_C_TYPES = {"uint8": "unsigned char", "float32": "float", "float64": "double"}
VERIFIED_SAMPLES = 8


class CudaAugmenter:
    """Has the three steps of an `Augmenter`, for arrays on the GPU."""

    def __init__(self, draws: Augmenter, backend: Backend, tools: Toolbox) -> None:
        self._draws, self._backend, self._tools = draws, backend, tools

    def move(self, images: Array) -> Array:
        draws, (count, height, width, _) = self._draws, images.shape
        crops = draws.crops() if draws.options.random_crop else [np.zeros((count, 4))]
        turns = draws.turns() if draws.warps else [np.zeros((count, 2))]
        rows = self._send(draws.flips(height, width), *crops, draws.shifts(height, width), *turns)
        images, moved = _with_result(images)
        self._kernels(images)("move_images", moved.size, images, rows, moved, moved.size)()
        return moved

    def jitter(self, images: Array, unit: int) -> Array:
        draws, (count, *_, channels) = self._draws, images.shape
        both = draws.brightness(channels, unit), draws.contrast(channels)
        rows = self._send(draws.keys, *(np.broadcast_to(each, (count, channels)) for each in both))
        images, jittered = _with_result(images)
        values = (images, rows, NOISE_SALT, draws.noise_scale(unit), np.int32(unit), jittered)
        self._kernels(images)("jitter_images", jittered.size, *values, jittered.size)()
        return jittered

    def cut_out(self, images: Array) -> None:
        side, corners = self._draws.squares(*images.shape[1:3])
        values = (images, self._send(corners), side, images.size)
        self._kernels(images)("cut_out", images.size, *values)()

    def errors(self, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Errors:
        """Each step's error against the host's, on random images of this shape and type."""
        import cupy

        unit = 255 if dtype == np.uint8 else 1
        images = np.random.default_rng(0).uniform(0, 255, shape).astype(dtype.newbyteorder("="))
        blanked = images.astype(self._backend.dtype)
        there, blanked_there = cupy.asarray(images), cupy.asarray(blanked)
        self._draws.cut_out(blanked)
        self.cut_out(blanked_there)
        results = {
            "a moved image": (self.move(there), self._draws.move(images.copy())),
            "a jittered image": (self.jitter(there, unit), self._draws.jitter(images.copy(), unit)),
            "a cutout": (blanked_there, blanked),
        }
        return {
            name: relative_error(found.get(), wanted.astype(float))
            for name, (found, wanted) in results.items()
        }

    def _send(self, *columns: Array) -> Array:
        import cupy

        rows = np.concatenate(columns, axis=1, dtype=np.float64)
        self._backend.upload(there := cupy.empty(rows.shape, rows.dtype), rows)
        return there

    def _kernels(self, images: Array) -> Launcher:
        crops = bool(self._draws.options.random_crop)
        return self._tools.compile(_code(images.shape[1:], images.dtype, crops, self._draws.warps))


@functools.cache
def _code(shape: tuple[int, ...], dtype: np.dtype[np.generic], crops: bool, warps: bool) -> str:
    height, width, channels = shape
    value = np.result_type(dtype, np.float32)
    return (
        f"typedef {_C_TYPES[dtype.name]} stored;\ntypedef {_C_TYPES[value.name]} value;\n"
        + lowering.constants(
            HEIGHT=height, WIDTH=width, CHANNELS=channels, CROPS=crops, WARPS=warps
        )
        + source("random", "augment")
    )


def _with_result(images: Array) -> tuple[Array, Array]:
    """The images in a form that the kernels read, and room for what the host would make of them."""
    import cupy

    value = np.result_type(images.dtype, np.float32)
    stored = images.dtype if images.dtype.name in _C_TYPES else value
    return images.astype(stored, order="C", copy=False), cupy.empty(images.shape, value)
