"""How many cores, and how much memory, this process may really use."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, math.ceil(min(cores, _container_quota())))


def _container_quota() -> float:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            text = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names)
            quota, period = map(int, text.split())
        except (OSError, ValueError):  # no such cgroup, or "max"
            continue
        if quota > 0:
            return quota / period
    return math.inf


def host_room() -> float:
    """What this process may still take: physical memory, or less where a limit is set."""
    import psutil

    used = psutil.Process().memory_info()
    room = min([psutil.virtual_memory().total, *cgroup_limits()]) - used.rss
    if sys.platform != "win32":
        import resource

        in_use = {resource.RLIMIT_AS: used.vms, resource.RLIMIT_DATA: getattr(used, "data", 0)}
        for kind, size in in_use.items():
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                room = min(room, limit - size)
    return max(room, 0)


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """Of this process's control groups and those above them, as containers and Slurm set."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            limit = _text(root / "sys/fs/cgroup" / controllers / folder / name).strip()
            if limit.isdecimal():
                yield int(limit)


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
