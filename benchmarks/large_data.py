"""Trains on folders of 1 and 10 times CIFAR-10's size, with less memory than the larger needs.

python benchmarks/large_data.py [--sizes 50000 500000] [--memory 900] [--folder /large/disk]

The images are random 32x32 JPEGs. The limit on memory is RLIMIT_DATA, so this needs Linux.
"""

import argparse
import io
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

NET = """
[will]
train_data_file = images
train_epoches = 1
use_cuda = 0
kernels = reference
[layer_in]
type = null
image_width = 32
channel = 3
next = layer_out
[layer_out]
type = full_connect
node = 10
active = softmax
"""


def write_images(folder, count):
    random, files = np.random.default_rng(0), []
    for _ in range(1000):
        small = Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8))
        small.resize((32, 32)).save(file := io.BytesIO(), "JPEG")
        files.append(file.getvalue())
    for label in range(10):
        (folder / str(label)).mkdir(parents=True)
    for at in range(count):
        (folder / str(at % 10) / f"{at}.jpg").write_bytes(files[at % len(files)])


def train(folder, megabytes):
    """The seconds of the whole command, and of its epoch."""
    began = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-m", "will", "-c", "net.ini", "--train", "--json", "--quiet"],
        cwd=folder,
        env=os.environ | {"WILL_CACHE_DIR": str(folder / "cache")},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (megabytes * 10**6,) * 2),
        stdout=subprocess.PIPE,
        check=True,
    )
    return time.perf_counter() - began, json.loads(result.stdout)["epochs"][0]["train_seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[50_000, 500_000])
    parser.add_argument("--memory", type=int, default=900, help="MB that will may allocate")
    parser.add_argument("--folder", help="where the images and their cache go")
    arguments = parser.parse_args()
    print(" images  decoded MB  first run s  cached run s  its epoch s  first run us/image")
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
            folder = Path(name)
            write_images(folder / "images", size)
            (folder / "net.ini").write_text(NET)
            (first, _), (cached, epoch) = (train(folder, arguments.memory) for _ in range(2))
        print(
            f"{size:7} {size * 3072 / 1e6:11.0f} {first:12.1f} {cached:13.1f} {epoch:12.1f} "
            f"{first / size * 1e6:19.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
