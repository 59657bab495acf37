"""A GPU's batches against the host's, for every augmentation."""

import numpy as np
import pytest
from support import assert_close, will, will_json, write
from support.cuda import ALSO_ON_A_REAL_GPU, CLASSES, gpu, gpu_backend, steps, train, write_net
from support.data import room_of

from will.backends.cuda import feeder
from will.backends.cuda.augmentation import ON_THE_GPU
from will.base.shape import Shape, to_nchw, to_nhwc
from will.data.dataset import Dataset, Truth
from will.data.feed import Feed
from will.data.media.audio.recordings import Recordings
from will.data.media.audio.spectrogram import Spectrogram
from will.data.preparer import AUGMENTATIONS, OF_SOUND, ImagePreparer
from will.matrix import Matrix

__all__ = ["gpu", "steps"]

KEYS = {
    "flip": True,
    "flip_transpose": True,
    "random_crop": 0.3,
    "shift": 3,
    "rotate": 170,
    "zoom": 0.4,
    "cutout": 3,
    "d_noise": 0.2,
    "d_brightness": (-0.1, 0.4),
    "d_contrast": (0.5,),
}
SAMPLES = 40
AUGMENTED = "[data_preparer]\ntrans = 1\nflip = 1\nshift = 2\ncutout = 3\nd_contrast = 0.2\n"


def images(dtype=np.uint8, shape=(7, 7, 3), seed=0):
    return np.random.default_rng(seed).uniform(0, 255, (SAMPLES, *shape)).astype(dtype)


def assert_fed_alike(machine, dataset, keys, dtype=np.float32, tolerance=2e-6):
    feed, backend = Feed(dataset, ImagePreparer(trans=True, **keys), seed=5), gpu_backend(dtype)
    outputs = (1, 1, 4) if dataset.targets is None else dataset.targets.shape[1:]
    on_gpu, shapes = backend.feeder(feed), (dataset.x.shape[1:], outputs, (1, 1, 1))
    feed.fill = None  # the GPU's feeder may not ask the host for the batch
    for step, count in enumerate((SAMPLES - 3, 1)):
        indices = np.random.default_rng(step).permutation(SAMPLES)[:count]
        wanted = [Matrix.sharing(np.empty((count, *shape), dtype)) for shape in shapes]
        found = [
            Matrix.sharing(backend.zeros(each.tensor.size).reshape(each.tensor.shape))
            for each in wanted
        ]
        Feed.fill(feed, indices, room_of(*wanted), step, 50)
        before = machine and machine.counts.copy()
        with backend.running():
            on_gpu.fill(indices, room_of(*found), step, 50)
        if machine and step:
            assert (machine.counts - before).keys() == {"uploads", "upload_bytes", "launches"}
        for ours, theirs in zip(found, wanted, strict=True):
            assert_close(ours.tensor.get(), theirs.tensor, tolerance)


def labelled(x):
    return Dataset(
        "images",
        {"layer_in": x},
        {"layer_out": Truth(np.arange(SAMPLES) % 4, class_weights=np.array([1, 2, 0.5, 3]))},
    )


def test_every_augmentation_of_images_has_a_kernel_and_a_test():
    assert KEYS.keys() == ON_THE_GPU == {*AUGMENTATIONS} - {*OF_SOUND}


@ALSO_ON_A_REAL_GPU
@pytest.mark.parametrize("key", KEYS)
def test_each_key_alone(gpu, key):
    assert_fed_alike(gpu, labelled(images()), {key: KEYS[key]})


@pytest.mark.slow
@ALSO_ON_A_REAL_GPU
@pytest.mark.parametrize("resident", [True, False])
@pytest.mark.parametrize(
    ("stored", "shape", "real"),
    [
        ("uint8", (7, 7, 3), "float32"),
        ("uint8", (5, 9, 1), "float64"),
        ("float16", (1, 8, 2), "float32"),
        (">f4", (5, 9, 1), "float32"),
        ("int16", (5, 9, 1), "float32"),
        ("int32", (6, 1, 5), "float32"),
        ("float64", (6, 1, 5), "float64"),
    ],
)
def test_all_keys_together(gpu, monkeypatch, resident, stored, shape, real):
    monkeypatch.setattr(feeder.CudaFeeder, "_fits", lambda _: resident)
    assert_fed_alike(gpu, labelled(images(stored, shape)), KEYS | {"d_channel": True}, real)


@pytest.mark.gpu
@pytest.mark.parametrize("gpu", ["real"], indirect=True)
def test_photos_of_full_size(gpu):
    assert_fed_alike(gpu, labelled(images(shape=(224, 224, 3))), KEYS, tolerance=1e-5)


@pytest.mark.slow
@ALSO_ON_A_REAL_GPU
def test_a_shift_and_a_cutout_beyond_the_image(gpu):
    assert_fed_alike(gpu, labelled(images()), {"shift": 10**12, "random_crop": 0.01})
    assert_fed_alike(gpu, labelled(images()), {"cutout": 10**12})


@pytest.mark.slow
@ALSO_ON_A_REAL_GPU
@pytest.mark.parametrize("keys", [KEYS, {"d_noise": 0.3}], ids=["moved", "only jittered"])
@pytest.mark.parametrize("kind", ["the input", "the input, flat", "a mask", "numbers"])
def test_targets_move_as_on_the_host(gpu, kind, keys):
    x = images()
    targets = {
        "the input": x,
        "the input, flat": to_nhwc(to_nchw(x), Shape.flat(x[0].size)),
        "a mask": images(np.float32, (7, 7, 1), seed=1),
        "numbers": images(np.float64, (1, 1, 2), seed=1),
    }[kind]
    assert_fed_alike(gpu, Dataset.of("images", x, None, targets, autoencodes="input" in kind), keys)


@pytest.mark.slow
def test_a_step_sends_draws_and_no_pixels(gpu, steps):
    assert "augmentation" not in will("-c", write_net(CLASSES, more=AUGMENTED), "--train").stderr
    for step in steps():
        assert step.keys() == {"uploads", "upload_bytes", "launches", "products"}
        assert step["upload_bytes"] <= 5 * 8 * (1 + 11 + 5 + 2) + 100
    assert gpu.launched["move_images"] == 5 + 1  # and its verification


@pytest.mark.slow
@pytest.mark.parametrize("why", ["kernels = reference", "failed"])
def test_the_host_augments_where_the_gpu_cannot_and_says_why(gpu, why):
    ini = write_net(CLASSES, common=why if "=" in why else "", more=AUGMENTED)
    if why == "failed":
        gpu.edit_source = lambda code: code.replace("WIDTH - 1 - column", "column")
    stderr = will("-c", ini, "--train").stderr
    (notice,) = (line for line in stderr.splitlines() if "augmentation runs on the CPU" in line)
    assert why in notice
    assert ("THE CUDA AUGMENTATION KERNEL IS WRONG" in stderr) == (why == "failed")
    trained = will_json("-c", ini, "-s", "use_cuda=0", "--test")["test_loss"]
    assert_close(trained, train(ini, "use_cuda=0")["test_loss"], 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("key", [*OF_SOUND, "cutout"])
def test_recordings_are_augmented_on_the_host_unless_as_images(gpu, key):
    decibels = np.random.default_rng(0).uniform(-60, 0, (SAMPLES * 12, 6)).astype(np.float32)
    places = np.arange(SAMPLES) * 12, np.full(SAMPLES, 12)
    x = Recordings(decibels, *places, Shape(8, 6, 1), Spectrogram.fit(8000, 0.1, 6, 8))
    feed, backend, said = (
        Feed(labelled(x), ImagePreparer(trans=True, **{key: 1})),
        gpu_backend(),
        [],
    )
    backend.notices.write = said.append
    wanted = Matrix.sharing(np.empty((5, 6, 8, 1), np.float32))
    found = Matrix.sharing(backend.zeros(wanted.tensor.size).reshape(wanted.tensor.shape))
    feed.fill(np.arange(5), room_of(wanted))
    with backend.running():
        backend.feeder(feed).fill(np.arange(5), room_of(found))
    np.testing.assert_array_equal(found.tensor.get(), wanted.tensor)
    assert [f"no CUDA kernel for {key}" in line for line in said] == [True] * (key in OF_SOUND)


@pytest.mark.slow
@ALSO_ON_A_REAL_GPU
def test_each_epoch_of_a_preparer_is_augmented_afresh(gpu):
    plugin = """import will
@will.register("fading")
class Fading(will.DataPreparer):
    def prepare(self, x, y, epoch, random):
        return (x[epoch:] if epoch == 1 else x[epoch:] / 300), y[epoch:]
"""
    common = f"plugins = {write('fading.py', plugin)}; train_epoches = 2"
    ini = write_net(
        CLASSES, more=f"{AUGMENTED}mode = fading\n[will]\n" + common.replace("; ", "\n")
    )
    on_gpu, on_cpu = (train(ini, f"use_cuda={where}") for where in ("require", 0))
    assert_close(on_gpu["test_loss"], on_cpu["test_loss"], 1e-4)
    assert not gpu or gpu.launched["move_images"] == 5 + 4 + 2  # two types are verified
