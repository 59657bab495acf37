"""audio-small.ini on recordings that training never hears: accuracy, and the time from launch.

    python benchmarks/audio.py FOLDER [--seeds 3] [--accuracy 0.88] [--seconds 15] [-s KEY=VALUE]

FOLDER holds train/ and test/, each with a subfolder for each class. Every seed is a process of its
own. The first starts with an empty cache, so it also decodes the files and compiles the kernels.
It fails if a run is less accurate or slower than the targets, which are those for spoken digits.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from harness import run_will

THREADS = 2


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--accuracy", type=float, default=0.88)
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("-s", dest="keys", action="append", default=[], metavar="KEY=VALUE")
    arguments, missed = parser.parse_args(), False
    keys = {f"{part}_data_file": arguments.folder / part for part in ("train", "test")}
    keys |= {"threads": THREADS} | dict(each.split("=", 1) for each in arguments.keys)
    with tempfile.TemporaryDirectory() as scratch:
        env = {"WILL_CACHE_DIR": str(Path(scratch, "cache"))}
        for seed in range(arguments.seeds):
            began = time.perf_counter()
            facts, megabytes = run_will("audio-small.ini", Path(scratch), env, seed=seed, **keys)
            seconds, accuracy = time.perf_counter() - began, facts["test_accuracy"]
            cache = "full" if seed else "empty"
            print(
                f"seed {seed}  {accuracy:7.2%}{seconds:7.1f} s{megabytes:6,.0f} MB  {cache} cache"
            )
            missed |= accuracy < arguments.accuracy or seconds > arguments.seconds
    return missed


if __name__ == "__main__":
    sys.exit(main())
