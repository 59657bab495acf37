"""On a machine with a GPU: the tests that need one, then will against PyTorch on that GPU.

python benchmarks/gpu.py [NET ...] [--gpu N] [--rounds N]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import nets
import numpy as np
import torch
from harness import HERE, prepare, run_will
from peer import Twin, loss_function, optimiser_of

import will
from will.backends.cuda.gpus import NoGpuError, find_gpus, ranked

MODES = {
    "eager": (torch.contiguous_format, None),
    "channels_last": (torch.channels_last, None),
    "compile": (torch.channels_last, "default"),
    "compile with CUDA graphs": (torch.channels_last, "reduce-overhead"),
}


def run_tests(markers, folder):
    report = folder / "tests.xml"
    command = [sys.executable, "-m", "pytest", "-m", markers, f"--junitxml={report}"]
    if subprocess.call(command, cwd=HERE.parent):
        sys.exit("the GPU tests failed, so nothing is timed")
    if ElementTree.parse(report).find(".//skipped") is not None:
        sys.exit("a GPU test was skipped, which counts as a failure; install what it needs")


def torch_epoch(settings, mode, x, y):
    """A function that trains for an epoch, with the data on the GPU, and gives its seconds."""
    layout, compiler = MODES[mode]
    model = Twin(settings.net).to(x.device, memory_format=layout)
    optimiser = optimiser_of(settings.net, model.parameters())
    loss_of = loss_function(settings.net, model)
    loss_of = torch.compile(loss_of, mode=compiler) if compiler else loss_of

    def epoch():
        began = time.perf_counter()
        for indices in torch.randperm(len(x), device=x.device).split(settings.run.batch):
            optimiser.zero_grad()
            loss = loss_of(x[indices].contiguous(memory_format=layout), y[indices])
            loss.backward()
            optimiser.step()
        next(model.parameters()).sum().item()  # waits for the GPU, as will's epoch does
        return time.perf_counter() - began

    epoch()
    return epoch


def race(name, folder, tf32, rounds, device="cuda"):
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
    torch.backends.cudnn.benchmark = True
    torch.compiler.reset()
    config, data, _ = prepare(name, folder)
    brain = will.Brain(quiet=True)
    brain.load(config)
    with np.load(data) as arrays:
        x = torch.from_numpy(arrays["x"]).to(device).float().div_(255)
        y = torch.from_numpy(arrays["y"]).to(device).long()
    epochs = {mode: torch_epoch(brain._config.settings, mode, x, y) for mode in MODES}
    options = {"use_cuda": "require" if device == "cuda" else 0, "tf32": int(tf32)}
    seconds = {each: [] for each in ("will", *MODES)}
    for _ in range(rounds):  # in turns; will's first epoch compiles and is left out, like PyTorch's
        result, _ = run_will(config, folder, train_data_file=data, train_epoches=2, **options)
        seconds["will"].append(result["epochs"][-1]["train_seconds"])
        for mode, epoch in epochs.items():
            seconds[mode].append(epoch())
    speeds = {each: len(x) / statistics.median(times) for each, times in seconds.items()}
    ours = speeds.pop("will")
    print(f"{name}, {'TF32' if tf32 else 'float32'}: will {ours:,.0f} samples/s")
    for mode, speed in speeds.items():
        print(f"  PyTorch, {mode}: {speed:,.0f} samples/s; will is {ours / speed:.2f} x that")


def time_augmentation(folder, rounds, samples=20_000, use_cuda="require"):
    """cifar10.ini on random images. On the GPU, augmenting should add little to a step."""
    x = np.random.default_rng(0).integers(0, 256, (samples, 3, 32, 32), np.uint8)
    np.savez(data := folder / "cifar.npz", x=x, y=np.arange(samples) % 10)
    options = {"train_data_file": data, "test_data_file": "", "train_epoches": 2}
    seconds = {0: [], 1: []}
    for _ in range(rounds):
        for trans, times in seconds.items():
            chosen = options | {"use_cuda": use_cuda, "data_preparer.trans": trans}
            times.append(
                run_will("cifar10.ini", folder, **chosen)[0]["epochs"][-1]["train_seconds"]
            )
    plain, augmented = (samples / statistics.median(times) for times in seconds.values())
    print(f"cifar10.ini: {plain:,.0f} samples/s plain, and {augmented:,.0f} augmented")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("nets", nargs="*", default=list(nets.NAMED))
    parser.add_argument("--gpu", type=int, help="as nvidia-smi numbers it; by default the idlest")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only-race", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only_race:
            for name in arguments.nets:
                for tf32 in (False, True):
                    race(name, Path(folder), tf32, arguments.rounds)
            time_augmentation(Path(folder), arguments.rounds)
            return
        try:
            gpus = [gpu for gpu in ranked(find_gpus()) if arguments.gpu in (None, gpu.number)]
        except NoGpuError as error:
            sys.exit(f"this needs a GPU, but {error}")
        if not gpus:
            sys.exit(f"there is no GPU {arguments.gpu}; nvidia-smi lists them")
        if not torch.cuda.is_available():
            sys.exit("this needs a build of PyTorch with CUDA")
        print(f"{gpus[0]}, PyTorch {torch.__version__}", flush=True)
        if len(gpus) > 1:
            run_tests("two_gpus", Path(folder))
        # CUDA has started here and read the variable already, so the rest runs in new processes.
        os.environ["CUDA_VISIBLE_DEVICES"] = only(gpus[0])
        run_tests("gpu and not two_gpus", Path(folder))
    sys.exit(subprocess.call([sys.executable, *sys.argv, "--only-race"]))


def only(gpu):
    """The value of CUDA_VISIBLE_DEVICES that leaves this one of the GPUs that it shows now."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[gpu.ordinal] if visible else str(gpu.ordinal)


if __name__ == "__main__":
    main()
