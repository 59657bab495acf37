"""Rounds each token to bytes, exactly as `ops/int8.py` does."""

import math
from dataclasses import dataclass
from typing import Any

from will.backends.cpu.jit import maths
from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Microkernel
from will.backends.cpu.jit.values import BYTE, INT, Pointer, Value
from will.ops.int8 import LEAST_RANGE, TOP

_AT_ONCE = 4  # vectors: they hide the latency of min and max, and their bytes fill one vector


@dataclass(frozen=True)
class Quantise(Microkernel):
    """Walks (x, bytes, scales). A token's scales are its step and the value of a zero byte."""

    width: int

    def emit(self, code: Code, counts: Any, views: Any) -> None:
        for x, out, scales in code.walk(counts, views):
            lowest, step = self._range(code, x)
            inverse, shift = 1 / step, 128 * code.target.has_signed_tokens
            for group in self._groups(code):
                scaled = [((x + at).load(lanes) - lowest) * inverse for at, lanes in group]
                count = sum(lanes for _, lanes in group)
                (out + group[0][0]).store(_as_bytes(code, scaled, count) ^ shift)
            scales.store(step, 1)
            (scales + 1).store(lowest + step * shift if shift else lowest, 1)

    def _groups(self, code: Code) -> Any:
        """Lists of (offset, lanes) that cover the row."""
        size = _AT_ONCE * code.lanes
        whole, rest = divmod(self.width, size)
        for turn in code.range(code.index(whole)):
            yield [(turn * size + at, code.lanes) for at in range(0, size, code.lanes)]
        if rest:
            starts = range(whole * size, self.width, code.lanes)
            yield [(code.index(at), min(code.lanes, self.width - at)) for at in starts]

    def _range(self, code: Code, x: Pointer) -> tuple[Value, Value]:
        """The lowest value and the step, which is NaN unless all values are finite."""
        low, high, poison = (code.variable(code.floats(v)) for v in (math.inf, -math.inf, 0))
        for group in self._groups(code):
            first, *others = (
                (code.lane_numbers() < lanes).choose((x + at).load(lanes), x[0].splat())
                if lanes < code.lanes
                else (x + at).load()
                for at, lanes in group
            )
            least, most, zeros = first, first, first * 0
            for value in others:
                least, most = maths.lesser(least, value), maths.greater(most, value)
                zeros += value * 0
            low.value, high.value = maths.lesser(low.value, least), maths.greater(high.value, most)
            poison.value += zeros
        lowest, highest = low.value.across(maths.lesser), high.value.across(maths.greater)
        step = maths.greater(highest - lowest, lowest.like(LEAST_RANGE)) / TOP
        return lowest, step + poison.value.across(lambda a, b: a + b)


def _as_bytes(code: Code, values: list[Value], count: int) -> Value:
    """The first `count` values, rounded. The limit keeps a product from fusing with the sum."""
    builder, lanes = code.builder, code.lanes
    words = [(maths.lesser(v, v.like(TOP)) + 2.0**23).cast("bitcast", INT).ir for v in values]
    words += [words[0]] * (_AT_ONCE - len(words))
    while len(words) > 1:
        lanes *= 2
        both = builder.vector(INT, lanes)(list(range(lanes)))
        words = [
            builder.shuffle_vector(*words[at : at + 2], both) for at in range(0, len(words), 2)
        ]
    return Value(
        builder, builder.resize(builder.trunc(words[0], builder.vector(BYTE, lanes)), count)
    )
