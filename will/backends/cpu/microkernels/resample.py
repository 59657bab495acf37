"""Resizing and its gradient, each a weighted sum of rows and then of pixels."""

from dataclasses import dataclass
from typing import Any

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Microkernel
from will.backends.cpu.jit.values import Pointer


@dataclass(frozen=True)
class Resample(Microkernel):
    """Walks the result's rows, each with its image and its taps. `mixed` is scratch for one row."""

    old_width: int
    new_width: int
    channels: int
    taps_down: int
    taps_across: int
    add: bool

    def emit(self, code: Code, counts: Any, views: Any, across: Any, mixed: Pointer) -> None:
        row_size, (lefts, weights) = self.old_width * self.channels, across
        for image, top, row_weights, row in code.walk(counts, views):
            first = image + top[0] * row_size
            _mix(code, first, row_weights, self.taps_down, mixed, row_size, False)
            for column in code.range(self.new_width):
                first, own = (
                    mixed + lefts[column] * self.channels,
                    weights + column * self.taps_across,
                )
                pixel = row + column * self.channels
                _mix(code, first, own, self.taps_across, pixel, self.channels, self.add)


def _mix(
    code: Code, first: Pointer, weights: Pointer, taps: int, into: Pointer, size: int, add: bool
) -> None:
    """The weighted sum of so many stretches of `size` floats, which follow each other."""
    for at, lanes in code.along(size):
        total = code.variable(code.floats(0))
        for tap in code.range(taps):
            total.value += (first + tap * size + at).load(lanes) * weights[tap].splat()
        (into + at).put(total.value, add, lanes)
