"""Times each feature, as a command and from Python, on a tiny and a large input that it makes up.

python benchmarks/wide.py [arrays table texts photos] [--sizes tiny large] [--scale N] [--keep DIR]

The figures are seconds. Compiled kernels come from your cache, so the first run is slower; decoded
photos and frozen features never do.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from PIL import Image
from turns import timed

import will
from will.base.cache import cache_dir
from will.base.resources import usable_cores
from will.reports.run_files import Report

CLASSES = 4
WORDS = """my card account was not has been charged twice the transfer still pending how do I change
a new pin why is there fee for cash at abroad when will refund arrive lost stolen phone top up
failed rate exchange wrong limit verify identity please help order delivery late broken""".split()  # noqa: SIM905
SERVING_SECONDS = 0.3


def arrays(path, count, random):
    y = random.integers(10, size=count)
    x = random.integers(128, size=(count, 1, 28, 28), dtype=np.uint8)
    x[np.arange(count), 0, y] = 255
    np.savez(path := path.with_suffix(".npz"), x=x, y=y)
    return path, x[:1]


def table(path, count, random):
    rows = pd.DataFrame(random.normal(size=(count, 8)).round(4), columns=list("abcdefgh"))
    rows["town"] = random.choice(WORDS, count)
    rows["day"] = np.datetime64("2020-01-01") + random.integers(1000, size=count)
    rows["label"] = np.where(rows.a * rows.b + rows.c > 0, "yes", "no")
    rows.to_csv(path := path.with_suffix(".csv"), index=False)
    return path, pd.read_csv(path, nrows=1).drop(columns="label")


def texts(path, count, random):
    y = random.integers(CLASSES, size=count)
    lengths = 3 + random.geometric(0.1, count)
    x = [" ".join(random.choice(WORDS[k * 5 :], n)) for k, n in zip(y, lengths, strict=True)]
    rows = pd.DataFrame({"text": x, "label": [f"team {k}" for k in y]})
    rows.to_csv(path := path.with_suffix(".csv"), index=False)
    return path, [" ".join(WORDS[:12])]


def photos(path, count, random):
    for at in range(count):
        (folder := path / f"class {at % 2}").mkdir(parents=True, exist_ok=True)
        small = Image.fromarray(random.integers(256, size=(30, 40, 3), dtype=np.uint8))
        small.resize((1600, 1200), Image.Resampling.NEAREST).save(file := folder / f"{at}.jpg")
    return path, [file]


class Kind(NamedTuple):
    config: str
    sizes: dict[str, int]
    options: dict[str, object]
    embeds: bool = False


KINDS = {
    arrays: Kind("mnist-cv.ini", {"tiny": 200, "large": 60_000}, {"use_mnist": 0}),
    table: Kind("table.ini", {"tiny": 100, "large": 300_000}, {"label_column": "label"}),
    texts: Kind("text.ini", {"tiny": 40, "large": 10_000}, {"label_column": "label"}, True),
    photos: Kind("photos.ini", {"tiny": 6, "large": 400}, {}, True),
}


def command(*arguments):
    def run():
        done = subprocess.run(
            [sys.executable, "-m", "will", "--quiet", *map(str, arguments)], capture_output=True
        )
        if done.returncode:
            raise SystemExit(f"{done.args} failed: {done.stderr.decode()}")

    return timed(run)()


def commands(kind, data, options, exports):
    """`data(name)` writes samples that the cache has not seen."""
    train, new = data("train")[0], data("new")[0]
    net = ["-c", kind.config, *(f"-s{key}={value}" for key, value in options.items())]
    net.append(f"-strain_data_file={train}")
    if train.suffix != ".npz":  # which has no recipe
        yield "--init", command("--init", train)
    yield "--summary", command(*net, "--summary")
    yield "--train", command(*net, "--train")
    yield "--test", command(*net, f"-stest_data_file={new}", "--test")
    yield "--predict", command(*net, "--predict", data("more")[0], "-o", "predicted.csv")
    if kind.embeds:
        yield "--embed", command(*net, "--embed", data("other")[0], "-o", "vectors.npy")
    if exports:
        yield "--export", command(*net, "--export", "model.onnx")
    trials = ["-sbatch=search(64, 128)", "-ssearch.trials=2", "-svalidation_split=0.2"]
    yield "--search", command(*net, *trials, "--search")


def calls(kind, data, options):
    brain, seconds = will.Brain(quiet=True), {}
    brain.load(kind.config)
    brain.set_options(**options)
    (train, _), (new, _), (more, one) = map(data, ("own train", "own new", "own more"))
    spent, report = [], Report.__call__
    with patch.object(Report, "__call__", lambda *a: spent.append(timed(lambda: report(*a))())):
        seconds["train()"] = timed(lambda: brain.train(train))()
    seconds["of that, the report"] = sum(spent)
    seconds["test()"] = timed(lambda: brain.test(new))()
    seconds["predict()"] = timed(lambda: brain.predict(more))()
    brain.predict(one)
    times, deadline = [], time.perf_counter() + SERVING_SECONDS
    while time.perf_counter() < deadline:
        times.append(timed(lambda: brain.predict(one))())
    return seconds | {"one sample": statistics.median(times)}


def measure(write, size, arguments):
    kind, random = KINDS[write], np.random.default_rng(len(size))
    count = round(kind.sizes[size] * (arguments.scale if size == "large" else 1))

    def data(name):
        return write(Path(name).absolute(), count, random)

    options = kind.options | {"train_epoches": 2, "threads": arguments.threads, "use_cuda": 0}
    exports = size == arguments.sizes[0]  # a model's size hardly depends on its data
    seconds = dict(commands(kind, data, options | {"output_dir": "runs"}, exports))
    return count, seconds | calls(kind, data, options | {"output_dir": "own runs"})


def main():
    kinds = {write.__name__: write for write in KINDS}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", default=list(kinds))
    parser.add_argument("--sizes", nargs="+", default=["tiny", "large"])
    parser.add_argument("--scale", type=float, default=1, help="multiplies the large inputs")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--keep", type=Path, help="a new folder for the data and the runs")
    arguments, columns = parser.parse_args(), {}
    (kernels := cache_dir().absolute() / "kernels").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        root = (arguments.keep or Path(temporary)).absolute()
        (root / "cache").mkdir(parents=True)
        (root / "cache" / "kernels").symlink_to(kernels)
        os.environ["WILL_CACHE_DIR"] = str(root / "cache")
        for name in arguments.kinds:
            for size in arguments.sizes:
                (folder := root / f"{name}-{size}").mkdir()
                with chdir(folder):
                    count, seconds = measure(kinds[name], size, arguments)
                columns[name, count] = seconds
    rows = list(max(columns.values(), key=len))
    print(pd.DataFrame(columns, rows).to_string(float_format="{:.3g}".format, na_rep=""))


if __name__ == "__main__":
    main()
