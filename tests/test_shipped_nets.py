"""The shipped MNIST nets are free of warnings, and score well on digits that they have not seen."""

import numpy as np
import pytest
from support import ROOT, will_json

from will.data.read.arrays.idx import find_mnist, read_idx

PUBLISHED_PARAMETERS = {"mnist-lenet.ini": 431_080, "mnist-keras.ini": 34_826}
LOWEST_ACCURACY = {
    "mnist-lenet.ini": 0.9,
    "mnist-keras.ini": 0.9,
    "mnist-mlp.ini,solver-adam.ini": 0.88,
    "mnist-residual.ini,solver-adam.ini": 0.9,
    "mnist-inception.ini,solver-adam.ini": 0.92,
    "mnist-recurrent.ini,solver-adam.ini": 0.65,
    "mnist-spatial-transformer.ini,solver-adam.ini": 0.72,
}
AUTOENCODERS = ["mnist-autoencoder.ini", "mnist-autoencoder.ini,solver-adam.ini"]


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    """Learns 4,000 digits for two epochs, and scores 1,000 others."""
    images, labels = map(read_idx, find_mnist(ROOT / "will" / "data" / "mnist", "test"))
    folder, keys = tmp_path_factory.mktemp("digits"), ["-sbatch=16", "-strain_epoches=2"]
    for part, some in {"train": slice(4000), "test": slice(4000, 5000)}.items():
        np.savez(folder / f"{part}.npz", x=images[some], y=labels[some])
        keys.append(f"-s{part}_data_file={folder / part}.npz")
    return lambda files: will_json("-c", files, *keys, "-skernels=fast", "--strict", "--train")


@pytest.mark.parametrize(("file", "count"), PUBLISHED_PARAMETERS.items())
def test_a_published_net_has_its_parameters(file, count):
    assert will_json("-c", file, "--strict", "--summary")["parameters"] == count


@pytest.mark.slow
@pytest.mark.parametrize(("files", "lowest"), LOWEST_ACCURACY.items())
def test_a_shipped_net_learns(files, lowest, train):
    assert train(files)["test_accuracy"] >= lowest


@pytest.mark.slow
@pytest.mark.parametrize("files", AUTOENCODERS)
def test_the_autoencoder_learns(files, train):
    facts = train(files)
    assert facts["test_rmse"] < 0.55 * facts["test_baseline_rmse"]
