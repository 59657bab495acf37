"""photos.ini against frozen features in PyTorch with scikit-learn's logistic regression.

    python benchmarks/photos.py FOLDER [--backbone resnet18] [--rounds N] [--only will]

FOLDER holds train/ and val/, each with a subfolder for each class. Both sides train on train/ and
predict val/, as processes of their own, in turns. The weights are downloaded beforehand, and will
starts each round with an empty cache. It fails if will is slower.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

MODELS = {"dinov2_small": "facebook/dinov2-small", "resnet18": "timm/resnet18.a1_in1k"}
THREADS, BATCH = 2, 16


def weights_file(backbone):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(MODELS[backbone], "model.safetensors")


def torch_dinov2():
    import torch
    from transformers import Dinov2Model

    model = Dinov2Model.from_pretrained(MODELS["dinov2_small"]).eval()

    def features(x):
        tokens = model(x).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)

    return features


def torch_resnet18():
    import fine_tuning
    import torch
    from safetensors.torch import load_file

    def published(name):
        name = re.sub(r"^0\.0", "conv1", re.sub(r"^0\.1", "bn1", name))
        name = re.sub(r"^\d+", lambda n: f"layer{(int(n[0]) - 1) // 2}.{1 - int(n[0]) % 2}", name)
        for own, theirs in {"first": 1, "second": 2}.items():
            name = name.replace(f"{own}.0", f"conv{theirs}").replace(f"{own}.1", f"bn{theirs}")
        return name.replace("shortcut", "downsample")

    model, tensors = fine_tuning.torch_resnet18()[:-1], load_file(weights_file("resnet18"))
    model.load_state_dict({name: tensors[published(name)] for name in model.state_dict()})
    return model.eval().to(memory_format=torch.channels_last)


def run_in_torch(folder, backbone):
    """Prints the accuracy on val/."""
    from concurrent.futures import ThreadPoolExecutor

    import torch
    from PIL import Image, ImageOps
    from sklearn.linear_model import LogisticRegression

    torch.set_num_threads(THREADS)
    model = torch_dinov2() if backbone == "dinov2_small" else torch_resnet18()
    mean, std = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])

    def decode(path):
        with Image.open(path) as image:
            image.draft(None, (512, 512))
            return ImageOps.fit(image.convert("RGB"), (224, 224), Image.BICUBIC, bleed=1 / 16)

    def features(part):
        paths, rows = sorted((folder / part).glob("*/*")), []
        with ThreadPoolExecutor(THREADS) as pool, torch.inference_mode():
            for start in range(0, len(paths), BATCH):
                pixels = np.stack(list(pool.map(decode, paths[start : start + BATCH])))
                rows.append(model(((torch.tensor(pixels) / 255 - mean) / std).permute(0, 3, 1, 2)))
        return torch.cat(rows).numpy(), [path.parent.name for path in paths]

    print(LogisticRegression(max_iter=1000).fit(*features("train")).score(*features("val")))


def timed(*arguments, env=None):
    """What a Python process printed, its seconds, and its peak megabytes."""
    from harness import peak_megabytes, start

    began = time.perf_counter()
    process = start(*arguments, env=env)
    output, megabytes = process.stdout.read(), peak_megabytes(process)
    return output, time.perf_counter() - began, megabytes


def will_round(folder, backbone):
    with tempfile.TemporaryDirectory() as scratch:
        keys = {"train_data_file": folder / "train", "layer_backbone.type": backbone}
        keys |= {"threads": THREADS, "use_cuda": 0, "output_dir": Path(scratch, "runs")}
        command = ["-m", "will", "-c", "photos.ini", *(f"-s{k}={v}" for k, v in keys.items())]
        command += ["--json", "--quiet", "--train"]
        env = {"WILL_CACHE_DIR": str(Path(scratch, "cache"))}
        output, *costs = timed(*command, "--predict", folder / "val", env=env)
        rows = json.loads(output)["predictions"]
        right = [Path(row["sample"]).parent.name == row["prediction"] for row in rows]
        yield "will", np.mean(right), *costs
        yield "will, another rate", None, *timed(*command, "-slearn_rate_base=0.01", env=env)[1:]


def torch_round(folder, backbone):
    output, *costs = timed(__file__, "--torch", folder, backbone)
    yield "PyTorch", float(output), *costs


def main():
    sides = {"will": will_round, "torch": torch_round}
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backbone", choices=MODELS, default="dinov2_small")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=sides)
    arguments, times = parser.parse_args(), {}
    weights_file(arguments.backbone)
    for side in ([arguments.only] if arguments.only else list(sides)) * arguments.rounds:
        for name, accuracy, seconds, megabytes in sides[side](arguments.folder, arguments.backbone):
            score = "" if accuracy is None else f"{accuracy:.2%}"
            print(f"{name:20}{score:>8}{seconds:8.1f} s{megabytes:8,.0f} MB", flush=True)
            times.setdefault(name, []).append(seconds)
    if arguments.only:
        return False
    ratio = statistics.median(np.divide(times["PyTorch"], times["will"]))
    print(f"will is {ratio:.2f} x as fast")
    return bool(ratio < 1)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--torch"]:
        run_in_torch(Path(sys.argv[2]), sys.argv[3])
    else:
        sys.exit(main())
