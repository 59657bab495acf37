"""Values and pointers of the code being generated. Python's operators on them emit instructions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from will.backends.cpu.jit.target import Target

BIT, BYTE, INT, INDEX = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64)
FLOAT, DOUBLE = ir.FloatType(), ir.DoubleType()
ADDRESS = ir.PointerType()


class IRBuilder(ir.IRBuilder):  # type: ignore[misc]
    def __init__(self, block: ir.Block, target: Target) -> None:
        super().__init__(block)
        self.target, self.lanes = target, target.lanes
        self.real = FLOAT
        """The type that plain numbers get."""

    def vector(self, element: ir.Type | None = None, lanes: int | None = None) -> ir.VectorType:
        return ir.VectorType(element or self.real, lanes or self.lanes)

    def intrinsic(self, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
        kind = ir.FunctionType(result, [operand.type for operand in operands])
        function = self.module.globals.get(name) or ir.Function(self.module, kind, name)
        return self.call(function, operands)

    def resize(self, vector: ir.Value, lanes: int) -> ir.Value:
        """The first lanes of a vector, followed by zeros if there are too few."""
        picks = [min(lane, vector.type.count) for lane in range(lanes)]
        return self.shuffle_vector(vector, vector.type(None), self.vector(INT, lanes)(picks))


def _arithmetic(on_ints: str, on_floats: str = "", swap: bool = False) -> Callable[..., Value]:
    def operator(self: Value, other: Any) -> Value:
        operands = (self.ir, self.like(other).ir)[:: -1 if swap else 1]
        if self.is_float:  # `contract` lets a product and a sum become one instruction
            return self.new(getattr(self.builder, on_floats)(*operands, flags=["contract"]))
        return self.new(getattr(self.builder, on_ints)(*operands))

    return operator


def _comparison(sign: str) -> Callable[..., Value]:
    def operator(self: Value, other: Any) -> Value:
        builder = self.builder
        on_floats = builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered
        compare = on_floats if self.is_float else builder.icmp_unsigned
        return self.new(compare(sign, self.ir, self.like(other).ir))

    return operator


class Value:
    """A scalar or a vector, of floats, unsigned integers or bits."""

    def __init__(self, builder: IRBuilder, value: ir.Value) -> None:
        self.builder, self.ir = builder, value
        self.element = getattr(value.type, "element", value.type)
        self.is_float = not isinstance(self.element, ir.IntType)

    def new(self, value: ir.Value) -> Value:
        return Value(self.builder, value)

    def like(self, other: Any) -> Value:
        """A Python number as a constant of this value's type."""
        if isinstance(other, Value):
            return other
        scalar = self.element(float(other) if self.is_float else int(other))
        count = getattr(self.ir.type, "count", None)
        return self.new(self.ir.type([scalar] * count) if count else scalar)

    def cast(self, instruction: str, element: ir.Type) -> Value:
        kind = self.builder.vector(element) if hasattr(self.ir.type, "count") else element
        return self.new(getattr(self.builder, instruction)(self.ir, kind))

    def to(self, element: ir.Type) -> Value:
        """Floats as doubles, or doubles as floats."""
        if element == self.element:
            return self
        return self.cast("fpext" if element == DOUBLE else "fptrunc", element)

    def splat(self) -> Value:
        """This scalar in every lane."""
        builder = self.builder
        first = builder.insert_element(builder.vector(self.element)(None), self.ir, INT(0))
        return self.new(builder.shuffle_vector(first, first, builder.vector(INT)(None)))

    def splat_int(self) -> Value:
        """This index as a 32-bit integer in every lane."""
        return self.cast("trunc", INT).splat()

    def across(self, combine: Callable[[Value, Value], Value]) -> Value:
        """All lanes combined, in every lane."""
        lanes, value, distance = self.builder.lanes, self, self.builder.lanes // 2
        while distance:
            value = combine(value, value.shuffled([lane ^ distance for lane in range(lanes)]))
            distance //= 2
        return value

    def interleave(self, other: Value) -> list[Value]:
        """The lanes of both in turn, as two vectors."""
        lanes = self.builder.lanes
        picks = [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)]
        return [self.shuffled(half, other) for half in (picks[:lanes], picks[lanes:])]

    def shuffled(self, picks: list[int], other: Value | None = None) -> Value:
        """Lane `i` is lane `picks[i]` of this vector followed by the other."""
        order = self.builder.vector(INT)(picks)
        return self.new(self.builder.shuffle_vector(self.ir, (other or self).ir, order))

    def apply(self, intrinsic: str, *others: Any) -> Value:
        operands = [self.like(each).ir for each in (self, *others)]
        name = f"llvm.{intrinsic}.v{self.builder.lanes}{self.element.intrinsic_name}"
        return self.new(self.builder.intrinsic(name, self.ir.type, *operands))

    def choose(self, chosen: Any, otherwise: Any) -> Value:
        """Selects `chosen` where these bits are set. Two Python numbers count as floats."""
        typed = [each for each in (chosen, otherwise) if isinstance(each, Value)]
        like = (typed[0] if typed else self.new(self.builder.vector()(None))).like
        return self.new(self.builder.select(self.ir, like(chosen).ir, like(otherwise).ir))

    def at_most(self, limit: Value | int) -> Value:
        return (self < limit).choose(self, limit)

    def __neg__(self) -> Value:
        return self.new(self.builder.fneg(self.ir))

    def __invert__(self) -> Value:
        return self ^ 1

    def __abs__(self) -> Value:
        return self.apply("fabs")

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __sub__, __rsub__ = _arithmetic("sub", "fsub"), _arithmetic("sub", "fsub", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("", "fdiv"), _arithmetic("", "fdiv", swap=True)
    __floordiv__ = _arithmetic("udiv")
    __mod__, __lshift__, __rshift__ = map(_arithmetic, ("urem", "shl", "lshr"))
    __and__, __or__, __xor__ = map(_arithmetic, ("and_", "or_", "xor"))
    __lt__, __le__, __gt__, __ge__, equals, differs = map(
        _comparison, ("<", "<=", ">", ">=", "==", "!=")
    )


class Pointer:
    """An array's address. Offsets count elements, and nothing checks them."""

    def __init__(self, builder: IRBuilder, address: ir.Value, element: ir.Type) -> None:
        self.builder, self.ir, self.element = builder, address, element

    def __add__(self, offset: Value | int) -> Pointer:
        index = offset.ir if isinstance(offset, Value) else INDEX(offset)
        address = self.builder.gep(self.ir, [index], source_etype=self.element)
        return Pointer(self.builder, address, self.element)

    @property
    def address(self) -> Value:
        return Value(self.builder, self.builder.ptrtoint(self.ir, INDEX))

    def __getitem__(self, offset: Value | int) -> Value:
        return Value(self.builder, self.builder.load((self + offset).ir, typ=self.element))

    def __setitem__(self, offset: Value | int, value: Value) -> None:
        self.builder.store(value.ir, (self + offset).ir)

    def load(self, lanes: int | None = None) -> Value:
        """A vector. With `lanes`, only so many are read, and the rest are 0."""
        builder, kind = self.builder, self.builder.vector(self.element)
        if lanes in (None, builder.lanes):
            return Value(builder, builder.load(self.ir, align=1, typ=kind))
        if self._has_masks:
            operands = (self.ir, INT(1), self._mask(lanes), kind(None))
            return Value(builder, builder.intrinsic("llvm.masked.load.v16f32.p0", kind, *operands))
        narrow = builder.load(self.ir, align=1, typ=builder.vector(self.element, lanes))
        return Value(builder, builder.resize(narrow, builder.lanes))

    def prefetch(self, level: int = 1) -> None:
        """Ask for this line in the cache of that level. Any address is harmless."""
        operands = (self.ir, INT(0), INT(4 - level), INT(1))
        self.builder.intrinsic("llvm.prefetch.p0", ir.VoidType(), *operands)

    def gather(self, stride: Value, lanes: int) -> Value:
        vector = self.builder.vector(self.element)(None)
        for lane in range(lanes):
            vector = self.builder.insert_element(vector, self[stride * lane].ir, INT(lane))
        return Value(self.builder, vector)

    def store(self, value: Value, lanes: int | None = None) -> None:
        builder = self.builder
        if lanes is None or lanes == builder.lanes:
            builder.store(value.ir, self.ir, align=1)
        elif self._has_masks:
            operands = (value.ir, self.ir, INT(1), self._mask(lanes))
            builder.intrinsic("llvm.masked.store.v16f32.p0", ir.VoidType(), *operands)
        else:
            builder.store(builder.resize(value.ir, lanes), self.ir, align=1)

    def put(self, value: Value, add: bool, lanes: int | None = None) -> None:
        value = value.to(self.element)
        self.store(self.load(lanes) + value if add else value, lanes)

    @property
    def _has_masks(self) -> bool:
        return self.builder.target.has("avx512f") and self.element == FLOAT

    def _mask(self, lanes: Any) -> ir.Value:
        return self.builder.vector(BIT)([int(lane < lanes) for lane in range(self.builder.lanes)])
