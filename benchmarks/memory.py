"""Shows that memory stays flat over a long run.

    python benchmarks/memory.py [EPOCHS]

It trains a small convnet with bn, dropout and augmentation, and evaluates, saves and reports after
every epoch. It fails if the process grows by more than 5 MB after the first tenth of the run.
"""

import sys
import tempfile

import numpy as np
import psutil

import will

ALLOWED_GROWTH_MB = 5


def build(output_dir, epochs):
    brain = will.Brain(quiet=True)
    brain.set_options("layer_in", "image_width = 16; next = layer_conv")
    brain.set_options("layer_conv", "type = conv; channel = 16; window = 3; next = layer_pool")
    brain.set_options("layer_conv", active=["bn", "relu"])
    brain.set_options("layer_pool", "type = pool; window = 2; active = dropout; next = layer_out")
    brain.set_options("layer_out", "type = full_connect; node = 4; active = softmax")
    brain.set_options("data_preparer", trans=True, shift=1)
    brain.set_options(solver="adam", batch=64, validation_split=0.1, kernels="fast")
    brain.set_options(train_epoches=epochs, output_dir=output_dir)
    return brain


def main(epochs):
    random, process, resident = np.random.default_rng(0), psutil.Process(), []
    x = random.integers(0, 256, (2000, 1, 16, 16), dtype=np.uint8)
    tenth = max(epochs // 10, 1)

    def measure(event):
        if isinstance(event, will.EpochDone):
            resident.append(process.memory_info().rss / 1e6)
            if event.epoch % tenth == 0:
                print(f"epoch {event.epoch:4}  {resident[-1]:6.1f} MB")

    with tempfile.TemporaryDirectory() as folder:
        build(folder, epochs).train(x, random.integers(0, 4, len(x)), callbacks=[measure])
    growth = max(resident[tenth - 1 :]) - resident[tenth - 1]
    print(f"grew by {growth:.1f} MB after epoch {tenth}")
    return growth > ALLOWED_GROWTH_MB


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 100))
