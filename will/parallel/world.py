"""The processes that train together."""

from typing import TypeVar

T = TypeVar("T")


class World:
    """One process alone. Every process must make the same calls in the same order."""

    rank = 0
    size = 1

    @property
    def leads(self) -> bool:
        """Only the leader prints and saves."""
        return self.rank == 0

    def from_leader(self, value: T) -> T:
        return value

    def anyone(self, flag: bool) -> bool:
        """Whether any process raises the flag."""
        return flag

    def abort(self, status: int) -> None:
        """End the other processes, after this one has failed."""


def join_world() -> World:
    return World()
