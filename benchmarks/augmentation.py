"""What each augmentation adds to a batch, as a share of a training step of cifar10.ini.

python benchmarks/augmentation.py
"""

import tempfile
import timeit

import numpy as np

from will import Brain, Matrix
from will.data.feed import Feed, Room
from will.data.preparer import ImagePreparer

CASES = {
    "flip, shift": {"flip": True, "shift": 4},
    "flip, shift, cutout": {"flip": True, "shift": 4, "cutout": 8},
    "brightness, contrast": {"d_brightness": (0.1,), "d_contrast": (0.1,)},
    "noise": {"d_noise": 0.1},
    "rotate, zoom, shift": {"rotate": 15, "zoom": 0.1, "shift": 4},
}


def fill_seconds(dataset, batch, keys):
    feed = Feed(dataset, ImagePreparer(trans=True, **keys))
    x, y, weights = Matrix(3, 32, 32, batch), Matrix(10, 1, 1, batch), Matrix(1, 1, 1, batch)
    room = Room({"layer_in": x}, {"layer_out": y}, {"layer_out": weights})
    indices = feed.begin_epoch(1)[:batch]
    return np.median(timeit.repeat(lambda: feed.fill(indices, room), number=1, repeat=200))


def main():
    brain = Brain(quiet=True)
    brain.load("cifar10.ini")
    with tempfile.TemporaryDirectory() as runs:
        brain.set_options(train_epoches=3, output_dir=runs, train_data_file="", use_cuda=0)
        brain.set_options("data_preparer", trans=0)
        batch, steps = brain._config.settings.run.batch, 20
        x = np.random.default_rng(0).integers(0, 256, (batch * steps, 32, 32, 3), np.uint8)
        y = np.arange(len(x)) % 10
        step = min(epoch["train_seconds"] for epoch in brain.train(x, y)) / steps
    dataset = brain._config.sources.training_data(x, y).train
    plain = fill_seconds(dataset, batch, {})
    print(f"a step of {batch} images takes {step * 1e3:.1f} ms, {plain * 1e3:.2f} of them to fill")
    for name, keys in CASES.items():
        added = fill_seconds(dataset, batch, keys) - plain
        print(f"{name:22} {added * 1e3:5.2f} ms {added / (step + added):6.1%}")


if __name__ == "__main__":
    main()
