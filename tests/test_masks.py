"""Masks, from their files to predictions, with a net that can only learn each class's colour."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import require, will, will_json, write
from support.data import batch_of
from support.models import tiny_image_model

from will import Brain
from will.base.shape import Shape
from will.data.feed import Feed
from will.data.media.images.tiles import tiling_of
from will.errors import InputError

NET = """
[vars]
classes = auto
[will]
train_data_file = d
kernels = reference
batch = 2
train_epoches = 25
solver = adam
learn_rate_base = 0.3
[layer_in]
data = 32, 24, 3
next = layer_out
[layer_out]
type = conv
channel = ${max(classes, 2)}
active = pixel_softmax
"""
COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 128, 255)], np.uint8)
SHOWN = np.array([(20, 200, 20), (220, 30, 30), (30, 30, 220)], np.uint8)


def ids_of(seed, sides=(24, 32), classes=3):
    blocks = np.random.default_rng(seed).integers(classes, size=[side // 8 for side in sides])
    return blocks.repeat(8, 0).repeat(8, 1).astype(np.uint8)


def put(path, image, **how):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **how)


def folder(name="d", seeds=range(6), drawn=lambda ids: ids, pattern="masks/{}.png", **keys):
    for seed in seeds:
        put(f"{name}/images/{seed}.png", SHOWN[ids_of(seed, **keys)])
        put(f"{name}/{pattern.format(seed)}", drawn(ids_of(seed, **keys)))


def brain_of(**keys):
    brain = Brain(quiet=True)
    brain.load(write("net.ini", NET))
    brain.set_options(**keys) if keys else None
    return brain


def loaded(**keys):
    return brain_of(**keys)._config.sources.load()


def masks_in(dataset):
    return [each() for each in dataset.truth.masks]


def command(*arguments):
    return ["-c", write("net.ini", NET), *arguments]


def with_palette(ids, order=(0, 1, 2)):
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[ids])
    image.putpalette(COLOURS[list(order)].tobytes())
    return image


def on_a_clear_sheet(ids):
    return np.dstack([0 * COLOURS[ids], 255 * ids])


@pytest.mark.parametrize(
    ("drawn", "classes", "names"),
    [
        (lambda ids: ids, 3, ["0", "1", "2"]),
        (lambda ids: 255 * ids, 2, ["0", "255"]),
        (lambda ids: ids > 0, 2, ["0", "255"]),
        (lambda ids: 30_000 * ids.astype(np.uint16), 3, ["0", "30000", "60000"]),
        (lambda ids: np.dstack([100 * ids] * 3), 3, ["0", "100", "200"]),
        (lambda ids: COLOURS[[0, 2, 1]][ids], 3, ["0", "#0080ff", "#ff0000"]),
        (with_palette, 3, ["0", "1", "2"]),
        (on_a_clear_sheet, 2, ["0", "255"]),
    ],
)
def test_masks_are_read_as_tools_save_them(drawn, classes, names):
    folder(drawn=drawn, classes=classes)
    data = loaded()
    assert data.schema.output.mask.names == names
    assert np.array_equal(masks_in(data.train), [ids_of(at, classes=classes) for at in range(6)])


def test_palettes_that_disagree_go_by_colour():
    folder(drawn=with_palette)
    folder(seeds=[3], drawn=lambda ids: with_palette(ids, (2, 0, 1)))
    data = loaded()
    mask = data.schema.output.mask
    assert np.array_equal(mask.decode(masks_in(data.train)[3]), COLOURS[ids_of(3)])


@pytest.mark.parametrize("colours", [np.uint8([0, 255]), np.uint8([0, 120, 255]), COLOURS])
def test_the_blurred_edges_of_jpegs_are_no_classes(colours):
    keys = {"sides": (24, 32), "classes": len(colours)}
    for seed in range(6):
        ids = np.roll(ids_of(seed, **keys).repeat(4, 0).repeat(4, 1), (3, 5), (0, 1))
        put(f"d/images/{seed}.png", SHOWN[ids])
        put(f"d/masks/{seed}.jpg", colours[ids], quality=70)
    data = loaded()
    found = data.schema.output.mask.decode(masks_in(data.train)[5]).astype(int)
    assert len(data.schema.output.mask.names) == len(colours)
    assert (abs(found - colours[ids]) < 4).mean() > 0.99


def test_a_thin_line_in_a_jpeg_is_a_class():
    line = np.eye(24, 32, dtype=np.uint8)
    folder(drawn=lambda ids: 255 * line, pattern="masks/{}.jpg")
    assert np.array_equal(masks_in(loaded().train)[0], line)


@pytest.mark.parametrize("pattern", ["masks/{}_mask.tif", "labels/mask-{}.png", "gt/{}_L.bmp"])
def test_names_may_have_a_suffix(pattern):
    folder(seeds=[1, 10, 11], pattern=pattern)
    assert np.array_equal(masks_in(loaded().train), list(map(ids_of, [1, 10, 11])))


@pytest.mark.parametrize("path", ["{part}/{kind}/{at}.png", "{kind}/{part}/{at}.png"])
def test_splits_lie_above_or_within_the_two_folders(path):
    for at, part in enumerate(["train"] * 3 + ["val"] * 2 + ["test"]):
        put("d/" + path.format(part=part, kind="images", at=at), SHOWN[ids_of(at)])
        put("d/" + path.format(part=part, kind="masks", at=at), ids_of(at))
    assert [len(each) for each in loaded().sets.values()] == [3, 2, 1]


def test_masks_may_lie_among_the_images():
    folder(pattern="images/{}_mask.png")
    assert np.array_equal(masks_in(loaded(train_data_file="d/images").train)[4], ids_of(4))


@pytest.mark.parametrize(
    "lines",
    [
        ("photo,mask,site", "images/{0}.png,masks/{0}.png,a"),
        ("mask,photo", "masks/{0}.png,images/{0}.png"),
        ("", "images/{0}.png masks/{0}.png"),
    ],
)
def test_a_table_has_two_columns_of_paths(lines):
    folder()
    write("d/list.csv", "\n".join([lines[0], *map(lines[1].format, range(6))]).strip())
    train = loaded(train_data_file="d/list.csv").train
    assert np.array_equal(masks_in(train), list(map(ids_of, range(6))))
    assert np.array_equal(train.x[2], SHOWN[ids_of(2)])


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_mask_turns_with_its_photo(orientation):
    folder()
    (exif := Image.Exif())[0x0112] = orientation
    put("d/images/0.png", SHOWN[ids_of(0)], exif=exif)
    train = loaded().train
    assert not np.array_equal(masks_in(train)[0], ids_of(0))
    assert (abs(train.x[0].astype(int) - SHOWN[train.targets[0][..., 0]]) < 100).mean() > 0.99


def test_a_mask_that_is_upright_already_stays():
    folder()
    (exif := Image.Exif())[0x0112] = 6
    put("d/images/0.png", np.rot90(SHOWN[ids_of(0)]), exif=exif)
    assert np.array_equal(masks_in(loaded().train)[0], ids_of(0))


def with_a_blot(ids, value=77):
    ids[:3, :3] = value
    return ids


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path("d/masks/2.png").unlink(), r"no mask for 1 image.*images.2\.png"),
        (lambda: put("d/masks/2.png", ids_of(2)[:16]), r"2\.png: it is 32 x 16, but .* 32 x 24"),
        (lambda: put("d/masks/2.png", with_a_blot(ids_of(2))), r"2\.png: the value 77"),
        (lambda: write("d/masks/2.png", "text"), r"2\.png: it is empty, damaged"),
        (lambda: put("d/masks/2.bmp", ids_of(2)), "could each be its mask"),
        (lambda: folder(drawn=np.zeros_like), "two are needed"),
    ],
)
def test_faults_are_named_before_training(spoil, message):
    folder()
    spoil()
    with pytest.raises(InputError, match=f"(?s){message}"):
        loaded()


def test_a_stray_value_may_be_ignored_or_be_a_class():
    folder()
    put("d/masks/2.png", with_a_blot(ids_of(2)))
    assert (masks_in(loaded(ignore_label=77).train)[2][:3, :3] == -1).all()
    assert will(*command("-svars.classes=4", "-strain_epoches=1", "--train")).exit_code == 0


def test_a_later_mask_cannot_bring_a_new_value():
    folder()
    folder("v", [7], with_a_blot)
    with pytest.raises(InputError, match=r"7\.png: it has the value 77 in 9 pixels"):
        loaded(validation_data_file="v")


@pytest.mark.parametrize("sides", [(24, 32), (11, 45), (37, 200), (131, 49)])
@pytest.mark.parametrize("scale", [1, 0.6])
def test_tiles_join_up_as_one_resized_image(sides, scale):
    torch, tiling = require("torch"), tiling_of(*sides, Shape(32, 24, 3), scale)
    whole = np.random.default_rng(0).random((3, tiling.rows.length, tiling.columns.length), "f4")
    tiles = (
        whole[:, top : top + 24, left : left + 32].copy()
        for top in tiling.rows.starts
        for left in tiling.columns.starts
    )
    expected = torch.nn.functional.interpolate(torch.tensor(whole)[None], sides, mode="bilinear")
    assert (tiling.likeliest(tiles) == expected[0].argmax(0).numpy()).mean() > 0.999


def test_what_a_tile_says_at_its_edge_leaves_no_seam():
    tiling, tile = tiling_of(300, 500, Shape(64, 64, 3)), np.zeros((2, 64, 64), "f4")
    tile[1], tile[:, 2:-2, 2:-2] = 1, np.reshape([1, 0], (2, 1, 1))
    assert not tiling.likeliest(iter([tile] * len(tiling)))[2:-2, 2:-2].any()


@pytest.mark.parametrize(
    "keys", ["flip_transpose = 1", "rotate = 40; shift = 4", "random_crop = 0.3"]
)
def test_image_and_mask_move_together(keys):
    folder(drawn=lambda ids: ids, sides=(48, 64))
    brain = brain_of()
    brain.set_options("data_preparer", f"trans = 1; {keys}")
    train = brain._config.sources.load().train.in_windows()
    x, ids, _ = batch_of(Feed(train, brain._config.settings.preparer))
    ids = ids.reshape(x.shape[:3])
    assert set(ids.ravel()) - {-1} == {0, 1, 2} and (ids != train.targets[:][..., 0]).any()
    nearest = np.linalg.norm(255 * x[..., None, :] - SHOWN, axis=-1).argmin(axis=-1)
    assert (nearest == ids)[ids >= 0].mean() > 0.97
    assert (x[ids < 0] < 0.5).all() and (ids < 0).any() == ("rotate" in keys)


def of_three_sizes(name, drawn, first=0):
    for at, sides in enumerate([(24, 32), (16, 40), (72, 120)] * 2):
        folder(name, [first + at], drawn, sides=sides)


@pytest.mark.parametrize("drawn", [lambda ids: 100 * ids, COLOURS.__getitem__, with_palette])
def test_predictions_are_like_the_training_masks(drawn):
    of_three_sizes("d", drawn)
    of_three_sizes("v", drawn, first=10)
    will_json(*command("--train"))
    result = will(*command("--predict", "v", "-o", "out"))
    shares = pd.read_csv(io.StringIO(result.stdout), index_col=0)
    brain = brain_of()
    brain.restore()
    for at, values in enumerate(brain.predict("v"), 10):
        found, true = (Image.open(f"{each}/{at}.png") for each in ("out", "v/masks"))
        assert (found.size, found.mode) == (true.size, true.mode)
        assert (np.array(found.convert("RGB")) == true.convert("RGB")).mean() > 0.97
        assert np.array_equal(values, found)
        counts = sorted(count for count, _ in found.getcolors())
        assert np.allclose(
            sorted(filter(None, shares.iloc[at - 10])), np.divide(counts, sum(counts))
        )
    assert list(shares.columns) == brain.classes


def test_scores_are_at_the_masks_own_size():
    of_three_sizes("d", np.copy)
    of_three_sizes("v", lambda ids: with_a_blot(np.roll(ids, 1, 1), 255), first=10)
    keys = "validation_data_file=v", "test_data_file=v", "ignore_label=255", "metric=dice"
    run = will_json(*command(*(f"-s{each}" for each in keys), "--train", "--predict", "v", "-oout"))
    true, found = (
        np.hstack([np.ravel(Image.open(f"{each}/{at}.png")) for at in range(10, 16)])
        for each in ("v/masks", "out")
    )
    metrics, pair = require("sklearn.metrics"), (true[true < 255], found[true < 255])
    assert run["validation_iou"] == pytest.approx(metrics.jaccard_score(*pair, average="macro"))
    assert run["test_dice"] == pytest.approx(metrics.f1_score(*pair, average="macro"))
    assert 0.7 < run["validation_iou"] < 0.95
    assert Path(run["run_dir"], "report.html").read_text().count('alt="predicted"') == 6
    assert "IoU" in will(*command(*(f"-s{each}" for each in keys), "--test")).stdout


def test_folds_give_one_mask():
    of_three_sizes("d", np.copy)
    brain = brain_of(folds=2)
    assert brain.run()[-1]["validation_iou"] > 0.9
    assert brain.test("d")["test_iou"] > 0.9


def test_masks_never_replace_the_data_or_each_other():
    folder()
    assert will(*command("-strain_epoches=1", "--train")).exit_code == 0
    for output in ("d/masks", "d/images"):
        assert "would overwrite" in will(*command("--predict", "d/images", "-o", output)).output
    put("d/images/0.jpg", SHOWN[ids_of(0)])
    assert "would both get" in will(*command("--predict", "d/images", "-o", "out")).output


@pytest.mark.parametrize(
    "form", [np.copy, lambda y: np.eye(3, dtype="u1")[y].transpose(0, 3, 1, 2)]
)
def test_arrays_are_masks_too(form):
    y = np.stack(list(map(ids_of, range(6))))
    brain = brain_of(train_data_file="")
    brain.train(SHOWN[y], form(y))
    assert np.array_equal(brain.predict(SHOWN[y]), y)
    assert np.array_equal(brain.predict([SHOWN[large := ids_of(0, (80, 96))]]), [large])


def test_one_hot_masks_are_refused_under_one_softmax():
    y = np.stack(list(map(ids_of, range(6))))
    brain = brain_of(train_data_file="")
    brain.set_options("layer_out", "active = softmax; channel = 3")
    brain.set_options("vars", "classes = 3")
    with pytest.raises(InputError, match="set active = pixel_softmax"):
        brain.train(SHOWN[y], np.eye(3, dtype="f4")[y])


def test_padded_sequences_have_a_label_for_each_step():
    x = np.random.default_rng(0).integers(1, 7, (12, 9)) * (np.arange(9) <= np.arange(12)[:, None])
    brain = brain_of(train_data_file="")
    brain.set_options("layer_in", "data = 10; padding_value = 0; next = layer_words")
    brain.set_options(
        "layer_words", "type = embedding; num_embeddings = 7; node = 4; next = layer_out"
    )
    brain.train(x, x % 3)
    assert brain.test(x, np.where(x, x % 3, 1))["test_accuracy"] == 1
    assert np.array_equal(brain.predict(x)[:, :9][x > 0], x[x > 0] % 3)


@pytest.mark.parametrize(
    ("drawn", "scale"), [(lambda ids: 100 * ids, 1), (COLOURS.__getitem__, 0.5)]
)
def test_raw_onnx_takes_an_image_and_gives_its_mask(drawn, scale):
    onnxruntime = require("onnxruntime")
    folder(drawn=drawn)
    keys = (
        f"-simage_scale={scale}",
        "-sonnx_input=raw",
        "-slayer_out.window=3",
        "-slayer_out.padding=1",
    )
    run = will_json(*command(*keys, "--train", "--export", "net.onnx"))
    session, brain = onnxruntime.InferenceSession("net.onnx"), Brain(quiet=True)
    brain.load_model(run["checkpoint"])
    for sides in [(20, 30), (24, 150), (101, 133)]:
        photo = np.array(Image.fromarray(SHOWN[ids_of(1, (64, 64))]).resize(sides[::-1]))
        [found], [expected] = session.run(None, {"image": photo}), brain.predict([photo])
        assert found.dtype == expected.dtype and (found == expected).mean() > 0.995
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == brain.classes


@pytest.mark.parametrize("kind", ["Dinov2Model", "ViTModel"])
def test_the_recipe_runs_its_backbone_once_on_each_tile(kind):
    tiny_image_model("tiny", kind)
    folder(seeds=range(4))
    folder(seeds=[4], sides=(24, 56))
    keys = ["train_data_file=d", "validation_data_file=d", "layer_backbone.type=./tiny"]
    keys += [
        "vars.patch=4",
        "vars.steps=40",
        "kernels=reference",
        "layer_backbone.precision=float32",
    ]
    result = will("-c", "masks.ini", *(f"-s{each}" for each in keys), "--train", "--json")
    assert "once, on the 6 of 6 samples" in result.stderr
    run, brain = json.loads(result.stdout), Brain(quiet=True)
    brain.load_model(run["checkpoint"])
    assert run["validation_iou"] > 0.8
    whole_net = brain.predict(SHOWN[ids_of(0)][None])  # arrays do not go through the cache
    assert np.array_equal(brain.predict(["d/images/0.png"]), whole_net)


def test_init_recognises_the_layout():
    folder("roads/train")
    folder("roads/val", [7])
    assert will_json("--init", "roads")["recipe"] == "masks.ini"
    assert "validation_split = 0" in Path("roads.ini").read_text()
