"""Finds this machine's GPUs and ranks them. It opens no CUDA context on any of them."""

import ctypes
import importlib.util
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_HALF_WIDTH = {(6, 0), (7, 0), (7, 2), (7, 5), (8, 0)}  # 64 cores to a multiprocessor, not 128
INSTALL = "install will with its cuda12 or cuda13 extra, to match the CUDA version in nvidia-smi"


class NoGpuError(Exception):
    """Why no GPU can be used, and what to do about it."""


class BrokenCudaError(NoGpuError):
    """There is CuPy and a driver, so the user expects a GPU even without asking for one."""


@dataclass(frozen=True)
class Gpu:
    ordinal: int
    """CUDA's number for it, in this process."""
    number: int
    """nvidia-smi's number for it."""
    address: str
    """The PCI address, as domain:bus:device.function. It is the same in every process."""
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


def find_gpus() -> list[Gpu]:
    """The GPUs that CUDA shows to this process, by number. Raises NoGpuError if none."""
    # Importing CuPy takes about half a second, and these two questions take none.
    if sys.modules.get("cupy") is None:
        if importlib.util.find_spec("cupy") is None:
            raise NoGpuError(f"CuPy is not installed; {INSTALL}")
        _require_driver()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None and visible.strip() in ("", "-1"):
        raise NoGpuError("CUDA_VISIBLE_DEVICES hides every GPU; unset it")
    # So that the numbers in CUDA_VISIBLE_DEVICES are nvidia-smi's too.
    order = os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    try:
        import cupy

        gpus = [_describe(ordinal) for ordinal in range(cupy.cuda.runtime.getDeviceCount())]
    except (ImportError, OSError) as error:
        raise BrokenCudaError(f"CuPy does not load ({gist(error)}); {INSTALL}") from error
    except RuntimeError as error:
        if "NoDevice" not in str(error):
            _require_driver()
            raise BrokenCudaError(
                f"CUDA does not start ({gist(error)}); update the NVIDIA driver, or {INSTALL}"
            ) from error
        gpus = []
    if not gpus:
        raise NoGpuError("CUDA finds no GPU; see that nvidia-smi lists one" + visibility())
    gpus.sort(key=lambda gpu: gpu.address)
    numbers = list(range(len(gpus)))
    listed = [word.strip() for word in (visible or "").split(",")][: len(gpus)]
    if order == "PCI_BUS_ID" and len(listed) == len(gpus) and all(map(str.isdecimal, listed)):
        numbers = sorted(map(int, listed))
    return _with_nvml([replace(gpu, number=n) for gpu, n in zip(gpus, numbers, strict=True)])


def ranked(gpus: Sequence[Gpu], by_load: bool = True) -> list[Gpu]:
    """The GPUs, best first: TFLOPS + free GB - degrees / 5 - buses from the best / 50.

    Without `by_load` only lasting facts count, so that every process finds the same order.
    """

    def score(gpu: Gpu) -> float:
        if by_load and gpu.free_bytes is not None:
            return gpu.teraflops + gpu.free_bytes / 1e9 - gpu.temperature / 5
        return gpu.teraflops + gpu.total_bytes / 1e9

    best = max(gpus, key=score)
    return sorted(gpus, key=lambda gpu: abs(gpu.bus - best.bus) / 50 - score(gpu))


def mixed_versions() -> str:
    """What to do if CuPy has loaded the libraries of another CUDA than its own; else empty.

    It takes the newest among the installed packages, and PyTorch brings those of CUDA 13.
    """
    import cupy

    try:
        loaded, _ = cupy.cuda.nvrtc.getVersion()
    except Exception:  # what a missing library raises differs between CuPy's versions
        return ""
    own = cupy.cuda.runtime.runtimeGetVersion() // 1000
    if loaded == own:
        return ""
    fault = f"CuPy is built for CUDA {own}, but loads the libraries of CUDA {loaded}"
    if loaded < own:
        return f"{fault}; install will with its cuda{own} extra, which brings the right ones"
    remedy = f"install will with its cuda{own} extra in a virtual environment of its own"
    if cupy.cuda.runtime.driverGetVersion() // 1000 >= loaded:
        switch = f"pip uninstall cupy-cuda{own}x, then install will with its cuda{loaded} extra"
        remedy = f"{switch}; or {remedy}"
    return f"{fault}, which another package, such as PyTorch, has installed; {remedy}"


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
        raise NoGpuError(
            f"there is no NVIDIA driver ({_DRIVER} does not load); install one, "
            "or start the container with its GPUs"
        ) from error


def _describe(ordinal: int) -> Gpu:
    import cupy

    facts = cupy.cuda.runtime.getDeviceProperties(ordinal)
    kilohertz = cupy.cuda.runtime.deviceGetAttribute(
        cupy.cuda.runtime.cudaDevAttrClockRate, ordinal
    )
    width = 64 if (facts["major"], facts["minor"]) in _HALF_WIDTH else 128
    return Gpu(
        ordinal,
        ordinal,
        cupy.cuda.runtime.deviceGetPCIBusId(ordinal).lower(),
        facts["name"].decode(errors="replace"),
        2 * width * facts["multiProcessorCount"] * kilohertz / 1e9,
        facts["totalGlobalMem"],
    )


def _with_nvml(gpus: list[Gpu]) -> list[Gpu]:
    """Adds what only NVML knows. Without it, or where it will not tell, nothing changes."""
    try:
        import pynvml
    except ImportError:
        return gpus
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        try:
            handles = [pynvml.nvmlDeviceGetHandleByPciBusId(gpu.address) for gpu in gpus]
            gpus = [
                replace(gpu, number=pynvml.nvmlDeviceGetIndex(handle))
                for gpu, handle in zip(gpus, handles, strict=True)
            ]
            gpus = [
                replace(
                    gpu,
                    free_bytes=pynvml.nvmlDeviceGetMemoryInfo(handle).free,
                    temperature=_temperature(handle),
                )
                for gpu, handle in zip(gpus, handles, strict=True)
            ]
        finally:
            pynvml.nvmlShutdown()
    return gpus


def _temperature(handle: Any) -> float:
    """Degrees, or 0 if unknown. Old drivers lack the first call, and CUDA 14 the second."""
    import pynvml

    for name in ("nvmlDeviceGetTemperatureV", "nvmlDeviceGetTemperature"):
        with suppress(AttributeError, pynvml.NVMLError):
            return getattr(pynvml, name)(handle, pynvml.NVML_TEMPERATURE_GPU)
    return 0
