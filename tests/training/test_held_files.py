"""Another program, such as a virus scanner, has a file open, so that Windows cannot replace it."""

import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import will, will_json
from support.runs import BEST, LAST, RUN, TRAIN, job, same_bits
from support.search import FOLDER, search_job, searching

from will.base import files
from will.training.runs import Run


class Scanner:
    """Holds a file for some seconds of will's waiting. Off Windows, it acts out the refusal."""

    def __init__(self, monkeypatch):
        self.waited, self._seconds, self._file, self._patch = 0, 0, None, monkeypatch
        monkeypatch.setattr(files, "time", SimpleNamespace(sleep=self._sleep))

    def holds(self, path, seconds, during):
        """From the first call of `os.<during>` that would change the file."""
        change, path, self._seconds = getattr(os, during), path.resolve(), seconds

        def guarded(*paths, **keywords):
            if path.exists() and path == Path(paths[-1]).resolve():
                if not self._file:
                    self._file = path.open("rb")
                if not self._file.closed and os.name != "nt":
                    error = PermissionError(13, "Access is denied")
                    error.winerror = 5
                    raise error
            return change(*paths, **keywords)

        self._patch.setattr(os, during, guarded)

    def _sleep(self, seconds):
        self.waited += seconds
        if self.waited >= self._seconds:
            self.close()

    def close(self):
        if self._file:
            self._file.close()


@pytest.fixture
def scanner(monkeypatch):
    yield (scanner := Scanner(monkeypatch))
    scanner.close()


@pytest.mark.parametrize("checkpoint", [LAST, BEST], ids=["last", "best"])
def test_training_waits_for_a_checkpoint(scanner, checkpoint):
    job("validation_split = 0.2; learn_rate_base = 0.1")
    scanner.holds(checkpoint, 30, "replace")
    will_json(*TRAIN)
    assert scanner.waited >= 30
    will_json(*TRAIN)
    assert same_bits(checkpoint, RUN.with_name("002") / checkpoint.name)


def test_a_checkpoint_that_is_never_freed_ends_the_run_with_the_way_on(scanner):
    job()
    scanner.holds(LAST, 1000, "replace")
    result = will(*TRAIN)
    assert result.exit_code == 1
    assert "close that program" in result.stderr and "--resume" in result.stderr
    scanner.close()
    will_json(*TRAIN, "--resume")
    assert Run.read(RUN).complete


def test_a_log_that_is_open_in_a_spreadsheet_hardly_delays_the_run(scanner):
    job()
    scanner.holds(RUN / "log.csv", 1000, "replace")
    result = will(*TRAIN)
    assert (result.exit_code, "training goes on" in result.stderr) == (0, True)
    assert scanner.waited < 5


def test_a_resumed_run_waits_to_remove_its_earlier_result(scanner):
    job()
    will_json(*TRAIN)
    scanner.holds(previous := RUN / "previous.safetensors", 30, "unlink")
    will_json(*TRAIN, "--resume", "-s", "train_epoches=4")
    assert scanner.waited >= 30 and not previous.exists()


def test_a_search_waits_to_save_its_study(scanner):
    search_job()
    scanner.holds(FOLDER / "study.json", 30, "replace")
    assert len(will_json(*searching(trials=2))["trials"]) == 2
    assert scanner.waited >= 30


def test_any_other_refusal_is_told_at_once(scanner):
    def refuse():
        raise PermissionError(13, "Permission denied")

    with pytest.raises(PermissionError, match="denied"):
        files.patiently(refuse)
    assert not scanner.waited
