"""forecast.ini against Chronos-Bolt alone in PyTorch, from launch to written forecasts.

    python benchmarks/forecasts.py m4-hourly SEASON [--rounds N] [--only will] [-s KEY=VALUE]

The folder has train.csv and test.csv, with item, date and value. Each side is a process of its own,
and they run in turns. will starts each round with an empty cache, so it also compiles its kernels.
Run it once before, to download the weights. It fails if will is slower.
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

THREADS = 2


def series_in(file):
    return [each.to_numpy() for _, each in pd.read_csv(file).groupby("item", sort=False).value]


def run_peer(train, horizon, output):
    import torch
    from chronos import BaseChronosPipeline

    torch.set_num_threads(THREADS)
    model = BaseChronosPipeline.from_pretrained("amazon/chronos-bolt-small")
    past = [torch.tensor(each[-2048:], dtype=torch.float32) for each in series_in(train)]
    batches = (past[at : at + 32] for at in range(0, len(past), 32))
    found = [model.predict_quantiles(each, int(horizon), [0.5, 0.1, 0.9])[0] for each in batches]
    table = pd.DataFrame(torch.cat(found).reshape(-1, 3), columns=["prediction", "q0.1", "q0.9"])
    table.to_csv(output, index=False)


def will_command(given, horizon, output):
    train = given.folder / "train.csv"
    keys = {"train_data_file": train, "horizon": horizon, "output_dir": output.parent / "runs"}
    keys = [f"{k}={v}" for k, v in (keys | {"threads": THREADS, "use_cuda": 0}).items()]
    command = ["-m", "will", "-c", "forecast.ini", *(f"-s{each}" for each in keys + given.keys)]
    return [*command, "--quiet", "--train", "--predict", train, "-o", output]


def torch_command(given, horizon, output):
    return [__file__, "--peer", given.folder / "train.csv", horizon, output]


def main():
    from harness import peak_megabytes, start

    sides = {"will": will_command, "torch": torch_command}
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("season", type=int)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=sides)
    parser.add_argument("-s", dest="keys", action="append", default=[], metavar="KEY=VALUE")
    given, times = parser.parse_args(), {}
    past, truth = (series_in(given.folder / f"{part}.csv") for part in ("train", "test"))
    units = [np.nanmean(abs(each[given.season :] - each[: -given.season])) for each in past]
    for side in ([given.only] if given.only else list(sides)) * given.rounds:
        with tempfile.TemporaryDirectory() as scratch:
            output, began = Path(scratch, "forecasts.csv"), time.perf_counter()
            command = sides[side](given, str(len(truth[0])), output)
            process = start(*command, env={"WILL_CACHE_DIR": str(Path(scratch, "cache"))})
            megabytes, seconds = peak_megabytes(process), time.perf_counter() - began
            point, low, high = pd.read_csv(output).to_numpy()[:, -3:].T.reshape(3, len(truth), -1)
        mase = np.mean(abs(point - truth).mean(axis=1) / units)
        inside = np.mean((low <= truth) & (high >= truth))
        print(
            f"{side:6} MASE {mase:.3f}, {inside:.1%} inside, {seconds:.1f} s, {megabytes:,.0f} MB"
        )
        times.setdefault(side, []).append(seconds)
    if given.only:
        return False
    ratio = statistics.median(np.divide(times["torch"], times["will"]))
    print(f"will is {ratio:.2f} x as fast")
    return bool(ratio < 1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        run_peer(*sys.argv[2:])
    else:
        sys.exit(main())
