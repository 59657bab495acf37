import gzip
from pathlib import Path

import numpy as np
import pytest
from support.data import batch_of, loaded, refusal, save, sources_of, to_predict

from will.data.cells import number_in
from will.errors import InputError

CLEAN = """size,weight,colour,kind
1.5,1200.25,red,cat
2,-3.5,blue,dog
0.125,40,red,cat
4,5,red,dog
"""
NET = "node = 4"
X = [[1.5, 1200.25, 0, 1], [2, -3.5, 1, 0], [0.125, 40, 0, 1], [4, 5, 0, 1]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
LINE = "node = 1; active = none"


def flat(values):
    return np.reshape(values[:], (len(values), -1)).tolist()


def quoted_cells(text):
    return "".join('"' + line.replace(",", '","') + '"\n' for line in text.splitlines())


SAVED = {
    "clean": CLEAN,
    "decimal commas": GERMAN,
    "thousands": GERMAN.replace("1200", "1.200"),
    "thousands with blanks": GERMAN.replace("1200", "1\u00a0200"),
    "quoted thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "money and minus": CLEAN.replace("40", "$40").replace("-", "\u2212").replace("0.125", "12.5%"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": CLEAN.replace(",", "   "),
    "title": "Pets, as of May\n\n" + CLEAN,
    "padded title": "Pets;;;\n;;;\n" + GERMAN + ";;;\n",
    "sep line": "sep=;\n" + GERMAN,
    "comments": "# pets\n" + CLEAN + "# the end\n",
    "numpy header": "# " + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n , , ,\n"),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "margin": "," + CLEAN.replace("\n", "\n,"),
    "quoted": quoted_cells(CLEAN),
    "case and blanks": CLEAN.replace("40,red,cat", "40,Red ,cat ").replace(
        "5,red,dog", "5,red, dog"
    ),
    "header again": CLEAN.replace("4,5", "size,weight,colour,kind\n4,5"),
    "index": "".join(f"{at or ''},{line}\n" for at, line in enumerate(CLEAN.splitlines())),
    "crlf with a mark": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_alike_however_it_is_saved(way):
    train = loaded(save("t.dat", SAVED[way]), NET)
    assert flat(train.x) == X
    assert train.labels.tolist() == [0, 1, 0, 1]
    assert train.schema.output.classes == (
        "cat",
        "dog",
    )
    assert train.schema.input.row.input_names() == [
        "size",
        "weight",
        "colour=blue",
        "colour=red",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("-3.5", "NA"), ["t.csv:3", "row 2", "'weight'", "missing_values"]),
        (CLEAN.replace("40,red", "40,"), ["t.csv:4", "'colour'", "missing_values"]),
        (CLEAN.replace("-3.5", "3.5kg"), ["t.csv:3", "'3.5kg' is not a number"]),
        (CLEAN.replace("-3.5", "1_0"), ["t.csv:3", "not a number"]),
        (CLEAN.replace("-3.5", "inf"), ["t.csv:3", "infinite"]),
        (CLEAN.replace("-3.5,", ""), ["t.csv:3", "3 cells", "have 4"]),
        (CLEAN.replace("-3.5", "-3,5"), ["t.csv:3", "5 cells"]),
        (CLEAN.replace("blue,dog", '"blue'), ["t.csv:3", "quote"]),
        (CLEAN.replace("colour", "Size"), ["several columns", "size"]),
        (CLEAN.replace("blue", "red"), ["3 inputs", "layer_in has 4", "node = 3"]),
        (CLEAN + "1,1,red,bird\n", ["3 classes", "bird, cat, dog", "node = 3"]),
        (GERMAN.replace("-3,5", "-3.5"), ["decimal comma", "point"]),
        (CLEAN.splitlines()[0], ["no samples"]),
        (CLEAN.replace("blue", "bl\0ue") + " ", ["NUL"]),
        ("\x1f", ["no samples"]),
        ("\n\n", ["no samples"]),
        ("", ["no samples"]),
        ("[[1, 2]]", ["JSON", "object"]),
        ('{"a": 1}\n{"a": 2,}\n', ["t.csv:2", "not valid JSON"]),
    ],
)
def test_a_faulty_table_names_the_cause(text, words):
    message = refusal(save("t.csv", text), NET)
    assert all(word in message for word in words), message


def test_a_number_that_reads_two_ways_needs_the_decimal_mark():
    save("t.tsv", "a\tb\tkind\n1,234\t1\tcat\n5\t2\tdog\n")
    assert "decimal_mark" in refusal("t.tsv")
    assert loaded("t.tsv", more="decimal_mark = point").x[0, 0, 0, 0] == 1234
    assert loaded("t.tsv", more="decimal_mark = comma").x[0, 0, 0, 0] == 1.234


@pytest.mark.parametrize(
    ("cell", "mark", "value"),
    [
        ("(1,234.50)", "point", -1234.5),
        ("1'234.5", "point", 1234.5),
        ("12,34,567", "point", 1234567),
        ("1,5E+02", "comma", 150),
        ("\uff11\uff12", "point", 12),
        ("3,50 \u20ac", "comma", 3.5),
        ("1,23", "point", None),
        ("1.2.3", "point", None),
        ("e5", "point", None),
    ],
)
def test_numbers(cell, mark, value):
    assert number_in(cell, mark) == value


def test_missing_values_are_dropped_or_filled_on_request():
    save("t.csv", CLEAN + "?,7,,dog\n1,1,red,\n")
    said = []
    dropped = loaded("t.csv", NET, more="missing_values = drop", said=said)
    assert flat(dropped.x) == X
    assert any("dropped 2 rows" in line and "6, 7" in line for line in said)
    filled = loaded("t.csv", NET, more="missing_values = fill")
    assert flat(filled.x) == [*X, [1.75, 7, 0, 0]]


def test_cat_beside_cat_is_one_class_unless_each_has_an_output():
    save("t.csv", "a,b,kind\n1,2,Cat\n3,4,cat \n5,6,cat\n7,8,dog\n")
    assert loaded("t.csv").labels.tolist() == [0, 0, 0, 1]
    three = loaded("t.csv", outputs="node = 3; active = softmax")
    assert three.schema.output.classes == (
        "Cat",
        "cat",
        "dog",
    )


def test_a_second_table_means_what_the_first_did():
    save("train.csv", CLEAN)
    save("test.csv", "note,Kind,COLOUR,weight,size\nhm,dog,green,7,8\nok,dog,blue,9,10\n")
    said = []
    data = sources_of(
        "train_data_file = train.csv; test_data_file = test.csv", NET, said=said
    ).load()
    assert flat(data.test.x) == [[8, 7, 0, 0], [10, 9, 1, 0]]
    assert data.test.labels.tolist() == [1, 1]
    assert any(line.startswith("warning") and "green" in line for line in said)
    mean, std = np.mean(X, axis=0), np.std(X, axis=0)
    np.testing.assert_allclose(flat(batch_of(data.test)[0]), (flat(data.test.x) - mean) / std)


@pytest.mark.parametrize(
    "text",
    ["colour;weight;size\nblue;2,5;1\n", "1,2.5,blue\n", "size,weight,colour,kind\n1,2.5,blue,\n"],
)
def test_prediction_needs_no_labels(text):
    sources = sources_of(f"train_data_file = {save('t.csv', CLEAN)}", NET)
    dataset = to_predict(sources, save("new.csv", text), sources.load().schema)
    assert (flat(dataset.x), dataset.sample_name(0)) == ([[1, 2.5, 1, 0]], "1")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("size,colour,kind,other\n1,red,cat,2\n", "lacks 'weight'"),
        ("size,weight,colour\n1,2,red\n", "lacks the target column 'kind'"),
        ("size,weight,colour,kind\n1,2,red,bird\n", "test.csv:2: the label 'bird'"),
    ],
)
def test_a_second_table_that_differs_is_refused(text, words):
    save("test.csv", text)
    assert words in refusal(save("t.csv", CLEAN), NET, more="test_data_file = test.csv")


def test_a_table_without_a_header():
    save("t.csv", "1,0.5,7\n2,0.25,8\n1,0.75,9\n")
    save("new.csv", "3,4\n")
    sources = sources_of("train_data_file = t.csv; test_data_file = t.csv; label_column = 1")
    data = sources.load()
    assert data.schema.output.classes == (
        "1",
        "2",
    )
    assert flat(data.test.x) == [[0.5, 7], [0.25, 8], [0.75, 9]]
    assert data.test.labels.tolist() == [0, 1, 0]
    assert flat(to_predict(sources, "new.csv", data.schema).x) == [[3, 4]]
    assert "counting from 1" in refusal("t.csv", more="label_column = 0")


def test_regression_scales_its_targets_and_gives_them_back():
    save("t.csv", "time,p,q\n1700000000,100,1\n1700000001,300,2\n1700000002,800,6\n")
    train = loaded("t.csv", "node = 1", "node = 2; active = none", more="label_column = q, p")
    x, targets, _ = batch_of(train, dtype=np.float32)
    np.testing.assert_allclose(x.ravel(), np.array([-1, 0, 1]) * 1.5**0.5, rtol=1e-6)
    np.testing.assert_allclose(targets.std(axis=0), 1, rtol=1e-6)
    assert (train.schema.output.classes, train.schema.output.names) == ((), ("q", "p"))
    back = train.schema.output.in_own_units(targets[:, 0, 0])
    np.testing.assert_allclose(back, [[1, 100], [2, 300], [6, 800]], rtol=1e-5)


def test_one_target_column_is_never_broadcast():
    save("t.csv", "a,b,price\n1,2,0.5\n3,4,1.25\n5,6,2.5\n")
    message = refusal("t.csv", outputs="node = 3; active = none")
    assert "1 target" in message and "3 nodes" in message
    message = refusal(
        "t.csv", "node = 1", "node = 3; active = none", more="label_column = b, price"
    )
    assert "2 targets" in message and "3 nodes" in message


def test_one_output_classifies_two_classes_or_regresses():
    save("t.csv", "a,b,y\n1,2,1\n3,4,0\n5,6,1\n")
    binary = loaded("t.csv", outputs="node = 1; active = sigmoid")
    assert (binary.schema.output.classes, binary.schema.output.scaling) == (("0", "1"), None)
    assert batch_of(binary, outputs=(1, 1, 1))[1].ravel().tolist() == [1, 0, 1]
    assert loaded("t.csv", outputs=LINE).labels is None
    assert (
        loaded(save("t.csv", CLEAN), NET, "node = 1; active = sigmoid").labels.tolist()
        == [0, 1] * 2
    )
    save("t.csv", "a,b,y\n1,2,0.5\n3,4,7\n5,6,1\n")
    assert "t.csv:3" in refusal("t.csv", outputs="node = 1; active = sigmoid")


def test_columns_can_be_ignored_or_taken_as_text():
    save("t.csv", "id,zip,name,label,age\n1,101,al,a,30\n2,205,bo,b,40\n3,101,cy,a,50\n")
    train = loaded("t.csv", "node = 3", more="ignore_columns = name; text_columns = zip")
    assert flat(train.x) == [[1, 0, 30], [0, 1, 40], [1, 0, 50]]


def test_an_ignored_column_of_image_names_makes_no_list():
    save("t.csv", "file,a,b,kind\n1.png,1,2,cat\n2.png,3,4,dog\n")
    assert flat(loaded("t.csv", more="ignore_columns = file").x) == [[1, 2], [3, 4]]


def test_a_gap_in_the_first_row_makes_no_header():
    save("t.csv", "1,None,0\n3,4,1\n5,6,0\n")
    assert flat(loaded("t.csv", more="missing_values = fill").x) == [[1, 5], [3, 4], [5, 6]]


def test_labels_in_a_file_of_their_own_skip_the_dropped_rows():
    save("x.csv", "a,b\n1,2\n3,\n5,6\n")
    save("y.csv", "kind\ncat\ncat\ndog\n")
    train = loaded("x.csv", more="train_data_label_file = y.csv; missing_values = drop")
    assert (train.labels.tolist(), train.sample_name(1)) == ([0, 1], "3")


def test_rows_of_pixels_fill_an_image():
    save("t.csv", "label,p0,p1,p2,p3\n0,1,2,3,4\n1,5,6,7,8\n")
    train = loaded("t.csv", "image_width = 2")
    assert train.x[1, :, :, 0].tolist() == [[5, 6], [7, 8]]
    assert train.schema.input.scaling.mean == (4.5,)


def test_text_past_the_limit_is_refused_unread():
    with Path(save("t.csv", CLEAN * 20)).open("ab") as file:
        file.truncate((1 << 30) + 1)
    with pytest.raises(InputError, match="1,073,741,824 bytes at most"):
        loaded("t.csv", NET)
