"""The arithmetic inside `${...}`: a formula over plain numbers, whose names stand for text."""

import ast
import re
from collections.abc import Callable, Mapping
from typing import Any

from will.config.ini import excerpt, fold
from will.config.option import as_number, split_list
from will.errors import OptionError
from will.tracing.parse import MOST_CHARACTERS, Reading
from will.tracing.trace import compute

_WHOLE_DIVISIONS: dict[type[ast.AST], str] = {ast.FloorDiv: "floor_divide", ast.Mod: "remainder"}


def calculate(text: str, values: Mapping[str, str], unknown: Callable[[str], str]) -> str:
    """Evaluates the text. `values` are by folded name; `unknown` words the error for others."""
    if len(text) > MOST_CHARACTERS:
        raise OptionError(f"${{...}} may hold {MOST_CHARACTERS:,} characters")
    calculation = _Calculation(text, values, unknown)
    result = calculation.result(calculation.tree())
    return result if isinstance(result, str) else f"{result + 0.0:.15g}"


class _Calculation(Reading):
    characters = re.compile(rf"{Reading.characters.pattern}|[%\[\]]")
    subject = "${...}"

    def __init__(self, text: str, values: Mapping[str, str], unknown: Callable[[str], str]) -> None:
        super().__init__(text, ("x",), "")
        self._values, self._about_unknown = values, unknown

    def mistake(self, message: str, offset: int | None = None) -> OptionError:
        return OptionError(message)

    def result(self, node: ast.expr) -> str | float:
        """The node's value. Text may be chosen, by a condition or an index, but not computed."""
        while isinstance(node, ast.IfExp):
            node = node.body if self._value(node.test, 1) else node.orelse
        text = self._text_of(node, lambda child: self._value(child, 1))
        return self._value(node, 1) if text is None else text

    def _text_of(self, node: ast.expr, of: Callable[[ast.expr], Any]) -> str | None:
        match node:
            case ast.Name(id=name):
                return self._values.get(fold(name))
            case ast.Subscript(value=ast.Name(id=name), slice=place):
                if fold(name) not in self._values:
                    raise OptionError(self._unknown(name))
                items, at = split_list(self._values[fold(name)], spaces=True), of(place)
                if at != int(at) or not -len(items) <= at < len(items):
                    count = f"{len(items)} item{'s' * (len(items) != 1)}"
                    raise OptionError(f"{name} has no item {at:g}: it has {count}, counted from 0")
                return items[int(at)]
        return None

    def _meaning(self, node: ast.expr, of: Callable[[ast.expr], Any]) -> Any:
        if (text := self._text_of(node, of)) is not None:
            if (number := as_number(text)) is None:
                raise OptionError(f"{self._quote(node)} is `{excerpt(text)}`, which is no number")
            return number
        match node:
            case ast.Attribute(value=ast.Name(id="vars"), attr=name):
                raise OptionError(f"write just {name}, with no vars and no dot")
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return of(body if of(test) else otherwise)
            case ast.BinOp(left=left, op=ast.Div() | ast.FloorDiv() | ast.Mod() as op, right=right):
                dividend, divisor = of(left), of(right)
                if not divisor:
                    raise OptionError(f"{self._quote(node)} divides by 0")
                return compute(_WHOLE_DIVISIONS.get(type(op), "divide"), dividend, divisor)
        return super()._meaning(node, of)

    def _unknown(self, name: str) -> str:
        return self._about_unknown(name)
