"""Actions, stacks and calls in the combinations that users try."""

import csv
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import will, will_json, will_process, write
from support.runs import LAST, TRAIN, brain_for, job, samples

from will import Brain, InputError, __version__


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--export", "m.pt"), "m.pt: --export writes .onnx"),
        (("--export", "net.ini/m.bin"), "cannot write in net.ini"),
        (("--export", "m.bin", "-s", "save_file=m.bin"), "choose another name"),
        (("--predict", "tset.npz"), "tset.npz: it does not exist"),
        (("--predict", "test.npz", "-o", "train.npz"), "choose another name"),
        (("--test", "-s", "test_data_file="), "there is no test data"),
        (("--resume", "-s", "train_epoches=0"), "leaves nothing to resume"),
    ],
)
def test_a_doomed_command_is_refused_before_training(flags, words):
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
    assert will("-c", "net.ini", "--predict", "test.npz", "-o", "-").stdout == result.stdout
    assert "saved m.bin" in result.stderr
    assert "test loss" in will(*TRAIN, "--predict", "test.npz", "-o", "p.csv").stdout


def test_the_version_heeds_json():
    assert will("--version").stdout == f"will {__version__}\n"
    assert will_json("--version") == {"version": __version__}


def test_redirected_predictions_are_utf8_in_any_locale():
    job()
    brain, (x, y) = brain_for(test_data_file=None), samples(20)
    brain.train(x, np.array(["é", "狗", "猫"])[y])
    flags = ("-m", LAST, "--predict", "test.npz")
    process = will_process(*flags, env={"PYTHONIOENCODING": "cp1252"}, stdout=subprocess.PIPE)
    assert process.communicate()[0].decode().splitlines()[0] == "sample,prediction,é,狗,猫"


@pytest.mark.parametrize("first", ["", "output_dir = first"])
def test_a_leading_part_is_found_in_its_own_output_dir(first):
    job(first)
    trained = will_json(*TRAIN)["checkpoint"]
    write("other.ini", "[will]\noutput_dir = second\n")
    assert will_json("-c", "net.ini,other.ini", "--test")["checkpoint"] == trained


def test_load_file_warns_when_it_hides_a_fine_tuned_run():
    job()
    will_json(*TRAIN, "-s", "save_file=base.st")
    write("tune.ini", "[will]\nload_net = 1\nload_file = base.st\n")
    write("other.ini", "[will]\ntest_data_file = train.npz\n")
    flags = ("-c", "net.ini,tune.ini,other.ini", "--test")
    assert "warning" not in will(*flags).stderr
    tuned = will_json("-c", "net.ini,tune.ini", "--train")["checkpoint"]
    said = will(*flags).stderr
    assert "using the weights in base.st" in said
    assert f"add -m {tuned}" in said


@pytest.mark.parametrize("action", ["--train", "--test"])
def test_a_missing_load_file_is_named_with_its_line(action):
    job("load_net = 1; load_file = bsae.st")
    result = will("-c", "net.ini", action)
    assert result.exit_code == 2
    assert "net.ini:9: load_file = bsae.st: there is no such file" in result.stderr


def test_save_file_cannot_replace_the_record_of_a_run():
    job()
    will_json(*TRAIN)
    record = LAST.read_bytes()
    assert will(*TRAIN, "-s", f"save_file={LAST}").exit_code == 2
    assert LAST.read_bytes() == record


def test_slips_in_python_calls_get_their_remedy():
    job()
    brain, (x, y) = brain_for(), samples(4)
    with pytest.raises(InputError, match="one sample"):
        brain.predict(x[0, 0])
    assert brain.predict([x[0, 0]]).shape == (1, 3)
    with pytest.raises(InputError, match="validation_split"):
        brain.train(x, y, validation=0.2)
    with pytest.raises(InputError, match="x is missing"):
        brain.test(y=y)
    with pytest.raises(InputError, match="pass a dict"):
        brain.set_options("layer_out", {"node": 4})


def test_saving_untrained_weights_says_so(capsys):
    brain = Brain()
    brain.load(job())
    brain.save("new.safetensors")
    assert "untrained" in capsys.readouterr().err
