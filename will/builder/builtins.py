"""Everything that an INI may say: the built-in ops, and each section's options."""

import importlib
import pkgutil
from pathlib import Path

from will.backends.options import DeviceOptions
from will.builder.assembly import LAYER_FAMILIES, layer_options
from will.builder.open_values import SECTION as SEARCH
from will.builder.open_values import SearchOptions
from will.config.ini import COMMON
from will.config.option import InputPath, Options, option
from will.config.vocabulary import Vocabulary
from will.data import preparer
from will.data.options import DataOptions
from will.ops.registry import Registry
from will.training.options import RunOptions

_BUILT_IN = ("layers", "activations", "solvers", "costs", "data.preparer", "data.features")


class StackOptions(Options):
    """Other files."""

    extends: tuple[Path, ...] = option(
        (), "INI files to build on. This file overrides them.", kind=InputPath, many=True
    )
    load_ini: tuple[Path, ...] = option(
        (), "INI files to include. They override the including file.", kind=InputPath, many=True
    )
    plugins: tuple[Path, ...] = option(
        (),
        "Python files that register ops of your own. Reading the config runs their code.",
        kind=InputPath,
        many=True,
    )


COMMON_GROUPS = (RunOptions, DataOptions, DeviceOptions, StackOptions)
RESERVED_SECTIONS = (COMMON, preparer.SECTION)
FAMILIES = (*LAYER_FAMILIES, preparer.DataPreparer)


def built_in_registry() -> Registry:
    registry = Registry()
    for name in _BUILT_IN:
        package = importlib.import_module(f"will.{name}")
        registry.add_module(package)
        for found in pkgutil.iter_modules(getattr(package, "__path__", []), f"will.{name}."):
            registry.add_module(importlib.import_module(found.name))
    return registry


class Vocabularies(Vocabulary):
    """The options of each kind of section, with whatever the registry holds now."""

    def __init__(self, registry: Registry) -> None:
        layer = list(layer_options(registry))
        common = [each for group in COMMON_GROUPS for each in group.declared.values()]
        named = {
            COMMON: common + [each for each in layer if each.inherited],
            preparer.SECTION: list(registry.options(preparer.DataPreparer)),
            SEARCH: list(SearchOptions.declared.values()),
        }
        super().__init__(named, layer)
