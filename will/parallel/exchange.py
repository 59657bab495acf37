"""Moves numbers between the replicas of one process."""

from collections.abc import Sequence

from will.base.arrays import Array


class Exchange:
    """Sums and copies host arrays. The leading thread calls it with one for each replica."""

    def collect(self, arrays: Sequence[Array]) -> None:
        """Add the others to the first."""
        total, *others = arrays
        for other in others:
            total += other

    def spread(self, arrays: Sequence[Array]) -> None:
        """Copy the first into the others."""
        for other in arrays[1:]:
            other[...] = arrays[0]

    def close(self) -> None:
        """Release the exchange's resources."""
