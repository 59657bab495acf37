"""IDX, numpy's files, CIFAR's and the original will's."""

import gzip
import io
import mmap
import pickle
import struct
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support.data import (
    IMAGE_INPUT,
    batch_of,
    idx_bytes,
    loaded,
    refusal,
    save,
    save_image,
    sources_of,
)

from will.data import storage

GREY = "image_width = 6; image_height = 4"
X = np.random.default_rng(0).integers(0, 256, (5, 4, 6, 3), np.uint8)
Y = np.array([0, 1, 1, 0, 1], np.uint8)
IMAGES, LABELS = idx_bytes(X[..., 0]), idx_bytes(Y)
WITH_LABELS = "train_data_label_file = y"


def npy_bytes(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_mnist_is_packaged_and_stays_bytes():
    for _ in range(2):  # the second time from the cache
        data = sources_of("use_mnist = 1", "image_width = 28", "node = 10; active = softmax").load()
        assert (data.train.x.shape, data.train.x.dtype) == ((60000, 28, 28, 1), np.uint8)
        assert data.train.labels[:5].tolist() == [5, 0, 4, 1, 9]
        assert (len(data.test), data.train.x[0].sum(), data.train.x[-1].any()) == (
            10000,
            27525,
            True,
        )


@pytest.mark.parametrize(("folder", "key"), [("mnist", ""), ("digits", "mnist_path = digits")])
def test_four_idx_files_under_their_usual_names(folder, key):
    save(f"{folder}/train-images.idx3-ubyte", gzip.compress(IMAGES))
    save(f"{folder}/train-labels-idx1-ubyte.gz", LABELS)
    save(f"{folder}/t10k-images-idx3-ubyte", IMAGES)
    save(f"{folder}/t10k-labels.idx1-ubyte", LABELS)
    for common in (f"use_mnist = 1; {key}", f"train_data_file = {folder}"):
        data = sources_of(common, GREY).load()
        assert (data.train.x == X[..., :1]).all() and (data.test.labels == Y).all()


def test_a_named_file_wins_over_mnist():
    np.savez("a.npz", x=X, y=Y)
    said = []
    data = sources_of("use_mnist = 1; train_data_file = a.npz", IMAGE_INPUT, said=said).load()
    assert (len(data.train), data.test) == (5, None) and "use_mnist is ignored" in said[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (IMAGES[:-1], "cut short"),
        (IMAGES[:9], "cut short"),
        (IMAGES + b"\0", "longer"),
        (gzip.compress(IMAGES)[:-12], "cut short"),
        (gzip.compress(IMAGES)[:-8] + bytes(8), "damaged"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (b"", "empty"),
        (bytes(200), "damaged"),
        (pickle.dumps({"data": 1}), "pickle"),
        (npy_bytes(np.array([{}, {}])), "never unpickles"),
        (npy_bytes(np.array(["a"]))[:-1] + b".", "text is damaged"),
        (npy_bytes(X)[:-1], "cut short"),
        (npy_bytes(X[:0]), "no samples"),
        (npy_bytes(X).replace(b"shape", b"sh(pe"), "header is damaged"),
        (npy_bytes(np.full((5, 24), np.nan)), "sample 1 holds a NaN"),
        (npy_bytes(X[:, :3]), "image_width = 6, image_height = 3 and channel = 3"),
        (npy_bytes(X[..., 0].transpose(0, 2, 1)), "image_width = 4, image_height = 6"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(content, cause):
    save("y", LABELS)
    message = refusal(save("bad", content), GREY, more=WITH_LABELS)
    assert message.startswith("bad: ") and cause in message


def test_counts_of_images_and_labels_must_agree():
    save("y", idx_bytes(Y[:4]))
    assert "y: it has 4 labels, but x has 5" in refusal(save("x", IMAGES), GREY, more=WITH_LABELS)


def test_a_header_that_claims_too_much_allocates_nothing():
    claim = npy_bytes(X).replace(b"(5, 4, 6, 3), }      ", b"(2000000, 4, 6, 3), }")
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", claim)
    idx = IMAGES[:4] + struct.pack(">I", 8_000_000) + IMAGES[8:]
    original = struct.pack("<4i", 6, 4, 3, 2_000_000) + X.tobytes()
    for content in (claim, idx, gzip.compress(idx), original, Path("a.npz").read_bytes()):
        tracemalloc.start()
        message = refusal(save("x", content), IMAGE_INPUT)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert "cut short" in message and peak < 20e6


@pytest.mark.parametrize(
    "x",
    [X, X.transpose(0, 3, 1, 2), X.transpose(0, 3, 1, 2).reshape(5, -1), np.asfortranarray(X)],
    ids=["HWC", "CHW", "flat", "fortran"],
)
@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_each_layout_gives_the_same_pixels(x, write):
    write("a.npz", x=x, y=Y)
    assert (loaded("a.npz", IMAGE_INPUT).x == X).all()


def test_bytes_are_divided_and_floats_are_not():
    np.savez("bytes.npz", x=X, y=Y)
    np.savez("floats.npz", X=(X / 255).astype(">f8"), Y=np.eye(2)[Y])
    for file in ("bytes.npz", "floats.npz"):
        train = loaded(file, IMAGE_INPUT)
        x, targets, weights = batch_of(train)
        assert (x == X / 255).all() and (targets[:, 0, 0] == np.eye(2)[Y]).all()
        assert (weights == 1 / 5).all() and (train.labels == Y).all()
    np.savez("raw.npz", x=X.astype(np.float32).clip(0, 200) + 55, y=Y)
    loaded("raw.npz", IMAGE_INPUT, said=(said := []))
    assert "only bytes are divided" in said[0]


def test_bytes_as_targets_are_not_pixels():
    ages = np.array([3, 200, 40, 5, 6], np.uint8)
    np.savez("a.npz", x=X, y=ages)
    assert (batch_of(loaded("a.npz", IMAGE_INPUT, "node = 1"))[1].ravel() == ages).all()
    np.savez("a.npz", x=X, y=np.stack([Y, Y], axis=1))
    several = loaded("a.npz", IMAGE_INPUT, "node = 2; active = sigmoid")
    assert several.labels is None and (batch_of(several)[1][:, 0, 0, 1] == Y).all()


def test_keras_and_medmnist_bring_their_other_parts():
    np.savez("keras.npz", x_train=X, y_train=Y, x_test=X[:2], y_test=Y[:2])
    data = sources_of("train_data_file = keras.npz", IMAGE_INPUT).load()
    assert (len(data.train), len(data.test)) == (5, 2)
    sizes = {"train": 5, "val": 3, "test": 2}
    arrays = {f"{part}_images": X[:size] for part, size in sizes.items()}
    np.savez("med.npz", **arrays, **{f"{p}_labels": Y[:size, None] for p, size in sizes.items()})
    sources = sources_of("train_data_file = med.npz; test_data_file = med.npz", IMAGE_INPUT)
    data = sources.load()
    assert [len(data.train), len(data.validation), len(data.test)] == [5, 3, 2]
    tested = sources.load(data.schema, training=False)
    assert (tested.train, len(tested.test)) == (None, 2)
    np.savez("odd.npz", pics=X, tags=Y)
    assert "pics, tags" in refusal("odd.npz", IMAGE_INPUT)


@pytest.mark.parametrize(
    "labels",
    [
        LABELS,
        npy_bytes(np.array(["a", "b"])[Y]),
        "0\n1\n1\n0\n1\n\u2028",
        "kind\nbig cat\ndog\ndog\nbig cat\ndog\n",
        "".join(f"image {at}.png {label}\r\n" for at, label in enumerate(Y)),
        "id,label\n" + "".join(f"{at},{label}\n" for at, label in enumerate(Y)),
    ],
    ids=["idx", "npy", "lines", "words", "pairs", "table"],
)
def test_label_files(labels):
    save("y", labels)
    assert (loaded(save("x", npy_bytes(X)), IMAGE_INPUT, more=WITH_LABELS).labels == Y).all()


def test_a_label_beyond_the_outputs():
    np.savez("a.npz", x=X, y=[0, 1, 1, 2, 0])
    message = refusal("a.npz", IMAGE_INPUT)
    assert "sample 4" in message and "0 to 1" in message and "node = 3" in message


def cifar_bytes(*labels):
    pixels = np.random.default_rng(0).integers(0, 256, (len(labels[0]), 3, 32, 32), np.uint8)
    records = np.column_stack([*labels, pixels.reshape(len(pixels), -1)]).astype(np.uint8)
    return records.tobytes(), pixels.transpose(0, 2, 3, 1)


def test_cifar():
    net = "image_width = 32; channel = 3", "node = 10; active = softmax"
    content, pixels = cifar_bytes(range(10))
    for name in ("data_batch_1.bin", "data_batch_2.bin", "test_batch.bin"):
        save(f"cifar/{name}", content)
    save("cifar/batches.meta.txt", "\n".join("jihgfedcba") + "\n\n")
    data = sources_of("train_data_file = cifar", *net).load()
    assert (data.train.x[10:] == pixels).all() and data.train.labels.tolist() == [*range(10)] * 2
    assert (data.schema.output.classes[0], len(data.test)) == ("j", 10)
    like_idx = b"\0\0\x08\x03" + content[4:]
    assert (loaded(save("one", like_idx), *net).x[1:] == pixels[1:]).all()
    save("cifar/data_batch_2.bin", content[:-5])
    assert "data_batch_2.bin" in refusal("cifar", *net)
    save("hundred", cifar_bytes([3, 19], [99, 7])[0])
    assert loaded("hundred", net[0], "node = 100").labels.tolist() == [99, 7]
    assert loaded("hundred", net[0], "node = 20").labels.tolist() == [3, 19]


@pytest.mark.parametrize(
    "text",
    [
        "3 2 2\n0.5 1e1 -2 0 1\n4 5 6 1 0\n",
        "3 2\n0.5 1e1 -2 0 1\n4 5 6 1 0\n",
        "3,2,0\r\n0.5,1e1,-2,0,1\r\n4,5,6,1,0",
        "inputs: 3\noutputs: 2\ntests: 0\nx1 = .5 10 -2 -> 0 1\nx2 = 4 5 6 -> 1 0\n",
        "3 2 0 0.5 10 -2 0 1 4 5 6 1 0",
        "3\n2\n0\n0.5\n10\n-2\n0\n1\n4\n5\n6\n1\n0\n",
    ],
)
def test_the_originals_text(text):
    train = loaded(save("dig.txt", text), "node = 3")
    assert batch_of(train)[0].reshape(2, 3).tolist() == [[0.5, 10, -2], [4, 5, 6]]
    assert train.labels.tolist() == [1, 0]


def test_the_originals_text_is_told_from_a_table_by_its_sizes():
    xor = loaded(save("xor.txt", "2 1 4\n0 0 0\n0 1 1\n1 0 1\n1 1 0\n"), outputs="node = 1")
    assert len(xor) == 4
    assert len(loaded(save("t.csv", "2,1,4\n0,0,0\n0,1,1\n"), outputs="node = 1")) == 3


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("4 2 0\n1 2 3 4 0 1\n", "says 4 inputs and 2 outputs, but layer_in has 3"),
        ("3 2 0\n1 2 3 0 1\n1 2 0 1\n1 2 3 0 1\n1 2 3 0 1\n", "dig.txt:3: this line has 4"),
        ("3 2 0\n0,5 2 3 0 1\n", "decimal commas"),
        ("3 2 0\nnan 2 3 0 1\n", "NaN"),
        ("3 2 0\n", "no samples"),
    ],
)
def test_faults_in_the_originals_text(text, cause):
    assert cause in refusal(save("dig.txt", text), "node = 3")


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_the_originals_binary(dtype):
    save("x", struct.pack("<4i", 6, 4, 3, 5) + X.transpose(0, 3, 1, 2).astype(dtype).tobytes())
    save("y", "".join(f"{at}.png {label}\n" for at, label in enumerate(Y)))
    train = sources_of(f"train_data_bin_file = x; {WITH_LABELS}", IMAGE_INPUT).load().train
    assert (train.x == X).all() and train.x.dtype == dtype and (train.labels == Y).all()


@pytest.mark.parametrize("kind", ["npy", "npz", "compressed", "idx", "folder"])
def test_large_data_is_mapped_from_disk(kind, monkeypatch):
    def is_mapped(array):
        holder = getattr(array, "source", getattr(array, "base", None))
        return isinstance(array, mmap.mmap) or (holder is not None and is_mapped(holder))

    monkeypatch.setattr(storage, "MOST_IN_MEMORY", 100)
    monkeypatch.setattr(storage, "_PIECE", 100)
    x, labels = X, WITH_LABELS
    save("y", LABELS)
    if kind == "folder":
        x, labels = np.array([save_image(f"x/{at // 3}/{at}.png", at) for at in range(5)]), ""
    elif kind in ("npy", "idx"):
        save("x", npy_bytes(X) if kind == "npy" else idx_bytes(X))
    else:
        with Path("x").open("wb") as file:
            (np.savez if kind == "npz" else np.savez_compressed)(file, x=X)
    train = loaded("x", IMAGE_INPUT, more=labels)
    assert is_mapped(train.x) and (train.x[:] == x).all()
    part = loaded("x", IMAGE_INPUT, more=f"{labels}; validation_split = 0.2")
    assert is_mapped(part.x) and len(part) == 4
