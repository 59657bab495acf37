"""Everything that an INI may say: the built-in ops, and each section's options."""

import importlib
import pkgutil
from collections.abc import Iterator

from will.assembly import layer_options
from will.backends.options import DeviceOptions
from will.config.ini import COMMON
from will.config.option import InputPath, Option, Options, option
from will.config.reader import Vocabulary, vocabulary
from will.data import preparer
from will.data.options import DataOptions
from will.registry import Registry
from will.training.options import RunOptions

_BUILT_IN = (
    "layers",
    "activations",
    "solvers",
    "schedules",
    "initialisers",
    "costs",
    "data.preparer",
)


class StackOptions(Options):
    """Other files."""

    load_ini: tuple[str, ...] = option(
        (), "INI files to include. They override the including file.", kind=InputPath, many=True
    )


COMMON_GROUPS = (RunOptions, DataOptions, DeviceOptions, StackOptions)
RESERVED_SECTIONS = (COMMON, preparer.SECTION)


def built_in_registry() -> Registry:
    registry = Registry()
    for name in _BUILT_IN:
        package = importlib.import_module(f"will.{name}")
        registry.add_module(package)
        for found in pkgutil.iter_modules(getattr(package, "__path__", []), f"will.{name}."):
            registry.add_module(importlib.import_module(found.name))
    return registry


class Vocabularies:
    """The options of each kind of section, with whatever the registry holds now."""

    def __init__(self, registry: Registry) -> None:
        self._layer = vocabulary(layer_options(registry))
        self._reserved = {
            COMMON: vocabulary(_common_options(registry)),
            preparer.SECTION: vocabulary(registry.options(preparer.DataPreparer)),
        }

    def __call__(self, section: str) -> Vocabulary:
        return self._reserved.get(section, self._layer)


def _common_options(registry: Registry) -> Iterator[Option]:
    for group in COMMON_GROUPS:
        yield from group.declared.values()
    yield from (each for each in layer_options(registry) if each.inherited)
