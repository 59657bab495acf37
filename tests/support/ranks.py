"""Finds the two MPIs, and makes two hosts out of network namespaces."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support import ROOT, require, write

ADDRESSES = {"first": "192.0.2.1", "second": "192.0.2.2"}
"""From a range that is kept for examples. The hosts have no route to anything else."""


def need(present, what):
    """In CI nothing may skip."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this needs {what}")


def mpich():
    """Its mpiexec, and the variables that go with it."""
    require("mpi4py")
    program = shutil.which("mpiexec.hydra", path=Path(sys.executable).parent)
    need(program, "the mpich package")
    return program, {"PYTHONPATH": str(ROOT), "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"}


def open_mpi():
    """Debian's openmpi-bin, or the one in the folder that OPEN_MPI names."""
    require("mpi4py")
    home = os.environ.get("OPEN_MPI")
    program = shutil.which(Path(home, "bin/mpiexec") if home else "mpiexec.openmpi")
    need(program, "Open MPI")
    return program, {
        "PYTHONPATH": str(ROOT),
        "MPI4PY_LIBMPI": str(Path(home, "lib/libmpi.so.40")) if home else "libmpi.so.40",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_mpi_yield_when_idle": "1",
    }


class Hosts:
    """Each has its own name, address and shared memory, and its own files at the same paths."""

    def __init__(self, prefix):
        self.prefix = prefix
        self.folders = {host: Path(host).resolve() for host in ADDRESSES}
        self.caches = {host: Path(f"{host}-cache").resolve() for host in ADDRESSES}
        work, cache = Path("work").resolve(), Path("cache").resolve()
        for folder in (*self.folders.values(), *self.caches.values(), work, cache):
            folder.mkdir()
        names = "".join(f"{address} {host}\n" for host, address in ADDRESSES.items())
        write("hosts", f"127.0.0.1 localhost\n{names}")
        script = f"""#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
host=$1; shift
exec ip netns exec {prefix}$host unshare --uts --ipc --mount sh -ec "
hostname $host
mount -t tmpfs none /dev/shm
mount --bind '{work.parent}/hosts' /etc/hosts
mount --bind '{work.parent}'/$host '{work}'
mount --bind '{work.parent}'/$host-cache '{cache}'
cd '{work}'
export WILL_CACHE_DIR='{cache}'
$*"
"""
        self.ssh = Path(write("ssh", script)).resolve()
        """`ssh [OPTIONS] HOST COMMAND`, as the launchers call it."""
        self.ssh.chmod(0o755)

    def ip(self, host, *words):
        return _ip("-netns", self.prefix + host, *words)

    def bytes_sent(self, host):
        words = ("cat", "/sys/class/net/wire/statistics/tx_bytes")
        return int(_ip("netns", "exec", self.prefix + host, *words))

    def processes(self, host):
        return list(map(int, _ip("netns", "pids", self.prefix + host).split()))


@contextlib.contextmanager
def two_hosts():
    """Joined by a veth pair, which each of them calls `wire`."""
    need(shutil.which("ip") and os.geteuid() == 0, "root, and iproute2")
    hosts = Hosts(f"will-test-{os.getpid()}-")
    with contextlib.ExitStack() as cleanup:
        for host in ADDRESSES:
            _ip("netns", "add", hosts.prefix + host)
            cleanup.callback(_remove, hosts, host)
        peer = ("peer", "name", "wire", "netns", f"{hosts.prefix}second")
        hosts.ip("first", "link", "add", "wire", "type", "veth", *peer)
        for host, address in ADDRESSES.items():
            hosts.ip(host, "address", "add", f"{address}/24", "dev", "wire")
            for link in ("lo", "wire"):
                hosts.ip(host, "link", "set", link, "up")
        # The link takes up to a second to come up, and MPICH would not see it.
        deadline = time.monotonic() + 10
        while not all("state UP" in hosts.ip(host, "link", "show", "wire") for host in ADDRESSES):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        yield hosts


def _remove(hosts, host):
    for pid in hosts.processes(host):  # what a failed test has left there
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, 9)
    _ip("netns", "delete", hosts.prefix + host)


def _ip(*words):
    return subprocess.run(["ip", *words], check=True, stdout=subprocess.PIPE, text=True).stdout
