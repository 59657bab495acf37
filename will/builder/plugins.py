"""Runs a user's Python file, and adds what it registers."""

import sys
import traceback
import zlib
from pathlib import Path
from types import ModuleType

from will.base.files import decode, read_bytes
from will.errors import InputError, WillError
from will.ops.registry import Registry

MOST_BYTES = 4 << 20
_MODULE = "will_plugin_"


def load_plugin(path: Path, registry: Registry) -> None:
    """Does nothing for a file that this registry has loaded. The file may import its neighbours."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such Python file")
    resolved = path.resolve()
    if resolved in registry.plugins:
        return
    raw = read_bytes(path, MOST_BYTES + 1)
    if len(raw) > MOST_BYTES:
        raise InputError(f"{path}: a plugin may hold {MOST_BYTES >> 20} MB at most")
    source = decode(raw, str(path))
    # A name of its own, since a plugin called random.py must not stand in for Python's.
    module = ModuleType(f"{_MODULE}{zlib.crc32(bytes(resolved)):08x}")
    module.__file__ = str(resolved)
    sys.modules[module.__name__] = module  # where dataclasses, pickle and numba look for it
    sys.path.append(str(resolved.parent))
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
        if frame.f_globals.get("__name__", "").startswith(_MODULE)
    ]
    kind = "" if isinstance(error, WillError) else f"{type(error).__name__}: "
    return f"{places[-1]}: {kind}{error}" if places else None
