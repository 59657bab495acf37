"""What the CUDA tests share."""

import importlib.util
import os
import shutil
import sys

import numpy as np
import pytest
import stand_in

from support import chain_ini, real_cupy, will_json, write
from will.backends.cuda.backend import CudaBackend
from will.backends.cuda.gpus import find_gpus
from will.base.log import Notices
from will.runtime.optimiser import Optimiser

IMAGE = "width = 7; height = 6; channel = 2"
FRONT = "type = conv; channel = 4; window = 2"
CLASSES = "type = full_connect; node = 3; active = softmax"
READERS = [
    "type = attention; heads = 2",
    "type = direct; active = layer_norm",
    "type = conv; channel = 4; window = 3; padding = 1",
    "type = conv; channel = 4",
    "type = pool; window = 3; stride = 1; padding = 1",
    "type = pool; pool_type = average; window = 3; stride = 1; padding = 1",
    "type = direct; active = tanh, bn",
    "type = direct; active = dropout",
]
WIDE = "type = full_connect; node = 70; active = softmax"
ALSO_ON_A_REAL_GPU = pytest.mark.parametrize(
    "gpu", ["stand-in", pytest.param("real", marks=pytest.mark.gpu)], indirect=True
)


def require_compiler():
    """For a test that runs kernels on the stand-in. In CI nothing may skip."""
    if not (os.environ.get("CI") or (sys.platform == "linux" and shutil.which("g++"))):
        pytest.skip("building CUDA kernels for the host needs g++, on Linux")


@pytest.fixture
def gpu(request):
    """The stand-in, with will on the second of its GPUs, so that no default can hide.

    Afterwards, the real CuPy must have all that was called, and NVRTC must compile all that ran.
    A test marked `gpu` gets None and the real one; without that it fails.
    """
    if request.node.get_closest_marker("gpu"):
        find_gpus()
        yield None
        return
    require_compiler()
    with stand_in.installed([stand_in.FakeGpu(0, temperature=90), stand_in.FakeGpu(1)]) as machine:
        machine.current = machine.gpus[0]  # so that will goes back to it after each piece of work
        yield machine
    needed = ("cupy", "nvidia", "nvidia.cuda_nvrtc")
    if os.environ.get("CI") or all(map(importlib.util.find_spec, needed)):
        import cupy

        real_cupy.assert_cupy_takes(cupy, machine.calls)
        for code, options in machine.sources:
            assert real_cupy.compile_with_nvrtc(cupy, code, options, "compute_80")


def gpu_backend(dtype=np.float32, **options):
    """It fails the test where it would warn."""
    return CudaBackend(find_gpus()[-1], dtype, Notices(pytest.fail), **options)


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


def write_segmenter(cost):
    """Its labels are a class for each pixel."""
    last = "type = resize; reference = layer_in; active = pixel_softmax"
    ini, x = write_net(FRONT, last, common=cost), np.load("images.npz")["x"]
    np.savez("images.npz", x=x, y=x[:, 0] // 64)
    return ini


def train(ini, *settings):
    return will_json("-c", ini, *(word for each in settings for word in ("-s", each)), "--train")


@pytest.fixture
def steps(gpu, monkeypatch):
    """On the stand-in, what happened between each training step's end and the next one's."""
    seen, step = [], Optimiser.step

    def counted(self, moment):
        step(self, moment)
        seen.append(gpu.counts.copy())

    if not gpu:
        return list
    monkeypatch.setattr(Optimiser, "step", counted)
    return lambda: [seen[at + 1] - seen[at] for at in range(4)]


def branching_ini():
    """Each of READERS adds its gradient to that of a later reader of the same value."""
    names = [f"layer_reader_{at}" for at in range(len(READERS))]
    text = chain_ini(IMAGE, FRONT, "type = combine", WIDE, common="label_smoothing = 0.2")
    text += f"[layer_1]\nnext = layer_2, {', '.join(names)}\n"
    for name, keys in zip(names, READERS, strict=True):
        text += f"[{name}]\n{keys}; next = layer_2\n".replace("; ", "\n")
    return text.replace("next = layer_2\n", "", 1)
