"""The peak memory and the speed of fine-tuning ResNet-18 at 224 x 224, in will and in PyTorch.

    python benchmarks/fine_tuning.py [BATCH [EPOCHS]]

Each side trains with Adam, and validates and saves after every epoch, once with bn's batch
statistics and once with bn frozen. The weights and images are random, so nothing is downloaded.
It fails if will needs more memory than PyTorch.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

STEPS, CLASSES, THREADS = 2, 5, 2
CONFIG = f"""
[will]
extends = resnet18.ini
solver = adam
learn_rate_base = 1e-4
threads = {THREADS}
[layer_in]
data = 224, 224, 3
next = layer_backbone
[layer_backbone]
type = resnet18
pretrained =
next = layer_out
[layer_out]
type = full_connect
node = {CLASSES}
active = softmax
"""


def torch_resnet18():
    from torch import nn

    def conv(inputs, outputs, window, stride=1):
        layer = nn.Conv2d(inputs, outputs, window, stride, window // 2, bias=False)
        return nn.Sequential(layer, nn.BatchNorm2d(outputs))

    class Unit(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            stride = outputs // inputs
            self.first, self.second = conv(inputs, outputs, 3, stride), conv(outputs, outputs, 3)
            self.shortcut = conv(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

        def forward(self, x):
            return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()

    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [conv(3, 64, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, CLASSES)]
    return nn.Sequential(*stem, *map(Unit, widths, widths[1:]), *head)


def train_in_torch(folder, batch, epochs, freeze_bn, channels_last):
    """Prints each epoch's seconds."""
    import torch

    torch.set_num_threads(THREADS)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model, seconds = torch_resnet18().to(memory_format=layout), []
    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    for norm in norms:
        norm.requires_grad_(not freeze_bn)
    optimiser = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    sets = {name: dict(np.load(folder / f"{name}.npz")) for name in ("train", "validation")}

    def losses(name):
        x, y = (torch.from_numpy(sets[name][key]).split(batch) for key in "xy")
        for images, labels in zip(x, y, strict=True):
            inputs = images.contiguous(memory_format=layout).float().div_(255).sub_(0.45).div_(0.22)
            yield torch.nn.functional.cross_entropy(model(inputs), labels)

    for _ in range(epochs):
        model.train()
        for norm in norms:
            norm.train(not freeze_bn)
        began = time.perf_counter()
        for loss in losses("train"):
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        seconds.append(time.perf_counter() - began)
        model.eval()
        with torch.inference_mode():
            sum(losses("validation"))
        torch.save([model.state_dict(), optimiser.state_dict()], folder / "last.pt")
    print(json.dumps(seconds))


def measurements(folder, batch, epochs, freeze_bn):
    """Each side's name, the seconds of its epochs, and its peak memory."""
    from harness import peak_megabytes, run_will, start

    keys = {f"{name}_data_file": folder / f"{name}.npz" for name in ("train", "validation")}
    keys |= {"batch": batch, "train_epoches": epochs, "layer_backbone.freeze_bn": freeze_bn}
    facts, megabytes = run_will(folder / "net.ini", folder, **keys)
    yield "will", [epoch["train_seconds"] for epoch in facts["epochs"]], megabytes
    for channels_last, name in enumerate(["PyTorch", "PyTorch, channels last"]):
        process = start(__file__, "--torch", folder, batch, epochs, freeze_bn, channels_last)
        yield name, json.loads(process.stdout.read()), peak_megabytes(process)


def main(batch=32, epochs=2):
    random, fails = np.random.default_rng(0), False
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("net.ini").write_text(CONFIG)
        for name, count in {"train": STEPS * batch, "validation": batch}.items():
            x = random.integers(256, size=(count, 3, 224, 224), dtype=np.uint8)
            np.savez(folder / name, x=x, y=np.arange(count) % CLASSES)
        for freeze_bn in (0, 1):
            print(f"batch {batch}, freeze_bn = {freeze_bn}")
            peaks = []
            for side, seconds, megabytes in measurements(folder, batch, epochs, freeze_bn):
                each = 1e3 * min(seconds) / (STEPS * batch)
                print(f"  {side:24}{megabytes:7,.0f} MB{each:7.1f} ms an image", flush=True)
                peaks.append(megabytes)
            fails |= min(peaks) < peaks[0]
    return fails


if __name__ == "__main__":
    if sys.argv[1:2] == ["--torch"]:
        train_in_torch(Path(sys.argv[2]), *map(int, sys.argv[3:]))
    else:
        sys.exit(main(*map(int, sys.argv[1:])))
