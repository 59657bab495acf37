"""Two one-thread MPI ranks against one, in turns, and where scaling will stop.

python benchmarks/ranks.py [--config net.ini] [--rounds 5]
"""

import argparse
import json
import math
import shutil
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from will.brain import Brain

TARGET = 1.7
LINKS = {"1 Gbit/s": (0.125e9, 50e-6), "10 Gbit/s": (1.25e9, 20e-6), "100 Gbit/s": (12.5e9, 2e-6)}
"""Bytes a second, and the assumed seconds that a message takes to start."""
SUM_TIMER = """
import statistics, sys, time
import numpy as np
from will.parallel.mpi import join_world
world, block, times = join_world(), np.zeros(int(sys.argv[1]), sys.argv[2]), []
for _ in range(500):
    began = time.perf_counter()
    world.add_up(block)
    times.append(time.perf_counter() - began)
if world.leads:
    print(statistics.median(times))
"""


def python_on(ranks: int, *arguments: str) -> str:
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [mpiexec, "-n", str(ranks), sys.executable, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def step_seconds(config: str, ranks: int, batch: int) -> float:
    """The mean step of a whole second epoch; the first holds the compiling."""
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"batch={batch}", f"output_dir={folder}", "train_epoches=2", "test_test=0"]
        settings += ["threads=1", "mp=1", "use_cuda=0", "save_file="]
        flags = ["-c", config, "--train", "--json", "--quiet", *(f"--set={s}" for s in settings)]
        facts = json.loads(python_on(ranks, "-m", "will", *flags))
    return facts["epochs"][-1]["train_seconds"] / math.ceil(facts["train_samples"] / batch)


def unlinked_seconds(config: str, part: int) -> float:
    """The slower step of two separate runs at once: what the machine gives with no sums at all."""
    with ThreadPoolExecutor() as pool:
        return max(pool.map(lambda _: step_seconds(config, 1, part), range(2)))


def sum_seconds(ranks: int, size: int, link: tuple[float, float]) -> float:
    """Halving and then doubling: each rank sends nearly twice its block, in 2 log2 N messages."""
    rate, latency = link
    return 2 * (ranks - 1) / ranks * size / rate + 2 * math.log2(ranks) * latency


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="mnist-cv.ini")
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    brain = Brain(quiet=True)
    brain.load(flags.config)
    brain.set_options(use_cuda=0)
    batch, block = brain._config.settings.run.batch, brain._predictor().model.parameters.gradients
    part = -(-batch // 2)

    rounds, ceilings = [], []
    for number in range(1, flags.rounds + 1):
        runs = [(1, batch), (2, batch), (1, part)]
        rounds.append([step_seconds(flags.config, *run) for run in runs])
        one, two, half = rounds[-1]
        ceilings.append(one / unlinked_seconds(flags.config, part))
        print(f"round {number}: {one * 1e3:.2f} ms on one rank, {two * 1e3:.2f} ms on two")
    one, two, half = map(statistics.median, zip(*rounds, strict=True))
    ratios = sorted(each[0] / each[1] for each in rounds)
    summing = float(python_on(2, "-c", SUM_TIMER, str(block.size), block.dtype.name))
    fixed = max((half * batch - one * part) / (batch - part), 0)
    gigaflop = 3 * brain._config.settings.net.flops * batch / 1e9

    print(f"\none rank: {batch / one:,.0f} samples/s; two ranks: {batch / two:,.0f} samples/s")
    spread = f"{ratios[0]:.2f} to {ratios[-1]:.2f}; the target is {TARGET}"
    print(f"two ranks / one rank: {statistics.median(ratios):.2f} x ({spread})")
    spread = f"{min(ceilings):.2f} to {max(ceilings):.2f}"
    print(f"two separate runs of half the batch: {statistics.median(ceilings):.2f} x ({spread})")
    print(f"bytes summed per step: {block.nbytes:,}, in {summing * 1e3:.2f} ms between two ranks")
    print(f"compute per step: {one * 1e3:.2f} ms (about {gigaflop:.1f} GFLOP if done densely)")
    print(f"of which does not shrink with a rank's part of the batch: {fixed * 1e3:.2f} ms")
    print(f"\nestimated speed-up at batch {batch}, one rank to a link\n")
    print("| Ranks | free sums |", " | ".join(LINKS), "|")
    print("|---" * (len(LINKS) + 2) + "|")
    for ranks in (2, 4, 8, 16, 32):
        compute = fixed + (one - fixed) * math.ceil(batch / ranks) / batch
        sums = [0, *(sum_seconds(ranks, block.nbytes, link) for link in LINKS.values())]
        print(f"| {ranks} |", " | ".join(f"{one / (compute + each):.1f}" for each in sums), "|")


if __name__ == "__main__":
    main()
