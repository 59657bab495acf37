"""`onnx_input = raw`, the metadata, and the trial run of an exported file."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import assert_close, chain_ini, model_of, require, will, will_json, write
from support.data import schema_of
from support.exports import session_of
from support.images import deep_png
from support.photos import photo_job

from will import Brain
from will.base.shape import Shape
from will.checkpoints.format import read_checkpoint
from will.data.media.images.fit import ImageFit

RAW = ("-s", "onnx_input=raw")
DAY = 86_400


def metadata_of(file):
    stated = session_of(file).get_modelmeta().custom_metadata_map
    return {key: json.loads(value) for key, value in stated.items()}


def outputs_of(facts):
    return np.array([row["outputs"] for row in facts["predictions"]])


@pytest.fixture(autouse=True)
def needs_onnx():
    require("onnx")


@pytest.mark.parametrize("method", ["stretch", "crop", "pad"])
@pytest.mark.parametrize("filter_", ["bilinear", "bicubic"])
def test_the_graph_resizes_as_pillow_does(method, filter_):
    from will.export.onnx import to_onnx

    model = model_of(chain_ini("image_width = 12; image_height = 9; channel = 3", "type = direct"))
    fit = ImageFit(method, filter_, 0.875 if filter_ == "bicubic" and method == "crop" else 1)
    proto = to_onnx(model, schema_of({"image_fit": asdict(fit)}), raw=True)
    require("onnx").checker.check_model(proto, full_check=True)
    session, random = session_of(proto.SerializeToString()), np.random.default_rng(0)
    for size in ((9, 12), (1, 1), (5, 4), (200, 31), (47, 301), (2, 90)):
        pixels = random.integers(0, 256, (*size, 3), np.uint8)
        expected = np.asarray(fit.apply(Image.fromarray(pixels), Shape(12, 9, 3)))
        actual = session.run(None, {"image": pixels})[0][0].transpose(1, 2, 0) * 255
        wrong = np.abs(actual - expected)
        assert (wrong.max() < 1.001, wrong.mean() < 0.4) == (True, True), size


@pytest.mark.parametrize("layers", [(), ("layer_in.channel=1", "data_preparer.normalize=standard")])
def test_a_photo_gives_what_predict_gives(layers):
    settings = ["data_preparer.image_fit=crop", "data_preparer.image_crop=0.8", *layers]
    job = ["-c", photo_job(each=4), *(word for each in settings for word in ("-s", each))]
    photo = Image.open("photos/red/000.png").resize((90, 70)).convert("L" if layers else "RGB")
    photo.save("new.png")
    facts = will_json(*job, *RAW, "--train", "--predict", "new.png", "--export", "m.onnx")
    (outputs,) = session_of("m.onnx").run(["output"], {"image": np.atleast_3d(photo)})
    assert_close(outputs, outputs_of(facts), 2e-3)
    assert facts["largest_difference"] < 2e-3
    will_json(*job, "--export", "default.onnx")
    assert session_of("default.onnx").get_inputs()[0].name == "input"
    assert metadata_of("default.onnx")["preprocessing"]["image_fit"] == {
        **{"width": 16, "height": 16, "channels": 1 if layers else 3},
        **{"method": "crop", "filter": "bilinear", "crop": 0.8},
    }


@pytest.mark.parametrize("channels", [1, 3])
def test_transparent_parts_get_the_stored_background_everywhere(channels):
    settings = (f"layer_in.channel={channels}", "image_background=20a0f0", "train_epoches=1")
    job = ["-c", photo_job(each=4), *(word for each in settings for word in ("-s", each))]
    brain = Brain(quiet=True)
    brain.load_model(will_json(*job, *RAW, "--train", "--export", "m.onnx")["checkpoint"])
    assert metadata_of("m.onnx")["image_background"] == [0x20, 0xA0, 0xF0]
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, 4), np.uint8)
    for mode in ("RGBA", "LA", "RGB", "L"):
        image = Image.fromarray(pixels).convert(mode)
        behind = Image.new("RGBA", image.size, "#20a0f0")
        expected = brain.predict(
            Image.alpha_composite(behind, image.convert("RGBA")).convert("RGB")
        )
        assert (brain.predict(image) == expected).all()
        (outputs,) = session_of("m.onnx").run(None, {"image": np.atleast_3d(image)})
        assert_close(outputs, expected, 2e-3)


def test_a_flat_net_takes_an_image_channel_by_channel():
    photo_job(each=2)
    text = chain_ini("node = 12", "type = fc; node = 3", common="train_data_file = photos")
    job = ("-c", write("flat.ini", text), "-s", "train_epoches=1", *RAW, "--train")
    facts = will_json(*job, "--predict", "photos/red/000.png", "--export", "m.onnx")
    pixels = np.asarray(Image.open("photos/red/000.png"))
    assert_close(session_of("m.onnx").run(None, {"image": pixels})[0], outputs_of(facts), 5e-3)


def sales(rows=120):
    """The columns as a graph takes them. They are also written to sales.csv."""
    random = np.random.default_rng(0)
    size = np.where(random.random(rows) < 0.2, np.nan, random.normal(50, 9, rows).round(2))
    shop = random.choice(np.array(["north", "South", ""], object), rows)
    day = 18_000 + random.integers(0, 900, rows)
    stamp = 1.7e9 + random.integers(0, 40, rows)
    price = np.nan_to_num(size) + 30 * (shop == "north") + stamp % 100
    cells = zip(size, shop, day.astype("datetime64[D]"), stamp, price, strict=True)
    lines = [",".join(map(str, row)).replace("nan", "") for row in cells]
    write("sales.csv", "\n".join(["size,output,day,stamp,price", *lines]))
    return {"size": size, "output": shop, "day": day * float(DAY), "stamp": stamp}


def one_hot_job():
    keys = "train_data_file = sales.csv; ignore_columns = day; missing_values = fill"
    layers = ("node = 4", "type = fc; node = 5; active = tanh", "type = fc; node = 1")
    return "-c", write("n.ini", chain_ini(*layers, common=f"{keys}; train_epoches = 2"))


@pytest.mark.parametrize("typed", [False, True])
def test_a_tables_columns_give_what_predict_gives(typed):
    columns = sales()
    settings = ("train_data_file=sales.csv", "train_epoches=2", "folds=2", "vars.width=8")
    recipe = ("-c", "table.ini", *(word for each in settings for word in ("-s", each)))
    job = recipe if typed else one_hot_job()
    facts = will_json(*job, *RAW, "--train", "--predict", "sales.csv", "--export", "m.onnx")
    session = session_of("m.onnx")
    kinds = {each.name: each.type.removeprefix("tensor") for each in session.get_inputs()}
    wanted = {"size": "(double)", "output": "(string)", "stamp": "(double)"}
    assert kinds == wanted | ({"day": "(double)"} if typed else {})
    (outputs,) = session.run(None, {name: columns[name] for name in kinds})
    assert_close(outputs, outputs_of(facts), 1e-5)
    assert facts["largest_difference"] < 1e-3


def test_a_number_that_marks_a_gap_is_filled_in_the_graph_too():
    columns = sales()
    write("sales.csv", Path("sales.csv").read_text().replace("\n,", "\n-999,"))
    job = (*one_hot_job(), "-s", "missing_words=-999", *RAW, "--train", "--predict", "sales.csv")
    facts = will_json(*job, "--export", "m.onnx")
    feeds = {name: columns[name] for name in ("output", "stamp")}
    (outputs,) = session_of("m.onnx").run(
        None, feeds | {"size": np.nan_to_num(columns["size"], nan=-999)}
    )
    assert_close(outputs, outputs_of(facts), 1e-5)
    assert metadata_of("m.onnx")["missing_words"] == ["-999"]


def test_the_default_export_states_the_fills_and_takes_a_unix_time_as_float64():
    require("onnxruntime")
    size = sales()["size"]
    result = will(*one_hot_job(), "--train", "--export", "m.onnx")
    assert "its input is float64, since float32 is too coarse for 'stamp'" in result.stdout
    assert "the largest difference from will is" in result.stdout
    stated = metadata_of("m.onnx")["preprocessing"]["columns"]
    fill = pytest.approx(np.nanmedian(size), abs=0.01 * np.nanstd(size))
    assert (stated[0]["name"], stated[0]["fill"], stated[0]["exact"]) == ("size", fill, False)
    assert "warning" not in will(*one_hot_job(), *RAW, "--export", "m.onnx").stderr


def test_onnx_input_is_no_part_of_a_run():
    np.savez("d.npz", x=np.zeros((4, 1, 2, 2), np.uint8), y=np.arange(4) % 2)
    common = "train_data_file = d.npz; train_epoches = 1"
    job = ("-c", write("n.ini", chain_ini("image_width = 2", "type = fc; node = 2", common=common)))
    first = will_json(*job, *RAW, "--train")["checkpoint"]
    latest = will_json(*job, "--train")["checkpoint"]
    assert "onnx_input" not in read_checkpoint(Path(first)).config
    result = will(*job, *RAW, "--export", "m.onnx", "--json")
    assert (json.loads(result.stdout)["checkpoint"], "warning" in result.stderr) == (latest, False)


@pytest.mark.parametrize(
    ("layer_in", "words"),
    [("node = 16", "arrays of numbers"), ("image_width = 2; channel = 4", "alpha channel")],
)
def test_what_no_graph_can_hold_is_refused_by_name(layer_in, words):
    np.savez("d.npz", x=np.random.default_rng(0).normal(size=(4, 16)), y=np.arange(4) % 2)
    text = chain_ini(layer_in, "type = fc; node = 2", common="train_data_file = d.npz")
    result = will("-c", write("n.ini", text), *RAW, "--train", "--export", "m.onnx")
    assert (result.exit_code, words in result.stderr) == (2, True), result.stderr
    assert not Path("m.onnx").exists()


def test_deep_images_are_refused():
    deep = ("-c", photo_job(each=4), "-s", "image_range=0, 4095", "-s", "train_epoches=1")
    assert "deep images" in will(*deep, *RAW, "--train", "--export", "m.onnx").stderr


def test_deep_photos_that_span_their_depth_may_come_as_bytes():
    job = ("-c", photo_job(each=4), "-s", "train_epoches=1", *RAW, "--train")
    pixels = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    Path("photos/red/deep.png").write_bytes(deep_png(pixels * np.uint16(257)))
    facts = will_json(*job, "--predict", "photos/red/deep.png", "--export", "m.onnx")
    assert_close(session_of("m.onnx").run(None, {"image": pixels})[0], outputs_of(facts), 5e-3)


def test_free_text_is_refused_by_its_columns_name_but_exports_as_a_tensor():
    require("onnxruntime")
    rows = [f"a {'good' if at % 2 else 'bad'} thing {at},{at % 2}" for at in range(30)]
    write("t.csv", "\n".join(["note,label", *rows]))
    settings = ("train_data_file=t.csv", "train_epoches=1", "folds=2", "column_types=note:text")
    job = ("-c", "table.ini", *(word for each in settings for word in ("-s", each)))
    assert will_json(*job, "--train", "--export", "m.onnx")["largest_difference"] < 1e-5
    assert "the text column 'note'" in will(*job, *RAW, "--export", "m.onnx").stderr


def test_without_onnx_runtime_the_export_says_that_it_is_untried(monkeypatch):
    sales()
    monkeypatch.setattr("will.cli.export.find_spec", lambda name: name == "onnx")
    result = will(*one_hot_job(), *RAW, "--train", "--export", "m.onnx")
    assert (result.exit_code, "m.onnx was not tried out" in result.stderr) == (0, True)
