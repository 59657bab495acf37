import os
import stat
from pathlib import Path

import pytest

from will.base.files import drafting, require_writable, same_path, write_atomically
from will.errors import InputError, WillError

pytestmark = pytest.mark.skipif(os.name == "nt", reason="modes and links as POSIX has them")


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def old_file(bits):
    (path := Path("file")).write_bytes(b"old")
    path.chmod(bits)
    return path


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.mark.parametrize("bits", [0o600, 0o640, 0o664, 0o755])
def test_a_replaced_file_keeps_its_mode_and_so_does_the_draft(bits):
    os.utime(path := old_file(bits), (1, 1))
    Path("link").symlink_to(path)
    with drafting(Path("link")) as file:
        assert [mode(draft) for draft in Path().glob(".*.part")] == [bits]
        file.write(b"new")
    assert (path.read_bytes(), mode(path), Path("link").is_symlink()) == (b"new", bits, True)
    assert path.stat().st_mtime > 1


def test_a_draft_is_private_on_a_disk_that_refuses_chmod(monkeypatch):
    def refuse(*arguments, **keywords):
        raise PermissionError

    path = old_file(0o600)
    monkeypatch.setattr(os, "chmod", refuse)
    write_atomically(path, b"new")
    assert (path.read_bytes(), mode(path)) == (b"new", 0o600)


def test_a_new_file_follows_the_umask():
    write_atomically(Path("file"), b"new")
    assert mode("file") == 0o644


@pytest.mark.skipif(os.name == "nt" or os.geteuid(), reason="only root can give a file away")
def test_the_group_is_kept_or_loses_its_rights(monkeypatch):
    os.chown(path := old_file(0o640), 1234, 5678)
    write_atomically(path, b"new")
    assert (path.stat().st_uid, path.stat().st_gid, mode(path)) == (1234, 5678, 0o640)
    monkeypatch.setattr(os, "chown", lambda *arguments: None)
    write_atomically(path, b"newer")
    assert mode(path) == 0o600


def test_a_read_only_file_stays():
    path = old_file(0o444)
    with pytest.raises(InputError, match="file is read-only"):
        require_writable(path)
    with pytest.raises(WillError, match="it is read-only"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"


def test_an_open_file_is_continued_and_gets_nothing_after_an_error():
    with old_file(0o644).open("ab") as log:
        name = Path(f"/dev/fd/{log.fileno()}")
        with pytest.raises(InputError), drafting(name) as file:
            file.write(b" half")
            raise InputError("a bad row")
        write_atomically(name, b" new")
        log.write(b" end")
    assert Path("file").read_bytes() == b"old new end"


def test_a_file_is_known_by_any_link():
    Path("hard").hardlink_to(old_file(0o644))
    Path("copy").write_bytes(b"old")
    assert same_path("file", "hard")
    assert same_path("none", "./none")
    assert not same_path("file", "copy")
