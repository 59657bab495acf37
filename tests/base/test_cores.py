"""The default number of threads, on made-up machines."""

import ctypes
import math
import os
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from support import will
from support.parallel import training, write_job

from will.base import cgroups, processor, resources
from will.base.processor import Cores


def tree(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    return Path.cwd()


def per_cpu(name, values):
    return {f"sys/devices/system/cpu/cpu{cpu}/{name}": each for cpu, each in enumerate(values)}


def siblings(*lists):
    return per_cpu("topology/thread_siblings_list", lists)


HYBRID = siblings("0-1", "0-1", "2-3", "2-3", *range(4, 12)) | {"sys/devices/cpu_core/cpus": "0-3"}
HYPER_THREADED = siblings(*["0,4", "1,5", "2,6", "3,7"] * 2)


@pytest.mark.parametrize(
    ("files", "cpus", "expected"),
    [
        ({}, range(6), (6, 6, 6)),
        (HYPER_THREADED, range(8), (8, 4, 4)),
        (HYPER_THREADED, [0, 4], (2, 1, 1)),
        (HYPER_THREADED, [1, 6, 7], (3, 3, 3)),
        (HYBRID, range(12), (12, 10, 2)),
        (HYBRID, range(2, 8), (6, 5, 1)),
        (HYBRID, range(4, 12), (8, 8, 8)),
        (per_cpu("cpu_capacity", [462] * 4 + [1024] * 4), range(8), (8, 8, 4)),
        (per_cpu("cpu_capacity", [462] * 4 + [1024] * 4), range(3), (3, 3, 3)),
        (per_cpu("cpu_capacity", [325] * 4 + [870] * 3 + [1024]), range(8), (8, 8, 4)),
        (per_cpu("cpu_capacity", [1024, 1009, 980, 1024]), range(4), (4, 4, 4)),
    ],
)
def test_linux(files, cpus, expected):
    assert processor._linux_cores(frozenset(cpus), tree(files)) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="psutil reads these files on Linux only")
def test_this_machine_has_the_cores_that_psutil_finds():
    every = processor._cpu_list(Path("/sys/devices/system/cpu/online"))
    assert processor.cores_of(every)[:2] == (psutil.cpu_count(), psutil.cpu_count(logical=False))


def on(platform, monkeypatch, cpus):
    monkeypatch.setattr(processor, "sys", SimpleNamespace(platform=platform, byteorder="little"))
    return processor.cores_of.__wrapped__(frozenset(cpus))


@pytest.mark.parametrize(
    ("cpus", "physical", "levels", "performance"),
    [
        (10, 10, {"Performance": 8, "Efficiency": 2}, 8),
        (10, 10, {"Super": 4, "Efficiency": 6}, 4),
        (18, 18, {"Super": 6, "Performance": 12}, 18),
        (8, 4, {"Standard": 4}, 4),
        (8, 4, {}, 4),
    ],
)
def test_macos(monkeypatch, cpus, physical, levels, performance):
    known = {"hw.logicalcpu": cpus, "hw.physicalcpu": physical}
    for level, (name, count) in enumerate(levels.items()):
        known |= {f"hw.perflevel{level}.name": name, f"hw.perflevel{level}.physicalcpu": count}
        known["hw.nperflevels"] = level + 1

    pointer, size_t = ctypes.c_void_p, ctypes.c_size_t

    @ctypes.CFUNCTYPE(
        ctypes.c_int, ctypes.c_char_p, pointer, ctypes.POINTER(size_t), pointer, size_t
    )
    def sysctlbyname(name, old, size, new, new_size):
        if (value := known.get(name.decode())) is None:
            return -1
        raw = f"{value}\0".encode() if isinstance(value, str) else struct.pack("<i", value)
        ctypes.memmove(old, raw, len(raw))
        size[0] = len(raw)
        return 0

    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(sysctlbyname=sysctlbyname))
    assert on("darwin", monkeypatch, range(cpus)) == (cpus, physical, performance)


class GroupAffinity(ctypes.Structure):
    _fields_ = [("Mask", ctypes.c_uint64), ("Group", ctypes.c_uint16), ("_", ctypes.c_uint16 * 3)]


class CoreRecord(ctypes.Structure):
    """As winnt.h declares it, so that the offsets are the C compiler's."""

    _fields_ = [
        *[("Relationship", ctypes.c_int), ("Size", ctypes.c_uint32)],
        *[("Flags", ctypes.c_uint8), ("EfficiencyClass", ctypes.c_uint8)],
        *[("Reserved", ctypes.c_uint8 * 20), ("GroupCount", ctypes.c_uint16)],
        ("GroupMask", GroupAffinity),
    ]


LAPTOP = [(1, 0b11, 0), (1, 0b1100, 0), *((0, 1 << cpu, 0) for cpu in range(4, 12))]
SERVER = [(0, 3 << cpu, group) for group in (0, 1) for cpu in range(0, 64, 2)]


@pytest.mark.parametrize(
    ("cores", "cpus", "expected"),
    [
        (LAPTOP, range(12), (12, 10, 2)),
        (LAPTOP, range(1, 3), (2, 2, 2)),
        (LAPTOP, range(8, 12), (4, 4, 4)),
        (SERVER, range(64), (128, 64, 64)),
        ([], range(3), (3, 3, 3)),
    ],
)
def test_windows(monkeypatch, cores, cpus, expected):
    size = ctypes.sizeof(CoreRecord)
    raw = b"".join(
        bytes(CoreRecord(0, size, 0, kind, GroupCount=1, GroupMask=GroupAffinity(mask, group)))
        for kind, mask, group in cores
    )

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ctypes.c_uint32))
    def ask(relationship, buffer, length):
        fits, length[0] = relationship == 0 and length[0] >= len(raw) > 0, len(raw)
        return bool(fits and ctypes.memmove(buffer, raw, len(raw)))

    windll = SimpleNamespace(kernel32=SimpleNamespace(GetLogicalProcessorInformationEx=ask))
    monkeypatch.setattr(ctypes, "windll", windll, raising=False)
    assert on("win32", monkeypatch, cpus) == expected


def version_2(top="/", at="/sys/fs/cgroup"):
    return f"35 24 0:30 {top} {at} rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate"


def version_1(top="/"):
    return "\n".join(
        f"40 32 0:35 {top} /sys/fs/cgroup/{name} ro - cgroup cgroup rw,{name}"
        for name in ("cpuset", "cpu,cpuacct", "memory")
    )


def limits_2(group, quota, memory):
    return {f"{group}/cpu.max": f"{quota} 50000", f"{group}/memory.max": memory}


def limits_1(group, quota, memory):
    return {
        f"cpu,cpuacct/{group}/cpu.cfs_quota_us": quota,
        f"cpu,cpuacct/{group}/cpu.cfs_period_us": 50000,
        f"memory/{group}/memory.limit_in_bytes": memory,
    }


def groups_1(group):
    return f"7:cpuset:/other\n5:cpu,cpuacct:{group}\n4:memory:{group}\n0::/"


LIMITED = {
    "own group": ("0::/job", version_2(), limits_2("job", 75000, 3000)),
    "a parent's is lower": (
        "0::/job/step/task",
        version_2(),
        limits_2("job", 75000, 3000)
        | limits_2("job/step", 400000, 9000)
        | limits_2("job/step/task", "max", "max")
        | limits_2("other", 1000, 1),
    ),
    "cgroup namespace": ("0::/", version_2(), limits_2(".", 75000, 3000)),
    "outside the namespace": ("0::/../x", version_2(), limits_2(".", 75000, 3000)),
    "mounted elsewhere": (
        "0::/a:b",
        version_2(at=r"/sys/fs/cgroup/my\040tree"),
        limits_2("my tree/a:b", 75000, 3000),
    ),
    "version 1": (
        groups_1("/job/step"),
        f"{version_1()}\n{version_2(at='/sys/fs/cgroup/unified')}",
        limits_1("job", 75000, 3000) | limits_1("job/step", -1, 9223372036854771712),
    ),
    "below a container's top": (
        groups_1("/docker/f00/worker"),
        version_1("/docker/f00"),
        limits_1(".", -1, 9000) | limits_1("worker", 75000, 3000),
    ),
}


@pytest.mark.parametrize("name", LIMITED)
def test_the_lowest_limit_up_the_cgroup_path_counts(name):
    groups, mounts, limits = LIMITED[name]
    if sys.platform == "win32" and ":" in "".join(limits):
        pytest.skip("a folder's name cannot hold a colon on Windows")
    files = {f"sys/fs/cgroup/{path}": text for path, text in limits.items()}
    mounts = f"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mounts}"
    root = tree(files | {"proc/self/cgroup": groups, "proc/self/mountinfo": mounts})
    assert (cgroups.cpu_quota(root), cgroups.memory_limit(root)) == (1.5, 3000)


def test_without_cgroups_there_is_no_limit(tmp_path):
    assert cgroups.cpu_quota(tmp_path) == cgroups.memory_limit(tmp_path) == math.inf


@pytest.fixture
def machine(monkeypatch):
    def be(cores, omp="", quota=math.inf):
        monkeypatch.setattr(resources, "cores_of", lambda _: Cores(*cores))
        monkeypatch.setattr(resources, "cpu_quota", lambda: quota)
        monkeypatch.setitem(os.environ, "OMP_NUM_THREADS", omp)

    return be


@pytest.mark.parametrize(
    ("cores", "omp", "quota", "sharers", "number", "why"),
    [
        ((4, 4, 4), "", 3.5, (1, 1), 4, ""),
        ((8, 4, 4), "", 6, (1, 1), 4, "one for each physical core"),
        ((20, 14, 6), "", math.inf, (1, 1), 6, "one for each performance core"),
        ((20, 14, 6), "", math.inf, (2, 2), 3, "as 2 ranks share the performance cores"),
        ((2, 2, 2), "", math.inf, (3, 3), 1, "as 3 ranks share the physical cores"),
        ((20, 14, 6), "10", math.inf, (2, 2), 10, "as OMP_NUM_THREADS is 10"),
        ((8, 4, 4), " 3,2", math.inf, (1, 1), 3, "as OMP_NUM_THREADS is 3,2"),
        ((8, 4, 4), "64", 99, (1, 1), 8, "as OMP_NUM_THREADS is 64, but there are no more CPUs"),
        ((8, 4, 4), "8", 1.5, (1, 1), 2, "as the cgroup's CPU quota is 1.5"),
        ((8, 4, 4), "", 0.2, (1, 1), 1, "as the cgroup's CPU quota is 0.2"),
        ((8, 8, 8), "", 6, (1, 2), 3, "as the cgroup's CPU quota is 6 for 2 ranks"),
    ],
)
def test_the_default_and_its_reason(machine, cores, omp, quota, sharers, number, why):
    machine(cores, omp, quota)
    assert resources.default_threads(*sharers) == (number, why)


@pytest.mark.parametrize("omp", ["0", "-1", "all", "2.5"])
def test_a_wrong_omp_num_threads_is_ignored_aloud(machine, omp):
    machine((8, 4, 4), omp)
    number, why = resources.default_threads()
    assert number == 4 and f"OMP_NUM_THREADS={omp} is no number of threads" in why


def test_training_says_what_it_chose_unless_threads_is_set(machine):
    write_job()
    machine((12, 10, 3))
    said = "using 3 threads, one for each performance core; set threads to change that"
    assert said in will(*training("threads=")).stderr
    assert "the CPU, 3 threads" in will("-c", "net.ini", "-s", "threads=", "--summary").stdout
    assert "thread" not in will(*training("threads=2")).stderr
    machine((4, 4, 4))
    assert "thread" not in will(*training("threads=")).stderr
