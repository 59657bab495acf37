"""Several actions in one command."""

import csv
from pathlib import Path

import pytest
from run_support import TRAIN, job
from support import will, will_json

from will import __version__


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--export", "m.pt"), "m.pt: --export writes .onnx"),
        (("--export", "net.ini/m.bin"), "cannot write in net.ini"),
        (("--export", "m.bin", "-s", "save_file=m.bin"), "choose another name"),
        (("--predict", "tset.npz"), "tset.npz: it does not exist"),
        (("--predict", "test.npz", "-o", "train.npz"), "choose another name"),
        (("--test", "-s", "test_data_file="), "there is no test data"),
    ],
)
def test_a_later_action_is_refused_before_training(flags, words):
    job()
    result = will(*TRAIN, *flags)
    assert result.exit_code == 2
    assert words in result.stderr
    assert not list(Path().glob("runs/*/*"))


def test_predictions_have_stdout_to_themselves():
    job()
    result = will(*TRAIN, "--test", "--predict", "test.npz", "--export", "m.bin")
    rows = list(csv.reader(result.stdout.splitlines()))
    assert [row[0] for row in rows] == ["sample", *map(str, range(1, 21))]
    assert "saved m.bin" in result.stderr
    assert "test loss" in will(*TRAIN, "--predict", "test.npz", "-o", "p.csv").stdout


def test_the_version_heeds_json():
    assert will("--version").stdout == f"will {__version__}\n"
    assert will_json("--version") == {"version": __version__}
