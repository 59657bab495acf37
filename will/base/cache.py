"""The cache folder, which holds only what will can rebuild."""

import os
import sys
from pathlib import Path


def cache_dir() -> Path:
    """`WILL_CACHE_DIR`, or the platform's place for caches. It may not exist, or be writable."""
    if chosen := os.environ.get("WILL_CACHE_DIR"):
        return Path(chosen)
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 - Path.home() raises without a home
    if sys.platform == "win32":
        return Path(os.environ.get("LOCALAPPDATA") or home, "will", "cache")
    if sys.platform == "darwin":
        return home / "Library" / "Caches" / "will"
    return Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache", "will")
