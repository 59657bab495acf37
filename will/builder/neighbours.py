"""Lets a plugin import the files beside it, without sharing them with other plugins or Brains.

Python keeps one module for each name, so two plugins would get the same `helper`. Each folder
therefore becomes a private package, and `import helper` in its files is turned to that package.
"""

import builtins
import itertools
import site
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from will.base.files import same_path

PREFIX = "will_plugin_"
_numbers = itertools.count(1)


class Neighbours:
    """One folder, as one Brain sees it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._name = str(folder), f"{PREFIX}{next(_numbers)}"
        self._outer_path = list(sys.path)
        self._is_neighbour: dict[str, bool] = {}
        self._builtins = vars(builtins) | {"__import__": self._import}
        package = sys.modules[self._name] = ModuleType(self._name)
        vars(package).update(__path__=[self._folder], __builtins__=self._builtins)
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)

    def new_module(self, file: Path) -> ModuleType:
        """An empty module for a plugin, where dataclasses, pickle and numba look for it."""
        module = ModuleType(f"{self._name}_{next(_numbers)}")
        vars(module).update(__file__=str(file), __builtins__=self._builtins)
        sys.modules[module.__name__] = module
        return module

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if not level and top not in self._is_neighbour:
            self._is_neighbour[top] = self._should_be_private(top)
        if level or not self._is_neighbour[top]:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{self._name}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{self._name}.{top}"]

    def _should_be_private(self, name: str) -> bool:
        """Whether to import from the folder. That never hides or duplicates a visible module."""
        beside = PathFinder.find_spec(name, [self._folder])
        if beside is None or name in sys.stdlib_module_names or name == "will":
            return False
        if name in sys.modules:
            usual = getattr(sys.modules[name], "__file__", None)
        else:
            found = PathFinder.find_spec(name, self._outer_path) or _by_other_finders(name)
            usual = found.origin if found else None
        if usual is None:
            return True
        installed = (*site.getsitepackages(), site.getusersitepackages())
        is_installed = any(Path(usual).is_relative_to(folder) for folder in installed)
        return beside.has_location and not is_installed and not same_path(usual, beside.origin)


def _by_other_finders(name: str) -> ModuleSpec | None:
    finders = (finder for finder in sys.meta_path if finder is not PathFinder)
    return next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(PREFIX) else None
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    """Loads a neighbour, so that it imports its own neighbours in the same way."""

    def get_code(self, fullname: str) -> CodeType:
        """Compiles the source: cached bytecode would miss an edit of equal size and time."""
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        package = sys.modules[self.name.partition(".")[0]]
        vars(module)["__builtins__"] = vars(package)["__builtins__"]
        super().exec_module(module)
