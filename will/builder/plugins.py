"""Runs a user's Python file, and adds what it registers."""

import sys
import traceback
from pathlib import Path

from will.base.files import decode, read_bytes
from will.builder.neighbours import PREFIX, Neighbours
from will.errors import InputError, WillError
from will.ops.registry import Registry

MOST_BYTES = 4 << 20


def load_plugin(path: Path, registry: Registry) -> None:
    """Runs the file, unless this registry already has. It may import its neighbours."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such Python file")
    resolved = path.resolve()
    if resolved in registry.plugins:
        return
    raw = read_bytes(path, MOST_BYTES + 1)
    if len(raw) > MOST_BYTES:
        raise InputError(f"{path}: a plugin may hold {MOST_BYTES >> 20} MB at most")
    source = decode(raw, str(path))
    if resolved.parent not in registry.plugin_folders:
        registry.plugin_folders[resolved.parent] = Neighbours(resolved.parent)
    module = registry.plugin_folders[resolved.parent].new_module(resolved)
    sys.path.append(str(resolved.parent))  # for importlib.import_module, which Neighbours misses
    try:
        exec(compile(source, str(path), "exec"), vars(module))
    except SyntaxError as error:
        raise InputError(f"{error.filename or path}:{error.lineno or 1}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        raise InputError(blame_plugin(error) or f"{path}: {error}") from error
    finally:
        sys.path.remove(str(resolved.parent))
    registry.add_module(module)
    registry.plugins.append(resolved)


def blame_plugin(error: BaseException) -> str | None:
    """The error in one message, with a plugin's file and line; None if no plugin had a part."""
    places = [
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith(PREFIX)
    ]
    kind = "" if isinstance(error, WillError) else f"{type(error).__name__}: "
    return f"{places[-1]}: {kind}{error}" if places else None
