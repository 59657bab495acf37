"""Runs the NEON kernels under emulation: the tests marked `arm`, then a whole training run.

    python .ci/arm.py

It needs will installed, to compare that run with the same one on this processor. Emulation shows
neither speed nor faults of memory ordering.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from will.data.read.arrays.idx import read_idx

ROOT = Path(__file__).resolve().parents[1]
ARM, HERE = ROOT / ".ci" / "arm-python", sys.executable
NET = """
[will]
train_data_file = train.npz
test_data_file = test.npz
batch = 20
train_epoches = 2
solver = adam
learn_rate_base = 0.01
adjust_lr = one_cycle
use_cuda = 0
kernels = fast
threads = 2

[data_preparer]
trans = 1
shift = 1

[layer_in]
image_width = 28
next = layer_conv

[layer_conv]
type = conv
channel = 8
window = 5
stride = 2
active = bn, relu
next = layer_pool

[layer_pool]
type = pool
window = 2
next = layer_out

[layer_out]
type = full_connect
node = 10
active = softmax
"""


def will(python, folder, *arguments):
    command = [python, "-m", "will", "-c", "net.ini", "--json", *arguments]
    env = os.environ | {"WILL_CACHE_DIR": str(folder / "cache")}
    output = subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.PIPE).stdout
    return json.loads(output)


def train(folder):
    (folder / "net.ini").write_text(NET, encoding="utf-8")
    mnist = ROOT / "will" / "data" / "mnist"
    for name, prefix, count in (("train", "train", 2000), ("test", "t10k", 500)):
        x, y = (read_idx(next(mnist.glob(f"{prefix}-{part}*"))) for part in ("images", "labels"))
        np.savez(folder / f"{name}.npz", x=x[:count].reshape(count, 1, 28, 28), y=y[:count])
    arm, here = (will(python, folder, "--train") for python in (ARM, HERE))
    moved = will(HERE, folder, "-m", arm["checkpoint"], "--test")
    report = (folder / arm["run_dir"] / "report.html").read_text(encoding="utf-8")
    accuracy, loss = arm["test_accuracy"], arm["test_loss"]
    print(f"on Arm: accuracy {accuracy:.1%}, loss {loss:.5f}")
    print(f"trained here: accuracy {here['test_accuracy']:.1%}, loss {here['test_loss']:.5f}")
    print(f"trained on Arm and tested here: loss {moved['test_loss']:.5f}")
    checks = {
        "the run did not use NEON": "with NEON" in report,
        "the net did not learn": accuracy > 0.85,
        # Each processor rounds differently, and training enlarges that.
        "training differs": math.isclose(loss, here["test_loss"], rel_tol=0.05),
        "the checkpoint scores differently": math.isclose(loss, moved["test_loss"], rel_tol=1e-4),
    }
    if failures := [failure for failure, passed in checks.items() if not passed]:
        sys.exit(f"failed on Arm: {'; '.join(failures)}")


def main():
    tests = [ARM, "-m", "pytest", "-q", "-n", "2", "-m", "arm", "tests/backends/cpu", *sys.argv[1:]]
    if subprocess.call(tests, cwd=ROOT):
        sys.exit("tests failed on Arm")
    with tempfile.TemporaryDirectory() as folder:
        train(Path(folder))


if __name__ == "__main__":
    main()
