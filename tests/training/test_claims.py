"""One process at a time trains in a run folder."""

import errno
from pathlib import Path

import pytest
from filelock import FileLock

from will.errors import InputError
from will.training.claims import claimed


def test_a_claim_excludes_others_until_it_ends_and_leaves_no_file(tmp_path):
    (folder := tmp_path / "run").mkdir()
    for _ in range(2):
        with claimed(folder), pytest.raises(InputError, match="still training"), claimed(folder):
            pass
    assert not list(folder.iterdir())


def test_a_disk_without_locks_is_used_but_one_that_is_read_only_is_not(monkeypatch):
    def acquire(lock):
        raise OSError(code, "refused")

    monkeypatch.setattr(FileLock, "acquire", acquire)
    code = errno.ENOLCK
    with claimed(Path()):
        code = errno.EROFS
    with pytest.raises(InputError, match="cannot write in it"), claimed(Path()):
        pass
