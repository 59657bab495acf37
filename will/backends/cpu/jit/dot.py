"""Dot products of bytes. Each 32-bit lane holds four, of a token or of weights."""

from collections.abc import Sequence

from llvmlite import ir

from will.backends.cpu.jit.values import BYTE, INT, Value

_SHORT = ir.IntType(16)


def add_dots(total: Value, pairs: Sequence[tuple[Value, Value]]) -> Value:
    """Adds the dot products of one or two (token, weights). `ops/int8.py` keeps the sums small."""
    builder, target = total.builder, total.builder.target
    if not target.has_byte_dot:
        first, *others = (_sums_of_two(*pair) for pair in pairs)
        return total + _widened(sum(others, start=first))
    for pair in pairs:
        if target.is_arm:
            name, operands = "aarch64.neon.sdot.v4i32.v16i8", [_bytes(each) for each in pair]
        else:
            name, operands = f"x86.avx512.vpdpbusd.{32 * target.lanes}", [each.ir for each in pair]
        total = total.new(builder.intrinsic(f"llvm.{name}", total.ir.type, total.ir, *operands))
    return total


def _sums_of_two(token: Value, weights: Value) -> Value:
    builder, target = token.builder, token.builder.target
    if name := _x86(token, "pmadd.ub.sw", "pmaddubs.w.512"):
        kind = builder.vector(_SHORT, 2 * target.lanes)
        return token.new(builder.intrinsic(name, kind, _bytes(token), _bytes(weights)))
    kind = builder.vector(_SHORT, 4 * target.lanes)
    widen = builder.sext if target.has_signed_tokens else builder.zext
    products = builder.mul(widen(_bytes(token), kind), builder.sext(_bytes(weights), kind))
    return _neighbours_added(token.new(products))


def _widened(sums: Value) -> Value:
    builder = sums.builder
    if name := _x86(sums, "pmadd.wd", "pmaddw.d.512"):
        return sums.new(builder.intrinsic(name, builder.vector(INT), sums.ir, sums.like(1).ir))
    wide = builder.sext(sums.ir, builder.vector(INT, 2 * builder.lanes))
    return _neighbours_added(sums.new(wide))


def _x86(value: Value, avx2: str, avx512: str) -> str:
    """The intrinsic for whole vectors, if the processor has one."""
    target = value.builder.target
    if target.lanes == 16:
        return f"llvm.x86.avx512.{avx512}" * target.has("avx512bw")
    return f"llvm.x86.avx2.{avx2}" * target.has("avx2")


def _neighbours_added(value: Value) -> Value:
    builder, count = value.builder, value.ir.type.count
    picks = (builder.vector(INT, count // 2)(list(range(at, count, 2))) for at in (0, 1))
    even, odd = (value.new(builder.shuffle_vector(value.ir, value.ir, each)) for each in picks)
    return even + odd


def _bytes(words: Value) -> ir.Value:
    return words.builder.bitcast(words.ir, words.builder.vector(BYTE, 4 * words.builder.lanes))
