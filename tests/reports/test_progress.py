import copy
import json
import pickle
import sys
from xml.etree import ElementTree

import click
import pytest
from support import will, will_json
from support.runs import brain_for, job

from will.cli.main import main
from will.config.stack import shipped_configs
from will.reports import progress
from will.training.events import EpochStarted, StepsDone


@pytest.mark.parametrize(
    ("common", "kept"),
    [
        ("", "test loss"),
        ("validation_split = 0.3", "val loss"),
        ("validation_split = 0.3; test_train = 1; metric = auc", "val AUC"),
    ],
)
def test_an_epochs_line_fits_80_columns(common, kept):
    lines = will("-c", job(common), "--train").stderr.splitlines()
    lines = [line for line in lines if line.startswith("epoch")]
    assert len(lines) == 3
    assert all(len(line) <= 80 and kept in line for line in lines)


@pytest.mark.parametrize(("may_stop_early", "words"), [(False, ", 11:40"), (True, "up to 11:40")])
def test_the_bar_shows_the_time_left_in_the_whole_run(monkeypatch, may_stop_early, words):
    now = [0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    listener = progress.Progress(0, may_stop_early)
    listener(EpochStarted(epoch=3, epochs=10, samples=100, done=20))
    for now[0], samples in [(500, 30), (570, 100)]:  # a slow first step, then a sample a second
        listener(StepsDone(3, samples, samples, 0.5))
    shown = str(listener._bar)
    listener.close()
    assert f"{words} left" in shown


def test_the_history_plots_itself_and_is_still_a_list():
    job("validation_split = 0.3; metric = auc")
    history = brain_for().run()
    assert isinstance(history, list)
    for same in (json.loads(json.dumps(history)), pickle.loads(pickle.dumps(history))):
        assert history == same == copy.deepcopy(history)
        assert type(same) is list
    svg = ElementTree.fromstring(history._repr_svg_())
    assert {"Loss", "AUC", "Accuracy", "validation"} <= set(svg.itertext())
    assert len(svg.findall(".//{*}circle")) == 3 * (3 + 2 + 2)
    assert brain_for(train_epoches=0).run()._repr_svg_() is None


def test_the_help_has_each_flag_once_in_groups():
    text = will("--help").stdout
    groups = text.partition("Choose a net:")[2]
    for flag in main.get_params(click.Context(main)):
        name = max(flag.opts, key=len)
        assert sum(name in line[:22].split() for line in groups.splitlines()) == 1, name
    assert text.index("Train:") < text.index("  --resume") < text.index("Use a trained model:")
    assert max(map(len, text.splitlines())) <= 80


def test_the_help_says_how_to_list_the_shipped_configs():
    assert "will --options configs" in will("--help").stdout
    listed = will_json("--options", "configs")["configs"]
    assert listed.keys() == {file.name for file in shipped_configs().glob("*.ini")}
    assert listed["mnist-mlp.ini"] == "Two hidden layers on MNIST."
    assert all(name in will("--options", "configs").stdout for name in listed)
