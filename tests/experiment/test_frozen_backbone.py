"""Frozen layers run once. The reference is the same run with the whole net in every step."""

import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, chain_ini, settings_of, will, will_json, write
from support.cuda import gpu
from support.photos import CLASSES, NET, photo, photo_job, training, write_photos
from support.runs import LAST, brain_for, run_until, same_bits, tensors

from will.data.media.images import decoding
from will.data.store import Store
from will.plan.frozen import frozen_backbones
from will.runtime import features
from will.runtime.model import Model
from will.training.events import EpochDone

__all__ = ["gpu"]

SIDE_BRANCH = (
    *("layer_a.next=layer_b, layer_side", "layer_c.next=layer_join"),
    *("layer_side.type=conv", "layer_side.channel=2", "layer_side.window=14"),
    *("layer_side.next=layer_join", "layer_join.type=combine", "layer_join.combine_type=concat"),
    "layer_join.next=layer_out",
)


@pytest.fixture(autouse=True)
def job(tmp_path, monkeypatch):
    monkeypatch.setenv("WILL_CACHE_DIR", str(tmp_path / "cache"))
    photo_job()


@pytest.fixture
def work(monkeypatch):
    """Gives how many photos were decoded, and how many ran through the front, since last asked."""
    decoded, computed = [], []
    decode, compute = decoding.decode_image, features.Features._computed
    monkeypatch.setattr(decoding, "decode_image", lambda *a: decoded.append(a) or decode(*a))
    monkeypatch.setattr(
        features.Features, "_computed", lambda *a: computed.extend(range(len(a[2]))) or compute(*a)
    )
    monkeypatch.setattr("will.reports.page.Page.html", lambda *_: "")  # it shows some photos

    def since():
        counts = len(decoded), len(computed)
        decoded.clear(), computed.clear()
        return counts

    return since


def trained(*settings):
    facts = will_json(*training(*settings))
    losses = [[row["train_loss"], row["validation_loss"]] for row in facts["epochs"]]
    return tensors(facts["checkpoint"]) | {"losses": np.array(losses)}


def uncached(action, *arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Model, "features", property(lambda _: None))
        patch.setattr("will.experiment.config.Config.may_cache_features", False)
        return action(*arguments)


def assert_alike(actual, expected, tolerance=0):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_close(actual[name], expected[name], tolerance, name)


def predicted(folder="photos"):
    rows = will_json("-c", "net.ini", "--predict", folder)["predictions"]
    return np.array([row["outputs"] for row in rows])


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        (("real=double",), 1e-12),
        (("real=double", "data_preparer.normalize=standard", "class_weights=1,2,3"), 1e-12),
        (("real=double", *SIDE_BRANCH), 1e-12),
        (("real=double", "mp=2"), 1e-12),
        (("kernels=fast",), 2e-3),
    ],
    ids=["plain", "scaled", "two values cross", "replicas", "compiled"],
)
def test_training_agrees_with_the_whole_net(work, settings, tolerance):
    settings += ("layer_c.need_bias=0",)  # before bn, its gradient is only rounding
    expected = uncached(trained, *settings)
    assert work() == (24, 0)
    assert_alike(trained(*settings), expected, tolerance)
    assert work() == (0, 24)


def test_the_front_ends_at_what_learns_or_is_random():
    def outputs(*changes):
        front = frozen_backbones(settings_of(NET + "\n".join(changes), strict=False).net).get(
            "layer_in"
        )
        return front and [node.name for node in front.outputs]

    assert outputs() == ["layer_b"]
    assert outputs("[layer_a]", "active = bn, dropout") == ["layer_a.bn"]
    assert outputs("[layer_a]", "need_train = 1") is None
    everything = ["[layer_b]", "active = none", "[layer_c]", "need_train = 0"]
    assert outputs(*everything, "[layer_out]", "need_train = 0") == ["layer_c.tanh"]


def test_only_new_photos_are_decoded_and_computed(work):
    first = trained()
    assert work() == (24, 24)
    assert_alike(trained(), first)
    trained("learn_rate_base=0.1", "batch=5", "layer_c.node=9", "validation_split=0.5")
    assert work() == (0, 0)
    predicted()
    assert work() == (24, 0)
    write_photos(each=1, first=8)
    trained()
    assert work() == (3, 3)
    shutil.copytree("photos", "copied")
    predicted("copied")
    assert work() == (27, 0)


@pytest.mark.parametrize(
    "change",
    [
        "seed=1",
        "layer_a.bn_epsilon=0.1",
        "layer_b.pool_type=average",
        "data_preparer.normalize=standard",
        "data_preparer.image_filter=bicubic",
    ],
)
def test_no_change_is_answered_from_the_cache(change):
    trained("real=double")
    assert_alike(trained("real=double", change), uncached(trained, "real=double", change), 1e-9)


def test_another_background_is_not_answered_from_the_cache():
    half_clear, key = photo(CLASSES["red"], 0), "image_background"
    half_clear.putalpha(128)
    half_clear.save("photos/red/000.png")
    trained("real=double", f"{key}=white")
    settings = ("real=double", f"{key}=black")
    assert_alike(trained(*settings), uncached(trained, *settings), 1e-9)


def test_a_photo_that_was_replaced_is_read_again():
    trained()
    before, path = predicted(), Path("photos/blue/000.png")
    times = path.stat()
    photo(CLASSES["red"], 99).save(path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    after = predicted()
    assert (after != before).any(axis=1).tolist() == [True] + [False] * 23
    assert_close(after, uncached(predicted), 1e-5)


@pytest.mark.parametrize("kind", ["features", "images"])
def test_a_damaged_cache_is_made_again(kind):
    first = trained()
    for file in Path("cache", kind).glob("*/*"):
        content = bytearray(file.read_bytes())
        content[20] ^= 1
        file.write_bytes(content[:-3])
    assert "is damaged; making its rows again" in will(*training()).stderr
    assert same_bits(LAST.with_name("best.safetensors"), "runs/net/002/best.safetensors")
    assert_alike(trained(), first, 1e-6)
    assert "damaged" not in will(*training()).stderr


def test_a_cache_that_cannot_be_written_only_costs_time(monkeypatch):
    first = trained()
    monkeypatch.setenv("WILL_CACHE_DIR", write("a-file", ""))
    assert "each run works out its features again" in will(*training()).stderr
    assert_alike(trained(), first)


def test_an_interrupted_extraction_keeps_what_it_has_done(work, monkeypatch):
    monkeypatch.setattr(features, "_LARGEST_BATCH", 4)
    with monkeypatch.context() as patch:
        add = Store.add

        def add_and_interrupt(cache, keys, rows):
            add(cache, keys, rows)
            if cache.kind == "features":
                raise KeyboardInterrupt

        patch.setattr(Store, "add", add_and_interrupt)
        assert will(*training()).exit_code == 130
    work()
    trained()
    assert work() == (0, 20)


def test_resuming_keeps_the_bits_even_without_the_cache():
    whole = will_json(*training("kernels=fast", "output_dir=whole"))["checkpoint"]
    run_until(4, kernels="fast")
    shutil.rmtree("cache")
    will_json("-c", "net.ini", "-s", "output_dir=whole", "--predict", "photos/red/003.png")
    resumed = will(*training("kernels=fast"), "--resume")
    assert "resuming" in resumed.stderr
    assert "warning" not in resumed.stderr
    assert same_bits(LAST, whole)


def test_a_run_that_held_its_photos_in_memory_resumes_as_the_same_data():
    uncached(run_until, 4)
    resumed = will(*training(), "--resume")
    assert "resuming" in resumed.stderr
    assert "the data has changed" not in resumed.stderr


def test_a_callback_predicts_with_the_present_head():
    x = np.asarray(photo(CLASSES["red"], 0, side=16))[None]

    def outputs():
        brain, seen = brain_for(kernels="fast"), []
        brain.run(callbacks=[lambda e: isinstance(e, EpochDone) and seen.append(brain.predict(x))])
        return np.array(seen)

    seen = outputs()
    assert np.ptp(seen, axis=0).max() > 1e-2
    assert_close(seen, uncached(outputs), 1e-3)


def test_freeze_loaded_makes_a_front(work):
    will_json(*training("layer_a.need_train=1", "save_file=base.safetensors", "output_dir=base"))
    tuning = ("load_net=1", "load_file=base.safetensors", "fine_tune=1", "freeze_loaded=1")
    settings = (*tuning, "layer_a.need_train=1", "layer_b.dropout_rate=0", "real=double")
    expected = uncached(trained, *settings)
    work()
    assert_alike(trained(*settings), expected, 1e-9)
    assert work()[1] == 24


def test_a_front_that_cannot_run_once_says_why(work, monkeypatch):
    augmented = will(*training("data_preparer.trans=1", "data_preparer.flip=1")).stderr
    assert "run in every step, since the samples are altered anew" in augmented
    monkeypatch.setattr(features, "_ALWAYS_STORED", 1000)
    assert "more than is worth storing" in will(*training(*SIDE_BRANCH)).stderr
    assert work()[1] == 6  # the validation photos, which are never augmented


def test_decoded_photos_do_not_stay_in_memory():
    front = "type = conv; channel = 2; window = 32; stride = 32; need_train = 0"
    layers = "image_width = 160; channel = 3", front, "type = full_connect; node = 3"
    write("net.ini", chain_ini(*layers, common="train_data_file = photos; train_epoches = 1"))
    brain = brain_for(threads=1, use_cuda=0)
    brain.run()
    tracemalloc.start()
    try:
        data = brain._config.sources.load()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < data.train.x.nbytes / 10


def test_bad_photos_are_refused_or_skipped_in_every_run():
    write("photos/red/broken.jpg", "not a photo")
    for _ in range(2):
        assert "broken.jpg: it is empty, damaged" in will(*training()).stderr
        assert will_json(*training("skip_bad_images=1"))["train_samples"] == 18


def test_a_gpu_gives_the_features_and_the_head_of_the_cpu(gpu, work):
    settings = ("real=double", "layer_c.need_bias=0", "kernels=reference", *SIDE_BRANCH)
    expected = trained(*settings)
    work()
    assert_alike(trained(*settings, "use_cuda=require"), expected, 1e-9)
    assert work() == (0, 24)
