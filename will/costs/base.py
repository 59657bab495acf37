"""The base classes of costs, and the usual costs."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from will.activations.elementwise import Sigmoid, sigmoid, softplus
from will.activations.softmax import LogSoftmax, PixelSoftmax, Softmax, log_softmax
from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.errors import OptionError
from will.matrix import Matrix
from will.ops.base import Op, Tensors
from will.ops.registry import chosen_by, register
from will.tracing.autodiff import derived_slope
from will.tracing.trace import Trace


class Cost(Op):
    """A loss. `t.inputs` are the output and the target, and `t.dy` is each sample's weight."""

    chooser = chosen_by(
        "cost",
        option(
            None,
            "What training minimises, summed over outputs and averaged over the batch; "
            "by default cross_entropy after a softmax or sigmoid, pixel_cross_entropy after a "
            "pixel_softmax, else mse.",
            kind=str,
            inherited=True,
        ),
    )
    reads_output = False

    def absorbs(self, activation: Op | None) -> bool:
        """Whether this cost takes the input of the net's last activation instead of its output."""
        return False

    def target_shape(self, output: Shape) -> Shape:
        return output

    def random_target(self, random: np.random.Generator, samples: int) -> Array:
        """(N, H, W, C) values that the checks can score against."""
        return random.random((samples, *self.inputs[1].hwc))

    def output_shape(self) -> Shape:
        return Shape.flat(1)

    def flops(self) -> int:
        return 3 * self.input.size


def default_cost(activation: Op | None) -> str:
    if type(activation) is PixelSoftmax:
        return "pixel_cross_entropy"
    return "cross_entropy" if type(activation) in (Softmax, LogSoftmax, Sigmoid) else "mse"


class ElementwiseCost(Cost):
    """A sample's loss is the sum of `term` over its outputs a and their targets y."""

    @classmethod
    def misdeclarations(cls) -> Iterator[str]:
        yield from super().misdeclarations()
        # Compiled kernels would pass these by.
        for method in filter(cls.overrides, ("forward", "backward", "gradients")):
            yield f"an ElementwiseCost has only term and slope; for {method}, derive from Cost"

    def term(self, a: Any, y: Any) -> Any:
        raise NotImplementedError

    def slope(self, a: Any, y: Any) -> Any:
        """The derivative of `term` by a. By default it is derived."""
        return self._derived_slope(a, y)

    @cached_property
    def _derived_slope(self) -> Trace:
        return derived_slope(self.term, 2, "slope(self, a, y)")

    def link(self, *inputs: Shape) -> None:
        super().link(*inputs)
        if type(self).slope is ElementwiseCost.slope:
            _ = self._derived_slope  # refuses now, not at the first step, if it cannot be derived

    def forward(self, t: Tensors) -> Matrix:
        return self.term(*t.inputs).sum(axis=0)

    def backward(self, t: Tensors) -> Matrix:
        return self.slope(*t.inputs) * np.multiply(np.ones_like(t.x), t.dy)


@register("mse", "rmse")
class SquaredError(ElementwiseCost):
    """Half the squared error, so that the gradient is a - y."""

    def term(self, a: Any, y: Any) -> Any:
        return (a - y) * (a - y) / 2

    def slope(self, a: Any, y: Any) -> Any:
        return a - y


@register("l1")
class AbsoluteError(ElementwiseCost):
    """|a - y|."""

    def term(self, a: Any, y: Any) -> Any:
        return np.abs(a - y)

    def slope(self, a: Any, y: Any) -> Any:
        return np.sign(a - y)


@register("huber")
class Huber(ElementwiseCost):
    """Half the squared error up to huber_delta, and a straight line beyond it."""

    huber_delta: float = option(
        1.0, "The error at which the square turns into a line.", above=0, inherited=True
    )

    def term(self, a: Any, y: Any) -> Any:
        slope = self.slope(a, y)
        return slope * (a - y - slope / 2)

    def slope(self, a: Any, y: Any) -> Any:
        return np.minimum(np.maximum(a - y, -self.huber_delta), self.huber_delta)


@register("cross_entropy")
class CrossEntropy(Cost):
    """-sum of y log a, for each output alone after a sigmoid. With no activation it takes logits.

    It is computed from the logits, where it cannot overflow and its gradient is a - y.
    """

    label_smoothing: float = option(
        0.0,
        "The fraction of each target that is spread evenly over the classes.",
        minimum=0,
        below=1,
        inherited=True,
    )
    binary = False

    def absorbs(self, activation: Op | None) -> bool:
        if activation is not None and default_cost(activation) != self.name:
            raise OptionError(
                f"cross_entropy cannot follow {activation.name}; end the net with softmax, "
                f"sigmoid or none, or choose cost = {default_cost(activation)}"
            )
        self.binary = type(activation) is Sigmoid
        return activation is not None

    def output_shape(self) -> Shape:
        self.binary |= self.input.size == 1
        return super().output_shape()

    def forward(self, t: Tensors) -> Matrix:
        x, y = t.x, self._smoothed(t.inputs[1])
        return (softplus(x) - x * y if self.binary else -y * log_softmax(x)).sum(axis=0)

    def backward(self, t: Tensors) -> Matrix:
        x, y = t.x, self._smoothed(t.inputs[1])
        a = sigmoid(x) if self.binary else np.exp(log_softmax(x)) * y.sum(axis=0)
        return (a - y) * t.dy

    def _smoothed(self, y: Matrix) -> Matrix:
        classes = 2 if self.binary else self.input.size
        smoothing = self.label_smoothing
        return (1 - smoothing) * y + smoothing / classes if smoothing else y
