"""One solver's update of one stretch of the parameter block."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from will.matrix import Matrix
from will.tracing.trace import Trace


@dataclass(frozen=True)
class Update:
    """`function(weight, gradient, *state, *scalars)` gives the new weight and state."""

    function: Callable[..., Sequence[Any]]
    trace: Trace | None
    """The same function, if it works element by element."""
    weight: Matrix
    gradient: Matrix
    state: Sequence[Matrix]
    scalars: Sequence[Matrix]
    """The scalars, as 1 x 1 matrices on the device, renewed before each step."""

    def __call__(self) -> None:
        results = self.function(self.weight, self.gradient, *self.state, *self.scalars)
        for target, result in zip([self.weight, *self.state], results, strict=True):
            target[:] = result
