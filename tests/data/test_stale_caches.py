"""Files of one size, written at one time, must not be taken for each other."""

import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import will_json, write
from support.data import IMAGE_INPUT, loaded
from support.runs import job
from support.sounds import tone, write_sound

from will.data import store

SECOND = 10**9


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WILL_CACHE_DIR", str(tmp_path / "cache"))


def report_as(monkeypatch, **changes):
    """The cache sees these fields of a file's status through the given functions."""

    class Status:
        def __init__(self, path):
            self._found = os.stat(path)  # noqa: PTH116

        def __getattr__(self, name):
            return changes.get(name, lambda value: value)(getattr(self._found, name))

    class System:
        stat = Status

        def __getattr__(self, name):
            return getattr(os, name)

    monkeypatch.setattr(store, "os", System())


def in_steps_of(step, offset=0):
    def rounded(moment):
        return moment // step * step + offset

    return {"st_mtime_ns": rounded, "st_ctime_ns": rounded}


DISKS = {
    "this one": {},
    "a clock of 10 ms": in_steps_of(SECOND // 100, 1),
    "a clock of 2 s": in_steps_of(2 * SECOND),
    "no inodes": in_steps_of(3600 * SECOND, 1) | {"st_ino": lambda _: 0},
}


def put(name, shade):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (6, 4), shade).save(name)
    os.utime(name, (1, 1))


def stamp(path):
    return int(store.file_fingerprints([path])[0])


def swap(first, second):
    for old, new in ((first, "spare"), (second, first), ("spare", second)):
        Path(old).rename(new)


def shades():
    return np.asarray(loaded("pets", IMAGE_INPUT).x)[:, 0, 0, 0].tolist()


@pytest.mark.parametrize("disk", DISKS)
def test_pixels_follow_their_files(disk, monkeypatch):
    report_as(monkeypatch, **DISKS[disk])
    put("pets/a/0.bmp", 20)
    put("pets/b/0.bmp", 230)
    assert shades() == [20, 230]
    swap("pets/a", "pets/b")
    assert shades() == [230, 20]
    swap("pets/a/0.bmp", "pets/b/0.bmp")
    assert shades() == [20, 230]
    put("pets/a/0.bmp", 99)
    assert shades() == [99, 230]


@pytest.mark.parametrize("disk", DISKS)
def test_spectrograms_follow_their_files(disk, monkeypatch):
    def heard():
        return loaded("calls", "image_width = 16; image_height = 12").x[:]

    report_as(monkeypatch, **DISKS[disk])
    for name, hertz in (("calls/a/0.wav", 300), ("calls/b/0.wav", 3000)):
        write_sound(name, tone(hertz))
        os.utime(name, (1, 1))
    low, high = heard()
    assert not np.array_equal(low, high)
    swap("calls/a", "calls/b")
    np.testing.assert_array_equal(heard(), [high, low])


def test_files_with_equal_times_differ_when_their_folders_swap(monkeypatch):
    report_as(monkeypatch, st_ctime_ns=lambda _: 1)
    put("a/0.bmp", 20)
    put("b/0.bmp", 230)
    before = stamp("a/0.bmp")
    swap("a", "b")
    assert stamp("a/0.bmp") != before


@pytest.mark.parametrize("disk", DISKS)
def test_a_stamp_changes_with_each_write_and_only_then(disk, monkeypatch):
    report_as(monkeypatch, **DISKS[disk])
    stamps = []
    for content in (b"a", b"b", b"c", b"d"):
        Path("file").write_bytes(content)
        os.utime("file", (1, 1))
        stamps.append(stamp("file"))
    time.sleep(0.03)
    assert len(set(stamps)) == 4
    assert stamp("file") == stamps[-1]


def test_an_edit_to_a_plugins_helper_is_seen(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write("ops.py", "import helper\n")
    for word in ("old", "new"):
        write("helper.py", f"import pathlib\npathlib.Path('seen').write_text('{word}')\n")
        os.utime("helper.py", (1, 1))
        will_json("-c", job("plugins = ops.py"), "--summary")
        assert Path("seen").read_text() == word
