"""How a backend finds its fast kernels: each rule is marked in the file that holds its kernel."""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any, TypeVar

from will.plan.kernel import Kernel, Site

BackendRule = Callable[[Any, Site], Kernel | str | None]
"""A `Rule` whose first argument is what the backend's kernels share."""
R = TypeVar("R", bound=BackendRule)


def kernel_rule(function: R) -> R:
    """Mark a function as one of its package's rules. No two rules may offer for the same op."""
    vars(function)["is_kernel_rule"] = True
    return function


@functools.cache
def rules_in(package: str) -> tuple[BackendRule, ...]:
    found = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    members = (each for m in found for each in vars(importlib.import_module(m.name)).values())
    return tuple(dict.fromkeys(m for m in members if getattr(m, "is_kernel_rule", 0) is True))
