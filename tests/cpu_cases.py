"""Small, awkward nets that between them reach every compiled kernel."""

import numpy as np
from support import assert_close, chain_ini, model_of, output_of, random_batch, training_pass

from will.backends.cpu.backend import CompiledBackend
from will.backends.cpu.tasks import Scratch
from will.notices import Notices

GUARD = 64  # bytes


class GuardedBackend(CompiledBackend):
    """Every array, scratch too, lies between zones of NaN: a stray read shows, as does a write."""

    def __init__(self, threads, target=None):
        self.zones = []
        super().__init__(threads, Notices(quiet=True), target)
        self.crew.scratches = [SeparateScratch(self.zeros) for _ in range(threads)]

    def zeros(self, count, dtype=None):
        dtype = np.dtype(dtype or self.dtype)
        raw = super().zeros(count * dtype.itemsize + 2 * GUARD, np.uint8)
        self.zones += [raw[:GUARD], raw[-GUARD:]]
        raw[:GUARD] = raw[-GUARD:] = 0xFF
        return raw[GUARD:-GUARD].view(dtype)

    def assert_zones_untouched(self):
        assert (np.concatenate(self.zones) == 0xFF).all()


class SeparateScratch(Scratch):
    def take(self, count):
        space = self._zeros(count)
        space[:] = np.nan
        return space


def between(*layers, size="9, 7", channels=5):
    """A layer with weights comes first, so that the input's gradient is checked too."""
    front = f"type = conv; channel = {channels}"
    return chain_ini(f"data = {size}; channel = 2", front, *layers, "type = full; node = 3")


def assert_matches_reference(text, backend, batch=3, samples=None, tolerance=1e-4):
    fast, plain = model_of(text, batch, backend), model_of(text, batch)
    x, y = random_batch(plain.net, samples or batch)
    for _ in range(2):  # the second pass finds the buffers used
        (loss, gradients), (expected_loss, expected) = (
            training_pass(m, x, y) for m in (fast, plain)
        )
        assert_close(loss, expected_loss, tolerance, "loss")
        largest = max(np.abs(gradient).max() for gradient in expected.values())
        for name, gradient in expected.items():
            # A bias before bn has no gradient, and so no scale of its own.
            floor = largest * (np.abs(gradient).max() < 1e-9 * largest)
            assert_close(gradients[name] + floor, gradient + floor, tolerance, name)
    assert_close(output_of(fast, x), output_of(plain, x), tolerance, "output")
    return fast
