"""Small nets from a few words, and ways to run them."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from will.backends.base import Backend
from will.base.arrays import to_device, to_host
from will.base.log import Notices
from will.base.shape import to_nchw, to_nhwc
from will.builder.builtins import built_in_registry
from will.builder.settings import read_settings
from will.cli.main import main
from will.config.stack import Stack
from will.runtime.model import Model

ROOT = Path(__file__).parents[2]


def chain_ini(*layers, common=""):
    """An INI whose layers, each `key = value; ...`, follow each other: layer_in, layer_1, ..."""
    names = ["layer_in", *(f"layer_{at}" for at in range(1, len(layers) - 1)), "layer_out"]
    sections = [f"[will];{common}"]
    for name, keys, follower in zip(names, layers, [*names[1:], ""], strict=True):
        sections.append(f"[{name}];{keys};next = {follower}")
    return "\n".join(line.strip() for line in ";".join(sections).split(";")) + "\n"


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def settings_of(text, strict=True):
    stack = Stack()
    stack = stack.with_file(write("net.ini", text))
    return read_settings(stack, built_in_registry(), Notices(quiet=True), strict)


def model_of(text, batch=3, backend=None):
    """On the float64 reference unless a backend is given, with no parameter left at 0 or 1."""
    model = Model(settings_of(text).net, backend or Backend(np.float64), batch)
    random = np.random.default_rng(1)
    stored = model.parameters.stored()
    model.parameters.load({k: v + random.uniform(-0.1, 0.1, v.shape) for k, v in stored.items()})
    return model


def random_batch(net, samples, seed=0):
    """Inputs and targets, as (N, C, H, W)."""
    random = np.random.default_rng(seed)
    if not net.input.dtype:
        x = random.normal(size=(samples, *net.input.shape.chw))
    else:
        x = to_nchw(net.random_input(random, samples))
    return x, to_nchw(net.cost.random_target(random, samples))


def training_pass(model, x, y):
    """The mean loss, and every gradient as a file would hold it."""
    net, device = model.net, model.backend.device
    with model.backend.running():
        program = model.program([net.loss], len(x), training=True)
        model.batch.total = len(x)
        program.inputs["layer_in"].tensor[...] = to_device(to_nhwc(x, net.input.shape), device)
        target = to_nhwc(y, net.outputs["layer_out"].target.shape)
        program.targets["layer_out"].tensor[...] = to_device(target, device)
        program.weights["layer_out"].tensor[...] = 1 / len(x)
        program.run()
    block = model.parameters.gradients
    gradients = {slot.name: slot.fetch(block) for slot in model.parameters.learning()}
    return float(to_host(program.value(net.loss).tensor).mean()), gradients


def output_of(model, x):
    """The net's output outside training, as (N, C, H, W)."""
    with model.backend.running():
        program = model.program([model.net.output], len(x))
        inside = to_nhwc(x, model.net.input.shape)
        program.inputs["layer_in"].tensor[...] = to_device(inside, model.backend.device)
        program.run()
    return to_nchw(to_host(program.value(model.net.output).tensor)).copy()


def assert_close(actual, expected, tolerance, name=""):
    """The largest error, relative to the largest expected value. NaN fails."""
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape, name
    error = np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-30)
    assert error <= tolerance, f"{name}: relative error {error:.2g}"


def will(*arguments, **how):
    """Run the command line in this process. A traceback fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **how)


def will_json(*arguments):
    result = will(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def will_process(*arguments, **popen):
    """Start the command line as a real process."""
    env = os.environ | {"PYTHONPATH": str(ROOT)} | popen.pop("env", {})
    return subprocess.Popen([sys.executable, "-m", "will", *map(str, arguments)], env=env, **popen)


def require(module):
    """Import an optional package; skip without it, except in CI, where nothing may skip."""
    if os.environ.get("CI"):
        return importlib.import_module(module)
    return pytest.importorskip(module)
