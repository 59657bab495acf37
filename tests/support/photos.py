"""Made-up photos, and a small net with a frozen front to train on them."""

from pathlib import Path

import numpy as np
from PIL import Image

from support import write

CLASSES = {"blue": (40, 60, 200), "green": (50, 190, 60), "red": (200, 50, 40)}
NET = """
[will]
train_data_file = photos
validation_split = 0.25
batch = 8
train_epoches = 3
threads = 1
use_cuda = 0
[layer_in]
image_width = 16
channel = 3
next = layer_a
[layer_a]
type = conv
channel = 8
window = 3
active = bn, relu
need_train = 0
next = layer_b
[layer_b]
type = pool
window = 7
active = dropout
dropout_rate = 0.2
next = layer_c
[layer_c]
type = full_connect
node = 6
active = bn, tanh
next = layer_out
[layer_out]
type = full_connect
node = 3
active = softmax
"""


def photo(colour, seed, side=64):
    """Smooth blotches about a colour."""
    blotches = np.random.default_rng(seed).normal(colour, 45, (5, 5, 3)).clip(0, 255)
    return Image.fromarray(blotches.astype(np.uint8)).resize((side, side), Image.Resampling.BICUBIC)


def write_photos(folder="photos", each=8, first=0):
    for number, (name, colour) in enumerate(CLASSES.items()):
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        for at in range(first, first + each):
            photo(colour, [number, at]).save(Path(folder, name, f"{at:03}.png"))


def photo_job(each=8):
    write_photos(each=each)
    return write("net.ini", NET)


def training(*settings):
    return ["-c", "net.ini", "--train", *(word for each in settings for word in ("-s", each))]
