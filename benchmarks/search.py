"""A search of 30 trials on 10,000 MNIST digits, beside Optuna driving PyTorch.

python benchmarks/search.py [cold will pytorch will-2 pytorch-2 overhead] [--seed N]

`cold` is will with an empty kernel cache, which it fills for the others. `-2` runs two trials side
by side. `overhead` gives each trial only 128 samples and one epoch, so that little else is left.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import HERE, start
from turns import KEEP_MEMORY

import will
from will.base.resources import usable_cores
from will.data.read.arrays.idx import read_idx

TRIALS, EPOCHS = 30, 3
NAMES = ("cold", "will", "pytorch", "will-2", "pytorch-2", "overhead")
INI = f"""
[will]
train_data_file = train.npz
validation_data_file = validation.npz
metric = accuracy
use_cuda = 0
solver = sgd
train_epoches = {EPOCHS}
learn_rate_base = search(1e-3 .. 0.3, log)
momentum = search(0.5 .. 0.95)
batch = search(32, 64, 128)

[search]
trials = {TRIALS}

[vars]
width = search(8, 16)

[layer_in]
image_width = 28
next = layer_conv1

[layer_conv1]
type = conv
channel = ${{width}}
window = 5
next = layer_pool1

[layer_pool1]
type = pool
window = 2
active = relu
next = layer_conv2

[layer_conv2]
type = conv
channel = ${{2 * width}}
window = 5
next = layer_pool2

[layer_pool2]
type = pool
window = 2
active = relu
next = layer_hidden

[layer_hidden]
type = full_connect
node = search(32 .. 128)
active = relu
next = layer_out

[layer_out]
type = full_connect
node = 10
active = softmax
"""


def prepare(folder):
    mnist = Path(will.__file__).parent / "data" / "mnist"
    x, y = (read_idx(next(mnist.glob(f"train-{part}*"))) for part in ("images", "labels"))
    parts = {"train": slice(8000), "validation": slice(8000, 10_000), "few": slice(128)}
    for name, part in parts.items():
        np.savez(folder / f"{name}.npz", x=x[part].reshape(-1, 1, 28, 28), y=y[part])
    (folder / "net.ini").write_text(INI, encoding="utf-8")


def measure(name, folder, seed):
    parallel = 2 if name.endswith("-2") else 1
    if name.startswith("pytorch"):
        threads = max(usable_cores() // parallel, 1)
        arguments = [HERE / "search_peer.py", TRIALS, EPOCHS, seed, parallel, threads]
        env = KEEP_MEMORY
    else:
        arguments = ["-m", "will", "-c", "net.ini", "--search", "--json", "--quiet"]
        arguments += [f"-sseed={seed}", f"-ssearch.parallel={parallel}"]
        env = {"WILL_CACHE_DIR": str(folder / "cache")}
        if name == "overhead":
            arguments += [f"-s{part}_data_file=few.npz" for part in ("train", "validation")]
            arguments += ["-strain_epoches=1"]
            start(*arguments, env=env, cwd=folder).communicate()  # it may need other kernels
        if name == "cold":
            shutil.rmtree(folder / "cache", ignore_errors=True)
    began, before = time.perf_counter(), os.times()
    trials = json.loads(start(*arguments, env=env, cwd=folder).communicate()[0])["trials"]
    seconds, busy = time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])
    complete = [trial["score"] for trial in trials if trial["state"] == "complete"]
    training = sum(trial["train_seconds"] for trial in trials) / parallel
    print(
        f"{name:9} {seconds:5.1f} s from launch ({busy:.0f} s of CPU), "
        f"{sum(trial['epochs'] for trial in trials)} epochs, {len(complete)} complete trials, "
        f"best {max(complete):.2%}; a trial takes {seconds / len(trials):.3f} s, "
        f"{(seconds - training) / len(trials):.3f} s of it outside its epochs",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        prepare(Path(scratch))
        for each in options.names:
            measure(each, Path(scratch), options.seed)
