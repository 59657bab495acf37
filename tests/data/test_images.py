import os
import struct
import threading
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.data import IMAGE_INPUT, loaded, refusal, save, save_image, sources_of, to_predict

from will.base.shape import Shape
from will.data.media.images import decoding
from will.data.media.images.decoding import decode_image
from will.data.media.images.fit import ImageFit
from will.data.media.kinds import BadFile

NAMES = ["pets/cat/a b.png", "pets/cat/c,d.png", "pets/dog/e.png"]
LIST = f"{NAMES[0]} 0\n{NAMES[1]} 0\n{NAMES[2]} 1\n"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WILL_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def pets():
    return np.array([save_image(name, seed) for seed, name in enumerate(NAMES)])


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files that get decoded."""
    names = []

    def spy(path, *rest):
        names.append(Path(path).name)
        return decode_image(path, *rest)

    monkeypatch.setattr(decoding, "decode_image", spy)
    return names


def shown(image, name="a.png", channels=3, **options):
    image.save(name, **options)
    return decode_image(name, Shape(*image.size, channels), ImageFit())[0].tolist()


def test_class_folders_ignore_hidden_and_stray_files(pets):
    save_image("pets/.ipynb_checkpoints/a.png")
    save_image("pets/__MACOSX/cat/a.png")
    save_image("pets/cover.png")
    for stray in ("README.txt", "cat/._a.png", "cat/Thumbs.db", "notes/todo.txt"):
        save(f"pets/{stray}", "stray")
    train = loaded("pets", IMAGE_INPUT)
    assert (train.x == pets).all()
    assert (train.schema.output.classes, train.labels.tolist()) == (("cat", "dog"), [0, 0, 1])
    assert Path(train.sample_name(2)) == Path(NAMES[2])


def test_names_do_not_decide_the_format(pets):
    extra = [save_image(f"pets/dog/more/{name}", 7) for name in ("f.JPG", "no suffix")]
    assert (loaded("pets", IMAGE_INPUT).x == [*pets, *extra]).all()


def test_a_second_folder_keeps_the_classes(pets):
    save_image("other/Dog/a.png")
    data = sources_of("train_data_file = pets; test_data_file = other", IMAGE_INPUT).load()
    assert data.test.labels.tolist() == [1]
    save_image("other/bird/a.png")
    assert "'bird' is none of" in refusal("pets", IMAGE_INPUT, more="test_data_file = other")


def test_numbered_classes_sort_as_numbers():
    for name in ("2", "10", "01"):
        save_image(f"set/{name}/a.png")
    train = loaded("set", IMAGE_INPUT, "node = 3; active = softmax")
    assert (train.schema.output.classes, train.labels.tolist()) == (("01", "2", "10"), [0, 2, 1])


def test_train_and_test_folders_are_not_classes():
    for name in ("train/a/1.png", "train/b/1.png", "test/b/1.png", "val/a/1.png"):
        save_image(f"set/{name}")
    data = sources_of("train_data_file = set", IMAGE_INPUT).load()
    assert data.schema.output.classes == (
        "a",
        "b",
    )
    assert (data.test.labels.tolist(), data.validation.labels.tolist()) == ([1], [0])


def test_a_net_that_does_not_fit_gets_the_right_numbers(pets):
    assert "node = 2" in refusal("pets", IMAGE_INPUT, "node = 10; active = softmax")
    assert "image_width" in refusal("pets", "node = 10")
    assert "no labels" in refusal("pets/cat", IMAGE_INPUT)
    Path("void").mkdir()
    assert "no samples" in refusal("void", IMAGE_INPUT)


def test_a_flat_input_takes_channel_after_channel():
    pixels = [save_image(f"set/{name}/a.png", size=(2, 2, 3)) for name in "ab"]
    assert (loaded("set", "node = 12").x[0].ravel() == pixels[0].transpose(2, 0, 1).ravel()).all()


def test_deep_greys_are_scaled():
    deep = Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16))
    for name in ("a.png", "a.tif", "a.pgm"):
        assert shown(deep, name, 1) == [[0], [100], [255]]
    assert shown(deep, channels=1, transparency=0) == [[255], [100], [255]]
    floats = Image.fromarray(np.array([[0, 0.2, 1]], np.float32))
    assert shown(floats, "a.tif", 1) == [[0], [51], [255]]


def test_palettes_and_cmyk():
    image = Image.new("P", (2, 1))
    image.putpalette([9, 9, 9, 200, 10, 30])
    image.putpixel((1, 0), 1)
    assert shown(image) == [[9, 9, 9], [200, 10, 30]]
    assert shown(image, "a.gif", transparency=0) == [[255, 255, 255], [200, 10, 30]]
    cyan = shown(Image.new("CMYK", (1, 1), (255, 0, 0, 0)), "a.jpg")
    np.testing.assert_allclose(cyan, [[0, 255, 255]], atol=2)


@pytest.mark.parametrize(("stroke", "expected"), [(0, [[255], [0]]), (255, [[0], [255]])])
def test_strokes_on_a_transparent_background_show(stroke, expected):
    image = Image.new("RGBA", (2, 1), (stroke, stroke, stroke, 0))
    image.putpixel((1, 0), (stroke, stroke, stroke, 255))
    assert shown(image, channels=1) == expected


def test_a_photo_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    pixels = save_image("a.png", size=(6, 4, 3), exif=exif)
    assert (decode_image("a.png", Shape(6, 4, 3), ImageFit()) == np.rot90(pixels, -1)).all()


@pytest.mark.parametrize(
    ("fit", "left_edge", "top_middle"), [("stretch", 50, 200), ("crop", 200, 200), ("pad", 0, 0)]
)
def test_other_sizes_are_fitted_alike_in_training_and_prediction(fit, left_edge, top_middle):
    wide = np.full((16, 64), 50, np.uint8)
    wide[:, 16:48] = 200
    for name in "ab":
        Path("set", name).mkdir(parents=True)
        Image.fromarray(wide).save(f"set/{name}/a.png")
    train = loaded("set", "image_width = 8", preparer=f"image_fit = {fit}")
    assert train.x[0, 0, [0, 4], 0].tolist() == [left_edge, top_middle]
    alone = to_predict(sources_of("", "image_width = 8"), "set/a/a.png", train.schema)
    assert (alone.x[0] == train.x[0]).all()


def test_bad_images_are_named_and_skipped_only_on_request(pets):
    save_image("whole.jpg", size=(64, 64, 3), format="JPEG")
    save("pets/cat/cut.jpg", Path("whole.jpg").read_bytes()[:-200])
    save("pets/dog/empty.png", b"")
    for _ in range(2):  # the second time from the cache
        message = refusal("pets", IMAGE_INPUT)
        assert all(word in message for word in ("2 of 5", "cut.jpg", "empty.png", "skip_bad"))
    said = []
    train = loaded("pets", IMAGE_INPUT, more="skip_bad_images = 1", said=said)
    assert (train.x == pets).all() and train.labels.tolist() == [0, 0, 1]
    assert "skipped 2 of 5" in said[0]


@pytest.mark.parametrize("side", [12500, 100000])
@pytest.mark.filterwarnings("ignore")
def test_too_many_pixels_are_refused_from_the_header(side):
    save_image("a.png")
    raw = Path("a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + raw[24:29]
    save("a.png", raw[:12] + header + struct.pack(">I", zlib.crc32(header)) + raw[33:])
    with pytest.raises(BadFile, match="150,000,000 pixels"):
        decode_image("a.png", Shape(6, 4, 3), ImageFit())


def test_the_cache_decodes_only_what_changed(pets, decoded):
    loaded("pets", IMAGE_INPUT)
    assert (loaded("pets", IMAGE_INPUT).x == pets).all()
    assert len(decoded) == 3
    pets[2], first = save_image(NAMES[2], 8), save_image("pets/cat/0.png", 9)
    os.utime(NAMES[2], (1, 1))
    assert (loaded("pets", IMAGE_INPUT).x == [first, *pets]).all()
    assert sorted(decoded[3:]) == ["0.png", "e.png"]


@pytest.mark.parametrize(
    "damage", [lambda raw: b"", lambda raw: raw[:99], lambda raw: b"x" + raw[1:]]
)
def test_a_damaged_cache_is_made_again(pets, damage):
    loaded("pets", IMAGE_INPUT)
    (file,) = Path("cache/images").glob("*/*.rows")
    whole, said = file.read_bytes(), []
    file.write_bytes(damage(whole))
    assert (loaded("pets", IMAGE_INPUT, said=said).x == pets).all()
    assert "damaged" in said[0]
    said.clear()
    assert (loaded("pets", IMAGE_INPUT, said=said).x == pets).all() and not said


def test_an_unwritable_cache_is_a_notice(pets):
    save("cache", "a file in the folder's way")
    said = []
    assert (loaded("pets", IMAGE_INPUT, said=said).x == pets).all()
    assert "cannot be written" in said[0]


def test_two_runs_fill_the_cache_at_once(pets, monkeypatch):
    both_began, results = threading.Barrier(2, timeout=30), []

    def in_step(*arguments):
        both_began.wait()
        return decode_image(*arguments)

    monkeypatch.setattr(decoding, "decode_image", in_step)
    runs = [sources_of("train_data_file = pets", IMAGE_INPUT, threads=1) for _ in range(2)]
    threads = [threading.Thread(target=lambda r=run: results.append(r.load())) for run in runs]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert [(data.train.x == pets).all() for data in results] == [True, True]
    monkeypatch.setattr(decoding, "decode_image", None)
    assert (loaded("pets", IMAGE_INPUT).x == pets).all()


LISTS = {
    "clean": LIST,
    "windows": LIST.replace("/", "\\").replace("\n", "  \r\n\r\n").encode("utf-16"),
    "tabs": LIST.replace("png ", "png\t"),
    "header": "path label\n" + LIST,
    "comment": "# all pets\n" + LIST,
    "quoted": LIST.replace("pets", '"pets').replace("png ", 'png" '),
    "commas": LIST.replace("png ", "png,"),
    "from one": LIST.replace("1\n", "2\n").replace("0\n", "1\n"),
    "words": LIST.replace("1\n", "old dog\n").replace("0\n", "cat\n"),
    "words after tabs": LIST.replace(" 1\n", "\tdog\n").replace(" 0\n", "\tcat\n"),
    "table": "label;file;size\n" + "".join(f"{n[5:8]};{n};1\n" for n in NAMES),
}


@pytest.mark.parametrize("way", LISTS)
def test_a_list_reads_alike_however_it_is_saved(pets, way):
    train = loaded(save("list.txt", LISTS[way]), IMAGE_INPUT)
    assert (train.x == pets).all() and train.labels.tolist() == [0, 0, 1]


def test_a_lists_paths_start_at_its_folder_or_the_working_one(pets):
    save("pets/list.txt", "cat/a b.png 0\npets/dog/e.png 1\n")
    assert (loaded("pets/list.txt", IMAGE_INPUT).x == pets[[0, 2]]).all()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("pets/dog/e.png 2", ["list.txt:4", "'2'", "0 to 1"]),
        ("pets/dog/e.png -1", ["list.txt:4", "0 to 1"]),
        ("pets/dog/e.png", ["list.txt:4", "missing"]),
        ("pets/dog/e.png 1 1", ["list.txt:4", "2 values"]),
        ("pets/dog/gone.png 1", ["list.txt:4", "gone.png", "No such file"]),
    ],
)
def test_a_faulty_list_names_the_line(pets, line, words):
    message = refusal(save("list.txt", LIST + line), IMAGE_INPUT)
    assert all(word in message for word in words), message


def test_a_list_may_hold_values_to_regress(pets):
    save("list.txt", f"{NAMES[0]} 0.5 7\n{NAMES[2]} -2 8\n")
    train = loaded("list.txt", IMAGE_INPUT, "node = 2; active = none")
    assert train.true_values().reshape(2, 2).tolist() == [[0.5, 7], [-2, 8]]


def test_a_folder_with_a_table_of_labels(pets):
    save("labels.csv", 'id,breed\n"c,d",tabby\na b,manx\n')
    train = loaded("pets/cat", IMAGE_INPUT, more="train_data_label_file = labels.csv")
    assert (train.x == pets[:2]).all() and train.labels.tolist() == [0, 1]


def test_prediction_takes_any_folder_or_list(pets):
    sources = sources_of("train_data_file = pets", IMAGE_INPUT)
    schema = sources.load().schema
    loose = save_image("pets/z.png", 5)
    save_image("pets/unheard of/a.png", 5)
    assert (to_predict(sources, "pets", schema).x == [loose, *pets, loose]).all()
    paths = to_predict(sources, save("paths.txt", "\n".join(NAMES)), schema)
    assert (paths.x == pets).all() and paths.sample_name(1) == NAMES[1]


@pytest.mark.parametrize("size", [(1024, 768), (1021, 763), (1020, 762), (200, 150)])
def test_a_large_jpeg_gives_nearly_what_its_pixels_do(size):
    coarse = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    Image.fromarray(coarse).resize(size).save("a.jpg", quality=92)
    with Image.open("a.jpg") as image:
        image.save("a.png")
    fitted = Shape(32, 32, 3), ImageFit("crop", "bicubic", 0.875)
    from_jpeg, from_pixels = (decode_image(name, *fitted) for name in ("a.jpg", "a.png"))
    assert np.abs(from_jpeg.astype(int) - from_pixels).mean() < 0.5
