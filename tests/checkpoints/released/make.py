"""Lets released versions of will write the run folders beside this file, on made-up data.

    python make.py TREE_OF_4e5af63 TREE_OF_c284fd6

A folder that exists is left alone: it stands for what users hold, and must never be made anew.
"""

import contextlib
import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
import wave
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from PIL import Image

HERE = Path(__file__).resolve().parent
MACHINE = ["kernels=reference", "use_cuda=0", "threads=1"]
TRAIN_AND_STOP = """
import json, sys, will
files, settings, stop = json.loads(sys.argv[1])
brain = will.Brain(quiet=True)
for file in files:
    brain.load(file)
for setting in settings:
    name, value = setting.split("=")
    section, _, key = name.rpartition(".")
    brain.set_options(section or "will", **{key: value})
brain.run(callbacks=[lambda e: isinstance(e, will.EpochDone) and e.epoch == stop and brain.stop()])
"""


def write_csv(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def table(*columns):
    """Writes these columns of a shop's sales."""

    def write(random):
        words = ["parcel", "late", "fine", "thanks"]
        rows = []
        for at in range(66):
            size, colour = random.normal(5, 2), random.choice(["red", "green", "blue"])
            price = 100 + 20 * size + 30 * (colour == "red") + random.normal(0, 10)
            tags = ["big"] * int(size > 5) + ["red"] * int(colour == "red") + ["odd"] * (at % 2)
            row = {
                "size": "" if at % 9 == 7 else f"{size:.2f}",
                "colour": "violet" if at == 65 and "day" in columns else colour,
                "day": date(2020, 1, 1) + timedelta(int(random.integers(700))),
                "note": " ".join(random.choice(words, 7)),
                "shop": f"shop {at % 10}",
                "price": f"{price:.1f}",
                "kind": ["cheap", "fair", "dear"][int(price > 190) + int(price > 230)],
                "returned": "yes" if price + random.normal(0, 20) > 245 else "no",
                "tags": ";".join(tags),
            }
            rows.append({name: row[name] for name in columns})
        write_csv("sales.csv", rows[:60])
        write_csv("new.csv", [{name: row[name] for name in columns[:-1]} for row in rows[60:]])
        return "sales.csv", "new.csv"

    return write


def images(random):
    for at, name in enumerate(["red", "green", "blue"]):
        for path in [*(f"photos/{name}/{number}.png" for number in range(5)), f"new/{at}.png"]:
            pixels = random.integers(0, 160, (6, 9, 3)) + 60 * np.eye(3)[at]
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.astype(np.uint8)).save(path)
    return "photos", "new"


def recordings(random):
    """The longer ones have several windows."""
    for name, hertz in {"low": 300, "high": 1100}.items():
        for at, path in enumerate(
            [*(f"sounds/{name}/{n}.wav" for n in range(4)), f"new/{name}.wav"]
        ):
            times = np.arange(700 + 1300 * (at % 3 == 1)) / 4000
            sound = np.sin(2 * np.pi * hertz * random.uniform(0.8, 1.2) * times)
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            with wave.open(path, "wb") as file:
                file.setparams((1, 1, 4000, 0, "NONE", ""))
                file.writeframes(random.normal(128 + 60 * sound, 8).astype(np.uint8).tobytes())
    return "sounds", "new"


def save_arrays(x, y):
    np.savez("arrays.npz", x=x[4:], y=y[4:])
    np.save("new.npy", x[:4])
    return "arrays.npz", "new.npy"


def arrays(random):
    x = random.normal(3, 2, (44, 4)).astype(np.float32)
    return save_arrays(x, (x[:, 0] > x[:, 1]).astype(np.uint8))


def series(random):
    x = random.normal(1, 2, (34, 2, 6)).astype(np.float32)
    for each in x:
        each[:, random.integers(2, 7) :] = np.nan
    return save_arrays(x, (np.nanmean(x[:, 0], 1) > 1).astype(np.uint8))


def ids(random):
    x = random.integers(1, 8, (34, 6), np.int16)
    x[np.arange(6) >= random.integers(2, 7, (34, 1))] = 0
    return save_arrays(x, (x == 3).any(1).astype(np.uint8))


def net(*layers, more=""):
    names = ["layer_in", *(f"layer_{at}" for at in range(1, len(layers) - 1)), "layer_out"]
    links = [*(f"; next = {name}" for name in names[1:]), ""]
    sections = map("[{}]; {}{}".format, names, layers, links)
    return "; ".join([more, *sections]).strip("; ").replace("; ", "\n") + "\n"


@dataclass
class Case:
    """`ini` is stacked on `recipe`. The run stops after two of four epochs, unless `finished`."""

    data: object
    settings: str
    recipe: str = ""
    ini: str = ""
    finished: bool = False


SOFTMAX = "type = full_connect; node = 2; active = softmax"
STANDARD = "[data_preparer]; normalize = standard"
SPLIT = "validation_split=0.25 batch=8"
SMALL = "vars.width=3 vars.vector=2 layer_columns.bins=4 layer_hidden.repeat=1 batch=16"
MIXED = ("size", "colour", "day", "note")
BACKBONE = """[layer_in]
image_width = 6
[layer_backbone]
type = tiny
[block.tiny.out]
type = conv
channel = 2
window = 4
active = tanh
"""
FIRST = {
    "one-hot-table": Case(
        table("size", "colour", "price"),
        f"{SPLIT} missing_values=fill",
        ini=net("node = 4", "type = fc; node = 3; active = tanh", "type = fc; node = 1"),
    ),
    "image-folders": Case(
        images,
        "validation_split=0.2 batch=4",
        ini=net(
            "image_width = 4; channel = 3",
            "type = conv; channel = 2; window = 3; active = bn, relu",
            "type = fc; node = 3; active = softmax",
            more=f"{STANDARD}; image_fit = crop; trans = 1; flip = 1",
        ),
    ),
    "arrays": Case(
        arrays,
        f"{SPLIT} solver=adam",
        ini=net(
            "node = 4", "type = fc; node = 3; active = tanh, dropout", SOFTMAX, more=STANDARD
        ).replace("layer_1", "search"),  # a name that was reserved later
    ),
}
SECOND = {
    "folds-classes": Case(table(*MIXED, "kind"), f"{SMALL} label_column=kind folds=3", "table.ini"),
    "folds-values": Case(
        table(*MIXED, "price"), f"{SMALL} label_column=price folds=2", "table.ini"
    ),
    "one-fold": Case(  # with slips, which that release let pass
        table("size", "colour", "kind"),
        f"{SMALL} label_column=kind folds=1 layer_ot.node=3 early_stpo=1",
        "table.ini",
    ),
    "by-group": Case(
        table("size", "shop", "price"),
        f"{SMALL} label_column=price folds=2 split_by_group=shop",
        "table.ini",
    ),
    "by-time": Case(
        table("size", "day", "price"),
        f"{SMALL} label_column=price folds=2 split_by_time=day",
        "table.ini",
    ),
    "tags": Case(
        table("size", "colour", "tags"),
        f"{SMALL} label_column=tags folds=1 tag_separator=semicolon",
        "table.ini",
    ),
    **{
        f"thresholds{'-finished' * finished}": Case(
            table("size", "colour", "returned"),
            f"{SMALL} label_column=returned folds=2 metric=f1",
            "table.ini",
            finished=finished,
        )
        for finished in (False, True)
    },
    "photos": Case(images, "batch=4", "photos.ini", BACKBONE),
    "photos-finished": Case(images, "batch=4", "photos.ini", BACKBONE, finished=True),
    "audio": Case(
        recordings,
        "validation_split=0.25 batch=4 vars.width=2 vars.frames=8 layer_stages.repeat=2",
        "audio.ini",
    ),
    "padded-series": Case(
        series,
        SPLIT,
        ini=net(
            "data = 6, 1, 2; padding_value = nan",
            "type = gru; node = 2; bidirectional = 1",
            "type = pool; pool_type = average; window = global",
            SOFTMAX,
            more=STANDARD,
        ),
    ),
    "padded-ids": Case(
        ids,
        SPLIT,
        ini=net(
            "node = 6; padding_value = 0",
            "type = embedding; num_embeddings = 8; node = 3",
            "type = pool; pool_type = average; window = global",
            SOFTMAX,
        ),
    ),
    "search": Case(
        arrays,
        SPLIT,
        ini=net("node = auto", "type = fc; node = search(2, 3, 4); active = tanh", SOFTMAX),
    ),
}


def python(tree, *arguments):
    environment = os.environ | {"PYTHONPATH": str(tree)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout


def flags(name, values):
    return [word for value in values for word in (name, value)]


def make(tree, case, folder):
    """In the working directory. `folder` gets the files as they are before the run is resumed."""

    def will(*arguments):
        command = [*arguments, *flags("-s", MACHINE), "--quiet", "--json"]
        return json.loads(python(tree, "-m", "will", *command))

    def predictions(*arguments):
        rows = will(*arguments, "--predict", new)["predictions"]
        return [{key: row[key] for key in ("prediction", "outputs")} for row in rows]

    data, new = case.data(np.random.default_rng(0))
    if case.ini:
        Path("net.ini").write_text(case.ini, encoding="utf-8")
    files = [case.recipe] * bool(case.recipe) + ["net.ini"] * bool(case.ini)
    settings = [f"train_data_file={data}", "train_epoches=4", *case.settings.split()]
    config = [*flags("-c", files), *flags("-s", settings)]
    if "search(" in case.ini:
        found = will(*config, "-s", "search.trials=2", "--search")
        model = [*config, "-c", found["best_ini"]]
        resume, rows = [*config, "-s", "search.trials=3", "--search", "--resume"], "trials"
    elif case.finished:
        will(*config, "--train")
        model, resume = flags("-c", files), None
    else:
        python(tree, "-c", TRAIN_AND_STOP, json.dumps([files, settings + MACHINE, 2]))
        (last,) = Path("runs").glob("*/001/last.safetensors")
        model = ["-m", last.as_posix()]
        resume, rows = [*model, "--train", "--resume"], "epochs"
    expected = {"new": new, "model": model, "predictions": predictions(*model)}
    shutil.copytree(".", folder, ignore=shutil.ignore_patterns("*.html", ".lock"))
    if resume:
        facts = will(*resume)
        kept = ("train_loss", "validation_", "score")
        history = [{k: v for k, v in row.items() if k.startswith(kept)} for row in facts[rows]]
        after = predictions("-m", facts["checkpoint"])
        expected["resumed"] = {"command": resume, rows: history, "predictions": after}
    rounded = json.loads(json.dumps(expected), parse_float=lambda text: float(f"{float(text):.7g}"))
    (folder / "expected.json").write_text(f"{json.dumps(rounded)}\n", encoding="utf-8")


def main(first, second):
    releases = {"4e5af63": (first.resolve(), FIRST), "c284fd6": (second.resolve(), SECOND)}
    for release, (tree, cases) in releases.items():
        for name, case in cases.items():
            if not (folder := HERE / release / name).exists():
                print(release, name, flush=True)
                with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                    make(tree, case, folder)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
