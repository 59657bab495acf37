"""One small job of each recipe, on made-up data, with whichever will this Python imports.

    python .ci/jobs.py [JOB ...]

Each job trains in an empty folder, and must then predict new data correctly in a second process.
"""

import contextlib
import csv
import datetime
import itertools
import json
import subprocess
import sys
import tempfile
import time
import wave
from pathlib import Path

import numpy as np
from PIL import Image

RANDOM = np.random.default_rng(0)


def will(*arguments):
    command = [sys.executable, "-m", "will", "--json", "--quiet", *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def train(recipe, data, *settings):
    """Through --init, as a newcomer does. Gives the arguments that name the config."""
    made = will("--init", data, *(word for each in settings for word in ("-s", each)))
    assert made["recipe"] == recipe, made
    will("-c", made["ini"], "--train")
    return "-c", made["ini"]


def predict(config, data):
    will(*config, "--predict", data, "-o", "predicted.csv")
    with Path("predicted.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def require_labels(rows, expected):
    labels = [row["prediction"] for row in rows]
    assert labels == list(expected), labels


def new_file(*parts):
    (path := Path(*parts)).parent.mkdir(parents=True, exist_ok=True)
    return path


def write_table(name, header, rows):
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return name


def classify_files(recipe, suffix, classes, write):
    """Its folder has a space in its name, and lies within another."""
    for name, trait in classes.items():
        for at in range(5):
            write(new_file("data", "my samples", name, f"{at}{suffix}"), trait)
        write(new_file("new", f"{name}{suffix}"), trait)
    require_labels(predict(train(recipe, Path("data", "my samples")), "new"), classes)


def blotches(colour):
    coarse = RANDOM.normal(colour, 25, (5, 5, 3)).clip(0, 255).astype(np.uint8)
    return Image.fromarray(coarse).resize((64, 64), Image.Resampling.BICUBIC)


def net():
    config = ("-c", "mnist-fast.ini", "-s", "train_epoches=1")
    accuracy = will(*config, "--train")["test_accuracy"]
    assert accuracy > 0.97, accuracy
    stroke = np.zeros((28, 28), np.uint8)
    stroke[4:24, 13:16] = 255
    Image.fromarray(stroke).save("one.png")
    require_labels(predict(config, "one.png"), "1")


def photos():
    colours = {"blue": (40, 60, 200), "rosé": (200, 50, 40)}
    classify_files("photos.ini", ".jpg", colours, lambda path, colour: blotches(colour).save(path))


def audio():
    def write_tone(path, hertz):
        phases = 2 * np.pi * hertz * RANDOM.uniform(0.9, 1.1) * np.arange(4000) / 8000
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes(RANDOM.normal(9000 * np.sin(phases), 200).astype("<i2").tobytes())

    classify_files("audio.ini", ".wav", {"high": 2000, "low": 300}, write_tone)


def table():
    def sales(count):
        for shop, size in zip(RANDOM.integers(2, size=count), RANDOM.random(count), strict=True):
            yield ("Köln", "Lyon")[shop], round(size, 4), round(20 * shop + 50 * size, 2)

    header, new = ("shop", "size", "price"), list(sales(20))
    config = train("table.ini", write_table("sales.csv", header, sales(200)))
    rows = predict(config, write_table("new.csv", header[:2], [row[:2] for row in new]))
    errors = [float(row["prediction"]) - sale[2] for row, sale in zip(rows, new, strict=True)]
    assert np.abs(errors).mean() < 3, errors  # the mean price would be 15 off


def text():
    topics = {
        "billing": ["invoice", "payment", "refund", "credit card"],
        "shipping": ["parcel", "delivery", "courier", "package"],
    }
    openings = ["I have a question about", "Please help me with", "Something is wrong with"]
    endings = ["from last week", "as I told you before", "and it is urgent"]
    tickets = [
        (f"{opening} my {word} {ending}", team)
        for team, words in topics.items()
        for opening, word, ending in itertools.product(openings, words, endings)
    ]
    config = train("text.ini", write_table("tickets.csv", ["message", "team"], tickets))
    new = [["Why was my invoice so high?"], ["When will the parcel arrive?"]]
    require_labels(predict(config, write_table("new.csv", ["message"], new)), topics)


def forecast():
    week, first = [10, 12, 15, 13, 20, 35, 30], datetime.date(2024, 1, 1)
    days = [
        (first + datetime.timedelta(at), round(RANDOM.normal(week[at % 7], 0.5), 2))
        for at in range(140)
    ]
    sales = write_table("sales.csv", ["day", "units"], days)
    rows = predict(train("forecast.ini", sales, "horizon=7"), sales)
    errors = [float(row["prediction"]) - units for row, units in zip(rows, week, strict=True)]
    assert np.abs(errors).mean() < 2, errors  # the mean day would be 8 off


def masks():
    def scene(path):
        mask = np.zeros((64, 64), np.uint8)
        top, left = RANDOM.integers(4, 32, 2)
        mask[top : top + 28, left : left + 28] = 1
        pixels = np.where(mask[..., None], blotches((200, 50, 40)), blotches((40, 60, 200)))
        Image.fromarray(pixels).save(path)
        return mask

    for at in range(10):
        mask = scene(new_file("roads", "images", f"{at}.png"))
        Image.fromarray(mask).save(new_file("roads", "masks", f"{at}.png"))
    mask = scene(new_file("new", "one.png"))
    will(*train("masks.ini", "roads", "train_epoches=25"), "--predict", "new", "-o", "predicted")
    with Image.open("predicted/one.png") as predicted:
        right = (np.asarray(predicted) == mask).mean()
    assert right > 0.93, right  # 0.81 is background


JOBS = {job.__name__: job for job in (net, photos, table, text, audio, forecast, masks)}

if __name__ == "__main__":
    for name in sys.argv[1:] or JOBS:
        began = time.monotonic()
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            JOBS[name]()
        print(f"the {name} job passed in {time.monotonic() - began:.0f} s", flush=True)
