"""Runs a user's Python file, and adds what it registers."""

import importlib.util
from pathlib import Path

from will.errors import InputError
from will.registry import Registry


def load_plugin(path: Path, registry: Registry) -> None:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{path}: there is no such Python file")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    registry.add_module(module)
