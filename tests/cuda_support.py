"""What the CUDA tests share."""

import importlib.util
import os
import shutil
import sys

import numpy as np
import pytest
import real_cupy
import stand_in
from support import chain_ini, will_json, write

from will.backends.cuda.backend import CudaBackend
from will.backends.cuda.cards import find_cards
from will.notices import Notices

IMAGE = "width = 7; height = 6; channel = 2"
FRONT = "type = conv; channel = 4; window = 2"
CLASSES = "type = full_connect; node = 3; active = softmax"


def require_compiler():
    """For a test that runs kernels on the stand-in. In CI nothing may skip."""
    if not (os.environ.get("CI") or (sys.platform == "linux" and shutil.which("g++"))):
        pytest.skip("building CUDA kernels for the host needs g++, on Linux")


@pytest.fixture
def card():
    """The stand-in, with will on the second of its cards, so that no default can hide.

    Afterwards, the real CuPy must have all that was called, and NVRTC must compile all that ran.
    """
    require_compiler()
    with stand_in.installed(
        [stand_in.FakeCard(0, temperature=90), stand_in.FakeCard(1)]
    ) as machine:
        machine.current = machine.cards[0]  # so that will goes back to it after each piece of work
        yield machine
    needed = ("cupy", "nvidia", "nvidia.cuda_nvrtc")
    if os.environ.get("CI") or all(map(importlib.util.find_spec, needed)):
        import cupy

        real_cupy.assert_cupy_takes(cupy, machine.calls)
        for code, options in machine.sources:
            assert real_cupy.compile_with_nvrtc(cupy, code, options, "compute_80")


def card_backend(dtype=np.float32, **options):
    """It fails the test where it would warn."""
    return CudaBackend(find_cards()[-1], dtype, Notices(pytest.fail), **options)


def write_images(name="images.npz", samples=22):
    random = np.random.default_rng(0)
    x = random.integers(0, 256, (samples, 2, 6, 7), np.uint8)
    np.savez(name, x=x, y=np.arange(samples) % 3)
    return name


def write_net(*layers, common="", more=""):
    """Five steps an epoch, the last of them short."""
    data = f"train_data_file = {write_images()}; test_data_file = images.npz"
    common = f"{data}; batch = 5; train_epoches = 1; threads = 1; {common}"
    return write("net.ini", chain_ini(IMAGE, *layers, common=common) + more)


def train(ini, *settings):
    return will_json("-c", ini, *(word for each in settings for word in ("-s", each)), "--train")
