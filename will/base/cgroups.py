"""The limits that Linux's control groups put on this process, as containers and Slurm set them.

A limit on any group above the process's own counts too. Versions 1 and 2 may both be mounted.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def cpu_quota(root: Path = Path("/")) -> float:
    """The CPU quota in CPUs, or infinity."""
    least = math.inf
    for group in _groups("cpu", root):
        version_1 = [kernel_text(group / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        words = kernel_text(group / "cpu.max").split() or version_1
        if len(words) == 2 and all(map(str.isdecimal, words)):  # no quota is "max", or -1
            least = min(least, int(words[0]) / int(words[1]))
    return least


def memory_limit(root: Path = Path("/")) -> float:
    """The memory limit in bytes, or infinity."""
    limits = (
        kernel_text(group / name)
        for group in _groups("memory", root)
        for name in ("memory.max", "memory.limit_in_bytes")
    )
    return min((int(limit) for limit in limits if limit.isdecimal()), default=math.inf)


def kernel_text(path: Path) -> str:
    """A file of /proc or /sys. Empty where this system lacks it, or forbids it."""
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""


def _groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of the process's group, and of each one above it that it can see."""
    own: dict[str, PurePosixPath] = {}
    for line in kernel_text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in kernel_text(root / "proc/self/mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        if kind in own and (kind == "cgroup2" or controller in options.split(",")):
            # A container's mount shows only a part of the tree, from its `top` down.
            top, folder = map(_unescaped, mount.split(" ")[3:5])
            inside = own[kind].is_relative_to(top) and ".." not in own[kind].parts
            below = own[kind].relative_to(top) if inside else PurePosixPath()
            yield from (root / folder.lstrip("/") / each for each in (below, *below.parents))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field)
