"""A depthwise convolution along rows of pixels, and the gradient of its weights.

Vectors run across the channels. A strip of neighbouring outputs is made at once, so that each
pixel under a row of the window is loaded only once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call, Microkernel, nest, steps
from will.backends.cpu.jit.values import Pointer, Value
from will.base.arrays import Array

_LONGEST_STRIP = 8
_SUMMED_PIXELS = 64  # in registers, before their sum goes to memory


@dataclass(frozen=True)
class _Sliding(Microkernel):
    """The geometry of a sliding window. Distances are in floats."""

    rows: int
    columns: int
    channels: int
    width: int
    """Outputs in a row."""
    stride: int
    dilation: int
    step: int
    """The distance from one output to the next."""

    def strips(self, code: Code, longest: int) -> Iterator[tuple[Value, int]]:
        """Each strip's first output, and its length."""
        length = -(-self.width // -(-self.width // longest))
        whole, rest = divmod(self.width, length)
        for first in code.range(code.index(whole * length), length):
            yield first, length
        if rest:
            yield code.index(whole * length), rest

    def vectors(self, code: Code) -> Iterator[tuple[Value, int]]:
        whole, rest = divmod(self.channels, code.lanes)
        return code.vectors(code.index(whole) if whole else 0, rest)

    def terms(self, row: Pointer, length: int, lanes: int) -> Iterator[tuple[int, int, Value]]:
        """For a strip: an output, a column of the window, and the pixel where they meet."""
        meetings: dict[int, list[tuple[int, int]]] = {}
        for output in range(length):
            for column in range(self.columns):
                place = output * self.stride + column * self.dilation
                meetings.setdefault(place, []).append((output, column))
        for place in sorted(meetings):
            pixel = (row + place).load(lanes)
            for output, column in meetings[place]:
                yield output, column, pixel


@dataclass(frozen=True)
class Depthwise(_Sliding):
    add: bool

    def emit(
        self, code: Code, counts: Any, views: Any, row_step: Value, taps: Any, bias: Any
    ) -> None:
        (weights, down, across), spare = taps, code.target.registers - self.columns - 1
        for x, y in code.walk(counts, views):
            for first, length in self.strips(code, max(4, min(spare, _LONGEST_STRIP))):
                for at, lanes in self.vectors(code):
                    start = (bias[0] + at).load(lanes) if bias else code.floats(0)
                    sums = [code.variable(start) for _ in range(length)]
                    for row in code.range(code.index(self.rows)):
                        factors = [
                            (weights + at + row * down + column * across).load(lanes)
                            for column in range(self.columns)
                        ]
                        pixels = x + (first * self.stride + at) + row * row_step
                        for output, column, pixel in self.terms(pixels, length, lanes):
                            sums[output].value += pixel * factors[column]
                    strip = y + (first * self.step + at)
                    for output, total in enumerate(sums):
                        (strip + output * self.step).put(total.value, self.add, lanes)


@dataclass(frozen=True)
class DepthwiseGradient(_Sliding):
    def emit(self, code: Code, counts: Any, views: Any, lines: Any, gradient: Pointer) -> None:
        height, x_step, dy_step, row_step = lines
        spare = code.target.registers - 2
        together = self.rows if self.rows * self.columns + 4 <= spare else 1
        longest = max(1, min(spare - together * self.columns, _LONGEST_STRIP))
        band = -(-_SUMMED_PIXELS // self.width)
        for x, dy in code.walk(counts, views):
            for top in code.range(height, band):
                for at, lanes in self.vectors(code):
                    for row in code.range(code.index(self.rows), together):
                        taps = range(together * self.columns)
                        sums = [code.variable(code.floats(0)) for _ in taps]
                        for line in code.range((height - top).at_most(band)):
                            pixels = x + (top + line) * x_step + (row * row_step + at)
                            given = dy + (top + line) * dy_step + at
                            for first, length in self.strips(code, longest):
                                strip = given + first * self.step
                                factors = [
                                    (strip + n * self.step).load(lanes) for n in range(length)
                                ]
                                for down in range(together):
                                    under = pixels + first * self.stride + down * row_step
                                    for output, column, pixel in self.terms(under, length, lanes):
                                        sums[down * self.columns + column].value += (
                                            pixel * factors[output]
                                        )
                        into = gradient + (row * (self.columns * self.channels) + at)
                        for tap, total in enumerate(sums):
                            (into + tap * self.channels).put(total.value, True, lanes)


def depthwise(patches: Array, weights: Array, y: Array, bias: Array | None, add: bool) -> Call:
    """Patches are (N, H', W', window rows, window columns, C), and weights the last three."""
    fields = _fields(patches, weights, y)
    return Depthwise(*fields, add)(
        *nest([patches, y], 2),
        steps(patches)[3],
        (weights, *steps(weights)[:2]),
        [] if bias is None else [bias],
    )


def depthwise_gradient(patches: Array, dy: Array, gradient: Array) -> Call:
    """Adds to the gradient."""
    if not gradient.flags.c_contiguous:
        raise ValueError("the gradient must be dense")
    lines = (dy.shape[1], steps(patches)[1], steps(dy)[1], steps(patches)[3])
    microkernel = DepthwiseGradient(*_fields(patches, gradient, dy))
    return microkernel(*nest([patches, dy], 1), lines, gradient)


def _fields(patches: Array, weights: Array, y: Array) -> tuple[int, int, int, int, int, int, int]:
    *outer, rows, columns, channels = patches.shape
    if y.shape != (*outer, channels) or weights.shape != (rows, columns, channels):
        raise ValueError(f"patches of {patches.shape} and {weights.shape} do not give {y.shape}")
    _, _, stride, _, dilation, _ = steps(patches)
    return rows, columns, channels, outer[2], stride, dilation, steps(y)[2]
