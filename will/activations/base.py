"""What activations have in common."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from will.base.shape import Shape
from will.config.option import option
from will.matrix import Matrix
from will.ops.base import Op, Tensors
from will.ops.registry import chosen_by
from will.tracing.autodiff import derived_slope
from will.tracing.trace import NotElementwiseError, Trace, trace


class Activation(Op):
    """An op that follows a layer's connection, and keeps its shape."""

    chooser = chosen_by("active", option((), "Activations, applied in order.", kind=str, many=True))


class Elementwise(Activation):
    """A function of each element alone. Written with numpy's ufuncs, it is compiled and fused."""

    in_place = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "value" in vars(cls) and "slope" not in vars(cls):
            # An inherited slope belongs to another function.
            cls.slope = Elementwise.slope  # type: ignore[method-assign]

    @classmethod
    def misdeclarations(cls) -> Iterator[str]:
        yield from super().misdeclarations()
        # Compiled kernels would pass these by.
        for method in filter(cls.overrides, ("forward", "backward", "gradients", "parameters")):
            yield f"an Elementwise has only value and slope; for {method}, derive from Activation"

    def value(self, x: Any) -> Any:
        raise NotImplementedError

    def slope(self, x: Any, a: Any) -> Any:
        """The derivative at x, where a = value(x). If it needs only a, x is not kept.

        By default it is derived from `value`.
        """
        return self._derived_slope(x, a)

    @cached_property
    def _derived_slope(self) -> Trace:
        return derived_slope(self.value, 1, "slope(self, x, a)", given_output=True)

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
