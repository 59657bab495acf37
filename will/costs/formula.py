"""The cost that an INI gives as a formula."""

from typing import Any

from will.activations.formula import FromFormula
from will.config.ini import COMMON
from will.config.option import option
from will.costs.base import ElementwiseCost
from will.errors import OptionError
from will.ops.registry import register
from will.tracing.parse import Formula, read_formula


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
        advice = f" in a cost. If layer_out has a formula of its own, put the cost's in [{COMMON}]"
        return read_formula(self.formula, ["a", "y"], advice=advice)

    def term(self, a: Any, y: Any) -> Any:
        return self.traces.value(a, y)

    def slope(self, a: Any, y: Any) -> Any:
        return self.traces.slope(a, y)
