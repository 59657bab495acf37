"""A user's fast kernel: a subclass of an op that runs in its place, where a condition holds."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from will.errors import InputError
from will.ops.base import Op
from will.ops.registry import place_of_decorator, same_definition
from will.plan.kernel import Kernel, Site
from will.plan.reference import ReferenceKernel

T = TypeVar("T", bound=type)

_DEVICES = ("cpu", "cuda")
_SAFE_DECLARATIONS = {"reads_input": True, "reads_output": True, "in_place": False}
"""What a kernel is taken to declare unless it says otherwise. Its op's needs may not be its own."""


@dataclass(frozen=True)
class UserRule:
    op: type[Op]
    fast: type[Op]
    device: str
    when: Callable[[Any], bool] | None

    def is_for(self, op: Op) -> bool:
        return same_definition(type(op), self.op)

    def __call__(self, site: Site) -> Kernel | str | None:
        op = site.chain[0].op
        if not self.is_for(op):
            return None
        if site.device != self.device:
            return f"{self.fast.__name__} is for {self.device}"
        if self.when and not self.when(op):
            return f"the condition of {self.fast.__name__} does not hold"
        return _UserKernel(site, self.fast)


class _UserKernel(ReferenceKernel):
    def __init__(self, site: Site, fast: type[Op]) -> None:
        super().__init__(site, "")
        self.op = copy.copy(self.op)  # with its options and shapes
        self.op.__class__ = fast
        self.description = f"{fast.__name__} (your rule, {fast.declared_at})"
        for name, safe in _SAFE_DECLARATIONS.items():
            setattr(self, name, vars(fast).get(name, safe))


def rule(*, device: str = "cpu", when: Callable[[Any], bool] | None = None) -> Callable[[T], T]:
    """Mark a subclass of a registered op as a faster way to run exactly that op.

    It overrides `forward`, `backward` or both. `when` is given the op, with its options and its
    `input` and `output` shapes, and says whether the kernel applies.
    """
    if device not in _DEVICES:
        raise InputError(f"a rule's device is {' or '.join(_DEVICES)}, not {device!r}")
    place = place_of_decorator()

    def label(fast: T) -> T:
        bases = (base for base in getattr(fast, "__mro__", ()) if "name" in vars(base))
        op = next(bases, None)
        if op is None or op is fast or not issubclass(fast, Op):
            raise InputError("a rule is a class that derives from the registered op that it runs")
        fast.declared_at = place
        fast.as_rule = UserRule(op, fast, device, when)  # type: ignore[attr-defined]
        return fast

    return label
