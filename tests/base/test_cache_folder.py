import sys
from pathlib import Path

import pytest

from will.base.cache import cache_dir


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other folders")
def test_the_cache_is_where_the_docs_say(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("WILL_CACHE_DIR", "own")
    assert cache_dir() == Path("own")
    monkeypatch.delenv("WILL_CACHE_DIR")
    assert cache_dir() == tmp_path / "xdg/will"
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert cache_dir() == tmp_path / ".cache/will"
