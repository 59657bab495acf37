"""A table of photos, numbers and two targets, and a net with two inputs and two outputs for it."""

import csv
from pathlib import Path

import numpy as np

from support import write
from support.photos import CLASSES, photo

NET = """
[will]
train_data_file = pets.csv
missing_values = fill
validation_split = 0.25
batch = 8
train_epoches = 3
solver = adam
learn_rate_base = 0.02
threads = 1
use_cuda = 0
real = double
[layer_in]
node = auto
next = layer_numbers
[layer_numbers]
type = full_connect
node = 4
active = tanh
next = layer_join
[layer_photo]
type = null
columns = photo
data = 8, 8, 3
next = layer_backbone
[layer_backbone]
type = conv
channel = 4
window = 8
active = tanh
next = layer_join
[layer_join]
type = combine
combine_type = concat
next = layer_out, layer_kind
[layer_out]
type = full_connect
node = auto
active = auto
target = price
[layer_kind]
type = full_connect
node = auto
active = auto
target = kind
cost_weight = 0.5
"""
TABLE = """
[will]
extends = table.ini
train_data_file = pets.csv
threads = 1
kernels = reference
train_epoches = 12
folds = 2
[vars]
width = 16
[layer_photos]
data = 8, 8, 3
[layer_backbone]
type = conv
channel = 24
window = 8
[layer_photo_vector]
learn_rate_base = 0.01
"""


def pets(count=40, seed=0, name="pets.csv", columns="photo,age,weight,price,kind", gaps=()):
    """The photo's colour is the kind, and the price follows from both it and the age.

    `gaps` are the (row, column) of cells that stay empty.
    """
    random, rows = np.random.default_rng(seed), []
    Path("photos").mkdir(exist_ok=True)
    for at in range(count):
        number, age = at % 3, round(random.uniform(1, 9), 2)
        kind = list(CLASSES)[number]
        row = {"id": f"P{seed}-{at}", "age": age, "weight": round(random.normal(20, 3), 2)}
        row |= {"price": round(1000 + 100 * age + 300 * number, 1), "kind": kind}
        for column in {"photo", "side"} & set(columns.split(",")):
            row[column] = f"photos/{column}-{seed}-{at}.png"
            photo(CLASSES[kind], [seed, at, len(column)], 16).save(row[column])
        rows.append({key: "" if (at, key) in gaps else row[key] for key in columns.split(",")})
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, columns.split(","))
        writer.writeheader()
        writer.writerows(rows)
    return rows


def job(*settings, net=NET, action="--train"):
    write("net.ini", net)
    return ["-c", "net.ini", action, *(word for each in settings for word in ("-s", each))]


def rows_of(text):
    return list(csv.DictReader(text.splitlines()))
