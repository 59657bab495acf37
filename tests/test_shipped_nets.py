"""The shipped MNIST nets are free of warnings, and a few steps take each of them some way."""

import numpy as np
import pytest
from support import ROOT, will_json

from will.data.read.arrays.idx import find_mnist, read_idx

RECIPES = {"lenet": 431_080, "keras": 34_826}  # with the parameters of the published nets
SOLVER = ",solver-adam.ini"
STACKED = ["mlp", "residual", "inception", "autoencoder", "recurrent", "spatial-transformer"]


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    images, labels = map(read_idx, find_mnist(ROOT / "will" / "data" / "mnist", "test"))
    path = tmp_path_factory.mktemp("digits") / "digits.npz"
    np.savez(path, x=images[:48], y=labels[:48])
    return path


@pytest.mark.parametrize(
    ("name", "solver_file"),
    [*((name, "") for name in [*RECIPES, "autoencoder"]), *((name, SOLVER) for name in STACKED)],
)
def test_a_shipped_net_learns(name, solver_file, digits):
    files = f"mnist-{name}.ini{solver_file}"
    keys = ["batch=8", "train_epoches=4", "kernels=reference", "threads=1", "use_cuda=0"]
    overrides = [word for key in [f"train_data_file={digits}", *keys] for word in ("-s", key)]
    facts = will_json("-c", files, *overrides, "--strict", "--train")
    losses = [epoch["train_loss"] for epoch in facts["epochs"]]
    assert losses[-1] < 0.99 * losses[0]
    if name in RECIPES:
        assert facts["parameters"] == RECIPES[name]
