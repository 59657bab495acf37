"""Costs that are a sum of one term for each output: from an INI's formula, or from Python."""

from functools import cached_property
from typing import Any

import numpy as np

from will.activations.formula import FromFormula
from will.config.ini import COMMON
from will.config.option import option
from will.config.reader import Reader
from will.costs import Cost
from will.derivative import derived_slope
from will.errors import OptionError
from will.expression import Trace
from will.formula import Formula, read_formula
from will.layout import Shape
from will.links import LAST
from will.matrix import Matrix
from will.ops import Tensors
from will.registry import register


class ElementwiseCost(Cost):
    """A sample's loss is the sum of `term` over its outputs a and their targets y."""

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
            _ = self._derived_slope

    def forward(self, t: Tensors) -> Matrix:
        return self.term(*t.inputs).sum(axis=0)

    def backward(self, t: Tensors) -> Matrix:
        return self.slope(*t.inputs) * np.multiply(np.ones_like(t.x), t.dy)


@register("formula")
class FormulaCost(FromFormula, ElementwiseCost):
    """The sum over the outputs of the function of a and y that `formula` gives."""

    formula = option(
        "",
        "One output's cost, from its value a and its target y, such as abs(a - y). "
        "It stands in the same section as cost = formula.",
        inherited=True,
    )

    def read(self) -> Formula:
        if not self.formula:
            raise OptionError("cost = formula needs a line such as formula = abs(a - y) beside it")
        advice = f" in a cost. If {LAST} has a formula of its own, put the cost's in [{COMMON}]"
        return read_formula(self.formula, ["a", "y"], advice=advice)

    def term(self, a: Any, y: Any) -> Any:
        return self.traces.value(a, y)

    def slope(self, a: Any, y: Any) -> Any:
        return self.traces.slope(a, y)


def cost_section(kind: type[Cost], reader: Reader) -> str:
    """Where a cost's options are read. The last layer's `formula` may be its activation's."""
    chosen_for_all = reader.origin(Cost.chooser, LAST) is reader.origin(Cost.chooser, COMMON)
    return COMMON if kind is FormulaCost and chosen_for_all else LAST
