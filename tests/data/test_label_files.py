"""Labels find their samples by id or name, in any kind of file."""

import unicodedata
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image
from support import will_json
from support.data import (
    IMAGE_INPUT,
    batch_of,
    data_ini,
    loaded,
    refusal,
    save,
    save_image,
    sources_of,
)
from support.images import deep_png, tiff

from will.data.given import Given, Handed

TABLE = "id,a,b\n7,1,0\n8,2,0\n9,3,5\n10,4,5\n"
KEYS = "train_data_label_file = labels"
SIGMOIDS = "node = 3; active = sigmoid"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WILL_CACHE_DIR", str(tmp_path / "cache"))


def classes(train):
    return "".join(train.schema.output.classes[label] for label in train.labels)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("id,label\n10,y\n9,y\n8,x\n7,x\n", "xxyy"),
        ("label,ID\ny,10.0\nx,7.0\ny,9.0\nx,8.0\n", "xxyy"),
        ("sample_id,kind\n010,y\n009,y\n008,x\n007,x\n", "xxyy"),
        ("10,y\n9,y\n8,x\n7,x\n", "xxyy"),
        ("10 y\n9 y\n8 x\n7 x\n", "xxyy"),
        ("id label\n10 y\n9 y\n8 x\n7 x\n", "xxyy"),
        ("10 1\n9 1\n8 0\n7 0\n", "0011"),
        ("id,kind\n10,1\n9,1\n8,0\n7,0\n7,0\n", "0011"),
        ("x\nx\ny\ny\n", "xxyy"),
        (",label\n10,y\n9,y\n8,x\n7,x\n", "xxyy"),
        (",0\n0,x\n1,x\n2,y\n3,y\n", "xxyy"),
        (",id,kind\n0,10,1\n1,9,1\n2,8,0\n3,7,0\n", "0011"),
    ],
)
def test_a_table_is_joined_by_id(labels, expected):
    save("labels", labels)
    assert classes(loaded(save("t.csv", TABLE), more=KEYS)) == expected


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        ("a,sku\n1,C\n2,A\n3,B\n", "article,sold\nA,y\nB,y\nC,x\n"),
        ("index,a,uid\n0,1,3\n1,2,1\n2,3,2\n", "index,uid,sold\n0,1,y\n1,2,y\n2,3,x\n"),
        ("id,a\n1,1\n2,2\n3,3\n", ",sold\n0,x\n1,y\n2,y\n"),
    ],
)
def test_the_real_id_is_found_beside_a_row_index_and_under_another_name(table, labels):
    save("labels", labels)
    assert classes(loaded(save("t.csv", table), "node = auto", more=KEYS)) == "xyy"


@pytest.mark.parametrize(
    "line", ["C:\\me\\{0}.png;{1}", "/in/{0}.png,{1}", "{1} {0}.png", "{0}.png: {1}"]
)
def test_other_ways_to_name_an_image(line):
    for name in "abc":
        save_image(f"set/{name}.png")
    save("labels", "\n".join(line.format(*pair) for pair in ("cy", "ax", "by")))
    assert classes(loaded("set", IMAGE_INPUT, more=KEYS)) == "xyy"


@pytest.mark.parametrize(("file", "keys"), [("labels", ""), ("set", KEYS), ("t.csv", KEYS)])
def test_an_empty_label_is_refused_or_counted(file, keys):
    for name in "abc":
        save_image(f"set/{name}.png")
    save("t.csv", "id,p,q\nset/b.png,1,2\nset/c.png,3,4\nset/a.png,5,6".replace(".png", ""))
    text = "id,label\nset/a.png,x\nset/b.png,\nset/c.png,y\n"
    save("labels", text.replace(".png", "") if file == "t.csv" else text)
    inputs = "node = 2" if file == "t.csv" else IMAGE_INPUT
    assert "labels:3: row 2, column 'label': '' is a missing" in refusal(file, inputs, more=keys)
    train = loaded(file, inputs, more=f"{keys}; missing_values = drop")
    assert classes(train) == ("yx" if file == "t.csv" else "xy")
    assert train.reading.left_out == {"without a label": 1}


@pytest.mark.parametrize("outputs", [SIGMOIDS, "node = auto; active = auto"])
def test_a_tables_tags_may_come_one_to_a_row(outputs):
    save("labels", "id,tag\n10,sun\n7,sun\n8,sky\n9,sea\n7,sea\n9,sky\n")
    train = loaded(save("t.csv", TABLE), outputs=outputs, more=KEYS)
    assert train.schema.output.names == (
        "sea",
        "sky",
        "sun",
    )
    assert train.true_values().ravel().tolist() == [1, 0, 1, 0, 1, 0, 1, 1, 0, 0, 0, 1]


def test_predictions_name_the_tags():
    save("labels", "id,tag\n7,sun\n7,sea\n8,sky\n8,sun\n9,sun\n10,sun\n")
    keys = f"train_data_file = {save('t.csv', TABLE)}; {KEYS}; learn_rate_base = 1"
    job = ("-c", save("n.ini", data_ini(f"{keys}; train_epoches = 9", outputs=SIGMOIDS)))
    last = will_json(*job, "--train", "--predict", "t.csv")["predictions"][-1]
    assert last["prediction"] == "sun"


def test_pandas_targets_follow_their_index():
    pandas, said = pytest.importorskip("pandas"), []
    x = pandas.DataFrame(np.eye(3, 2), index=[2, 0, 1])
    for index, expected in (([1, 2, 0], "yyx"), ([0, 1, 2], "xyy")):
        given = Given(x, pandas.Series(list("xyy"), index=index))
        assert classes(sources_of("", said=said).load(handed=Handed(given)).train) == expected
    assert "paired by it" in said[0] and "y.loc[x.index]" in said[-1]


def test_what_either_side_lacks_is_counted():
    save("labels", "id,label\n11,y\n10,y\n8,x\n7,x\n")
    said, table = [], save("t.csv", TABLE.replace("7,1", "7,"))
    train = loaded(table, more=f"{KEYS}; missing_values = drop", said=said)
    assert classes(train) == "xy" and train.x[:][:, 0, 0, 0].tolist() == [2, 4]
    assert train.reading.left_out == {"with missing values": 1, "without a label": 1}
    assert train.reading.unused_labels == 1
    assert "1 sample without a label in labels: 9" in " ".join(said)


def test_an_id_may_cover_several_rows_or_span_two_columns():
    table = save("t.csv", "shop_id,day,a\n1,1,5\n1,2,6\n2,1,7\n2,2,8\n")
    save("labels", "shop_id,label\n2,y\n1,x\n")
    assert classes(loaded(table, "node = 3", more=KEYS)) == "xxyy"
    save("labels", "day,shop_id,label\n2,2,y\n1,2,x\n2,1,y\n1,1,x\n")
    assert classes(loaded(table, "node = 3", more=KEYS)) == "xyxy"


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ("id,label\n1,x\n2,x\n3,y\n4,y\n", "none of its ids"),
        ("id,label\n7,x\n8,x\n9,y\n7,y\n", "labels:5: this id has another label on line 2"),
    ],
)
def test_ids_that_do_not_fit_are_refused(labels, words):
    save("labels", labels)
    assert words in refusal(save("t.csv", TABLE), more=KEYS)


def test_arrays_and_their_ids():
    np.savez("x.npz", x=np.eye(3, 2), ids=["p", "q", "r"])
    save("labels", "name,label\nr,y\np,x\nq,y\n")
    assert classes(loaded("x.npz", more=KEYS)) == "xyy"
    np.savez("y.npz", y=[1, 0, 1], ids=["r", "p", "q"])
    assert classes(loaded("x.npz", more="train_data_label_file = y.npz")) == "011"
    np.save("x.npy", np.eye(3, 2))
    assert "set ignore_columns = name" in refusal("x.npy", more=KEYS)
    assert classes(loaded("x.npy", more=f"{KEYS}; ignore_columns = name")) == "yxy"


@pytest.mark.parametrize("first", [0, 1])
def test_shuffled_row_numbers_are_joined_by_the_key_and_never_guessed(first):
    np.save("x.npy", np.eye(12, 2))
    rows = (
        f"{at + first},{'xy'[int(at > 2)]}\n" for at in np.random.default_rng(0).permutation(12)
    )
    save("labels", "id,label\n" + "".join(rows))
    assert "set id_column = id" in refusal("x.npy", more=KEYS)
    assert classes(loaded("x.npy", more=f"{KEYS}; id_column = id")) == "xxx" + "y" * 9


def test_a_list_of_images_is_joined_by_name():
    for name in "abc":
        save_image(f"set/{name}.png")
    save("list.txt", "set/a.png\nset/b.png\nset/c.png\n")
    save("labels", "c y\na x\nb y\n")
    assert classes(loaded("list.txt", IMAGE_INPUT, more=KEYS)) == "xyy"


def test_a_folder_counts_what_either_side_lacks():
    for name in ("001", "002", "more/003"):
        save_image(f"set/{name}.png")
    save("labels", "id,label\n4,1\n3,1\n1,0\n")
    train = loaded("set", IMAGE_INPUT, more=KEYS)
    assert classes(train) == "01" and Path(train.names[1]) == Path("set/more/003.png")
    assert (train.reading.left_out, train.reading.unused_labels) == ({"without a label": 1}, 1)
    save_image("set/other/003.png")
    assert "may mean any of" in refusal("set", IMAGE_INPUT, more=KEYS)


def test_a_workbook_of_labels():
    book = openpyxl.Workbook()
    for row in [("id", "label"), (10, "y"), (9, "x"), (8, "y"), (7, "x")]:
        book.active.append(row)
        save_image(f"set/{row[0]}.png")
    book.save("labels")
    assert classes(loaded(save("t.csv", TABLE), more=KEYS)) == "xyxy"
    assert classes(loaded("set", IMAGE_INPUT, more=KEYS)) == "yxyx"


@pytest.mark.parametrize(
    "labels",
    [
        "file,sea,sky,sun\nset/a.png,1,0,1\nset/b.png,0,1,0\nset/c.png,1,1,0\nset/d.png,0,0,1",
        "file,tags\nset/a.png,sun sea\nset/b.png,sky\nset/c.png,sea sky\nset/d.png,sun",
        "f,tag\nset/a.png,sun\nset/b.png,sky\nset/a.png,sea\nset/c.png,sea\nset/c.png,sky\n"
        "set/d.png,sun",
        "set/a.png sun sea\nset/b.png sky\nset/c.png sea sky\nset/d.png sun",
    ],
)
@pytest.mark.parametrize(("file", "keys"), [("labels", ""), ("set", KEYS)])
def test_several_labels_for_an_image(labels, file, keys):
    for name in "abcd":
        save_image(f"set/{name}.png")
    save("labels", labels)
    train = loaded(file, IMAGE_INPUT, SIGMOIDS, more=keys)
    assert train.schema.output.names == (
        "sea",
        "sky",
        "sun",
    )
    assert train.true_values().ravel().tolist() == [1, 0, 1, 0, 1, 0, 1, 1, 0, 0, 0, 1]


def test_a_later_list_has_its_targets_found_by_name():
    save_image("a.png")
    (
        save("train.csv", "file,sea,sky,sun\na.png,1,0,1\n"),
        save("test.csv", "sun,sky,sea,f\n1,1,0,a.png"),
    )
    keys = "train_data_file = train.csv; test_data_file = test.csv"
    assert sources_of(keys, IMAGE_INPUT, SIGMOIDS).load().test.true_values().ravel().tolist() == [
        0,
        1,
        1,
    ]


def _by_pillow(mode, kind, **options):
    return lambda grey, path: Image.fromarray(grey).convert(mode).save(path, kind, **options)


def _by_hand(write):
    return lambda grey, path: save(path, write(grey))


def _turned(grey, path):
    exif = Image.Exif()
    exif[0x0112] = 8
    Image.fromarray(np.rot90(grey, -1)).save(path, "PNG", exif=exif)


WRITERS = [
    *(_by_pillow(mode, "PNG") for mode in ("L", "RGB", "RGBA", "P")),
    *(_by_pillow("L", kind) for kind in ("BMP", "GIF", "PPM", "TIFF")),
    _by_pillow("RGB", "WEBP", lossless=True),
    _turned,
    _by_hand(lambda grey: deep_png(np.dstack([grey * np.uint16(257)] * 3))),
    _by_hand(lambda grey: tiff(grey * np.uint16(257), white_is_zero=True)),
    _by_hand(lambda grey: tiff(grey * np.uint16(257), deflate=True)),
    _by_hand(lambda grey: tiff(grey / np.float32(255))),
]


@pytest.mark.parametrize("seed", range(40))
def test_one_set_of_images_reads_alike_in_every_dialect(seed):
    random = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    def in_any_form(name):
        return unicodedata.normalize(one_of("NFC", "NFD"), name)

    greys = np.random.default_rng(0).integers(0, 256, (5, 4, 6), np.uint8)
    stems, labels = ["007", "a b", "caf\u00e9", "d.v2", "\ud55c"], ["cat"] * 2 + ["h\u00e9ron"] * 3
    layout, only = one_of("folders", "splits", "list", "label file"), one_of(None, one_of(*WRITERS))
    root = "set/training_set" if layout == "splits" else "set"
    paths = []
    for grey, stem, label in zip(greys, stems, labels, strict=True):
        folder = f"{root}/{label}" if layout in ("folders", "splits") else root
        paths.append(f"{folder}/{stem}{one_of('.png', '.JPG', '.tiff')}")
        (only or one_of(*WRITERS))(grey, save(f"{folder}/{in_any_form(Path(paths[-1]).name)}", ""))
    if layout == "splits":
        save_image("set/test_set/1.png")

    order = range(5) if layout == "list" else random.permutation(5)
    names = paths if layout == "list" else one_of(paths, stems, [Path(p).name for p in paths])
    delimiter, slash = one_of(",", ";", "\t", " "), one_of("/", "\\")
    rows = [(in_any_form(names[at]).replace("/", slash), labels[at]) for at in order]
    lines = map(delimiter.join, one_of([], [("file", "label")]) + rows)
    save("labels", one_of("\n", "\r\n").join(lines), one_of("utf-8", "utf-8-sig", "utf-16"))

    file, keys = {"list": ("labels", ""), "label file": ("set", KEYS)}.get(layout, ("set", ""))
    train = loaded(file, "image_width = 6; image_height = 4", more=keys)
    assert [train.schema.output.classes[label] for label in train.labels] == labels
    np.testing.assert_allclose(batch_of(train)[0][..., 0], greys / 255, atol=1e-6)
