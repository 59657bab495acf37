"""One GPU: its arrays, its rules, and plain words for what can go wrong on it."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import DTypeLike

from will.backends.base import Backend
from will.backends.cuda.feeder import CudaFeeder
from will.backends.cuda.gpus import INSTALL, BrokenCudaError, Gpu, gist, mixed_versions
from will.backends.cuda.staging import Staging
from will.backends.cuda.toolbox import Toolbox
from will.backends.cuda.update import MOST_UPDATES, fused_update
from will.backends.rules import BackendRule, rules_in
from will.backends.verification import Errors, mismatch, tolerance, verify_kernel, verify_updates
from will.base.arrays import Array
from will.base.log import Notices
from will.data.feed import Feed, Feeder
from will.errors import InputError, OutOfMemory, WillError
from will.plan.kernel import Action, Kernel, Rule, Site
from will.plan.update import Update

_CUDA_ERRORS = {
    *("CUDARuntimeError", "CUDADriverError", "CUBLASError", "NcclError"),
    *("NVRTCError", "CompileException"),
}
"""CUDA's exceptions by name, since importing cuBLAS's loads a library that may be absent."""


class CudaBackend(Backend):
    """A GPU. All work is queued on its current stream, in order."""

    device = "cuda"
    steps_between_looks = 50

    def __init__(
        self,
        gpu: Gpu,
        dtype: DTypeLike,
        notices: Notices,
        tuned: bool = True,
        tf32: bool = False,
        checks: bool = True,
    ) -> None:
        super().__init__(dtype, why="no CUDA kernel" if tuned else "kernels = reference")
        self.gpu = gpu.ordinal
        self.identity, self.notices = gpu, notices
        self.staging = Staging()
        self.tools = Toolbox(self.dtype, tf32)
        self._tolerance = tolerance(self.tools.tf32)
        self._tuned, self._checks = tuned, checks
        self._checked: set[Hashable] = set()
        self._failed: set[str] = set()
        self.rules = [self._verified(rule) for rule in rules_in("will.backends.cuda") if tuned]
        self._try_out()

    def describe(self) -> str:
        return str(self.identity)

    def free_memory(self) -> int:
        """The free bytes, counting those that CuPy's pool holds for reuse."""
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
        return CudaFeeder(feed, self, self.tools, self.staging, self.notices, self._why_not_augment)

    def update(self, updates: Sequence[Update]) -> list[Action]:
        traced = [each for each in updates if each.trace and self._tuned]
        actions: list[Action] = [each for each in updates if not (each.trace and self._tuned)]
        with self.running():
            for start in range(0, len(traced), MOST_UPDATES):
                some = traced[start : start + MOST_UPDATES]
                key = tuple(each.trace for each in some)
                verify = functools.partial(verify_updates, self, some, self._fused_update)
                passes = self._passes("update", "the solver", key, verify)
                actions += self._fused_update(some) if passes else some
        return actions

    @contextmanager
    def running(self) -> Iterator[None]:
        """Makes this GPU the thread's current one."""
        import cupy

        try:
            # A new thread counts as being on GPU 0. Going back there would open a context on it,
            # which takes its memory, and fails if it is full or another job's alone.
            if not cupy.cuda.driver.ctxGetCurrent():
                cupy.cuda.Device(self.gpu).use()
            with cupy.cuda.Device(self.gpu), np.errstate(all="ignore"):
                yield
        except Exception as error:
            of_cuda = type(error).__name__ in _CUDA_ERRORS
            if isinstance(error, cupy.cuda.memory.OutOfMemoryError) or (
                of_cuda and ("out of memory" in str(error) or "ALLOC_FAILED" in str(error))
            ):
                raise OutOfMemory(
                    f"{self.identity} is out of memory ({gist(error)}); lower batch, free the GPU "
                    "(nvidia-smi shows who uses it), name another in mp_device, or set use_cuda = 0"
                ) from error
            if of_cuda:
                raise WillError(
                    f"{self.identity} failed ({gist(error)}); check it with will --test, "
                    "or set kernels = reference or use_cuda = 0"
                ) from error
            raise

    def _why_not_augment(self, key: Hashable, verify: Callable[[], Errors]) -> str:
        if not self._tuned:
            return "kernels = reference"
        passes = self._passes("augmentation", "[data_preparer]", key, verify)
        return "" if passes else "its CUDA kernels failed verification"

    def _fused_update(self, updates: Sequence[Update]) -> list[Action]:
        return [fused_update(self.tools, updates)]

    def _verified(self, rule: BackendRule) -> Rule:
        """The rule, offering only kernels that have matched the reference on this GPU."""

        @functools.wraps(rule)
        def offer(site: Site) -> Kernel | str | None:
            kernel = rule(self.tools, site)
            if not isinstance(kernel, Kernel):
                return kernel
            first = kernel.nodes[0]
            least = first.shape.size + sum(each.size for each in first.parameters.values())
            if least * self.dtype.itemsize > self.identity.total_bytes:
                return kernel  # it can never run here; the plan is made only to be refused
            key = (
                *((node.op.identity(), node.op.inputs) for node in kernel.nodes),
                *(node in site.with_gradient for node in (first, *site.sources(first))),
                site.trains(first),
                first.learns,
                first.quantised,
            )
            verify = functools.partial(verify_kernel, self, site, kernel, limit=self._tolerance)
            if self._passes(rule.__name__, f"[{first.layer}]", key, verify):
                return kernel
            return f"the CUDA {rule.__name__} kernel failed verification on this GPU"

        return offer

    def _passes(self, rule: str, where: str, key: Hashable, verify: Callable[[], Errors]) -> bool:
        """Whether a rule may be used. Each kernel is verified once; one failure bans the rule."""
        if self._checks and key not in self._checked and rule not in self._failed:
            try:
                with self.running(), self.tools.small_scratch():
                    fault = mismatch(verify(), self._tolerance)
            except InputError:
                raise
            except WillError as error:
                fault = gist(error.__cause__ or error)
            if fault:
                self._failed.add(rule)
                self.notices.warn(
                    f"THE CUDA {rule.upper()} KERNEL IS WRONG on {self.identity}: for {where}, "
                    f"{fault}. The slower reference runs in its place. Please report "
                    "this, with the output of will --test"
                )
            self._checked.add(key)
        return rule not in self._failed

    def _try_out(self) -> None:
        """Runs a tiny product, to find out now whether NVRTC and cuBLAS load."""
        import cupy

        mixture = mixed_versions()
        try:
            with self.running():
                square = cupy.zeros((2, 2), self.dtype) + 3
                product = (square @ square).get()
        except InputError:
            raise
        except Exception as error:  # what a missing library raises differs between CuPy's versions
            reason = gist(error.__cause__ or error)
            remedy = (
                "another job holds it; name another in mp_device"
                if "DevicesUnavailable" in reason
                else mixture or f"it needs CUDA's NVRTC, cuBLAS and headers: {INSTALL}"
            )
            raise BrokenCudaError(
                f"CuPy cannot compute on {self.identity} ({reason}); {remedy}"
            ) from error
        if not (product == 18).all():
            raise BrokenCudaError(f"{self.identity} multiplies wrongly; name another in mp_device")
        if mixture:
            self.notices.warn(f"the GPU may fail later: {mixture}")
