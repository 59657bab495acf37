"""A weight in int8, packed for the product, which also rounds the tokens that it is given."""

from collections.abc import Callable

import numpy as np

from will.backends.cpu.jit.microkernel import nest
from will.backends.cpu.jit.target import Target
from will.backends.cpu.microkernels.product import Finish, Scales
from will.backends.cpu.microkernels.quantise import Quantise
from will.backends.cpu.packing import Packed
from will.backends.cpu.tasks import Task
from will.base.arrays import Array
from will.ops.int8 import quantise_weight

_TERMS = 4  # in a word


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
        whole, self._columns[0][:] = quantise_weight(weight)
        self._columns[1][:] = whole.sum(axis=0)
        terms = np.zeros((self._words, weight.shape[1], _TERMS), np.int8)
        for at in range(_TERMS):
            some = whole[at::_TERMS]
            terms[: len(some), :, at] = some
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
