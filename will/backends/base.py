"""The plain backend: numpy arrays and each op's own maths. The others add rules to it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from will.base.arrays import Array
from will.base.resources import host_room
from will.data.feed import Feed, Feeder
from will.plan.kernel import Action, Kernel, Rule, Site
from will.plan.reference import ReferenceKernel
from will.plan.update import Update

_CACHE_LINE = 64


class Backend:
    device = "cpu"
    steps_between_looks = 1
    """Steps between two readings of the loss, since each reading makes a GPU wait."""

    def __init__(
        self, dtype: DTypeLike = np.float32, threads: int = 1, why: str = "kernels = reference"
    ) -> None:
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self.threads = self.blas_threads = threads
        self.rules: list[Rule] = []
        self._why_reference = why

    def describe(self) -> str:
        return f"the CPU, {self.threads} thread{'s' * (self.threads > 1)}"

    def free_memory(self) -> float:
        """Bytes that may still be allocated."""
        return host_room()

    def choose(self, site: Site) -> Kernel:
        """The first kernel that a rule offers, else the reference, with the reason."""
        why = self._why_reference
        for rule in self.rules:
            offer = rule(site)
            if isinstance(offer, Kernel):
                return offer
            why = offer or why
        return ReferenceKernel(site, why)

    def zeros(self, count: int, dtype: DTypeLike | None = None) -> Array:
        """A flat array that starts on a cache line."""
        dtype = np.dtype(dtype or self.dtype)
        raw = np.zeros(count * dtype.itemsize + _CACHE_LINE, np.uint8)
        start = -raw.ctypes.data % _CACHE_LINE
        return raw[start : start + count * dtype.itemsize].view(dtype)

    def upload(self, target: Array, values: Array) -> None:
        """Copy a small host array into one of this backend's, without waiting for the device."""
        target[...] = values

    def feeder(self, feed: Feed) -> Feeder:
        return feed

    def update(self, updates: Sequence[Update]) -> list[Action]:
        return list(updates)

    def link(self, actions: Sequence[Action]) -> Action:
        def run() -> None:
            for action in actions:
                action()

        return run

    @contextmanager
    def running(self) -> Iterator[None]:
        """The context in which programs run. Overflow is silent: training watches for NaN."""
        before = []
        try:
            for library in self._blas:
                if (threads := library.get_num_threads()) != self.blas_threads:
                    before.append((library, threads))
                    library.set_num_threads(self.blas_threads)
            with np.errstate(all="ignore"):
                yield
        finally:
            for library, threads in before:
                library.set_num_threads(threads)

    @cached_property
    def _blas(self) -> list[Any]:
        """The BLAS libraries. threadpoolctl's own `limit` costs as much as a small prediction."""
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas").lib_controllers
