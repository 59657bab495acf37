"""How configs name plugins, and what becomes of a checkpoint without its plugin."""

from pathlib import Path

import numpy as np
import pytest
from support import chain_ini, will, will_json, write

PLUGIN = """
from will.activations.elementwise import Sigmoid
from will.config.option import option
from will.costs.base import SquaredError
from will.data.preparer import ImagePreparer
from will.layers.full_connect import FullConnect
from will.ops.registry import register
from will.solvers.sgd import Sgd

open("ran", "a").write("x")

@register("mine")
class Connection(FullConnect): ...

@register("mine")
class Function(Sigmoid):
    my_gain = option(1.0, "A knob.", spellings=["knob"], minimum=0)

@register("mine")
class Step(Sgd): ...

@register("mine")
class Loss(SquaredError): ...

@register("mine")
class Preparer(ImagePreparer):
    my_noise = option(0.0, "Another knob.")
"""
COMMON = "train_data_file = data.npz; train_epoches = 1; save_file = model.safetensors"
NET = chain_ini("node = 2", "type = fc; node = 2", common=COMMON)


@pytest.fixture(autouse=True)
def files(scratch_folder):
    np.savez("data.npz", x=np.eye(2, dtype=np.float32), y=np.arange(2))
    Path("project").mkdir()
    write("project/my_ops.py", PLUGIN)
    write("project/net.ini", NET)


def train(*overrides):
    settings = [word for each in overrides for word in ("-s", each)]
    will_json("-c", "project/net.ini", "--plugin", "project/my_ops.py", *settings, "--train")
    Path("ran").unlink()


def test_a_plugin_is_found_beside_its_ini_and_its_options_are_checked():
    write("project/net.ini", f"plugins = my_ops.py\n{NET}active = mine\nKnob = 2")
    text = will_json("-c", "project/net.ini", "--strict", "--print-config", "--summary")["config"]
    assert "plugins = project/my_ops.py" in text
    assert "my_gain = 2" in text
    assert Path("ran").read_text() == "x"
    assert (
        "at least 0" in will("-c", "project/net.ini", "-s", "layer_out.knob=-1", "--summary").stderr
    )


def test_a_missing_plugin_names_its_line():
    result = will("-c", write("net.ini", f"plugins = gone.py\n{NET}active = mine"), "--summary")
    (error,) = result.stderr.splitlines()
    assert error.startswith("error: net.ini:1: [will] plugins: gone.py")


@pytest.mark.parametrize("key", ["layer_out.type", "layer_out.active", "solver", "cost"])
def test_a_checkpoint_names_its_plugin_and_never_runs_it(key):
    train(f"{key}=mine")
    result = will("-m", "model.safetensors", "--summary")
    assert result.exit_code == 2
    (error,) = result.stderr.splitlines()
    for words in ("needs a plugin", "with my_ops.py", "--plugin"):
        assert words in error
    assert not Path("ran").exists()
    will_json("-m", "model.safetensors", "--plugin", "project/my_ops.py", "--summary", "--strict")


def test_prediction_needs_neither_the_training_data_nor_its_preparer():
    train("data_preparer.mode=mine", "data_preparer.my_noise=1")
    Path("data.npz").rename("new.npz")
    result = will("-m", "model.safetensors", "--strict", "--predict", "new.npz")
    assert result.exit_code == 0, result.output
    assert len(result.stdout.splitlines()) == 3
    assert not Path("ran").exists()


def test_training_on_does_need_the_preparer():
    train("data_preparer.mode=mine")
    again = "-m", "model.safetensors", "-s", "train_data_file=data.npz", "--train"
    result = will(*again)
    assert result.exit_code == 2
    assert "mode = mine: this checkpoint needs a plugin" in result.stderr
    will_json(*again, "-s", "data_preparer.mode=image")
    assert not Path("ran").exists()


def test_an_override_switches_an_inis_plugins_off():
    write("net.ini", f"plugins = project/my_ops.py\n{NET}")
    will_json("-c", "net.ini", "-s", "plugins=", "--print-config", "--summary", "--options")
    assert not Path("ran").exists()
