"""The cost that an INI gives as a formula."""

from typing import Any

from will.activations.formula import FromFormula
from will.config.ini import COMMON
from will.config.option import option
from will.config.reader import Reader
from will.costs import Cost, ElementwiseCost
from will.errors import OptionError
from will.formula import Formula, read_formula
from will.links import LAST
from will.registry import register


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
