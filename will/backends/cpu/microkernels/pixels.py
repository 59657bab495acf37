"""Softmax for each pixel, and its costs. Classes may be few, so the lanes hold pixels."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from will.backends.cpu.jit import maths
from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Microkernel
from will.backends.cpu.jit.values import FLOAT, Pointer, Value
from will.backends.cpu.microkernels.transpose import transposed


@dataclass(frozen=True)
class _Rows(Microkernel):
    """Walks rows of pixels. `planes` is scratch with a vector for each class."""

    width: int
    classes: int
    is_padded: bool
    """Whether the last view holds each row's length."""

    def pixels(self, code: Code, length: Pointer) -> Iterator[tuple[Value, int, Value]]:
        """Each vector's first pixel, how many it has, and which of its lanes are real."""
        for at, count in code.along(self.width):
            stop = length[0] if self.is_padded else code.index(self.width)
            yield at, count, code.lanes_before(at, stop)

    def each_class(self, code: Code, planes: Pointer) -> Iterator[tuple[Value, Pointer]]:
        return ((number, planes + number * code.lanes) for number in code.range(self.classes))

    def load(self, code: Code, x: Pointer, count: int, planes: Pointer) -> None:
        for at, lanes in code.along(self.classes):
            places = (min(pixel, count - 1) * self.classes for pixel in range(code.lanes))
            square = transposed([(x + at + place).load(lanes) for place in places])
            for number, plane in enumerate(square[:lanes]):
                (planes + (at + number) * code.lanes).store(plane)

    def store(self, code: Code, planes: Pointer, y: Pointer, count: int, add: bool) -> None:
        for at, lanes in code.along(self.classes):
            numbers = (at + min(number, lanes - 1) for number in range(code.lanes))
            square = transposed([(planes + number * code.lanes).load() for number in numbers])
            for pixel, vector in enumerate(square[:count]):
                (y + at + pixel * self.classes).put(vector, add, lanes)

    def exponentiate(self, code: Code, planes: Pointer, ids: Value) -> tuple[Value, Value]:
        """Gives the planes' total, and the logarithm of the plane that `ids` names, or NaN."""
        top, total, own = (code.variable(code.floats(each)) for each in (-math.inf, 0, math.nan))
        for _, plane in self.each_class(code, planes):
            top.value = maths.greater(top.value, plane.load())
        for number, plane in self.each_class(code, planes):
            shifted = plane.load() - top.value
            plane.store(power := maths.falling_exp2(shifted * math.log2(math.e)))
            total.value += power
            own.value = _is(ids, number).choose(shifted, own.value)
        return total.value, own.value


@dataclass(frozen=True)
class SoftmaxPixels(_Rows):
    def emit(self, code: Code, counts: Any, views: Any, planes: Pointer) -> None:
        for x, a, length in code.walk(counts, views):
            for at, count, is_real in self.pixels(code, length):
                self.load(code, x + at * self.classes, count, planes)
                total, _ = self.exponentiate(code, planes, code.floats(0))
                scale = is_real.choose(1 / total, 0)
                for _, plane in self.each_class(code, planes):
                    plane.store(plane.load() * scale)
                self.store(code, planes, a + at * self.classes, count, False)


@dataclass(frozen=True)
class ClassSums(_Rows):
    """The four sums of `PixelCost`. `totals` is scratch with a vector for each of those."""

    def emit(self, code: Code, counts: Any, views: Any, planes: Pointer, totals: Pointer) -> None:
        for x, target, sums, length in code.walk(counts, views):
            for place in code.range(4 * self.classes):
                (totals + place * code.lanes).store(code.floats(0))
            for at, count, is_real in self.pixels(code, length):
                self.load(code, x + at * self.classes, count, planes)
                ids = is_real.choose((target + at).load(count), -1)
                total, own = self.exponentiate(code, planes, ids)
                entropy, scale = maths.log(total) - own, _scale(ids, total, own)
                for number, plane in self.each_class(code, planes):
                    a, y = plane.load() * scale, _is(ids, number)
                    terms = (y.choose(entropy, 0), y.choose(a, 0), a, code.floats(y))
                    for kind, term in enumerate(terms):
                        (totals + (number + kind * self.classes) * code.lanes).put(term, True)
            for place in code.range(4 * self.classes):
                (sums + place).store((totals + place * code.lanes).load().across(operator.add), 1)


@dataclass(frozen=True)
class LogitGradients(_Rows):
    """The logits' gradient, from the loss's slopes by the sums. `by_log_a` is scratch."""

    add: bool

    def emit(self, code: Code, counts: Any, views: Any, planes: Pointer, by_log_a: Pointer) -> None:
        for x, target, slopes, dx, length in code.walk(counts, views):
            for at, count, is_real in self.pixels(code, length):
                self.load(code, x + at * self.classes, count, planes)
                ids = is_real.choose((target + at).load(count), -1)
                scale = _scale(ids, *self.exponentiate(code, planes, ids))
                total = code.variable(code.floats(0))
                for number, plane in self.each_class(code, planes):
                    by_entropy, by_overlap, by_area = (
                        slopes[number + kind * self.classes].splat() for kind in range(3)
                    )
                    a = plane.load() * scale
                    slope = a * by_area + _is(ids, number).choose(a * by_overlap - by_entropy, 0)
                    (by_log_a + number * code.lanes).store(slope)
                    total.value += slope
                for number, plane in self.each_class(code, planes):
                    slope = (by_log_a + number * code.lanes).load()
                    plane.store(slope - plane.load() * (scale * total.value))
                self.store(code, planes, dx + at * self.classes, count, self.add)


def _is(ids: Value, number: Value) -> Value:
    return ids.equals(number.cast("sitofp", FLOAT).splat())


def _scale(ids: Value, total: Value, own: Value) -> Value:
    """The softmax's normaliser: 0 for an ignored pixel, and NaN for one with no class."""
    return (ids >= 0).choose(own.equals(own).choose(1 / total, math.nan), 0)
