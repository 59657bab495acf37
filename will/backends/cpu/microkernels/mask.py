"""Dropout's mask, from the same random bits as the reference's."""

from dataclasses import dataclass

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Microkernel
from will.backends.cpu.jit.values import Pointer, Value
from will.ops.rng import random_bits


@dataclass(frozen=True)
class Mask(Microkernel):
    """Writes 1 to keep and 0 to drop, in whole vectors, for the elements from `first[0] + skip`."""

    def emit(
        self,
        code: Code,
        mask: Pointer,
        count: Value,
        first: Pointer,
        skip: Value,
        rng_key: Pointer,
        salt: Value,
        cut: Value,
    ) -> None:
        for at in code.range(count, code.lanes):
            index = (first[0] + skip + at).splat_int() + code.lane_numbers()
            bits = random_bits(index, rng_key[0].splat(), rng_key[1].splat(), salt.splat_int())
            (mask + at).store(code.floats(bits >= cut.splat_int()))
