"""Shows that --predict takes the same memory for ten times the rows, or photos.

    python benchmarks/predict_memory.py [ROWS] [PHOTOS]

It fails if the peak grows by more than a fifth. Either count may be 0. Unix only.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

ALLOWED_GROWTH = 1.2
PHOTO_NET = """
[layer_in]
image_width = 224
channel = 3
next = layer_pool
[layer_pool]
type = pool
window = 32
next = layer_out
[layer_out]
type = full_connect
node = 2
active = softmax
"""


def peak_mb(*arguments):
    command = [sys.executable, "-m", "will", "--quiet", *arguments]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def table(rows):
    values = np.random.default_rng(0).normal(size=(100, 20)).round(3)
    block = [",".join([f"town {at % 7}", *map(str, row)]) + "\n" for at, row in enumerate(values)]
    with Path(name := f"{rows}.csv").open("w") as file:
        file.write(",".join(["town", *(f"x{at}" for at in range(20))]) + "\n")
        file.writelines(block[at % 100] for at in range(rows))
    return name


def photos(count):
    for at in range(count):
        (folder := Path(str(count), "ab"[at % 2])).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (64, 48), (at % 256, 90, 0)).save(folder / f"{at}.jpg")
    return str(count)


def grows(make, config, count):
    training = ("-s", f"train_data_file={make(50)}", "-s", "train_epoches=1", "-s", "folds=2")
    peak_mb("-c", config, *training, "-s", "save_file=model", "--train")
    small, large = (peak_mb("-m", "model", "--predict", make(n)) for n in (count, 10 * count))
    print(f"{make.__name__}: {small:.0f} MB for {count:,}, {large:.0f} MB for {10 * count:,}")
    return large > ALLOWED_GROWTH * small


def main(rows=100_000, photo_count=500):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("net.ini").write_text(PHOTO_NET)
        jobs = ((table, "table.ini", rows), (photos, "net.ini", photo_count))
        return sum(grows(*job) for job in jobs if job[2])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
