"""A weight in int8, packed for the product, which also rounds the tokens that it is given."""

from collections.abc import Callable

import numpy as np

from will.backends.cpu.jit.microkernel import nest
from will.backends.cpu.jit.sizes import even_parts
from will.backends.cpu.jit.target import Target
from will.backends.cpu.microkernels.product import Finish, Scales
from will.backends.cpu.microkernels.quantise import Quantise
from will.backends.cpu.packing import Packed
from will.backends.cpu.tasks import Task
from will.base.arrays import Array
from will.ops.int8 import quantise_weight

_TERMS = 4  # in a word
_AT_ONCE, _LEAST_COLUMNS = 1 << 16, 64  # so that the steps work in the cache


class Quantised:
    """A (depth, width) matrix. `allocate` gives so many floats."""

    def __init__(
        self, target: Target, depth: int, width: int, allocate: Callable[[int], Array]
    ) -> None:
        self._words = -(-depth // _TERMS)
        space = allocate(Packed.size(target, self._words, width) + 2 * width)
        self._columns = tuple(space[-2 * width :].reshape(2, width))
        vectors = 0 if target.has_byte_dot or target.registers == 32 else 2
        words = space.view(np.uint32)
        self._packed = Packed(target, self._words, width, lambda _: words, True, vectors)

    def fill(self, weight: Array) -> None:
        (depth, width), (scales, totals) = weight.shape, self._columns
        terms = np.zeros((self._words, width, _TERMS), np.int8)
        for columns in even_parts(width, -(-weight.size // _AT_ONCE), _LEAST_COLUMNS):
            whole, scales[columns] = quantise_weight(np.ascontiguousarray(weight[:, columns]))
            totals[columns] = whole.sum(axis=0)
            for at in range(_TERMS):
                terms[: len(range(at, depth, _TERMS)), columns, at] = whole[at::_TERMS]
        for part, run in self._packed.beside(terms.view(np.uint32)[..., 0]):
            run[...] = part

    def multiply(self, task: Task, x: Array, y: Array, finish: Finish) -> None:
        """y = x @ self, finished. Bytes past the end of a token meet weights of 0."""
        with task.scope():
            words = task.scratch(len(x), self._words).view(np.uint32)
            tokens = task.scratch(len(x), 2, dense=True)
            task.calls.append(Quantise(x.shape[1])(*nest([x, words.view(np.uint8), tokens], 1)))
            finish = finish._replace(int8=Scales(tokens, self._columns))
            self._packed.multiply(task, words, y, finish=finish)
