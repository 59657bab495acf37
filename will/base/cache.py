"""The cache folder, which holds only what will can rebuild."""

import os
from pathlib import Path


def cache_dir() -> Path:
    """`WILL_CACHE_DIR`, or the platform's place for caches. It may not exist, or be writable."""
    if chosen := os.environ.get("WILL_CACHE_DIR"):
        return Path(chosen)
    from platformdirs import user_cache_path

    try:
        return user_cache_path("will", appauthor=False)
    except RuntimeError:  # no home, as in some containers
        return Path(os.devnull, "will")
