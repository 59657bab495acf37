import numpy as np

from will.activations.base import Activation
from will.config.option import option
from will.matrix import Matrix
from will.ops.base import Tensors
from will.ops.registry import register
from will.ops.rng import bits_for


@register("dropout")
class Dropout(Activation):
    """In training, zeroes elements at random and scales the rest up to keep the mean."""

    dropout_rate: float = option(
        0.5, "The probability that an element is zeroed.", minimum=0, below=1
    )
    reads_input = reads_output = False  # the mask is drawn again, alike
    in_place = True

    def is_identity(self, training: bool) -> bool:
        return not training or self.dropout_rate == 0

    @property
    def cut(self) -> int:
        """Random bits below this drop their element."""
        return int(self.dropout_rate * 2**32)

    def forward(self, t: Tensors) -> Matrix:
        return self._masked(t.x, t)

    def backward(self, t: Tensors) -> Matrix:
        return self._masked(t.dy, t)

    def _masked(self, values: Matrix, t: Tensors) -> Matrix:
        return np.multiply(values, bits_for(t) >= self.cut) / (1 - self.dropout_rate)
