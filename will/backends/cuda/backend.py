"""One card: its arrays, its rules, and plain words for what can go wrong on it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import DTypeLike

from will.backends.base import Backend
from will.backends.cuda.cards import INSTALL, BrokenCudaError, Card, gist
from will.backends.cuda.feeder import CudaFeeder
from will.backends.cuda.staging import Staging
from will.data.feed import Feed, Feeder
from will.devices import Array
from will.errors import InputError, WillError
from will.notices import Notices

_CUDA_ERRORS = ("CUDARuntimeError", "CUDADriverError", "CUBLASError", "CompileException")
"""By name, since importing cuBLAS's class loads the library, whose absence is one of the faults."""


class CudaBackend(Backend):
    """All of its work is queued on the card's current stream, in order."""

    device = "cuda"
    steps_between_looks = 50

    def __init__(
        self,
        card: Card,
        dtype: DTypeLike,
        notices: Notices,
        tuned: bool = True,
        tf32: bool = False,
        checks: bool = True,
    ) -> None:
        super().__init__(dtype, why="no CUDA kernel" if tuned else "kernels = reference")
        self.card = card.ordinal
        self.identity, self.notices = card, notices
        self.staging = Staging()
        self._try_out()

    def describe(self) -> str:
        return str(self.identity)

    def free_memory(self) -> int:
        """Bytes, with those that CuPy's pool holds for reuse."""
        import cupy

        with self.running():
            free, _ = cupy.cuda.runtime.memGetInfo()
            return free + cupy.get_default_memory_pool().free_bytes()

    def zeros(self, count: int, dtype: DTypeLike | None = None) -> Array:
        import cupy

        with self.running():
            return cupy.zeros(count, dtype or self.dtype)

    def upload(self, target: Array, values: Array) -> None:
        if target.size:
            pinned = self.staging.like(target)
            pinned[...] = values
            self.staging.send(target, pinned)

    def feeder(self, feed: Feed) -> Feeder:
        return CudaFeeder(feed, self)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Makes this card the thread's current one."""
        import cupy

        try:
            with cupy.cuda.Device(self.card), np.errstate(all="ignore"):
                yield
        except Exception as error:
            of_cuda = type(error).__name__ in _CUDA_ERRORS
            if isinstance(error, cupy.cuda.memory.OutOfMemoryError) or (
                of_cuda and ("out of memory" in str(error) or "ALLOC_FAILED" in str(error))
            ):
                raise InputError(
                    f"{self.identity} is out of memory ({gist(error)}); lower batch, free the card "
                    "(nvidia-smi shows who uses it), name another in mp_device, or set use_cuda = 0"
                ) from error
            if of_cuda:
                raise WillError(
                    f"{self.identity} failed ({gist(error)}); check it with will --test, "
                    "or set kernels = reference or use_cuda = 0"
                ) from error
            raise

    def _try_out(self) -> None:
        """CuPy loads NVRTC and cuBLAS at their first use: find out now whether they are there."""
        import cupy

        try:
            with self.running():
                square = cupy.zeros((2, 2), self.dtype) + 3
                product = (square @ square).get()
        except InputError:
            raise
        except Exception as error:  # what a missing library raises differs between CuPy's versions
            raise BrokenCudaError(
                f"CuPy cannot compute on {self.identity} ({gist(error.__cause__ or error)}); "
                f"it needs the CUDA toolkit's NVRTC and cuBLAS: {INSTALL}"
            ) from error
        if not (product == 18).all():
            raise BrokenCudaError(f"{self.identity} multiplies wrongly; name another in mp_device")
