"""Attention's forward pass, for any number of tokens, so that a new length compiles nothing.

A few vectors of queries go at a time, one query in each lane. The softmax then runs down the lanes,
and simply stops at the last real key.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from will.backends.cpu.jit import maths
from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Microkernel
from will.backends.cpu.jit.values import Pointer, Value
from will.backends.cpu.microkernels.transpose import transposed
from will.layers.attention import MASKED

QUERY_VECTORS = 3
MOST_KEYS = 8  # in a tile, which may hang over the end of the scores
_MIXED_ROWS = 6  # divides the queries of a turn, whatever the vectors' width


@dataclass(frozen=True)
class Attend(Microkernel):
    """Walks one head's (queries, keys, values, mixtures), then any length or mask, then any biases.

    The biases are exponents of 2, and a pair's lies at its query's place minus its key's.
    """

    head_size: int
    scale: float
    masked: bool
    biased: bool

    def emit(self, code: Code, counts: Any, views: Any, sizes: Any, steps: Any, room: Any) -> None:
        (query_count, tokens), (step, out_step) = sizes, steps
        turned, scores, panels, factors = room
        width = QUERY_VECTORS * code.lanes
        for queries, keys, values, out, *extras in code.walk(counts, views):
            biases = extras.pop() if self.biased else None
            mask = extras.pop() if self.masked else None
            count = extras[0][0] if extras else tokens
            self._pack(code, values, step, count, panels)
            for first in code.range(query_count, width):
                some = (query_count - first).at_most(width)
                self._turn(code, queries + first * step, step, some, turned)
                adjust = partial(_adjusted, code, biases and biases + first, mask)
                tops = self._score(code, keys, step, count, turned, scores, adjust)
                _exponentiate(code, scores, count, tops, factors)
                self._mix(
                    code, (scores, factors, panels), count, some, out + first * out_step, out_step
                )

    def _panels(self, code: Code) -> Any:
        """Each panel of the values: its first channel, and its vectors as (offset, lanes)."""
        size = code.lanes * (4 if code.target.registers == 32 else 2)
        whole, rest = divmod(self.head_size, size)
        for panel in code.range(code.index(whole)) if whole else ():
            yield panel * size, code.columns(size)
        if rest:
            yield code.index(whole * size), code.columns(rest)

    def _pack(self, code: Code, values: Pointer, step: Value, count: Value, into: Pointer) -> None:
        for key in code.range(count):
            for left, columns in self._panels(code):
                row = into + left * count + key * (len(columns) * code.lanes)
                for at, lanes in columns:
                    (row + at).store((values + key * step + left + at).load(lanes))

    def _turn(self, code: Code, queries: Pointer, step: Value, some: Value, into: Pointer) -> None:
        """Transposes the queries, and scales them so that the scores are exponents of 2."""
        width, factor = QUERY_VECTORS * code.lanes, self.scale * math.log2(math.e)
        whole, rest = divmod(self.head_size, code.lanes)
        for top in code.range(code.index(width), code.lanes):
            rows = [queries + (top + at).at_most(some - 1) * step for at in range(code.lanes)]
            for left, lanes in code.vectors(code.index(whole), rest):
                square = transposed([(row + left).load(lanes) for row in rows])
                for channel, vector in enumerate(square[:lanes]):
                    (into + left * width + top + channel * width).store(vector * factor)

    def _score(
        self,
        code: Code,
        keys: Pointer,
        step: Value,
        count: Value,
        turned: Pointer,
        into: Pointer,
        adjust: Callable[[Value, list[Value]], list[Value]],
    ) -> list[Value]:
        """Writes a row of scores for each key, and returns each query's highest score."""
        width, height = QUERY_VECTORS * code.lanes, code.target.registers // 4
        tops = [code.variable(code.floats(-math.inf)) for _ in range(QUERY_VECTORS)]
        for first in code.range(count, height):
            places = [(first + at).at_most(count - 1) for at in range(height)]
            rows = [keys + place * step for place in places]
            unroll = 2 if self.head_size % 2 == 0 and height < MOST_KEYS else 1
            sums = _tile(code, code.index(self.head_size), unroll, rows, 1, turned, QUERY_VECTORS)
            for at, row in enumerate(map(adjust, places, sums)):
                for vector, (top, score) in enumerate(zip(tops, row, strict=True)):
                    (into + first * width + (at * width + vector * code.lanes)).store(score)
                    top.value = maths.greater(top.value, score)  # a NaN reaches the sum anyway
        return [top.value for top in tops]

    def _mix(
        self, code: Code, room: Any, count: Value, some: Value, out: Pointer, step: Value
    ) -> None:
        weights, factors, panels = room
        for left, columns in self._panels(code):
            for top in code.range(some, _MIXED_ROWS):
                rows = [weights + top + at for at in range(_MIXED_ROWS)]
                width, panel = QUERY_VECTORS * code.lanes, panels + left * count
                mixtures = _tile(code, count, 1, rows, width, panel, len(columns))
                for row, sums in reversed(list(enumerate(mixtures))):
                    query = (top + row).at_most(some - 1)  # the last overwrites the lanes beyond
                    for total, (at, lanes) in zip(sums, columns, strict=True):
                        (out + query * step + left + at).store(
                            total * factors[query].splat(), lanes
                        )


def _adjusted(
    code: Code, biases: Pointer | None, mask: Pointer | None, key: Value, scores: list[Value]
) -> list[Value]:
    """One key's scores, with their biases, or all `MASKED`."""
    if biases:
        own = biases + (0 - key)
        scores = [score + (own + at * code.lanes).load() for at, score in enumerate(scores)]
    if mask:
        scores = [(mask[key].splat() > 0).choose(score, MASKED) for score in scores]
    return scores


def _tile(
    code: Code,
    depth: Value,
    unroll: int,
    rows: list[Pointer],
    step: int,
    panel: Pointer,
    vectors: int,
) -> list[list[Value]]:
    """The product of some rows, whose elements lie `step` apart, and a packed panel."""
    sums = [[code.variable(code.floats(0)) for _ in range(vectors)] for _ in rows]
    for k in code.range(depth, unroll):
        for term in range(unroll):
            first = panel + k * (vectors * code.lanes) + term * vectors * code.lanes
            others = [(first + at * code.lanes).load() for at in range(vectors)]
            for row, totals in zip(rows, sums, strict=True):
                factor = (row + k * step)[term * step].splat()
                for total, other in zip(totals, others, strict=True):
                    total.value += factor * other
    return [[total.value for total in row] for row in sums]


def _exponentiate(
    code: Code, scores: Pointer, count: Value, tops: list[Value], factors: Pointer
) -> None:
    """Exponentiates in place. `factors` get the reciprocal of each query's sum."""
    totals = [code.variable(code.floats(0)) for _ in tops]
    for key in code.range(count):
        for vector, (top, total) in enumerate(zip(tops, totals, strict=True)):
            place = scores + key * (len(tops) * code.lanes) + vector * code.lanes
            place.store(weight := maths.falling_exp2(place.load() - top))
            total.value += weight
    for vector, total in enumerate(totals):
        (factors + vector * code.lanes).store(1 / total.value)
