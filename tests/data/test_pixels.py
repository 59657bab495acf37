"""Deep images, transparency and awkward photos."""

import struct
import subprocess
import sys
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin
from support import require
from support.data import (
    IMAGE_INPUT,
    loaded,
    refusal,
    save,
    save_image,
    schema_of,
    sources_of,
    to_predict,
)
from support.images import deep_png, ppm, tiff

from will.base.shape import Shape
from will.data.features import image as image_feature
from will.data.media.images import opening
from will.data.media.images.decoding import decode_image
from will.data.media.images.deep import deep_image
from will.data.media.images.fit import ImageFit
from will.data.media.kinds import BadFile
from will.data.storage import source_of
from will.data.store import Stored
from will.errors import InputError

PAIR = "image_width = 2; image_height = 1"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WILL_CACHE_DIR", str(tmp_path / "cache"))


def two_classes(first, second, **keys):
    save("set/a/1.tif", first), save("set/b/1.tif", second)
    return loaded("set", keys.pop("inputs", PAIR), **keys)


def later(content, train, more=""):
    """The input that a new file gives, by the stored preprocessing, and what was said."""
    said, stored = [], schema_of(train.schema.to_json())
    x = to_predict(sources_of(more, PAIR, said=said), save("new", content), stored).x
    return x.ravel().tolist(), " ".join(said)


@pytest.mark.parametrize(
    ("dtype", "values", "options", "black", "white"),
    [
        ("u2", [20, 21, 110, 111], {}, 0, 255),
        ("u2", [1, 2, 3000, 3001], {}, 0, 4095),
        ("u2", [1, 2, 3000, 4095], {"bits": 12}, 0, 4095),
        ("u2", [1, 2, 3000, 60000], {"white_is_zero": True}, 0, 65535),
        ("i2", [-1000, 0, 1, 3000], {}, -1000, 4095),
        ("i4", [5, 6, 70000, 900000], {}, 0, 2**20 - 1),
        ("u4", [0, 6, 2**30, 3 * 2**30], {}, 0, 2**32 - 1),
        ("f4", [0.1, 0.2, 0.9, 1.02], {}, 0, 1),
        ("f4", [0.5, 0.75, 200, 255], {}, 0, 255),
        ("f4", [0.1, 1, 1, 10], {}, 0, 10),
        ("f4", [1e-9, 2e-9, 3e-9, 4e-9], {}, 0, 4e-9),
    ],
)
def test_deep_images_share_one_scale_at_full_precision(dtype, values, options, black, white):
    if "bits" in options:
        require("imagecodecs")
    files = [tiff(row, **options) for row in np.array(values, dtype).reshape(2, 1, 2)]
    train, expected = two_classes(*files), (np.array(values) - black) / (white - black)
    np.testing.assert_allclose(train.x.ravel(), expected, rtol=1e-6)
    assert later(files[0], train)[0] == train.x[0].ravel().tolist()


@pytest.mark.parametrize("write", [deep_png, tiff, ppm, partial(ppm, white=4095, as_text=True)])
def test_deep_colours_keep_their_low_bytes(write):
    values = np.random.default_rng(0).integers(0, 4096, (2, 1, 2, 3), np.uint16)
    train = two_classes(*map(write, values), inputs=f"{PAIR}; channel = 3")
    np.testing.assert_allclose(train.x, values / 4095, rtol=1e-6)
    grey = loaded("set", PAIR).x[..., 0]
    np.testing.assert_allclose(grey, values @ [0.299, 0.587, 0.114] / 4095, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["u2", "i2", "u4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("order", "<>")
def test_every_layout_of_a_tiff_gives_its_values(dtype, order):
    require("imagecodecs")
    values = np.random.default_rng(0).integers(0, 1000, (5, 19, 3)).astype(dtype)
    packed = {"deflate": True, "predictor": 3 if "f" in dtype else 2}
    layouts = [
        {},
        {"planar": True},
        {"deflate": True},
        packed,
        packed | {"planar": True, "tile": 16},
    ]
    for layout in layouts + [{"bits": 10}, {"bits": 14, "planar": True}] * (dtype == "u2"):
        found = deep_image(save("a.tif", tiff(values, order=order, **layout)))
        assert (found.values == values).all(), layout


@pytest.mark.parametrize("compression", ["tiff_lzw", "packbits"])
def test_a_tiff_in_many_strips(compression):
    require("imagecodecs")
    values = np.random.default_rng(0).integers(0, 60000, (7, 5), np.uint16)
    Image.fromarray(values).save("a.tif", compression=compression, strip_size=30)
    assert (deep_image("a.tif").values[..., 0] == values).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_a_photo_is(orientation):
    values = np.arange(6, dtype=np.uint8).reshape(2, 3)
    photo = Image.fromarray(values)
    photo.getexif()[274] = orientation
    found = deep_image(save("a.tif", tiff(values.astype("u2"), tags={274: orientation})))
    assert found.values[..., 0].tolist() == np.asarray(ImageOps.exif_transpose(photo)).tolist()


@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA", "CMYK"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_uncompressed_tiff_is_turned_as_a_photo_is(mode, orientation):
    photo = Image.fromarray(np.arange(0, 240, 40, dtype=np.uint8).reshape(2, 3)).convert(mode)
    photo.getexif()[274] = orientation
    photo.save("a.tif", exif=photo.getexif())
    expected = ImageOps.exif_transpose(photo).convert("L")
    found = decode_image("a.tif", Shape(*expected.size, 1), ImageFit())
    assert found[..., 0].tolist() == np.asarray(expected).tolist()


def test_a_compressed_deep_tiff_names_the_extra_that_it_needs():
    for name in ("tiff_lzw", "tiff_adobe_deflate"):
        Image.new("I;16", (2, 1), 300).save(f"{name}.tif", compression=name)
    code = (
        "import sys; sys.modules['imagecodecs'] = None\n"
        "from will.data.media.images.deep import deep_image\n"
        "print(deep_image('tiff_adobe_deflate.tif').values.max()); deep_image('tiff_lzw.tif')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() == "300.0"
    assert "pip install 'will-nn[codecs]'" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("layout", [{}, {"compression": "zlib"}, {"tile": (16, 16)}])
@pytest.mark.parametrize("kept", [0.002, 0.03, 0.5, 0.95])
def test_a_deep_tiff_that_is_cut_short_is_refused(layout, kept):
    values = np.random.default_rng(0).integers(0, 60000, (48, 48), np.uint16)
    require("tifffile").imwrite("a.tif", values, rowsperstrip=8, **layout)
    content = Path("a.tif").read_bytes()
    with pytest.raises(BadFile, match="damaged"):
        decode_image(save("b.tif", content[: int(kept * len(content))]), Shape(2, 2, 1), ImageFit())


def test_a_fourth_band_is_a_channel_unless_it_is_alpha():
    values = np.array([[[4095, 0, 0, 0], [1, 2, 3, 4]]], np.uint16)
    bands = two_classes(*[tiff(values)] * 2, inputs=f"{PAIR}; channel = 4").x[0]
    np.testing.assert_allclose(bands, values / 4095, rtol=1e-6)
    np.testing.assert_allclose(loaded("set", f"{PAIR}; channel = 3").x[0], bands[..., :3])
    assert deep_image(save("a.tif", tiff(values, tags={338: 2}))).alpha[0, 0] == 0
    with pytest.raises(BadFile, match="13 bands"):
        deep_image(save("a.tif", tiff(np.zeros((1, 1, 13), np.uint16))))


def test_the_other_pages_of_a_stack_are_reported():
    page, said = Image.new("I;16", (2, 1), 300), []
    page.save(save("set/a/1.tif", b""), save_all=True, append_images=[page])
    save_image("set/b/1.png")
    loaded("set", PAIR, said=said)
    assert "only the first page or frame of 1 image" in said[0]


def test_deep_images_that_stay_in_the_store_have_the_same_values(monkeypatch):
    train = two_classes(*(tiff(np.array([[1, value]], np.uint16)) for value in (3000, 3001)))
    monkeypatch.setattr(image_feature, "_LARGE_IMAGE", 1)
    stored = loaded("set", PAIR)
    assert isinstance(source_of(stored.x)[0], Stored) and (stored.x[:] == train.x).all()
    assert stored.fingerprint() == train.fingerprint()


def test_deep_greys_with_alpha():
    pale = np.array([[[65001, 65535], [123, 0]]], np.uint16)
    train = two_classes(deep_png(pale), deep_png(pale))
    np.testing.assert_allclose(train.x[0].ravel(), [65001 / 65535, 0])
    both = loaded("set", f"{PAIR}; channel = 2").x[0]
    np.testing.assert_allclose(both, pale / 65535, rtol=1e-6)


def test_image_range_overrides_the_guess_and_the_cache():
    files = [tiff(np.array([[100, value]], np.uint16)) for value in (150, 200)]
    assert two_classes(*files).x.max() == np.float32(200 / 255)
    assert two_classes(*files, more="image_range = 100, 200").x.ravel().tolist() == [0, 0.5, 0, 1]


def test_later_images_on_another_scale_are_warned_of():
    unit, counts = (tiff(np.array([[0, peak]], np.float32)) for peak in (1, 200))
    x, said = later(counts, two_classes(unit, unit))
    assert x == [0, 200] and "0 to 200, which goes beyond image_range = 0, 1" in said
    twelve, more = (tiff(np.array([[0, peak]], np.uint16)) for peak in (4000, 8000))
    assert "goes beyond" in later(more, two_classes(twelve, twelve))[1]
    assert not later(twelve, two_classes(twelve, twelve))[1]
    assert "far smaller" in later(unit, two_classes(counts, counts))[1]


def test_weights_that_know_only_bytes():
    train = two_classes(*[tiff(np.array([[0, 255]], np.uint8))] * 2)
    assert train.schema.input.image.range is None
    assert later(tiff(np.array([[257, 65535]], np.uint16)), train) == ([1, 255], "")
    dim = tiff(np.array([[0, 1023]], np.uint16))
    assert "set image_range" in later(dim, train)[1]
    assert later(dim, train, "image_range = 0, 1023") == ([0, 1], "")
    assert later(tiff(np.array([[0.8, 1.02]], np.float32)), train)[0] == [204, 255]


def test_gaps_in_floats_do_not_set_the_scale():
    said, files = [], [tiff(np.array([[0.5, gap]], np.float32)) for gap in (np.nan, -3.4e38)]
    assert two_classes(*files, said=said).x.ravel().tolist() == [0.5, 0, 0.5, 0]
    assert "in 2 images count as 0" in said[0]
    marked = tiff(np.array([[0.5, -9999]], np.float32), tags={42113: b"-9999\0"})
    assert two_classes(marked, marked).x.ravel().tolist() == [0.5, 0, 0.5, 0]


def stroke(grey):
    image = Image.new("LA", (2, 1), (77, 0))
    image.putpixel((1, 0), (grey, 255))
    image.save("stroke.png")
    return Path("stroke.png").read_bytes()


@pytest.mark.parametrize(
    ("greys", "key", "behind"),
    [
        ((255, 254), "", 0),
        ((230, 120), "", 0),
        ((0, 120), "", 255),
        ((0, 255), "", 128),
        ((255, 254), "image_background = 404040", 64),
    ],
)
def test_one_background_for_the_set_and_for_later_images(greys, key, behind):
    train = two_classes(*map(stroke, greys), more=key)
    assert train.x.ravel().tolist() == [behind, greys[0], behind, greys[1]]
    assert later(stroke(9), train)[0] == [behind, 9]


def test_a_new_image_that_changes_the_background_outdates_the_cache():
    assert two_classes(stroke(120), stroke(121)).x[0].ravel().tolist() == [255, 120]
    save("set/b/2.png", stroke(255))
    assert loaded("set", PAIR).x[0].ravel().tolist() == [0, 120]


@pytest.mark.parametrize("key", ["image_range = 5", "image_range = 9, 1", "image_background = x"])
def test_faulty_keys(key):
    with pytest.raises(InputError, match=key.split()[0]):
        sources_of(key, PAIR)


@pytest.mark.parametrize(
    "stored",
    [
        {"image_range": {"black": 1, "white": 1, "by_depth": False}},
        {"image_range": {"black": 0}},
        {"image_background": "rgb(999,0,0)"},
        {"image_background": 7},
    ],
)
def test_damaged_checkpoints(stored):
    with pytest.raises(InputError, match="damaged"):
        schema_of(stored)


def test_a_photo_with_a_faulty_exif_tag_is_turned_upright():
    tags = struct.pack("<HHIHH", 0x112, 3, 1, 6, 0) + struct.pack("<HHI4s", 0x11A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    save_image("a.jpg", size=(6, 4, 3), format="JPEG", exif=exif)
    with Image.open("a.jpg") as image:
        expected = np.rot90(image, -1)
    assert (decode_image("a.jpg", Shape(6, 4, 3), ImageFit()) == expected).all()


@pytest.mark.parametrize(
    ("marker", "content"), [(0xE0, b"JFIF\0"), (0xE2, b"ICC_PROFILE\0"), (0xEE, b"Adobe")]
)
def test_a_photo_with_a_faulty_segment_is_read_and_turned(marker, content):
    exif = Image.Exif()
    exif[274] = 6
    save_image("a.jpg", size=(6, 4, 3), format="JPEG", exif=exif)
    segment = bytes([0xFF, marker, 0, len(content) + 2]) + content
    save("b.jpg", b"\xff\xd8" + segment + Path("a.jpg").read_bytes()[2:])
    sound, faulty = (decode_image(name, Shape(6, 4, 3), ImageFit()) for name in ("a.jpg", "b.jpg"))
    assert (faulty == sound).all()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize(
    "trailer", [b"", b"\xff" * 50, b"\0\0Image_UTC_Data\xff\xc0\0\x02\xff\x85SEFT" * 9]
)
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(options, trailer):
    exif = Image.Exif()
    exif[274] = 6
    save_image("a.jpg", size=(64, 48, 3), format="JPEG", exif=exif, **options)
    content, size = Path("a.jpg").read_bytes(), (Shape(64, 48, 3), ImageFit())
    found = decode_image(save("b.jpg", content[:-2] + trailer), *size)
    assert (found == decode_image("a.jpg", *size)).all()
    for end in (-300, len(content) // 2, content.rindex(b"\xff\xda")):
        with pytest.raises(BadFile):
            decode_image(save("c.jpg", content[:end] + trailer), *size)


def test_a_png_with_faulty_metadata_is_read():
    long = PngImagePlugin.PngInfo()
    long.add(b"zTXt", b"note\0\0" + zlib.compress(bytes(2 << 20)))
    pixels = save_image("a.png", pnginfo=long)
    save("b.png", Path("a.png").read_bytes().replace(b"zTXtnote", b"tEXtnose"))
    for name in ("a.png", "b.png"):
        assert (decode_image(name, Shape(6, 4, 3), ImageFit()) == pixels).all()


def test_heic_is_read_through_its_extra():
    heif = pytest.importorskip("pillow_heif")
    heif.from_pillow(Image.new("RGB", (64, 64), (200, 40, 90))).save("a.heic", quality=95)
    found = decode_image("a.heic", Shape(1, 1, 3), ImageFit())
    np.testing.assert_allclose(found.ravel(), [200, 40, 90], atol=4)


def test_a_heic_of_ten_bits_keeps_them():
    heif, found = pytest.importorskip("pillow_heif"), []
    for level in (400, 401):
        pixels = np.full((16, 16, 3), level << 6, np.uint16)
        image = heif.from_bytes("RGB;16", (16, 16), pixels.tobytes())
        image.save("a.heic", quality=-1, chroma=444)
        found.append(deep_image("a.heic").values.mean() / 64)
    np.testing.assert_allclose(found, [400, 401], atol=0.4)


def test_formats_that_cannot_be_read_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    monkeypatch.setattr(opening, "_reads_heic", opening._reads_heic.__wrapped__)
    save_image("set/a/1.png"), save("set/b/1.jpg", b"\0\0\0\x18ftypheic" + bytes(99))
    assert "pip install pillow-heif" in refusal("set", IMAGE_INPUT)
    with pytest.raises(BadFile, match="JPEG XL"):
        decode_image(save("a.jxl", b"\xff\x0a" + bytes(9)), Shape(1, 1, 1), ImageFit())
