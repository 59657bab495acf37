"""What mpiexec or srun has arranged for this process."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from will.backends.choice import idlest_gpus
from will.backends.options import DeviceOptions
from will.base.processor import allowed_cpus

_COUNTS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_NUM_TASKS")
"""The variables that count the processes. mpiexec's come first, since it may use srun itself.
SLURM_NTASKS is left out: a batch script's single process has it too."""


def launched_processes() -> tuple[int, str]:
    """How many processes were started together, at least, and the variable that says so."""
    if "SLURM_PTY_PORT" in os.environ and os.isatty(0):
        return 1, ""  # typed into the shell of `srun --pty`, whose other tasks run nothing
    for variable in _COUNTS:
        if (count := os.environ.get(variable, "")).isdecimal():
            return max(int(count), 1), variable
    return 1, ""


def cpus_before_binding() -> frozenset[int]:
    """The CPUs that Open MPI's launcher may run on. Empty if it did not start this process."""
    mark = "OMPI_COMM_WORLD_RANK"
    if mark in os.environ and hasattr(os, "sched_getaffinity"):
        import psutil

        with suppress(psutil.Error, OSError):
            for ancestor in psutil.Process().parents():  # a script may lie between
                if mark not in ancestor.environ():
                    return frozenset(os.sched_getaffinity(ancestor.pid))
    return frozenset()


class Grant(NamedTuple):
    """The cores and GPUs that a process may use."""

    cores: frozenset[int]
    gpus: tuple[str, ...]
    """Their PCI addresses, idlest first."""

    @classmethod
    def of_this_process(cls) -> Grant:
        return cls(allowed_cpus(), idlest_gpus(DeviceOptions()))


class Seat(NamedTuple):
    """This process's share of the machine. The counts of sharers include itself."""

    core_sharers: int = 1
    gpu_sharers: int = 1
    place: int = 0
    """Its index among the processes that see the same GPUs."""
    ranking: tuple[str, ...] | None = None
    """The GPUs that they see, idlest first, as they were before any replica took one."""
    rank_cpus: tuple[frozenset[int], ...] = ()
    """The CPUs of each rank on this machine. Empty without MPI."""
    runs: int = 1
    """The number of runs that go on side by side in this process."""

    @classmethod
    def among(cls, grants: Sequence[Grant], own: int) -> Seat:
        """Cores and GPUs that the launcher has already assigned are not divided again."""
        cores, gpus = grants[own]
        same_gpus = [at for at, grant in enumerate(grants) if set(grant.gpus) == set(gpus)]
        same_cores = sum(not cores.isdisjoint(grant.cores) for grant in grants)
        ranking, rank_cpus = grants[same_gpus[0]].gpus, tuple(grant.cores for grant in grants)
        return cls(same_cores, len(same_gpus), same_gpus.index(own), ranking, rank_cpus)
