"""Tiny data sets, under the names that the manual's examples give to the reader's own."""

import datetime
import functools
import re
from pathlib import Path

import numpy as np
from PIL import Image

from support import ROOT, write
from support.data import idx_bytes, save, save_image
from support.sounds import write_tones
from will.data.read.arrays.idx import find_mnist, read_idx

_WORDS = {
    "cards": ["card", "pin", "blocked", "lost", "new", "contactless"],
    "payments": ["refund", "euros", "fee", "transfer", "late", "invoice"],
}


def supply(example):
    """Makes what the example names, unless the page has made it."""
    if re.search(r"-c mnist-", example):
        example += " mnist"  # which will takes in place of its own, far larger copy
    for name in set(re.findall(r"[\w.-]+", example)) & _MAKERS.keys():
        if not Path(name).exists():
            _MAKERS[name](name, np.random.default_rng(list(name.encode())))


def _table(name, header, rows):
    write(name, "".join(f"{row}\n" for row in (header, *rows)))


def _photos(name, _):
    for at in range(10):
        save_image(f"{name}/{['cat', 'dog'][at % 2]}/{at}.png", at, (24, 32, 3))


def _new_photos(name, _):
    save_image(f"{name}/a.png", 10, (24, 32, 3))


def _masks(name, random):
    for at in range(10):
        mask = random.integers(2, size=(3, 4), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
        for kind, pixels in {
            "images": np.dstack([99 * mask + at] * 3),
            "masks": 255 * mask,
        }.items():
            Path(name, kind).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(f"{name}/{kind}/{at}.png")


def _houses(name, random):
    def row(at):
        day, rooms = random.integers(1, 29), random.integers(1, 9)
        return f"{at + 1},2024-02-{day:02},{'ABC'[at % 3]},{rooms},{rooms * 9.5 + day}"

    _table(name, "number,sold,town,rooms,price", map(row, range(100)))


def _pets(name, random):
    def row(at):
        save_image(f"photos/{at}.png", at, (16, 16, 3))
        age, weight = random.uniform(1, 9, 2).round(1)
        return f"photos/{at}.png,{age},{weight},{900 - 50 * age:.1f},{['cat', 'dog'][at % 2]}"

    _table(name, "photo,age,weight,price,kind", map(row, range(20)))


def _tickets(name, random):
    rows = (f"My {' '.join(random.choice(_WORDS[team], 4))},{team}" for team in [*_WORDS] * 15)
    _table(name, "text,team", rows)


def _sales(name, random):
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(at) for at in range(120)]
    rows = (
        f"{s},{day},{random.integers(20, 26) + 3 * day.weekday()}" for s in "AB" for day in days
    )
    _table(name, "shop,day,units", rows)


def _passengers(name, random):
    rows = (f"{at + 1},{random.uniform(1, 80):.1f},{at % 3 // 2}" for at in range(60))
    _table(name, "PassengerId,Age,Survived", rows)


def _churn(name, random):
    x = random.normal(size=(600, 2))
    y = np.where(x[:, 0] + random.normal(size=600) > 1.8, "churn", "stay")
    _table(name, "calls,months,label", (f"{a},{b},{c}" for (a, b), c in zip(x, y, strict=True)))


def _winds(name, _):
    _table(
        name,
        "wind,power",
        (f"{at * 37 % 360},{np.cos(np.radians(at * 37)):.2f}" for at in range(30)),
    )


def _points(name, random):
    x = random.normal(size=(300, 2))
    np.savez(name, x=x, y=(x[:, 1] > np.sin(2 * x[:, 0])).astype(int))


def _vowels(name, random):
    is_padding = np.arange(29) >= random.integers(7, 30, (18, 1, 1))
    np.savez(
        name, x=np.where(is_padding, np.nan, random.normal(size=(18, 12, 29))), y=[*range(9)] * 2
    )


@functools.cache
def _digits():
    return [read_idx(file) for file in find_mnist(ROOT / "will" / "data" / "mnist", "test")]


def _mnist(name, _):
    for part, some in {"train": slice(100), "t10k": slice(100, 150)}.items():
        for kind, array in zip(("images-idx3", "labels-idx1"), _digits(), strict=True):
            save(f"{name}/{part}-{kind}-ubyte", idx_bytes(array[some]))


def _digit(name, _):
    images, labels = _digits()
    Image.fromarray(images[list(labels).index(1)].reshape(28, 28)).save(name)


_MAKERS = {
    "pets": _photos,
    "new-photos": _new_photos,
    "roads": _masks,
    "recordings": lambda name, _: write_tones(name),
    "new-recordings": lambda name, _: write_tones(name, each=1, seed=1),
    "houses.csv": _houses,
    "new-houses.csv": lambda name, _: _table(name, "sold,town,rooms", ["2024-02-12,Z,"]),
    "pets.csv": _pets,
    "tickets.csv": _tickets,
    "new-tickets.csv": lambda name, _: _table(name, "text", ["My card has not arrived"]),
    "messages.txt": lambda name, _: write(name, "My card has not arrived\nIs there a fee?\n"),
    "sales.csv": _sales,
    "titanic.csv": _passengers,
    "titanic-test.csv": _passengers,
    "customers.csv": _churn,
    "winds.csv": _winds,
    "points.npz": _points,
    "vowels-train.npz": _vowels,
    "vowels-test.npz": _vowels,
    "mnist": _mnist,
    "digit.png": _digit,
}
