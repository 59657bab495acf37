"""Which folders are splits, which are classes, and what becomes of parts without labels."""

import os
from pathlib import Path

import numpy as np
import pytest
from support import chain_ini, will, write
from support.data import IMAGE_INPUT, batch_of, idx_bytes, loaded, refusal, save, save_image
from support.data import sources_of as sources

from will.data import storage
from will.data.feed import Feed
from will.errors import InputError


def tree(*folders):
    """Each holds one image more than the one before."""
    for count, folder in enumerate(folders, 1):
        for name in ["cat", "dog"] if folder.endswith("/*") else [""]:
            for number in range(count):
                save_image(f"set/{folder.replace('*', name)}/{number}.png")


def read(more="", said=None):
    data = sources(f"train_data_file = set; {more}", IMAGE_INPUT, said=said).load()
    sizes = [len(each or ()) for each in (data.train, data.validation, data.test)]
    return list(data.schema.output.classes), sizes


@pytest.mark.parametrize(
    ("folders", "sizes"),
    [
        ("training_set/* test_set/*", [2, 0, 4]),
        ("train/* eval/*", [2, 4, 0]),
        ("train/* dev/* eval/*", [2, 4, 6]),
        ("train/* test/* pred", [2, 0, 4]),
        ("PetsTrain/* Valid-2020/* other/*", [2, 4, 0]),
        ("seg_train/seg_train/* seg_test/seg_test/* seg_pred/seg_pred", [2, 0, 4]),
        ("pets/train/* pets/test/*", [2, 0, 4]),
        ("images/train/* images/val/* annotations", [2, 4, 0]),
        ("main/* test/*", [2, 0, 4]),
        ("tr/* te/*", [2, 0, 4]),
        ("entrenamiento/* prueba/*", [2, 0, 4]),
        ("train/* test/* more_to_test/cat", [2, 0, 4]),
        ("fold1/* fold2/*", [6, 0, 0]),
        ("pets/*", [2, 0, 0]),
        ("train/* test", [2, 0, 0]),
        ("train/* test1", [2, 0, 0]),
        ("train/* val/images test/unknown", [2, 0, 0]),
    ],
)
def test_splits_under_any_name(folders, sizes):
    tree(*folders.split())
    said = []
    assert read(said=said) == (["cat", "dog"], sizes)
    assert all(folder.split("/")[0] in " ".join(said) for folder in folders.split())


def test_train_may_be_a_class():
    tree("car/saloon", "car/van", "train/diesel", "train/steam")
    assert read() == (["car", "train"], [10, 0, 0])


@pytest.mark.parametrize(
    "folders",
    ["north/* south/*", "north/cat south/*", "north/* south/* north", "north/* south/* ."],
)
def test_folders_with_two_readings_are_refused_with_both(folders):
    tree(*folders.split())
    save("set/notes/read me.txt", "x")
    message = refusal("set", IMAGE_INPUT)
    assert "class_level = 1 gives the classes north, south" in message
    assert "class_level = 2 gives cat, dog" in message
    assert read("class_level = 1")[0] == ["north", "south"]
    assert read("class_level = 2")[0] == ["cat", "dog"]


def test_two_readings_within_a_split_are_refused_too():
    tree("train/2019/*", "train/2020/*", "test/2019/*", "test/2020/*")
    assert f"train_data_file = {Path('set/train')} with" in refusal("set", IMAGE_INPUT)
    assert len(loaded("set/train", IMAGE_INPUT, more="class_level = 2")) == 6


def test_the_size_of_the_output_or_the_trained_classes_settle_the_level():
    tree("2018/*", "2019/*", "2020/*")
    assert read() == (["cat", "dog"], [12, 0, 0])
    save_image("pets/cat/0.png"), save_image("pets/dog/0.png")
    for path in Path("set/2018").glob("*/*"):
        path.unlink(), path.parent.rmdir()
    data = sources("train_data_file = pets; test_data_file = set", IMAGE_INPUT).load()
    assert data.test.labels.tolist() == [0, 0, 1, 1, 0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    "folders",
    [
        "a/images a/masks b/images b/masks",
        "a/train a/test b/train b/test",
        "a/* b/* a b",
        "a/* a/bird b/* b/bird",  # the net has two outputs
    ],
)
def test_other_evidence_shows_that_the_outer_folders_are_the_classes(folders):
    tree(*folders.split())
    assert read()[0] == ["a", "b"]


def test_init_writes_the_level_down():
    tree("2019/*", "2020/*")
    assert "class_level = 2 gives cat, dog" in will("--init", "set").stderr
    assert "cat (3), dog (3)" in will("--init", "set", "-s", "class_level=2").stdout
    assert "class_level = 2" in Path("set.ini").read_text()


@pytest.mark.parametrize("folders", ["val/* test/*", "train_a/* train_b/*", "car/* train/*"])
def test_doubtful_splits_are_refused(folders):
    tree(*folders.split())
    assert "class_level = 2" in refusal("set", IMAGE_INPUT)


def test_an_unlabelled_part_is_refused_only_if_it_is_named():
    tree("train/*", "test")
    save("set/test/broken.png", b"")
    assert read()[1] == [2, 0, 0]
    assert "no labels" in refusal(
        "set", IMAGE_INPUT, more="test_data_file = set/test; skip_bad_images = 1"
    )


@pytest.mark.parametrize("part", ["val", "test"])
@pytest.mark.parametrize("fault", ["bird/1.png", "cat/broken.png"])
def test_a_faulty_part_stops_only_what_asks_for_it(part, fault):
    tree("train/*", f"{part}/*")
    save(f"set/{part}/{fault}", b"") if "broken" in fault else save_image(f"set/{part}/{fault}")
    said = []
    assert read(said=said)[1] == [2, 0, 0] and "training goes on without" in said[-1]
    with pytest.raises(InputError, match=Path(fault).name):
        if part == "val":
            read("validation_data_file = set/val")
        else:
            sources("train_data_file = set", IMAGE_INPUT).load(training=False)


def test_images_in_other_formats_are_counted():
    tree("cat", "dog")
    save("set/cat/scan.dcm", "x"), save("set/cat/notes.txt", "x")
    assert loaded("set", IMAGE_INPUT).reading.left_out == {"in other formats": 1}


def test_a_video_among_photos_is_counted_and_named():
    tree("cat", "dog")
    save("set/cat/clip.mp4", b"\0\0\0\x18ftypmp42"), save("set/dog/live.MOV", "x")
    train = loaded("set", IMAGE_INPUT, said=(said := []))
    assert (len(train), train.reading.left_out) == (3, {"recordings or videos": 2})
    assert "clip.mp4" in said[0]


def test_unlabelled_test_arrays_are_passed_over():
    np.savez("a.npz", x_train=np.eye(2), y_train=[0, 1], x_test=np.eye(2))
    said = []
    assert sources("train_data_file = a.npz", said=said).load().test is None
    assert "test data has no labels" in said[0]


def test_several_idx_sets_are_listed():
    for name in ("digits", "letters"):
        save(f"e/emnist-{name}-train-images-idx3-ubyte", idx_bytes(np.zeros((2, 1, 2), "u1")))
        save(f"e/emnist-{name}-train-labels-idx1-ubyte", idx_bytes(np.arange(2, dtype="u1")))
    assert "emnist-digits-train-images-idx3-ubyte, emnist-letters" in refusal("e")
    assert len(loaded("e/emnist-digits-train-images-idx3-ubyte")) == 2


@pytest.mark.skipif(os.name == "nt", reason="Windows lets no one rewrite a mapped file")
class TestMappedArrays:
    X = np.random.default_rng(0).random((600, 3, 2, 2), np.float32)
    KEYS = "train_data_label_file = y.npy"

    @pytest.fixture(autouse=True)
    def files(self, monkeypatch):
        monkeypatch.setattr(storage, "MOST_IN_MEMORY", 8000)
        np.save("x.npy", self.X), np.save("y.npy", np.arange(600) % 2)
        os.utime("x.npy", (1, 1))

    @pytest.mark.parametrize("rows", [1, 600])
    def test_rewriting_is_an_error(self, rows):
        feed = Feed(loaded("x.npy", "image_width = 2; channel = 3", more=self.KEYS))
        assert (batch_of(feed, [599, 3])[0] == self.X[[599, 3]].transpose(0, 2, 3, 1)).all()
        np.save("x.npy", 1 - self.X[:rows])
        with pytest.raises(InputError, match=r"x\.npy: it was rewritten"):
            batch_of(feed, [599, 3])

    def test_an_array_in_fortrans_order_is_not_mapped(self):
        np.save("x.npy", np.asfortranarray(self.X))
        train = loaded("x.npy", "image_width = 2; channel = 3", more=self.KEYS)
        np.save("x.npy", self.X[:1])
        assert (batch_of(train, [599])[0] == self.X[[599]].transpose(0, 2, 3, 1)).all()

    def test_replacing_leaves_the_old_samples(self):
        train = loaded("x.npy", "node = 12", more=self.KEYS)
        np.save("new.npy", self.X[:1]), os.replace("new.npy", "x.npy")  # noqa: PTH105
        assert (batch_of(train, [599])[0].ravel() == self.X[599].ravel()).all()

    def test_training_ends_with_a_whole_checkpoint(self, monkeypatch):
        def begin_epoch(feed, epoch, batch, begin=Feed.begin_epoch):
            if epoch == 2:
                np.save("x.npy", self.X[:1])
            return begin(feed, epoch)

        monkeypatch.setattr(Feed, "begin_epoch", begin_epoch)
        tests = "test_data_file = x.npy; test_data_label_file = y.npy"
        common = f"train_data_file = x.npy; {self.KEYS}; {tests}; train_epoches = 3"
        layers = "width = 2; channel = 3", "type = fc; node = 2; active = softmax"
        write("net.ini", chain_ini(*layers, common=common))
        result = will("-c", "net.ini", "--train")
        assert result.exit_code == 2 and "x.npy: it was rewritten" in result.stderr
        assert will("-m", "runs/net/001/last.safetensors", "--predict", "x.npy").exit_code == 0
