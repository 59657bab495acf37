"""Several processes, joined by MPI."""

import contextlib
import functools
import sys
import time
from typing import Any, TypeVar

import numpy as np

from will.base.arrays import Array, to_host
from will.errors import InputError
from will.parallel.launcher import Grant, Seat, launched_processes
from will.parallel.watchdog import Watchdog
from will.parallel.world import World

T = TypeVar("T")

_PATIENCE = 2.0
"""Seconds that a failed rank waits to learn whether all the others fail too."""


class MpiWorld(World):
    def __init__(self, mpi: Any) -> None:
        self._mpi = mpi
        # Copies, so that neither a script's own messages nor an unfinished sum get in the way.
        self._ranks, self._failures = mpi.COMM_WORLD.Dup(), mpi.COMM_WORLD.Dup()
        self.rank, self.size = self._ranks.rank, self._ranks.size
        machine = self._ranks.Split_type(mpi.COMM_TYPE_SHARED)
        self.seat = Seat.among(machine.allgather(Grant.of_this_process()), machine.rank)
        machine.Free()
        self._all_failed: bool | None = None
        self._watchdog = Watchdog(self.rank)

    def from_leader(self, value: T) -> T:
        return self._ranks.bcast(value if self.leads else None)

    def from_all(self, value: T) -> list[T]:
        return self._ranks.allgather(value)

    def send(self, rank: int, value: object) -> None:
        self._ranks.send((self.rank, value), rank)

    def receive(self) -> tuple[int, Any] | None:
        message = self._ranks.improbe()
        return None if message is None else message.recv()

    def add_up(self, values: Array) -> None:
        on_host = to_host(values)  # few MPI builds can read a GPU's memory
        self._watchdog.sum = object()
        self._ranks.Allreduce(self._mpi.IN_PLACE, on_host)
        self._watchdog.sum = None
        if on_host is not values:
            values.set(on_host)

    def anyone(self, flag: bool) -> bool:
        votes = np.array([flag], np.int32)
        self.add_up(votes)
        return bool(votes[0])

    def must_report(self) -> bool:
        return not self._fails_with_all() or self.leads

    def abort(self, status: int) -> None:
        """Returns only if every rank has failed, and so ends by itself."""
        if not self._fails_with_all():
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(OSError, ValueError):
                    stream.flush()
            self._mpi.COMM_WORLD.Abort(status)
        self._all_failed = None

    def _fails_with_all(self) -> bool:
        if self._all_failed is None:
            arrivals, deadline = self._failures.Ibarrier(), time.monotonic() + _PATIENCE
            while not (everyone := arrivals.Test()) and time.monotonic() < deadline:
                time.sleep(0.002)
            self._all_failed = bool(everyone)
        return self._all_failed


def join_world() -> World:
    """MPI is loaded only if a launcher has started several processes."""
    count, variable = launched_processes()
    if count == 1:
        return World()
    return mpi_world(f"will was started as one of {count} processes ({variable} = {count})")


@functools.cache  # a process starts MPI once, however many Brains it makes
def mpi_world(launch: str) -> World:
    """`launch` says why several processes are expected."""
    try:
        from mpi4py import MPI
        from mpi4py.run import set_abort_status
    except (ImportError, RuntimeError) as error:  # RuntimeError: no MPI library was found
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{launch}, which would each train alone, since mpi4py cannot be loaded: {reason}\n"
            "install will with its mpi extra, and an MPI such as the mpich package; "
            "or start one process"
        ) from error
    if MPI.COMM_WORLD.size == 1:
        raise InputError(
            f"{launch}, which would each train alone, since mpi4py's {MPI.get_vendor()[0]} sees "
            "only one: the launcher does not fit that MPI\n"
            "use its own mpiexec, give srun its --mpi= (such as pmi2 or pmix), "
            "or install mpi4py for the launcher's MPI"
        )
    show = sys.excepthook

    def show_and_abort(*failure: Any) -> None:
        """Otherwise a script that fails would wait at its exit for ranks that wait for it."""
        set_abort_status(getattr(failure[1], "exit_status", failure[1]))
        show(*failure)

    sys.excepthook = show_and_abort
    return MpiWorld(MPI)
