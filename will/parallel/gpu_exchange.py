"""Exchanges between GPUs. Their work is queued on the GPUs, and the host does not wait for it."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.base.log import Notices
from will.errors import InputError, WillError
from will.parallel.exchange import Exchange

_TRIAL_SIZE = 4099


class _Gpus(Exchange):
    name: str

    def __init__(self, gpus: Sequence[int]) -> None:
        import cupy

        self._cupy, self._gpus = cupy, gpus

    def is_right(self) -> bool:
        """On some motherboards, copies between GPUs silently deliver zeros or stale values."""
        for dtype in (np.float32, np.float64):
            parts = np.random.default_rng(0).integers(1, 1000, (len(self._gpus), _TRIAL_SIZE))
            arrays = []
            for gpu, part in zip(self._gpus, parts, strict=True):
                with self._cupy.cuda.Device(gpu):
                    arrays.append(self._cupy.asarray(part.astype(dtype)))
            self.collect(arrays)
            self.spread(arrays)
            if not all(np.array_equal(array.get(), parts.sum(axis=0)) for array in arrays):
                return False
        return True


class Nccl(_Gpus):
    """One thread queues every GPU's part, so a replica that fails leaves no sum half begun."""

    name = "NCCL"

    def __init__(self, gpus: Sequence[int]) -> None:
        super().__init__(gpus)
        with warnings.catch_warnings(action="ignore"):  # a missing library gets will's notice
            from cupy.cuda import nccl
        if not nccl.available:
            raise ImportError(
                "its library is not installed (on Linux, will's CUDA extras bring it)"
            )
        self._nccl = nccl
        self._types = {"float32": nccl.NCCL_FLOAT32, "float64": nccl.NCCL_FLOAT64}
        self._members = nccl.NcclCommunicator.initAll(list(gpus))

    def collect(self, arrays: Sequence[Array]) -> None:
        self._together([member.reduce for member in self._members], arrays, self._nccl.NCCL_SUM)

    def spread(self, arrays: Sequence[Array]) -> None:
        self._together([member.broadcast for member in self._members], arrays)

    def close(self) -> None:
        while self._members:
            self._members.pop().destroy()

    def _together(
        self, calls: Sequence[Callable[..., Any]], arrays: Sequence[Array], *operation: int
    ) -> None:
        """Runs one collective in place on all GPUs, with the first as the root."""
        cuda, kind = self._cupy.cuda, self._types[arrays[0].dtype.name]
        self._nccl.groupStart()
        try:
            for gpu, call, array in zip(self._gpus, calls, arrays, strict=True):
                with cuda.Device(gpu):
                    address, stream = array.data.ptr, cuda.get_current_stream().ptr
                    call(address, address, array.size, kind, *operation, 0, stream)
        finally:
            self._nccl.groupEnd()


class PeerCopies(_Gpus):
    name = "peer copies"

    def enable_access(self) -> bool:
        """Whether each GPU now reaches the first directly. If not, CUDA copies through the host."""
        first, *others = self._gpus
        pairs = [pair for other in others for pair in ((first, other), (other, first))]
        enabled = [self._enable(gpu, peer) for gpu, peer in pairs if gpu != peer]
        return all(enabled)

    def _enable(self, gpu: int, peer: int) -> bool:
        runtime = self._cupy.cuda.runtime
        if not runtime.deviceCanAccessPeer(gpu, peer):
            return False
        try:
            with self._cupy.cuda.Device(gpu):
                runtime.deviceEnablePeerAccess(peer)
        except runtime.CUDARuntimeError as error:  # or TooManyPeers, beyond eight
            return "PeerAccessAlreadyEnabled" in str(error)
        return True

    def collect(self, arrays: Sequence[Array]) -> None:
        total, *others = arrays
        with self._cupy.cuda.Device(self._gpus[0]):
            arrived = self._cupy.empty_like(total)
            for other in others:
                self._copy(other, arrived)
                total += arrived

    def spread(self, arrays: Sequence[Array]) -> None:
        for other in arrays[1:]:
            self._copy(arrays[0], other)

    def _copy(self, source: Array, target: Array) -> None:
        """CUDA orders this copy after all work queued on either GPU, and before all later work."""
        self._cupy.cuda.runtime.memcpyPeer(
            target.data.ptr, target.device.id, source.data.ptr, source.device.id, source.nbytes
        )


class HostCopies(PeerCopies):
    """The last resort, and the only exchange that waits."""

    name = "copies through the host"

    def _copy(self, source: Array, target: Array) -> None:
        target.set(source.get())


def gpu_exchange(gpus: Sequence[int], notices: Notices) -> Exchange:
    """The fastest exchange that gives the right sums on these GPUs."""
    _require_default_streams(gpus)
    kinds = [Nccl] * (len(set(gpus)) == len(gpus)) + [PeerCopies, HostCopies]
    for kind, fallback in zip(kinds, [*kinds[1:], None], strict=True):
        instead = f"; using {fallback.name}" if fallback else ""
        try:
            exchange = kind(gpus)
            if type(exchange) is PeerCopies and not exchange.enable_access():
                notices.notice("the GPUs lack peer access, so their copies pass through the host")
            if exchange.is_right():
                return exchange
            exchange.close()
            notices.warn(f"{kind.name} gave wrong sums between the GPUs{instead}")
        except (ImportError, RuntimeError) as error:  # CUDA and NCCL raise RuntimeError
            notices.notice(f"the GPUs cannot use {kind.name}: {error}{instead}")
    raise WillError("no way of adding gradients between the GPUs works; set mp = 1")


def _require_default_streams(gpus: Sequence[int]) -> None:
    """Only the stream that all threads share orders an exchange behind each replica's work."""
    import cupy

    for gpu in gpus:
        with cupy.cuda.Device(gpu):
            if cupy.cuda.get_current_stream().ptr:
                raise InputError(
                    "replicas on GPUs need CUDA's default stream; unset "
                    "CUPY_CUDA_PER_THREAD_DEFAULT_STREAM and train outside any cupy.cuda.Stream, "
                    "or set mp = 1"
                )
