"""Starts will and PyTorch as processes of their own, and measures them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import nets
import numpy as np

import will
from will.data.read.arrays.idx import read_idx

HERE = Path(__file__).resolve().parent
ON_MNIST = ("mnist_cv", "mlp")


def prepare(name, folder):
    """Write a net's INI and data, and return their paths and the steps of an epoch."""
    config, data = folder / f"{name}.ini", folder / f"{name}.npz"
    config.write_text(nets.text_of(name), encoding="utf-8")
    brain = will.Brain(quiet=True)
    brain.load(config)
    shape, batch = brain._config.settings.net.input.shape, brain._config.settings.run.batch
    x, y = samples(
        name, shape, 60_000 if name in ON_MNIST else min(30 * batch, 10**8 // shape.size)
    )
    np.savez(data, x=x, y=y)
    return config, data, len(x) // batch


def samples(name, shape, count):
    if name in ON_MNIST:
        mnist = Path(will.__file__).parent / "data" / "mnist"
        x, y = (
            read_idx(next(mnist.glob(f"train-{part}*")))[:count] for part in ("images", "labels")
        )
    else:
        random = np.random.default_rng(0)
        x = random.integers(256, size=(count, shape.size), dtype=np.uint8)
        y = random.integers(10, size=count)
    if name == "unet":
        y = random.integers(2, size=(count, shape.height, shape.width))
    return x.reshape(count, *shape.chw), np.array(y)


def peak_megabytes(process):
    """Wait for a process, and return its peak resident memory."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{process.args} failed")
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def start(*arguments, env=None, **popen):
    """Python, as a grandchild: a direct child's peak memory would count this process's too."""
    command = ["sh", "-c", '"$@"; exit $?', "sh", sys.executable, *map(str, arguments)]
    env = os.environ | (env or {})
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env, **popen)


def run_will(config, folder, env=None, **options):
    """The JSON of one training run, and its peak memory."""
    overrides = [f"-s{key}={value}" for key, value in {"use_cuda": 0, **options}.items()]
    flags = ("--train", "--json", "--quiet", f"-soutput_dir={folder / 'runs'}")
    process = start("-m", "will", "-c", config, *flags, *overrides, env=env)
    output = process.stdout.read()
    megabytes = peak_megabytes(process)
    return json.loads(output), megabytes


class Peer:
    def __init__(self, config, data, threads, env=None):
        script = HERE / "peer.py"
        self._process = start(script, config, data, threads, env=env, stdin=subprocess.PIPE)

    def seconds(self, mode, steps):
        print(mode, steps, file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())

    def finish(self):
        """Its peak memory."""
        self._process.stdin.close()
        return peak_megabytes(self._process)
