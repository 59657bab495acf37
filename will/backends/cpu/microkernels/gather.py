"""Picks a batch's samples from a data set, and converts them to the net's floats."""

from dataclasses import dataclass

from will.backends.cpu.jit.code import Code
from will.backends.cpu.jit.microkernel import Call, Microkernel
from will.backends.cpu.jit.target import Target
from will.backends.cpu.jit.values import BYTE, FLOAT, Pointer, Value
from will.base.arrays import Array

_AHEAD = 2  # samples


@dataclass(frozen=True)
class Gather(Microkernel):
    rest: int
    """A row's values beyond whole vectors."""

    def emit(
        self, code: Code, arrays: tuple[Pointer, ...], samples: Value, rows: Value, width: Value
    ) -> None:
        x, picks, offset, divisor, y = arrays
        for sample in code.range(samples):
            later = (sample + _AHEAD).at_most(samples - 1)
            for row in code.range(rows):
                source, ahead = (x + (picks[at] * rows + row) * width for at in (sample, later))
                target = y + (sample * rows + row) * width
                for at, lanes in code.vectors(width // code.lanes, self.rest):
                    (ahead + at).prefetch(2)
                    value = (source + at).load(lanes)
                    value = value.cast("uitofp", FLOAT) if x.element == BYTE else value
                    shift, scale = ((each + at).load(lanes) for each in (offset, divisor))
                    (target + at).store((value - shift) / scale, lanes)


def gather(target: Target, x: Array, picks: Array, offset: Array, divisor: Array, y: Array) -> Call:
    """y = (x[picks] - offset) / divisor, for (samples, rows, width). No pick is checked."""
    arrays = (x, picks, offset, divisor, y)
    fits = y.shape == (len(picks), *x.shape[1:]) and offset.shape == divisor.shape == x.shape[2:]
    if not (fits and all(each.flags.c_contiguous for each in arrays)):
        raise ValueError(f"cannot gather {y.shape} from {x.shape}")
    return Gather(x.shape[2] % target.lanes)(arrays, *y.shape)
