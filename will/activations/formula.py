from collections.abc import Iterator
from functools import cached_property
from typing import Any

from will.activations.base import Elementwise
from will.config.option import option
from will.errors import OptionError
from will.ops.base import Op
from will.ops.registry import register
from will.tracing.parse import KEY, Formula, read_formula


class FromFormula(Op):
    """An op whose maths an INI gives. It is stored with the weights, and needs no code."""

    formula: str

    def read(self) -> Formula:
        raise NotImplementedError

    @cached_property
    def traces(self) -> Formula:
        return self.read()

    def validate(self) -> None:
        self.traces = self.read()

    def warnings(self) -> Iterator[tuple[str, str]]:
        if "traces" in vars(self) and self.traces.slope.instructions == (("constant", (), 0),):
            yield KEY, "the formula's slope is 0 everywhere, so no gradient passes through it"

    def flops(self) -> int:
        return self.input.size * len(self.traces.value.instructions)


@register("formula")
class FormulaActivation(FromFormula, Elementwise):
    """Your own function of x, written in `formula`. will derives its gradient."""

    formula = option("", "The activation as a function of x, such as x * sigmoid(1.702 * x).")

    def read(self) -> Formula:
        if not self.formula:
            raise OptionError("active = formula needs a line such as formula = x * tanh(x)")
        return read_formula(self.formula, ["x"], given_output=True)

    def value(self, x: Any) -> Any:
        return self.traces.value(x)

    def slope(self, x: Any, a: Any) -> Any:
        return self.traces.slope(x, a)
