"""Real processes, real signals and awkward consoles."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import will_json, will_process, write
from support.runs import LAST, RUN, TRAIN, job, same_bits, untimed

from will.checkpoints.format import read_checkpoint

pytestmark = pytest.mark.slow

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
posix_only = pytest.mark.skipif(os.name == "nt", reason="signals and terminals as POSIX has them")

GATE = """
import pathlib, time
from will.runtime.train_step import Learner

def step(self, indices, moment, step=Learner.step):
    if moment.step == 5:
        pathlib.Path("waiting").touch()
        while not pathlib.Path("go").exists():
            time.sleep(0.005)
    step(self, indices, moment)

Learner.step = step
"""


def wait_for(path, process):
    deadline = time.monotonic() + 120
    while not Path(path).exists():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)


@contextlib.contextmanager
def running(*arguments, **popen):
    with will_process(*arguments, **PIPES | popen) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def held_in_step_6(*arguments):
    with running(*TRAIN, "--plugin", write("gate.py", GATE), *arguments) as process:
        wait_for("waiting", process)
        yield process


def resumes_to_the_unbroken_run():
    resumed, unbroken = will_json(*TRAIN, "--resume"), will_json(*TRAIN)
    assert untimed(resumed["epochs"]) == untimed(unbroken["epochs"])
    assert len((RUN / "log.csv").read_text().splitlines()) == 1 + len(unbroken["epochs"])
    assert not [path for path in RUN.iterdir() if path.name.startswith(".")]
    return same_bits(LAST, unbroken["checkpoint"])


@posix_only
@pytest.mark.parametrize("names", [["SIGINT"], ["SIGTERM", "SIGTERM"]])
def test_a_signal_finishes_the_step_and_saves(names):
    job(hidden="node = 6; active = dropout")
    with held_in_step_6("--json") as process:
        for name in names:
            process.send_signal(getattr(signal, name))
            time.sleep(0.05)
        Path("go").touch()
        out, err = process.communicate()
    assert process.returncode == 130
    assert "--resume" in err
    assert "Traceback" not in err
    facts = json.loads(out)
    assert (Path(facts["checkpoint"]), len(facts["epochs"])) == (LAST, 1)
    assert read_checkpoint(LAST).progress["step"] == 6
    assert resumes_to_the_unbroken_run()


@posix_only
def test_a_second_ctrl_c_leaves_at_once():
    job()
    with held_in_step_6() as process:
        process.send_signal(signal.SIGINT)
        assert any("Ctrl-C again" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()
    assert read_checkpoint(LAST).progress["step"] == 4


def test_a_kill_at_any_moment_leaves_a_whole_checkpoint():
    """It saves after every step, so most of its time goes to writing."""
    job("train_epoches = 25")
    for pause, resume in ((0, ()), (0.011, ("--resume",))):
        with running(*TRAIN, "-s", "save_minutes=1e-12", *resume) as process:
            assert any(line.startswith("epoch") for line in process.stderr)
            time.sleep(pause)
        assert read_checkpoint(LAST).progress["epoch"] >= 1
    (RUN / ".left-by-a-kill.part").touch()
    assert resumes_to_the_unbroken_run()


@posix_only
def test_a_file_size_limit_leaves_the_previous_checkpoint():
    import resource

    will_json("-c", job(), "--train")
    before = LAST.read_bytes()

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before), len(before)))

    with running(*TRAIN, "--resume", "-s", "train_epoches=9", preexec_fn=limit) as process:
        _, err = process.communicate()
    assert (process.returncode, "is whole" in err, "Traceback" in err) == (1, True, False)
    assert LAST.read_bytes() == before


def test_runs_that_start_together_survive_closed_pipes_and_an_ascii_console():
    job("save_file = \u6a21\u578b; out_interval = 1; \u952e = 1")
    ascii_console = {"PYTHONIOENCODING": "ascii:strict"}
    with running(*TRAIN) as unheard, running(*TRAIN, env=ascii_console) as heard:
        unheard.stdout.close()
        unheard.stderr.close()
        out, err = heard.communicate()
        assert (heard.returncode, unheard.wait(60)) == (0, 0)
    assert r"saved \u6a21\u578b" in out
    assert r"\u952e" in err
    assert same_bits(LAST, "runs/net/002/last.safetensors")
    assert same_bits(LAST, "\u6a21\u578b")


@posix_only
def test_a_terminal_gets_bars():
    import pty
    import termios

    job()
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    shown = b""
    with running(*TRAIN, stderr=theirs, env={"TQDM_MININTERVAL": "0"}) as process:
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux says that the other end is closed
            while chunk := os.read(ours, 4096):
                shown += chunk
        assert process.wait(60) == 0
    os.close(ours)
    assert any(b"1/3  32%" in bar and b"samples/s, loss" in bar for bar in shown.split(b"\r"))
