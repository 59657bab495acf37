"""masks.ini against a decoder on DINOv2's features in PyTorch, from launch to the written masks.

    python benchmarks/masks.py camvid --ignore-label 11 [--rounds N] [--only will] [-s KEY=VALUE]

The folder has train/ and val/, each with images/ of one size and grey PNG masks/. Each side is a
process of its own, and they run in turns. will starts each round with an empty cache, so it also
compiles its kernels. Run it once before, to download the weights. It fails unless will is twice as
fast.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from recipes import THREADS, timed

STEPS, BATCH, PIXELS_IN_PATCH = 400, 3, 20


def files_of(part):
    return sorted((part / "images").iterdir())


def masks_for(files, folder):
    return np.array([Image.open(folder / f"{file.stem}.png") for file in files])


def decoder(classes):
    import torch
    from torch import nn

    def unit(inputs, outputs, window=3, stride=1):
        conv = nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False)
        return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())

    def like(x, other):
        return nn.functional.interpolate(x, other.shape[2:], mode="bilinear")

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens, self.quarter, self.mix = unit(384, 48, 1), unit(16, 32, 3, 2), unit(80, 32)
            self.first = nn.Sequential(unit(3, 16, 3, 2), unit(16, 16))
            self.last = nn.Sequential(unit(48, 16), nn.Conv2d(16, classes, 1))

        def forward(self, pixels, features):
            half = self.first(pixels.contiguous(memory_format=torch.channels_last))
            quarter = self.quarter(half)
            mixed = self.mix(torch.cat([quarter, like(self.tokens(features), quarter)], 1))
            return like(self.last(torch.cat([half, like(mixed, half)], 1)), pixels)

    return Decoder().to(memory_format=torch.channels_last)


def run_peer(data, output, ignored):
    import torch
    from torch.nn.functional import cross_entropy, interpolate
    from transformers import Dinov2Model

    torch.set_num_threads(THREADS)
    backbone = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])

    @torch.no_grad()
    def inputs(files):
        pixels = torch.tensor(np.array([Image.open(file).convert("RGB") for file in files]))
        pixels = ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)
        grid = [round(side / PIXELS_IN_PATCH) for side in pixels.shape[2:]]
        how = {"size": [14 * each for each in grid], "mode": "bilinear", "antialias": True}
        tokens = torch.cat([backbone(interpolate(some, **how))[0] for some in pixels.split(4)])
        return pixels, tokens[:, 1:].unflatten(1, grid).permute(0, 3, 1, 2)

    files, later = files_of(data / "train"), files_of(data / "val")
    masks = masks_for(files, data / "train" / "masks")
    counts = np.bincount(masks[masks != ignored])
    values, ids = np.flatnonzero(counts), np.full(256, -100)
    ids[values] = range(len(values))
    weights = torch.tensor(counts[values] ** -0.3).float()
    (pixels, features), net = inputs(files), decoder(len(values))
    solver = torch.optim.AdamW(net.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(solver, 0.01, total_steps=STEPS)
    for some in np.random.default_rng(0).integers(len(files), size=(STEPS, BATCH)):
        solver.zero_grad()
        logits = net(pixels[some], features[some])
        cross_entropy(logits, torch.tensor(ids[masks[some]]), weights).backward()
        solver.step()
        schedule.step()
    with torch.no_grad():
        for file, *own in zip(later, *(each.split(1) for each in inputs(later)), strict=True):
            mask = values[net.eval()(*own)[0].argmax(0)].astype(np.uint8)
            Image.fromarray(mask).save(output / f"{file.stem}.png")
    print("null")


def will_round(given, scratch):
    keys = {"train_data_file": given.data / "train", "output_dir": scratch / "runs"}
    keys |= {"threads": THREADS, "use_cuda": 0, "ignore_label": given.ignore_label}
    command = ["-m", "will", "-c", "masks.ini", "--json", "--quiet", "--train"]
    command += [f"-s{each}" for each in [*(f"{k}={v}" for k, v in keys.items()), *given.keys]]
    command += ["--predict", given.data / "val" / "images", "-o", scratch]
    return timed(*command, env={"WILL_CACHE_DIR": str(scratch / "cache")})[1:]


def torch_round(given, scratch):
    return timed(__file__, "--peer", given.data, scratch, given.ignore_label)[1:]


def mean_iou(given, output):
    files = files_of(given.data / "val")
    true, found = masks_for(files, given.data / "val" / "masks"), masks_for(files, output)
    true, found = true[true != given.ignore_label], found[true != given.ignore_label]
    pairs = ((true == value, found == value) for value in np.unique(true))
    return np.mean([(one & other).sum() / (one | other).sum() for one, other in pairs])


def main():
    sides = {"will": will_round, "torch": torch_round}
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--ignore-label", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", choices=sides)
    parser.add_argument("-s", dest="keys", action="append", default=[], metavar="KEY=VALUE")
    given, times = parser.parse_args(), {}
    for side in ([given.only] if given.only else list(sides)) * given.rounds:
        with tempfile.TemporaryDirectory() as scratch:
            seconds, megabytes = sides[side](given, Path(scratch))
            iou = mean_iou(given, Path(scratch))
        print(f"{side:8}IoU {iou:.3f}{seconds:8.1f} s{megabytes:8,.0f} MB", flush=True)
        times.setdefault(side, []).append(seconds)
    if given.only:
        return False
    ratio = statistics.median(np.divide(times["torch"], times["will"]))
    print(f"will is {ratio:.2f} x as fast")
    return bool(ratio < 2)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        run_peer(Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
    else:
        sys.exit(main())
