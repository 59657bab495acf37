import numpy as np
from support import assert_close, chain_ini, write

import will
from will.backends.cpu import tasks


@will.register("per_row")
class PerRow(will.Elementwise):
    def value(self, x):
        return x / self.input.height


def test_an_op_in_a_row_tile_still_sees_the_whole_images_shape(monkeypatch):
    monkeypatch.setattr(tasks, "_LEAST_WORK", 1)
    layers = "data = 9, 16, 2", "type = conv; channel = 3; window = 1, 5; active = per_row"
    brain = will.Brain(quiet=True)
    brain.register(PerRow)
    brain.load(write("net.ini", chain_ini(*layers, common="kernels = fast; threads = 2")))
    x = np.random.default_rng(0).normal(size=(2, 2, 16, 9))
    assert_close(brain.predict(x[:1]), brain.predict(x)[:1], 1e-5)
