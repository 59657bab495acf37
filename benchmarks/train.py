"""Training speed and peak memory, will against PyTorch at its best, in turns.

python benchmarks/train.py [mnist_cv vgg mlp resnet20 random random0 ...] [--threads N] [--rounds N]
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import nets
from harness import KEEP_MEMORY, Peer, prepare, run_will

from will.base.resources import usable_cores

MODES = ("eager", "channels_last", "compile", "compile+channels_last")
TRIAL_STEPS = 10
WITHIN_REACH = 1.3


def contenders(peer, modes):
    """The PyTorch modes that may be the fastest, after a short timing of each."""
    trials = {mode: min(peer.seconds(mode, TRIAL_STEPS) for _ in range(3)) for mode in modes}
    return [mode for mode in modes if trials[mode] < WITHIN_REACH * min(trials.values())]


def least_memory(config, data, threads):
    """Without torch.compile or glibc's tuning, which both raise the peak."""
    peaks = []
    for mode in MODES[:2]:
        peer = Peer(config, data, threads)
        peer.seconds(mode, TRIAL_STEPS)
        peaks.append(peer.finish())
    return min(peaks)


def race(name, folder, arguments):
    config, data, steps = prepare(name, folder)
    peer = Peer(config, data, arguments.threads, KEEP_MEMORY)
    theirs = {mode: [] for mode in contenders(peer, arguments.modes)}
    options = {"train_data_file": data, "threads": arguments.threads, "train_epoches": 2}
    ours = []
    for _ in range(arguments.rounds):
        # The first epoch binds the kernels, and is left out like PyTorch's compiling.
        result, our_memory = run_will(config, folder, **options)
        ours.append(result["epochs"][-1]["train_seconds"])
        for mode, times in theirs.items():
            times.append(peer.seconds(mode, steps))
    peer.finish()
    best = min(theirs, key=lambda mode: statistics.median(theirs[mode]))
    ratios = [their / our for their, our in zip(theirs[best], ours, strict=True)]
    ms = [statistics.median(times) / steps * 1e3 for times in (ours, theirs[best])]
    print(
        f"{name:9} will {ms[0]:6.2f} ms, {result['train_samples'] / steps / ms[0] * 1e3:7,.0f} "
        f"samples/s  PyTorch {ms[1]:6.2f} ms  {statistics.median(ratios):.2f} x "
        f"({min(ratios):.2f} to {max(ratios):.2f})  memory {our_memory:.0f} against "
        f"{least_memory(config, data, arguments.threads):.0f} MB  {best}",
        flush=True,
    )
    return statistics.median(ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("nets", nargs="*", default=[*nets.NAMED, "random"])
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.nets:
            names = nets.RANDOM if name == "random" else [name]
            ratios = [race(each, Path(folder), arguments) for each in names]
            if len(ratios) > 1:
                mean = statistics.geometric_mean(ratios)
                print(f"{name}: geometric mean {mean:.2f} x, least {min(ratios):.2f} x")


if __name__ == "__main__":
    main()
