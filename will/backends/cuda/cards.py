"""Finds this machine's cards and ranks them. It opens no CUDA context on any of them."""

import ctypes
import importlib.util
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_HALF_WIDTH = {(6, 0), (7, 0), (7, 2), (7, 5), (8, 0)}  # 64 cores to a multiprocessor, not 128
INSTALL = "install will with its cuda12 or cuda13 extra, to match the CUDA version in nvidia-smi"


class NoCardError(Exception):
    """Why no card can be used, and what to do about it."""


class BrokenCudaError(NoCardError):
    """There is CuPy and a driver, so the user expects a card even without asking for one."""


@dataclass(frozen=True)
class Card:
    ordinal: int
    """CUDA's number for it, in this process."""
    number: int
    """nvidia-smi's."""
    address: str
    """On the PCI bus, as domain:bus:device.function. It is the same in every process."""
    name: str
    teraflops: float
    total_bytes: int
    free_bytes: int | None = None
    temperature: float = 0

    @property
    def bus(self) -> int:
        return int(self.address.split(":")[-2], 16)

    def __str__(self) -> str:
        return f"GPU {self.number} ({self.name})"


def find_cards() -> list[Card]:
    """The cards that CUDA shows to this process, by number. Raises NoCardError if none."""
    # Importing CuPy takes about half a second, and these two questions take none.
    if sys.modules.get("cupy") is None:
        if importlib.util.find_spec("cupy") is None:
            raise NoCardError(f"CuPy is not installed; {INSTALL}")
        _require_driver()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.strip() in ("", "-1"):
        raise NoCardError("CUDA_VISIBLE_DEVICES hides every GPU; unset it")
    # So that the numbers in CUDA_VISIBLE_DEVICES are nvidia-smi's too.
    order = os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    try:
        import cupy

        cards = [_describe(ordinal) for ordinal in range(cupy.cuda.runtime.getDeviceCount())]
    except (ImportError, OSError) as error:
        raise BrokenCudaError(f"CuPy does not load ({gist(error)}); {INSTALL}") from error
    except RuntimeError as error:
        if "NoDevice" not in str(error):
            _require_driver()
            raise BrokenCudaError(
                f"CUDA does not start ({gist(error)}); update the NVIDIA driver, or {INSTALL}"
            ) from error
        cards = []
    if not cards:
        raise NoCardError("CUDA finds no GPU; see that nvidia-smi lists one" + visibility())
    cards.sort(key=lambda card: card.address)
    numbers = list(range(len(cards)))
    listed = [word.strip() for word in (visible or "").split(",")][: len(cards)]
    if order == "PCI_BUS_ID" and len(listed) == len(cards) and all(map(str.isdecimal, listed)):
        numbers = sorted(map(int, listed))
    return _with_nvml([replace(card, number=n) for card, n in zip(cards, numbers, strict=True)])


def ranked(cards: Sequence[Card], by_load: bool = True) -> list[Card]:
    """Best first: TFLOPS + free GB - degrees / 5, less a fiftieth for each bus from the best.

    Without `by_load` only lasting facts count, so that every process finds the same order.
    """

    def score(card: Card) -> float:
        if by_load and card.free_bytes is not None:
            return card.teraflops + card.free_bytes / 1e9 - card.temperature / 5
        return card.teraflops + card.total_bytes / 1e9

    best = max(cards, key=score)
    return sorted(cards, key=lambda card: abs(card.bus - best.bus) / 50 - score(card))


def visibility() -> str:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return "" if visible is None else f" (CUDA_VISIBLE_DEVICES is {visible})"


def gist(error: BaseException) -> str:
    """The first line that says something: CuPy frames its messages in rules."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip(" =-")]
    return lines[0][:300] if lines else type(error).__name__


def _require_driver() -> None:
    try:
        ctypes.CDLL(_DRIVER)
    except OSError as error:
        raise NoCardError(
            f"there is no NVIDIA driver ({_DRIVER} does not load); install one, "
            "or start the container with its GPUs"
        ) from error


def _describe(ordinal: int) -> Card:
    import cupy

    facts = cupy.cuda.runtime.getDeviceProperties(ordinal)
    kilohertz = cupy.cuda.runtime.deviceGetAttribute(
        cupy.cuda.runtime.cudaDevAttrClockRate, ordinal
    )
    width = 64 if (facts["major"], facts["minor"]) in _HALF_WIDTH else 128
    return Card(
        ordinal,
        ordinal,
        cupy.cuda.runtime.deviceGetPCIBusId(ordinal).lower(),
        facts["name"].decode(errors="replace"),
        2 * width * facts["multiProcessorCount"] * kilohertz / 1e9,
        facts["totalGlobalMem"],
    )


def _with_nvml(cards: list[Card]) -> list[Card]:
    """Adds what only NVML knows. Without it, or where it will not tell, nothing changes."""
    try:
        import pynvml
    except ImportError:
        return cards
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        try:
            handles = [pynvml.nvmlDeviceGetHandleByPciBusId(card.address) for card in cards]
            cards = [
                replace(card, number=pynvml.nvmlDeviceGetIndex(handle))
                for card, handle in zip(cards, handles, strict=True)
            ]
            cards = [
                replace(
                    card,
                    free_bytes=pynvml.nvmlDeviceGetMemoryInfo(handle).free,
                    temperature=pynvml.nvmlDeviceGetTemperature(
                        handle, pynvml.NVML_TEMPERATURE_GPU
                    ),
                )
                for card, handle in zip(cards, handles, strict=True)
            ]
        finally:
            pynvml.nvmlShutdown()
    return cards
