"""A tiny classification job, for the tests of runs and checkpoints."""

from pathlib import Path

import numpy as np

from support import chain_ini, write
from will import Brain
from will.checkpoints.format import read_checkpoint
from will.training.events import StepsDone

RUN = Path("runs/net/001")
LAST, BEST = RUN / "last.safetensors", RUN / "best.safetensors"
TRAIN = ("-c", "net.ini", "--train")


def samples(count, seed=0, classes=3):
    """4 x 4 images whose class is the brightest of their first rows."""
    x = np.random.default_rng(seed).uniform(size=(count, 1, 4, 4)).astype(np.float32)
    return x, x[:, 0, :classes].sum(axis=2).argmax(axis=1)


def save_samples(name, count, seed=0, classes=3):
    x, y = samples(count, seed, classes)
    np.savez(name, x=x, y=y)


def job(common="", name="net.ini", hidden="node = 6; active = tanh", classes=3):
    """Write the INI and its data: 50 samples to train on, in 4 steps, and 20 to test."""
    save_samples("train.npz", 50, 0, classes)
    save_samples("test.npz", 20, 1, classes)
    text = chain_ini(
        "type = null; image_width = 4",
        "type = conv; channel = 2; window = 3; active = relu",
        f"type = full_connect; {hidden}",
        f"type = full_connect; node = {classes}; active = softmax",
    )
    defaults = {"batch": 16, "train_epoches": 3, "threads": 1, "use_cuda": 0}
    defaults |= {"train_data_file": "train.npz", "test_data_file": "test.npz"}
    given = dict(map(str.strip, line.split("=")) for line in common.split(";") if line.strip())
    lines = "".join(f"{key} = {value}\n" for key, value in (defaults | given).items())
    return write(name, text.replace("[will]\n", f"[will]\n{lines}", 1))


def brain_for(*files, **options):
    brain = Brain(quiet=True)
    for file in files or ["net.ini"]:
        brain.load(file)
    if options:
        brain.set_options(**options)
    return brain


def run_until(step, *files, resume=False, **options):
    brain = brain_for(*files, **options)

    def watch(event):
        if isinstance(event, StepsDone) and event.step == step:
            brain.stop()

    return brain.run(callbacks=[watch], resume=resume)


def tensors(path):
    return read_checkpoint(Path(path)).tensors


def same_bits(first, second):
    """Of two files' tensors; solver state counts only if both have it."""
    first, second = tensors(first), tensors(second)
    shared = first.keys() & second.keys()
    assert shared
    assert all(name.startswith("solver.") for name in first.keys() ^ second.keys())
    return all(first[name].tobytes() == second[name].tobytes() for name in shared)


def untimed(history):
    return [{k: v for k, v in row.items() if k != "train_seconds"} for row in history]
