"""How many threads, and how much memory, this process should use."""

import ctypes
import math
import os
import sys
from typing import NamedTuple

from will.base.cgroups import cpu_quota, memory_limit
from will.base.processor import Cores, allowed_cpus, cores_of


class Threads(NamedTuple):
    number: int
    why: str = ""
    """The reason for that number. Empty if there is simply one thread for each CPU."""


def default_threads(core_sharers: int = 1, quota_sharers: int = 1) -> Threads:
    """The threads to use. The sharers count the processes on these cores and under this quota."""
    cores, setting = cores_of(allowed_cpus()), os.environ.get("OMP_NUM_THREADS", "").strip()
    first = setting.split(",")[0].strip()  # any others are for nested parallel regions
    if asked := int(first) if first.isdecimal() else 0:
        too_many = ", but there are no more CPUs" * (asked > cores.cpus)
        threads = Threads(min(asked, cores.cpus), f"as OMP_NUM_THREADS is {setting}{too_many}")
    else:
        threads = _by_cores(cores, core_sharers)
    if (quota := cpu_quota()) / quota_sharers <= threads.number - 1:
        shared = f" for {quota_sharers} ranks" * (quota_sharers > 1)
        why = f"as the cgroup's CPU quota is {quota:g}{shared}"
        threads = Threads(math.ceil(quota / quota_sharers), why)
    if setting and not asked:
        ignored = f"OMP_NUM_THREADS={setting} is no number of threads, and is ignored"
        return threads._replace(why=f"{threads.why or 'one for each CPU'} ({ignored})")
    return threads


def _by_cores(cores: Cores, sharers: int) -> Threads:
    kind = "performance" if cores.performance < cores.physical else "physical"
    if sharers > 1:
        why = f"as {sharers} ranks share the {kind} cores"
        return Threads(max(1, cores.performance // sharers), why)
    why = f"one for each {kind} core" if cores.performance < cores.cpus else ""
    return Threads(cores.performance, why)


def usable_cores() -> int:
    return default_threads().number


def host_room() -> float:
    """The bytes that this process may still take, within physical memory and any limit."""
    import psutil

    used = psutil.Process().memory_info()
    room = min(psutil.virtual_memory().total, memory_limit()) - used.rss
    if sys.platform != "win32":
        import resource

        in_use = {resource.RLIMIT_AS: used.vms, resource.RLIMIT_DATA: getattr(used, "data", 0)}
        for kind, size in in_use.items():
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                room = min(room, limit - size)
    return max(room, 0)


def return_free_memory() -> None:
    """Asks glibc to release freed memory, which it otherwise keeps between live blocks."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
