"""photos.ini, with a tiny backbone of random weights in place of a download."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import assert_close, require, will, will_json, write
from support.data import schema_of
from support.photos import CLASSES, photo, write_photos
from support.runs import brain_for, run_until, same_bits, tensors

from will.base.shape import Shape
from will.data.media.images.decoding import decode_image
from will.data.media.images.fit import ImageFit
from will.errors import InputError

TINY = """
[will]
extends = photos.ini
train_data_file = photos
train_epoches = 10
threads = 1
kernels = reference
[layer_in]
image_width = 64
[layer_backbone]
type = tiny
[block.tiny.out]
type = conv
channel = 6
window = 16
stride = 16
"""
RUN = Path("runs/tiny/001")


def train(*settings):
    write("tiny.ini", TINY)
    return ["-c", "tiny.ini", "--train", *(word for each in settings for word in ("-s", each))]


def right(folder):
    rows = will_json("-c", "tiny.ini", "--predict", folder)["predictions"]
    return np.mean([Path(row["sample"]).parent.name == row["prediction"] for row in rows])


def test_five_photos_in_a_class_beside_many_are_learnt():
    write_photos(each=5)
    for seed in range(40):
        photo(CLASSES["red"], seed).save(f"photos/red/more-{seed}.png")
    write_photos("new", each=10, first=100)
    facts = will_json(*train(), "--strict")
    assert (facts["train_samples"], facts["validation_samples"]) == (44, 11)
    assert right("new") == 1


def test_the_result_has_learnt_from_the_held_out_photos_and_the_scores_have_not():
    write_photos(each=5)
    write_photos("new", each=2, first=100)
    plain = will_json(*train("refit=0", "test_data_file=new", "output_dir=plain"))
    facts = will_json(*train("test_data_file=new"))
    assert Path(facts["checkpoint"]) == RUN / "refit.safetensors"
    assert same_bits(RUN / "last.safetensors", plain["checkpoint"])
    assert facts["validation_loss"] == plain["validation_loss"]
    tested = will_json("-c", "tiny.ini", "-s", "test_data_file=new", "--test")
    assert tested["checkpoint"] == facts["checkpoint"]
    assert tested["test_loss"] == pytest.approx(facts["test_loss"])
    assert tested["test_loss"] != pytest.approx(plain["test_loss"])
    chosen = will_json("-c", "tiny.ini", "-s", "result=best", "--predict", "new")["checkpoint"]
    assert Path(chosen) == RUN / "best.safetensors"
    brain = brain_for(write("tiny.ini", TINY))
    held_out = next(n for n in brain._config.sources.load().validation.names if "red" in n)
    photo(CLASSES["blue"], 777).save(held_out)
    changed = will_json(*train("output_dir=changed"))["checkpoint"]
    assert not same_bits(changed, facts["checkpoint"])


def test_a_resumed_run_refits_to_the_same_bits_and_keeps_no_outdated_refit():
    write_photos(each=5)
    whole = will_json(*train("output_dir=whole", "save_file=saved.safetensors"))
    assert same_bits(whole["checkpoint"], "whole/001/refit.safetensors")
    run_until(4, "tiny.ini")
    assert not (RUN / "refit.safetensors").exists()
    assert same_bits(will_json(*train(), "--resume")["checkpoint"], whole["checkpoint"])
    run_until(12, "tiny.ini", resume=True, train_epoches=20)
    used = will_json("-c", "tiny.ini", "--predict", "photos")["checkpoint"]
    assert not (RUN / "refit.safetensors").exists()
    assert same_bits(used, whole["checkpoint"])


def test_a_validation_file_is_never_trained_on():
    write_photos(each=5)
    write_photos("held", each=2, first=100)
    facts = will_json(*train("validation_data_file=held"))
    assert Path(facts["checkpoint"]) == RUN / "last.safetensors"


def test_the_export_holds_the_backbone_and_the_head():
    runtime = require("onnxruntime")
    write_photos(each=5)
    facts = will_json(*train(), "--export", "net.onnx", "--predict", "photos/red/000.png")
    assert "layer_backbone.out.weight" in tensors(facts["checkpoint"])
    pixels = decode_image(
        "photos/red/000.png", Shape(64, 64, 3), ImageFit("crop", "bicubic", 0.875)
    )
    session = runtime.InferenceSession("net.onnx")
    x = pixels.transpose(2, 0, 1)[None].astype(np.float32) / 255
    (exported,) = session.run(None, {session.get_inputs()[0].name: x})
    assert_close(exported[0], facts["predictions"][0]["outputs"], 1e-4)


def test_photos_are_resized_as_in_pretraining():
    wide = photo(CLASSES["green"], 0).resize((480, 320))
    wide.save("wide.png")
    expected = wide.resize((384, 256), Image.Resampling.BICUBIC).crop((80, 16, 304, 240))
    actual = decode_image("wide.png", Shape(224, 224, 3), ImageFit("crop", "bicubic", 0.875))
    assert np.abs(actual.astype(int) - np.asarray(expected)).max() <= 1


def test_the_crop_and_the_filter_are_stored_and_checked():
    fitted = schema_of({"image_fit": {"method": "crop", "filter": "bicubic", "crop": 0.875}})
    assert fitted.input.image.fit == ImageFit("crop", "bicubic", 0.875)
    assert schema_of(fitted.to_json()) == fitted
    for wrong in ({"crop": 0}, {"crop": "1"}, {"filter": "box"}, {"gamma": 1}, {"method": []}):
        with pytest.raises(InputError, match="damaged"):
            schema_of({"image_fit": {"method": "crop"} | wrong})


def test_a_whole_net_is_not_trained_twice():
    write_photos(each=5)
    result = will(*train("data_preparer.trans=1", "data_preparer.flip=1", "train_epoches=1"))
    assert "there is no refit" in result.stderr
    assert not (RUN / "refit.safetensors").exists()
