"""The processor's cores, as each operating system describes them.

A CPU is what the system schedules on. With hyper-threading, a core has two.
"""

import ctypes
import functools
import os
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from will.base.cgroups import kernel_text

_LEAST_CAPACITY = 0.75
"""The least capacity of a performance core, as a share of the best core's.

Arm's middle cores have about 0.85, and its little ones 0.3 to 0.5.
"""


class Cores(NamedTuple):
    """The cores that this process may run on."""

    cpus: int
    physical: int
    performance: int
    """The physical cores of the fastest kind among them."""


def allowed_cpus() -> frozenset[int]:
    if affinity := getattr(os, "sched_getaffinity", None):
        return frozenset(affinity(0))
    if sys.platform == "win32":
        import psutil

        with suppress(psutil.Error, OSError):
            if cpus := psutil.Process().cpu_affinity():
                return frozenset(cpus)
    return frozenset(range(os.cpu_count() or 1))


@functools.cache
def cores_of(cpus: frozenset[int]) -> Cores:
    """Counts these CPUs' cores. If the system does not tell, each is a performance core."""
    found = None
    with suppress(OSError, ValueError, struct.error):
        if sys.platform == "darwin":
            found = _macos_cores()
        elif sys.platform == "win32":
            found = _windows_cores(cpus)
        else:
            found = _linux_cores(cpus)
    return found if found and found.performance else Cores(len(cpus), len(cpus), len(cpus))


def _linux_cores(cpus: frozenset[int], root: Path = Path("/")) -> Cores:
    folders = {cpu: root / f"sys/devices/system/cpu/cpu{cpu}" for cpu in cpus}
    core_of = {
        cpu: _cpu_list(folder / "topology/thread_siblings_list") or frozenset([cpu])
        for cpu, folder in folders.items()
    }
    fast = cpus & _cpu_list(root / "sys/devices/cpu_core/cpus")  # only hybrid Intel has it
    if not fast:
        capacity = {cpu: int(kernel_text(at / "cpu_capacity") or 0) for cpu, at in folders.items()}
        least = _LEAST_CAPACITY * max(capacity.values())
        fast = frozenset(cpu for cpu in cpus if capacity[cpu] >= least)
    return Cores(len(cpus), len(set(core_of.values())), len({core_of[cpu] for cpu in fast}))


def _cpu_list(path: Path) -> frozenset[int]:
    """The CPUs in a file that holds, say, `0-3,8`."""
    ranges = [part.split("-") for part in kernel_text(path).split(",") if part]
    return frozenset(cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1))


def _macos_cores() -> Cores:
    def number(name: str) -> int:
        return int.from_bytes(_sysctl(f"hw.{name}"), sys.byteorder)

    # Level 0 is the fastest. Where that holds Super cores, the next holds Performance ones.
    fast = sum(
        number(f"perflevel{level}.physicalcpu")
        for level in range(number("nperflevels"))
        if not level or _sysctl(f"hw.perflevel{level}.name").startswith(b"Performance")
    )
    return Cores(number("logicalcpu"), number("physicalcpu"), fast or number("physicalcpu"))


def _sysctl(name: str) -> bytes:
    """A macOS system value, or empty if the name is unknown, as levels are before macOS 12."""
    value, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
    failed = ctypes.CDLL(None).sysctlbyname(
        name.encode(), value, ctypes.byref(size), None, ctypes.c_size_t(0)
    )
    return b"" if failed else value.raw[: size.value]


def _windows_cores(cpus: frozenset[int]) -> Cores:
    """Parses SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX records. A higher class is faster."""
    records, cores = _windows_core_records(), []
    while records:
        size, efficiency_class, mask, group = struct.unpack_from("<4xIxB22xQH", records)
        cores.append((efficiency_class, mask, group))
        records = records[size:]
    # Beyond 64 CPUs there are several groups, and an affinity mask describes only one of them.
    allowed = -1 if any(group for *_, group in cores) else sum(1 << cpu for cpu in cpus)
    classes = [efficiency_class for efficiency_class, mask, _ in cores if mask & allowed]
    count = sum((mask & allowed).bit_count() for _, mask, _ in cores)
    return Cores(count, len(classes), classes.count(max(classes)))


def _windows_core_records() -> bytes:
    ask = ctypes.windll.kernel32.GetLogicalProcessorInformationEx  # type: ignore[attr-defined]
    relation_processor_core, size = 0, ctypes.c_uint32(0)
    ask(relation_processor_core, None, ctypes.byref(size))
    records = ctypes.create_string_buffer(size.value)
    return records.raw if ask(relation_processor_core, records, ctypes.byref(size)) else b""
