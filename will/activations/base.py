"""What activations have in common."""

from typing import Any

from will.config.option import option
from will.expression import NotElementwiseError, trace
from will.layout import Shape
from will.matrix import Matrix
from will.ops import Op, Tensors
from will.registry import chosen_by


class Activation(Op):
    """Keeps the shape."""

    chooser = chosen_by("active", option((), "Activations, applied in order.", kind=str, many=True))


class Elementwise(Activation):
    """A function of each element alone. Written with numpy's ufuncs, it is compiled and fused."""

    in_place = True

    def value(self, x: Any) -> Any:
        raise NotImplementedError

    def slope(self, x: Any, a: Any) -> Any:
        """The derivative at x, where a = value(x). If it needs only a, x is not kept."""
        raise NotImplementedError

    def link(self, *inputs: Shape) -> None:
        super().link(*inputs)
        try:
            slope = trace(self.slope, 2)
        except NotElementwiseError:
            self.reads_input = self.reads_output = True
        else:
            self.reads_input, self.reads_output = slope.reads(0), slope.reads(1)

    def forward(self, t: Tensors) -> Matrix:
        return self.value(t.x)

    def backward(self, t: Tensors) -> Matrix:
        return t.dy * self.slope(t.x, t.y)
