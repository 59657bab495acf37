"""The report finds wrong labels and duplicates that were planted, and no others."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from support import chain_ini, will, write
from support.photos import write_photos

from will.reports import suspects


@pytest.fixture(autouse=True)
def job():
    write_photos(each=12)
    write_photos("held", each=4, first=100)
    front = "type = conv; channel = 6; window = 16; stride = 16; need_train = 0"
    common = "train_data_file = photos; validation_data_file = held; train_epoches = 1; threads = 1"
    last = "type = full_connect; node = 3; active = softmax"
    write("net.ini", chain_ini("image_width = 64; channel = 3", front, last, common=common))


def reported(*arguments):
    result = will("-c", "net.ini", "-s", "kernels=reference", "--train", *arguments)
    page = Path("runs/net/001/report.html").read_text(encoding="utf-8")
    return {line.replace("\\", "/") for line in re.findall("<li>(.*?)</li>", page)}, result.stderr


def test_clean_data_has_no_suspects():
    lines, said = reported()
    assert not lines and "report.html" not in said


def test_wrong_labels_are_found_in_training_and_validation_data():
    Path("photos/red/003.png").rename("photos/blue/&stray.png")
    Path("held/green/101.png").rename("held/red/stray.png")
    lines, said = reported()
    assert lines == {
        "photos/blue/&amp;stray.png: looks like red",
        "held/red/stray.png: looks like green",
    }
    assert "2 photos may be mislabelled" in said


@pytest.mark.parametrize("need_train", [0, 1])
def test_exact_and_near_copies_are_found_with_features_or_without(need_train):
    shutil.copy("photos/red/003.png", "held/red/copy.png")
    with Image.open("photos/blue/007.png") as original:
        ImageEnhance.Brightness(original.resize((90, 90))).enhance(0.9).save("held/blue/edit.jpg")
        ImageOps.mirror(original).save("held/blue/mirrored.png")
    lines, said = reported("-s", f"layer_1.need_train={need_train}")
    assert lines == {
        "held/blue/edit.jpg: copy of photos/blue/007.png",
        "held/blue/mirrored.png: copy of photos/blue/007.png",
    }
    assert "copies of 2 scored photos" in said
    assert "its scores leave out 1 sample that training saw too" in said


@pytest.mark.parametrize("width", [4, 30], ids=["more samples", "more features"])
def test_the_closed_form_equals_leaving_each_sample_out(width):
    x, labels = np.random.default_rng(0).normal(size=(12, width)), np.repeat([0, 1, 2], [6, 4, 2])
    weights = 4 / np.bincount(labels)[labels]
    design = np.hstack([x - np.average(x, axis=0, weights=weights), np.ones((12, 1))])
    penalty = suspects._RIDGE * np.eye(width + 1)
    for at, scores in enumerate(suspects._leave_one_out(x, labels)):
        others = design.T * np.where(np.arange(12) == at, 0, weights)
        fitted = np.linalg.solve(others @ design + penalty, others @ np.eye(3)[labels])
        np.testing.assert_allclose(scores, design[at] @ fitted, atol=1e-3)
