"""A small net with bn and dropout, to be trained by one replica and by several."""

import json

import numpy as np
from safetensors.numpy import load_file

from support import assert_close, chain_ini, will, write

SAMPLES, BATCH = 22, 7
"""Neither 2 nor 3 divides the batch, and each epoch ends with a batch of one sample."""


def write_job(activations="bn, relu"):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(SAMPLES, 2, 5, 6)), random.integers(0, 3, SAMPLES)
    np.savez("data.npz", x=x, y=y)
    text = chain_ini(
        "type = null; image_width = 6; image_height = 5; channel = 2",
        f"type = conv; channel = 4; window = 3; need_bias = 0; active = {activations}",
        "type = full_connect; node = 5; active = tanh, bn, dropout",
        "type = full_connect; node = 3; active = softmax",
        common=f"train_data_file = data.npz; batch = {BATCH}; train_epoches = 2; real = double; "
        "learn_rate_base = 0.05; clip_norm = 1; threads = 1; use_cuda = 0",
    )
    return write("net.ini", text)


def training(*settings):
    """The arguments that train the job."""
    return ["-c", "net.ini", "--train", *(word for each in settings for word in ("-s", each))]


def outcome(stdout):
    """Every tensor of the checkpoint of a run with --json, and each epoch's loss."""
    facts = json.loads(stdout)
    losses = np.array([epoch["train_loss"] for epoch in facts["epochs"]])
    return load_file(facts["checkpoint"]) | {"losses": losses}


def trained(*settings):
    result = will(*training(*settings), "--json")
    assert result.exit_code == 0, result.stderr
    return outcome(result.stdout)


def assert_same_training(actual, expected, tolerance=1e-9):
    assert actual.keys() == expected.keys() >= {"layer_2.bn.running_var"}
    for name in expected:
        assert_close(actual[name], expected[name], tolerance, name)
