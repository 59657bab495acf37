"""A function being generated. Python's own loops unroll; `code.range` makes a real one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from will.backends.cpu.jit.target import Target
from will.backends.cpu.jit.values import (
    ADDRESS,
    BIT,
    BYTE,
    DOUBLE,
    FLOAT,
    INDEX,
    INT,
    IRBuilder,
    Pointer,
    Value,
)

_ELEMENTS = {
    "f4": FLOAT,
    "f8": DOUBLE,
    "i8": INDEX,
    "u4": INT,
    "u2": ir.IntType(16),
    "u1": BYTE,
}
_LONGEST_UNROLLED = 4


class Variable:
    """A value that changes within a real loop. LLVM keeps it in a register."""

    def __init__(self, builder: IRBuilder, first: Value) -> None:
        self._builder, self._kind = builder, first.ir.type
        with builder.goto_entry_block():
            self._place = builder.alloca(self._kind)
        self.value = first

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._place, typ=self._kind))

    @value.setter
    def value(self, value: Value) -> None:
        self._builder.store(value.ir, self._place)


class Code:
    """A function being generated. It takes one pointer, to its arguments as 64-bit words."""

    def __init__(self, name: str, target: Target) -> None:
        self.module, self.target, self.lanes = ir.Module(), target, target.lanes
        self.module.triple = target.triple
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), [ADDRESS]), name)
        function.attributes.add("nounwind")
        self.builder = IRBuilder(function.append_basic_block(), target)
        body = function.append_basic_block()
        self.builder.branch(body)
        self.builder.position_at_end(body)
        self.words = Pointer(self.builder, function.args[0], INDEX)

    def arguments(self, kinds: Any, places: Iterator[int]) -> Any:
        """The words as values and pointers, nested like `kinds`."""
        if isinstance(kinds, tuple):
            return tuple(self.arguments(kind, places) for kind in kinds)
        word = self.words[next(places)]
        return word if kinds == "int" else self.pointer(word, kinds)

    def pointer(self, address: Value, kind: str = "i8") -> Pointer:
        return Pointer(self.builder, self.builder.inttoptr(address.ir, ADDRESS), _ELEMENTS[kind])

    def index(self, number: int | Value) -> Value:
        return number if isinstance(number, Value) else Value(self.builder, INDEX(number))

    def floats(self, value: Any) -> Value:
        """A number, or a vector of bits, as a vector of floats."""
        if not isinstance(value, Value):
            return Value(self.builder, self.builder.vector()(None)).like(value)
        return value.choose(1, 0) if value.element == BIT else value

    def lane_numbers(self) -> Value:
        return Value(self.builder, self.builder.vector(INT)(list(range(self.lanes))))

    def lanes_before(self, first: Value, stop: Value) -> Value:
        """Which lanes lie before index `stop`, in a vector that starts at index `first`."""
        first, stop = first.splat_int(), stop.splat_int()
        return self.lane_numbers() + first < stop

    def variable(self, first: Value) -> Variable:
        return Variable(self.builder, first)

    def local(self, element: ir.Type, count: int) -> Pointer:
        """An array on the stack."""
        with self.builder.goto_entry_block():
            place = self.builder.alloca(element, count)
        place.align = 64
        place.type = ADDRESS  # llvmlite's own would allow no vector stores
        return Pointer(self.builder, place, element)

    def range(self, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """Yields once, for the loop's body; a short loop of known length yields for each turn."""
        if isinstance(stop, int) and isinstance(step, int) and stop <= _LONGEST_UNROLLED * step:
            yield from map(self.index, range(0, stop, step))
            return
        counter = self.variable(self.index(0))
        for _ in self.while_(lambda: counter.value < stop):
            turn = counter.value
            yield turn
            counter.value = turn + step

    def while_(self, condition: Any) -> Iterator[None]:
        builder = self.builder
        head, body, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        builder.cbranch(condition().ir, body, after)
        builder.position_at_end(body)
        yield
        builder.branch(head)
        builder.position_at_end(after)

    def if_(self, condition: Value) -> Any:
        return self.builder.if_then(condition.ir)

    def vectors(self, whole: Value | int, rest: int) -> Iterator[tuple[Value, int]]:
        """(offset, lanes) along a row of `whole` vectors and `rest` more elements."""
        for vector in self.range(whole):
            yield vector * self.lanes, self.lanes
        if rest:
            yield self.index(whole) * self.lanes, rest

    def along(self, length: int) -> Iterator[tuple[Value, int]]:
        """`vectors` for a row whose length is compiled in."""
        return self.vectors(*divmod(length, self.lanes))

    @contextmanager
    def widened(self, factor: int) -> Iterator[None]:
        """Makes each value `factor` vectors wide, so that their instructions hide latency."""
        self.lanes = self.builder.lanes = factor * self.target.lanes
        yield
        self.lanes = self.builder.lanes = self.target.lanes

    def columns(self, width: int) -> list[tuple[int, int]]:
        """(offset, lanes) along a short row, unrolled."""
        return [(at, min(self.lanes, width - at)) for at in range(0, width, self.lanes)]

    def walk(
        self, counts: Sequence[Value], views: Sequence[tuple[Pointer, Sequence[Value]]]
    ) -> Iterator[list[Pointer]]:
        """Nested loops over `counts`, with each view's pointer moved by its strides."""
        if not counts:
            yield [pointer for pointer, _ in views]
            return
        for turn in self.range(counts[0]):
            moved = [(pointer + turn * strides[0], strides[1:]) for pointer, strides in views]
            yield from self.walk(counts[1:], moved)
