"""Splitting, batches, augmentation and users' preparers."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support import will, will_json, write
from support.data import (
    IMAGE_INPUT,
    batch_of,
    data_ini,
    loaded,
    refusal,
    save,
    sources_of,
    trained_on,
)

from will.data.augmentation.images import Augmenter, _warp
from will.data.feed import Feed
from will.data.given import Given
from will.data.preparer import ImagePreparer
from will.errors import InputError

X = np.random.default_rng(0).integers(1, 256, (200, 4, 6, 3), np.uint8)
Y = (np.arange(200) % 5 == 0).astype(int)
EVERYTHING = {"flip_transpose": True, "shift": 1, "rotate": 20, "zoom": 0.2, "cutout": 2}
EVERYTHING |= {"d_noise": 0.1, "d_brightness": (0.1,), "d_contrast": (0.1,), "d_channel": True}
EVERYTHING |= {"random_crop": 0.5}


@pytest.fixture(autouse=True)
def arrays(scratch_folder):
    np.savez("a.npz", x=X, y=Y)


def augmented(dataset=None, indices=None, step=0, seed=0, **keys):
    feed = Feed(dataset or loaded("a.npz", IMAGE_INPUT), ImagePreparer(trans=True, **keys), seed)
    assert feed.inputs["layer_in"].augmentations
    return batch_of(feed, indices, step=step)


def pixels(**keys):
    return np.rint(augmented(**keys)[0] * 255)


def test_the_order_depends_on_seed_and_epoch_alone():
    train = loaded("a.npz", IMAGE_INPUT)
    orders = [Feed(train, ImagePreparer(), s).begin_epoch(e) for s, e in ((0, 1), (0, 2), (1, 1))]
    assert len({tuple(order) for order in orders}) == 3 and sorted(orders[0]) == [*range(200)]
    assert (Feed(train, ImagePreparer()).begin_epoch(2) == orders[1]).all()
    assert Feed(train, ImagePreparer(shuffle=False)).begin_epoch(2).tolist() == [*range(200)]


def test_the_split_is_seeded_and_stratified_and_left_out_of_the_fit():
    def split(seed):
        common = f"train_data_file = a.npz; validation_split = 0.25; seed = {seed}"
        return sources_of(common, IMAGE_INPUT, preparer="normalize = standard").load()

    data = split(0)
    assert np.bincount(data.validation.labels).tolist() == [40, 10]
    assert sorted([*data.train.names, *data.validation.names]) == [*range(1, 201)]
    assert (data.validation.x == X[data.validation.names - 1]).all()
    assert split(0).train.fingerprint() == data.train.fingerprint() != split(1).train.fingerprint()
    seen = batch_of(data.train)[0]
    np.testing.assert_allclose(seen.mean(axis=(0, 1, 2)), 0, atol=1e-12)
    np.testing.assert_allclose(seen.std(axis=(0, 1, 2)), 1)
    assert data.validation.schema == data.schema


def test_a_rare_class_stays_in_training():
    np.savez("b.npz", x=X[:9], y=[0] * 8 + [1])
    assert 1 in loaded("b.npz", IMAGE_INPUT, more="validation_split = 0.8").labels
    assert "sets none aside" in refusal("b.npz", IMAGE_INPUT, more="validation_split = 0.01")


def test_a_constant_column_is_not_blown_up():
    save("t.csv", "a,b,y\n0.1,1,0\n0.1,2,1\n0.1,3,1\n")
    assert loaded("t.csv").schema.input.scaling.std[0] == 1


@pytest.mark.parametrize(("text", "weights"), [("balanced", [2.5, 0.625]), ("1, 3", [3, 1])])
def test_class_weights_become_sample_weights(text, weights):
    train = loaded("a.npz", IMAGE_INPUT, more=f"class_weights = {text}")
    assert (batch_of(train, [0, 1])[2].ravel() * 2).tolist() == weights
    assert "3 numbers" in refusal("a.npz", IMAGE_INPUT, more="class_weights = 1, 2, 3")


@pytest.mark.parametrize("output", ["node = 72", IMAGE_INPUT])
def test_an_autoencoder_targets_its_input_moved_but_without_noise(output):
    def flat_nchw(batch):
        return batch.transpose(0, 3, 1, 2).reshape(200, -1)

    train = loaded("a.npz", IMAGE_INPUT, output, more="aem = 1", preparer="normalize = standard")
    moved = augmented(train, shift=1)[0]
    noisy, target, _ = augmented(train, shift=1, d_noise=0.1)
    np.testing.assert_allclose(flat_nchw(target), flat_nchw(moved))
    assert train.labels is None and np.abs(noisy - moved).max() > 0.1
    assert "layer_out has 2" in refusal("a.npz", IMAGE_INPUT, more="aem = 1")


def test_per_pixel_targets_move_with_their_image():
    np.savez("b.npz", x=X, y=X[..., 0])
    train = loaded("b.npz", IMAGE_INPUT, "image_width = 6; image_height = 4; channel = 1")
    x, target, _ = augmented(train, flip=True, rotate=30)
    assert (x[..., :1] == target).all()


def test_extra_test_data_may_be_absent():
    said = []
    common = "train_data_file = a.npz; extra_test_data_file = b.npz"
    assert sources_of(common, IMAGE_INPUT, said=said).load().extra_test is None
    assert "b.npz does not exist" in said[0]
    np.savez("b.npz", x=X[:3], y=Y[:3])
    assert len(sources_of(common, IMAGE_INPUT).load().extra_test) == 3


def test_plain_weights_get_their_preprocessing_from_the_training_data():
    common = "train_data_file = a.npz; test_data_file = a.npz"
    sources = sources_of(common, IMAGE_INPUT, preparer="normalize = standard")
    assert sources.load(training=False).test.schema == sources.load().schema
    said = []
    sources = sources_of("", IMAGE_INPUT, preparer="normalize = standard", said=said)
    sources.given(Given(X, Y), None, "test")
    assert "normalize = standard is ignored" in said[0]


def test_fine_tuning_keeps_the_inputs_and_learns_new_classes():
    old = trained_on(sources_of("", IMAGE_INPUT, preparer="normalize = standard"), X, Y).schema
    sources = sources_of("", IMAGE_INPUT, "node = 3; active = softmax")
    new = trained_on(sources, X[:3], ["c", "a", "b"], replace(old, outputs={})).schema
    assert (new.output.classes, new.input.scaling) == (("a", "b", "c"), old.input.scaling)
    with pytest.raises(InputError, match="2 classes, but layer_out is made for 3"):
        sources.given(Given(X), old, "predict")


def test_a_samples_augmentation_depends_on_seed_step_and_index_alone():
    whole = augmented(step=7, **EVERYTHING)[0]
    assert (augmented(indices=[150, 3], step=7, **EVERYTHING)[0] == whole[[150, 3]]).all()
    for other in ({"step": 8}, {"step": 7, "seed": 1}):
        assert (augmented(**other, **EVERYTHING)[0] != whole).any(axis=(1, 2, 3)).all()


def test_flips():
    flipped = pixels(flip=True)
    mirrored = (flipped == X[:, :, ::-1]).all(axis=(1, 2, 3))
    assert 70 < mirrored.sum() < 130 and (flipped[~mirrored] == X[~mirrored]).all()
    np.savez("b.npz", x=X[[0] * 200, :, :4], y=Y)
    seen = pixels(dataset=loaded("b.npz", "image_width = 4; channel = 3"), flip_transpose=True)
    square = X[0, :, :4]
    turns = {np.rot90(side, k).tobytes() for side in (square, square[::-1]) for k in range(4)}
    assert {image.astype(np.uint8).tobytes() for image in seen} == turns


def test_shifts_reach_every_offset():
    padded = np.pad(X, ((0, 0), (1, 1), (1, 1), (0, 0)))
    shifted = pixels(shift=1)
    windows = [padded[:, i : i + 4, j : j + 6] for i in range(3) for j in range(3)]
    matches = np.array([(shifted == window).all(axis=(1, 2, 3)) for window in windows])
    assert (matches.sum(axis=0) == 1).all() and matches.sum(axis=1).min() > 10
    assert (pixels(shift=1, rotate=1e-9) == shifted).all()


def test_turning_and_zooming_match_pillow():
    from PIL import Image

    image = np.random.default_rng(0).uniform(size=(21, 31)).astype(np.float32)
    for degrees, scale in ((30, 1), (0, 1.25)):
        turn = (np.float32([[part(np.radians(degrees)) / scale]]) for part in (np.cos, np.sin))
        ours = _warp(image[None, :, :, None], *turn, np.zeros((1, 2)), blends=True)[0, :, :, 0]
        box = [middle + sign * middle / scale for sign in (-1, 1) for middle in (15.5, 10.5)]
        theirs = Image.fromarray(image).rotate(degrees, Image.BILINEAR)
        theirs = np.asarray(theirs.resize((31, 21), Image.BILINEAR, box))
        np.testing.assert_allclose(ours[5:-5, 9:-9], theirs[5:-5, 9:-9], atol=1e-4)


def test_cutout_blanks_one_square():
    holes = (pixels(cutout=2) == 0).all(axis=3)
    assert set(holes.sum(axis=(1, 2))) == {1, 2, 4} and holes.any(axis=0).all()


def test_noise_brightness_and_contrast():
    np.savez("b.npz", x=np.full_like(X, 102), y=Y)
    grey = loaded("b.npz", IMAGE_INPUT)
    noise = augmented(grey, d_noise=0.1)[0] - 0.4
    assert np.abs(noise).max() <= 0.1001 and abs(noise.std() - 0.1 / 3**0.5) < 0.002
    for keys, low, high in (
        ({"d_brightness": (0.1, 0.2)}, 0.5, 0.6),
        ({"d_contrast": (0.5,)}, 0.2, 0.6),
        ({"d_brightness": (2,)}, 0, 1),
    ):
        x = augmented(grey, **keys)[0]
        np.testing.assert_allclose([x.min(), x.max()], [low, high], atol=0.01)
        assert not np.ptp(x, axis=(1, 2, 3)).any()
    apart = augmented(grey, d_brightness=(0.1,), d_channel=True)[0]
    assert np.ptp(apart, axis=3).all() and not np.ptp(apart, axis=(1, 2)).any()


def test_augmentation_needs_its_switch_and_images():
    assert (
        not Feed(loaded("a.npz", IMAGE_INPUT), ImagePreparer(flip=True))
        .inputs["layer_in"]
        .augmentations
    )
    write("net.ini", data_ini("", IMAGE_INPUT, preparer="flip = 1"))
    assert "without trans = 1" in will("-c", "net.ini", "--summary").stderr
    assert "needs images" in refusal("a.npz", "node = 72", preparer="trans = 1; flip = 1")


PLUGIN = """
import will

@will.register("signs")
class Signs(will.DataPreparer):
    def prepare(self, x, y, epoch, random):
        x = random.normal(size=(100 * epoch, 2))
        return x, x[:, 0] > 0
"""


def test_a_users_preparer_makes_data_every_epoch():
    common = "train_epoches = 4; batch = 20; learn_rate_base = 0.1; test_train = 1"
    write("net.ini", data_ini(common, preparer="mode = signs"))
    result = will_json("-c", "net.ini", "--plugin", write("signs.py", PLUGIN), "--train")
    assert result["epochs"][-1]["train_loss"] < 0.15


def test_a_users_preparer_alters_the_data_and_is_checked():
    class Halves(ImagePreparer):
        def prepare(self, x, y, epoch, random):
            assert x.shape == (200, 3, 4, 6) and not x.flags.writeable
            return [(x[:9] // 2, 1 - y[:9]), (x, y + 5), (x * 0.5, y), x][epoch - 1]

    np.savez("b.npz", x=X, y=Y + 1)
    feed = Feed(loaded("b.npz", IMAGE_INPUT), Halves())
    assert len(feed.begin_epoch(1)) == 9 and feed.prepares
    x, target, _ = batch_of(feed)
    assert (x == X[:9] // 2 / 255).all() and (target[:, 0, 0, 0] == Y[:9]).all()
    for epoch, words in ((2, "label '6'"), (3, "divide by 255"), (4, r"return \(x, y\)")):
        with pytest.raises(InputError, match=words):
            feed.begin_epoch(epoch)


def test_random_crops_lie_within_the_image_and_cover_their_ranges():
    corners, sizes = Augmenter(ImagePreparer(random_crop=0.3), 0, 0, np.arange(5000)).crops()
    assert corners.min() >= 0 and (corners + sizes).max() <= 1 + 1e-12
    areas, shapes = sizes.prod(axis=1), sizes[:, 0] / sizes[:, 1]
    assert np.quantile(areas, [0, 0.5, 1]) == pytest.approx([0.3, 0.65, 1], abs=0.02)
    assert np.quantile(shapes, [0, 0.5, 1]) == pytest.approx([3 / 4, 1, 4 / 3], abs=0.01)


def test_a_random_crop_is_enlarged_as_pillow_does_it():
    augmenter = Augmenter(ImagePreparer(random_crop=0.2), 0, 0, np.arange(20))
    ours = augmenter.move(X[:20].copy())
    for image, result, corner, size in zip(X, ours, *augmenter.crops(), strict=False):
        box = np.concatenate([corner[::-1], (corner + size)[::-1]]) * (6, 4, 6, 4)
        plane = Image.fromarray(image[..., 1].astype(np.float32))
        expected = plane.resize((6, 4), Image.Resampling.BILINEAR, tuple(box))
        np.testing.assert_allclose(result[..., 1], expected, atol=1e-3)
