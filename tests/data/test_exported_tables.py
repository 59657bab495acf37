"""Tables as R, pandas, Spark, Weka and databases write them, and the labels in them."""

import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import require
from support.data import loaded, refusal, save, sources_of, to_predict

from will import Brain
from will.data.cells import Lookup

WORKBOOKS = Path(__file__).parent / "workbooks"
AUTO = {"inputs": "node = auto", "outputs": "node = auto; active = auto"}


def rows_of(dataset):
    return dataset.x[:].reshape(len(dataset), -1).tolist()


def column_of(labels):
    rows = (f'{at * 0.37:.2f},"{labels[at % len(labels)]}"' for at in range(24))
    return save("t.csv", "\n".join(["a,label", *rows]))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ('"a" "b" "y"\n"1" 2 2 "x"\n"2" 3 4 "z"\n', "x"),
        ("a\tb\ty\ngene1\t2\t2\tx\ngene2\t3\t4\tz\n", "x"),
        ("| a | b | y |\n|---|:--|---|\n| 2 | 2 | x |\n| 3 | 4 | z |\n", "x"),
        ("a::b::y\n2::2::x\n3::4::z\n", "x"),
        ("2~2~x\n3~4~z\n", "x"),
        ("a,b,y\n2,2,'no, really'\n3,4,z\n", "no, really"),
        ('a,b,y\n2,2,"say \\"hi\\", ok"\n3,4,z\n', 'say "hi", ok'),
        ("2 2 0\n3 4 1\n", "0"),
    ],
)
def test_layouts(text, first):
    train = loaded(save("t", text))
    assert rows_of(train) == [[2, 2], [3, 4]]
    assert (train.schema.output.classes[0], train.labels.tolist()) == (first, [0, 1])


@pytest.mark.parametrize("cells", ["1.234 987", "\u20ac1.200 \u20ac24.500"])
def test_more_points_that_may_separate_thousands(cells):
    text = "a,b,y\n{},1,x\n{},2,z\n".format(*cells.split())
    assert "set decimal_mark" in refusal(save("t.csv", text))


@pytest.mark.parametrize("labels", [["Asia", "EU", "NA"], ["alt", "null"], ["1", "2", "3+"]])
def test_classes_that_look_like_something_else(labels):
    train = loaded(column_of(labels), **AUTO)
    assert (train.schema.output.classes, len(train)) == (tuple(labels), 24)


def test_a_word_that_drops_rows_names_its_key():
    said = []
    loaded(column_of(["yes", "no", "NA"]), more="missing_values = drop", said=said, **AUTO)
    assert "if 'NA' is a class, set missing_words = none" in " ".join(said)


@pytest.mark.parametrize(
    ("labels", "tags"),
    [
        (["0 2", "1", "2", "0 1"], "012"),
        (["a+b", "a", "b", "c"], "abc"),
        (["a;b", "b;c", "a;c"], "abc"),
        (["['a' 'b']", "['c']"], "abc"),
        (["pet;cat", "pet;dog", "wild;cat", "wild;dog"], None),
        (["A+", "AC/DC", "B"], None),
        (["[0, 1]", "[1, 0]", "[1, 1]"], None),
    ],
)
def test_tags_are_told_from_classes(labels, tags):
    found = loaded(column_of(labels), **AUTO).schema.output.tags
    assert (found and "".join(found.names)) == tags


def test_a_code_or_a_flag_in_another_spelling():
    codes, flags = Lookup({"7": 0, "1000": 1, "true": 2}), Lookup({"False": 0, "True": 1})
    assert [codes(text) for text in ("7.000000e+00", "1000.000", "7.5", "1")] == [0, 1, None, None]
    assert [flags(text) for text in ("1", "0.0", "2")] == [1, 0, None]


@pytest.mark.parametrize(
    ("values", "counts"),
    [
        ([at - (at == 7) for at in range(60)], True),
        (range(1001, 1601, 10), True),
        ([at % 24 for at in range(60)], False),
    ],
)
def test_a_row_counter_with_slips_or_another_step(values, counts):
    rows, said = (f"{at % 7},{value},{at % 2}" for at, value in enumerate(values)), []
    loaded(save("t.csv", "\n".join(["a,b,y", *rows])), said=said)
    assert ("only to number the rows" in " ".join(said)) == counts


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize(
    ("factor", "words"), [(255, "far larger"), (1 / 255, "far smaller"), (3, "")]
)
def test_a_later_table_on_another_scale(typed, factor, words, capsys):
    values = np.random.default_rng(0).random((40, 2)) - [0, 0.5]
    for name, scale in (("t.csv", 1), ("new.csv", factor)):
        rows = (f"{a},{b},{at % 2}" for at, (a, b) in enumerate(values * scale))
        save(name, "\n".join(["a,b,y", *rows]))
    said = []
    sources = sources_of("train_data_file = t.csv", said=said)
    if typed:
        brain = Brain(quiet=True)
        brain.load("table.ini")
        brain.set_options(train_data_file="t.csv")
        sources = brain._config.sources
    to_predict(sources, "new.csv", sources.load().schema)
    told = " ".join(said) + capsys.readouterr().err
    assert f"'a', 'b' are {words}" in told if words else "those in training" not in told


@pytest.mark.parametrize(
    ("names", "dtype"), [([0, 1, 2], float), ([7, 8, 9], float), ("abc", "u1")]
)
def test_any_dataframe_goes_by_its_columns_names(names, dtype):
    values = np.random.default_rng(0).integers(0, 200, (6, 3)).astype(dtype)
    frame, brain = require("pandas").DataFrame(values, columns=list(names)), Brain(quiet=True)
    brain.set_options("layer_in", "node = 3; next = layer_out")
    brain.set_options("layer_out", "type = fc; node = 1")
    brain.set_options(train_epoches=1, learn_rate_base=1e-6, kernels="reference")
    brain.train(frame, np.arange(6.0))
    assert (brain.predict(frame[frame.columns[::-1]]) == brain.predict(values)).all()


def test_arff_declares_its_types():
    head = "@relation r\n@attribute a {1,2}\n@attribute b {NA,x}\n@attribute flag {0,1}\n"
    rows = "@inputs a, b\n@data\n" + "1,NA,0,1\n2,x,1,2\n2,x,1,3\n" * 2
    amounts = loaded(save("t.arff", f"{head}@attribute y numeric\n{rows}"), **AUTO)
    assert amounts.schema.input.row.input_names() == ["a=1", "a=2", "b=NA", "b=x", "flag"]
    assert amounts.schema.output.classes == ()
    nominal = f"{head}@attribute y {{1,2,30}}\n{rows}".replace(",3\n", ",30\n")
    assert loaded(save("t.arff", nominal), **AUTO).schema.output.classes == (
        "1",
        "2",
        "30",
    )


@pytest.mark.parametrize("name", ["sales.xls", "sales.xlsb"])
def test_excels_binary_formats(name):
    """The files were written by xlwt and pyxlsbwriter."""
    train = loaded(WORKBOOKS / name, **AUTO)
    days = [f"day=2020-01-0{day}" for day in range(1, 5)]
    others = ["size", "town=K\u00f6ln", "town=\u6771\u4eac", "paid=False", "paid=True"]
    assert train.schema.input.row.input_names() == days + others
    assert [row[4:6] for row in rows_of(train)] == [[1.25, 1], [24000, 0], [-0.5, 1], [3, 0]]
    assert train.labels.tolist() == [0, 1, 0, 1]


def test_a_stray_cell_far_out_in_a_binary_sheet_is_refused():
    row = b"\x00\x19" + struct.pack("<I21x", 1_000_000)
    cell = b"\x05\x10" + struct.pack("<IId", 16_000, 0, 1.0)
    end = b"\x92\x01\x00"
    with zipfile.ZipFile(WORKBOOKS / "sales.xlsb") as old, zipfile.ZipFile("t.xlsb", "w") as new:
        for name in old.namelist():
            more = row + cell if name.endswith("sheet2.bin") else b""
            new.writestr(name, old.read(name).replace(end, more + end))
    assert "row 1,000,001 and column 16,001" in refusal("t.xlsb")
