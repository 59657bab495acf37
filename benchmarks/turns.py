"""Times will and its rivals in one process, in alternating rounds."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import will
from will.backends.cpu.jit.target import Target
from will.base.resources import usable_cores

# Unless told, glibc gives large blocks back after every step, and PyTorch then faults them in anew.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 30), "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}
HELD_TO_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    # torch.compile's cache does not tell vector widths apart, and mixing them corrupts memory.
    "TORCHINDUCTOR_CACHE_DIR": str(Path(tempfile.gettempdir(), "torchinductor_avx2")),
}


def add_options(parser):
    parser.add_argument("--avx2", action="store_true", help="hold every side to AVX2")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--rounds", type=int, default=7)


def hold_settings(arguments):
    settings = KEEP_MEMORY | {"OMP_NUM_THREADS": str(arguments.threads)}
    settings |= HELD_TO_AVX2 if arguments.avx2 else {}
    if not settings.items() <= os.environ.items():  # glibc reads its settings only at the start
        os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | settings)
    if arguments.avx2:
        held = replace(Target.host(), cpu="haswell", features="+avx,+avx2,+fma")
        Target.host = lambda: held


def brain_of(text, folder, **options):
    (folder / "net.ini").write_text(text, encoding="utf-8")
    brain = will.Brain(quiet=True)
    brain.load(folder / "net.ini")
    brain.set_options(use_cuda=0, output_dir=folder, **options)
    return brain


def second_epoch(brain, x, y):
    """The first binds the kernels, and is left out like PyTorch's compiling."""
    brain.set_options(train_epoches=2)
    return lambda: brain.train(x, y)[-1]["train_seconds"]


def timed(call):
    def seconds():
        began = time.perf_counter()
        call()
        return time.perf_counter() - began

    return seconds


def in_turns(sides, rounds):
    """Each side is a function that works once and returns its seconds. The first turn warms up."""
    times = {name: [] for name in sides}
    for _ in range(1 + rounds):
        for name, side in sides.items():
            time.sleep(0.1)  # until the other sides' threads have stopped spinning
            times[name].append(side())
    return {name: each[1:] for name, each in times.items()}


def speed_up(ours, theirs):
    ratios = np.divide(theirs, ours)
    return f"{np.median(ratios):.2f} x ({min(ratios):.2f} to {max(ratios):.2f})"


def race(title, sides, per, rounds):
    """The first side is will."""
    times = in_turns(sides, rounds)
    ours, *theirs = times.values()
    best = min(theirs, key=statistics.median)
    medians = (f"{name} {statistics.median(each) / per * 1e3:.4g}" for name, each in times.items())
    print(f"{title}: {speed_up(ours, best)}; ms: {', '.join(medians)}", flush=True)
    return np.median(np.divide(best, ours))
