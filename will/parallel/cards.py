"""Exchanges between GPUs. Their work is queued on the cards, and the host does not wait for it."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from will.devices import Array
from will.errors import InputError, WillError
from will.notices import Notices
from will.parallel.exchange import Exchange

_TRIAL_SIZE = 4099


class _Cards(Exchange):
    name: str

    def __init__(self, cards: Sequence[int]) -> None:
        import cupy

        self._cupy, self._cards = cupy, cards

    def is_right(self) -> bool:
        """On some boards, copies between cards deliver zeros or stale values without an error."""
        for dtype in (np.float32, np.float64):
            parts = np.random.default_rng(0).integers(1, 1000, (len(self._cards), _TRIAL_SIZE))
            arrays = []
            for card, part in zip(self._cards, parts, strict=True):
                with self._cupy.cuda.Device(card):
                    arrays.append(self._cupy.asarray(part.astype(dtype)))
            self.collect(arrays)
            self.spread(arrays)
            if not all(np.array_equal(array.get(), parts.sum(axis=0)) for array in arrays):
                return False
        return True


class Nccl(_Cards):
    """One thread queues every card's part, so a replica that fails leaves no sum half begun."""

    name = "NCCL"

    def __init__(self, cards: Sequence[int]) -> None:
        super().__init__(cards)
        with warnings.catch_warnings(action="ignore"):  # a missing library gets will's notice
            from cupy.cuda import nccl
        if not nccl.available:
            raise ImportError("its library is not installed (nvidia-nccl-cu12 or -cu13 brings it)")
        self._nccl = nccl
        self._types = {"float32": nccl.NCCL_FLOAT32, "float64": nccl.NCCL_FLOAT64}
        self._members = nccl.NcclCommunicator.initAll(list(cards))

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
        """In place, with the first card as the root."""
        cuda, kind = self._cupy.cuda, self._types[arrays[0].dtype.name]
        self._nccl.groupStart()
        try:
            for card, call, array in zip(self._cards, calls, arrays, strict=True):
                with cuda.Device(card):
                    address, stream = array.data.ptr, cuda.get_current_stream().ptr
                    call(address, address, array.size, kind, *operation, 0, stream)
        finally:
            self._nccl.groupEnd()


class PeerCopies(_Cards):
    name = "peer copies"

    def collect(self, arrays: Sequence[Array]) -> None:
        total, *others = arrays
        with self._cupy.cuda.Device(self._cards[0]):
            arrived = self._cupy.empty_like(total)
            for other in others:
                self._copy(other, arrived)
                total += arrived

    def spread(self, arrays: Sequence[Array]) -> None:
        for other in arrays[1:]:
            self._copy(arrays[0], other)

    def _copy(self, source: Array, target: Array) -> None:
        """CUDA orders this copy after all work queued on either card, and before all later work."""
        self._cupy.cuda.runtime.memcpyPeer(
            target.data.ptr, target.device.id, source.data.ptr, source.device.id, source.nbytes
        )


class HostCopies(PeerCopies):
    """The last resort, and the only exchange that waits."""

    name = "copies through the host"

    def _copy(self, source: Array, target: Array) -> None:
        target.set(source.get())


def card_exchange(cards: Sequence[int], notices: Notices) -> Exchange:
    """The fastest exchange that gives the right sums on these cards."""
    _require_default_streams(cards)
    kinds = [Nccl] * (len(set(cards)) == len(cards)) + [PeerCopies, HostCopies]
    for kind, fallback in zip(kinds, [*kinds[1:], None], strict=True):
        instead = f"; using {fallback.name}" if fallback else ""
        try:
            exchange = kind(cards)
            if exchange.is_right():
                return exchange
            exchange.close()
            notices.warn(f"{kind.name} gave wrong sums between the GPUs{instead}")
        except (ImportError, RuntimeError) as error:  # CUDA's and NCCL's errors are the second
            notices.notice(f"the GPUs cannot use {kind.name}: {error}{instead}")
    raise WillError("no way of adding gradients between the GPUs works; set mp = 1")


def _require_default_streams(cards: Sequence[int]) -> None:
    """Only the stream that all threads share orders an exchange behind each replica's work."""
    import cupy

    for card in cards:
        with cupy.cuda.Device(card):
            if cupy.cuda.get_current_stream().ptr:
                raise InputError(
                    "replicas on GPUs need CUDA's default stream; unset "
                    "CUPY_CUDA_PER_THREAD_DEFAULT_STREAM and train outside any cupy.cuda.Stream, "
                    "or set mp = 1"
                )
