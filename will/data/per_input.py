"""Options that an input's own section may override."""

import copy
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

from will.config.option import Options


class PerInput(Options):
    _of_inputs: Mapping[str, Any] = MappingProxyType({})

    def of_input(self, name: str) -> Self:
        return self._of_inputs.get(name, self)

    def with_inputs(self, own: Mapping[str, Self]) -> Self:
        result = copy.copy(self)
        result._of_inputs = dict(own)
        return result

    def identity(self) -> tuple[Any, ...]:
        return *super().identity(), *((k, v.identity()) for k, v in self._of_inputs.items())
