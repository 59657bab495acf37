"""The pinball cost, and the cost of an output that gives quantiles beside its predictions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.config.option import option
from will.costs.base import Cost, ElementwiseCost
from will.ops.base import Tensors
from will.ops.registry import register


@register("pinball")
class Pinball(ElementwiseCost):
    """The error, weighted so that the best output is a quantile of the target."""

    pinball_level: float = option(
        0.5, "The share of targets that should lie below.", above=0, below=1, inherited=True
    )

    def term(self, a: Any, y: Any) -> Any:
        return (a - y) * self.slope(a, y)

    def slope(self, a: Any, y: Any) -> Any:
        return (np.sign(a - y) + 1) / 2 - self.pinball_level


class WithQuantiles(Cost):
    """The cost of an output that has the predictions, then as many values for each quantile.

    A target that is NaN counts for nothing.
    """

    def __init__(self, of_predictions: ElementwiseCost, levels: Sequence[float]) -> None:
        super().__init__()
        vars(self).update(name=of_predictions.name, origins=of_predictions.origins)
        self.levels = tuple(levels)
        self._costs = [of_predictions, *(Pinball(pinball_level=each) for each in levels)]

    def identity(self) -> tuple[Any, ...]:
        return type(self), *(each.identity() for each in self._costs)

    def target_shape(self, output: Shape) -> Shape:
        return Shape.flat(output.size // len(self._costs))

    def link(self, *inputs: Shape) -> None:
        super().link(*inputs)
        self._costs[0].link(inputs[1], inputs[1])

    def forward(self, t: Tensors) -> Array:
        return self._each(t, "term").sum(axis=1)

    def backward(self, t: Tensors) -> Array:
        return self._each(t, "slope") * t.dy.tensor.reshape(-1, 1)

    def _each(self, t: Tensors, method: str) -> Array:
        y = t.inputs[1].tensor.reshape(-1, self.inputs[1].size)
        is_known, outputs = ~np.isnan(y), t.x.tensor.reshape(len(y), -1, y.shape[1])
        parts = (getattr(cost, method)(outputs[:, at], y) for at, cost in enumerate(self._costs))
        return np.concatenate([np.where(is_known, each, 0) for each in parts], axis=1)
