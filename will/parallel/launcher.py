"""What mpiexec or srun has arranged for this process."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from will.backends.choice import idlest_gpus
from will.backends.options import DeviceOptions

_COUNTS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_NUM_TASKS")
"""mpiexec's come first, since it may itself start its daemons with srun. SLURM_NTASKS is not
among them: it describes the allocation, and a batch script's single process has it too."""


def launched_processes() -> tuple[int, str]:
    """How many processes were started together, at least, and the variable that says so."""
    if "SLURM_PTY_PORT" in os.environ and os.isatty(0):
        return 1, ""  # typed into the shell of `srun --pty`, whose other tasks run nothing
    for variable in _COUNTS:
        if (count := os.environ.get(variable, "")).isdecimal():
            return max(int(count), 1), variable
    return 1, ""


class Grant(NamedTuple):
    """What a process may use of its machine."""

    cores: frozenset[int]
    gpus: tuple[str, ...]
    """Their PCI addresses, idlest first."""

    @classmethod
    def of_this_process(cls) -> Grant:
        affinity = getattr(os, "sched_getaffinity", None)
        cores = affinity(0) if affinity else range(os.cpu_count() or 1)
        return cls(frozenset(cores), idlest_gpus(DeviceOptions()))


class Seat(NamedTuple):
    """How many of the machine's processes, this one included, it shares with."""

    core_sharers: int = 1
    gpu_sharers: int = 1
    place: int = 0
    """Among those that see the same GPUs."""
    ranking: tuple[str, ...] | None = None
    """Those GPUs, idlest first, as they were before any replica took one."""

    @classmethod
    def among(cls, grants: Sequence[Grant], own: int) -> Seat:
        """Cores and GPUs that the launcher has already assigned are not divided again."""
        cores, gpus = grants[own]
        same_gpus = [at for at, grant in enumerate(grants) if set(grant.gpus) == set(gpus)]
        same_cores = sum(not cores.isdisjoint(grant.cores) for grant in grants)
        return cls(same_cores, len(same_gpus), same_gpus.index(own), grants[same_gpus[0]].gpus)
