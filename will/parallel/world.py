"""The processes that train together."""

import itertools
from typing import Any, TypeVar

from will.base.arrays import Array
from will.base.log import Notices, to_stderr
from will.errors import InputError
from will.parallel.launcher import Seat

T = TypeVar("T")


class World:
    """One process alone. Every process must make the same calls in the same order."""

    rank = 0
    size = 1
    seat = Seat()

    @property
    def leads(self) -> bool:
        """Only the leader prints and saves."""
        return self.rank == 0

    @property
    def label(self) -> str:
        """A prefix for a message that is this process's own."""
        return "" if self.leads else f"rank {self.rank}: "

    def of_own_devices(self, notices: Notices) -> Notices:
        """Notices for this rank's devices. Rank 0 cannot see their faults, so each rank warns."""
        return notices if self.leads else Notices(lambda line: to_stderr(self.label + line), True)

    def from_leader(self, value: T) -> T:
        return value

    def from_all(self, value: T) -> list[T]:
        return [value]

    def send(self, rank: int, value: object) -> None:
        """Sends to one process. Unlike the rest, this and `receive` need no call in the others."""
        raise ValueError(f"there is no rank {rank}")

    def receive(self) -> tuple[int, Any] | None:
        """The sender and the value of a message that has arrived. It does not wait for one."""
        return None

    def add_up(self, values: Array) -> None:
        """Replace a contiguous array, on any device, with its sum over all processes."""

    def anyone(self, flag: bool) -> bool:
        """Whether any process raises the flag."""
        return flag

    def require_same(self, what: str, text: str) -> None:
        """Refuse, in every process, unless all hold the same text."""
        leaders = self.from_leader(text)
        for rank, other in enumerate(self.from_all(None if text == leaders else text)):
            if other is not None:
                lines = itertools.zip_longest(leaders.split("\n"), other.split("\n"))
                first, second = next((a, b) for a, b in lines if a != b)
                raise InputError(
                    f"the ranks differ in their {what}: rank 0 has {_quoted(first)} where "
                    f"rank {rank} has {_quoted(second)}; give every rank the same {what}"
                )

    def must_report(self) -> bool:
        """Whether this process is the one to report a failure."""
        return True

    def abort(self, status: int) -> None:
        """End the other processes, after this one has failed."""


def _quoted(line: str | None) -> str:
    return f"'{line}'" if line else "nothing"
