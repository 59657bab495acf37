"""`load_all_layers = 0`, with `load = 1` on the layers to take."""

from pathlib import Path

import numpy as np
import pytest
from support import will
from support.runs import LAST, TRAIN, brain_for, job, samples, tensors

SOME = ("load_net=1", "load_all_layers=0", "learn_rate_base=0", "seed=9", "output_dir=second")
SECOND = "second/001/last.safetensors"


def train_from(file, *keys):
    return will(
        *TRAIN, *(word for key in (*SOME, f"load_file={file}", *keys) for word in ("-s", key))
    )


def layers_alike():
    first, second = tensors(LAST), tensors(SECOND)
    names = ["layer_1", "layer_2", "layer_out"]
    return [n for n in names if np.array_equal(first[f"{n}.weight"], second[f"{n}.weight"])]


@pytest.fixture(autouse=True)
def trained():
    job("kernels = reference; train_epoches = 1")
    assert will(*TRAIN, "--export", "whole.bin").exit_code == 0


@pytest.mark.parametrize("file", [LAST, "whole.bin"])
def test_only_the_marked_layers_are_loaded(file):
    result = train_from(file, "layer_2.load=1")
    assert "warning" not in result.stderr
    assert layers_alike() == ["layer_2"]


def test_a_raw_file_may_hold_just_those_layers():
    Path("part.bin").write_bytes(Path("whole.bin").read_bytes()[4 * 20 : 4 * (20 + 54)])
    assert "warning" not in train_from("part.bin", "layer_2.load=1").stderr
    assert layers_alike() == ["layer_2"]


def test_another_nets_raw_file_is_read_from_its_start_with_a_warning():
    result = train_from("whole.bin", "layer_1.load=1", "layer_2.node=5")
    assert "take its first 80 bytes" in result.stderr
    assert layers_alike() == ["layer_1"]


def test_a_marked_layer_must_fit():
    result = train_from(LAST, "layer_1.load=1", "layer_2.load=1", "layer_2.node=5")
    assert result.exit_code == 2
    assert "layer_2.weight is (6, 8) in the file and (5, 8) in the net" in result.stderr


def test_without_a_marked_layer_it_is_refused():
    assert "it has no load = 1" in train_from(LAST).stderr
    assert not Path(SECOND).exists()


def test_load_means_nothing_while_all_layers_are_loaded():
    result = train_from(LAST, "layer_2.load=0", "load_all_layers=1")
    assert "no effect: layer_2.load" in result.stderr
    assert len(layers_alike()) == 3


@pytest.mark.parametrize("loads", [0, 1])
def test_what_a_brain_has_trained_is_not_reset(loads):
    brain = brain_for(load_net=loads, load_file=LAST, load_all_layers=0, output_dir="second")
    brain.set_options("layer_1", load=1)
    brain.run()
    x, _ = samples(5)
    before = brain.predict(x)
    brain.set_options(learn_rate_base=0)
    assert np.array_equal(brain.predict(x), before)
    brain.run()
    assert np.array_equal(brain.predict(x), before)
