"""One table gives the same arrays, whatever its dialect or its kind of file."""

import csv
import datetime
import gzip
import io
import random
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pytest
from support import chain_ini, require, write
from support.data import loaded, refusal, save, sources_of

from will.base.log import Notices
from will.data.given import Given, Handed
from will.data.schema import Schema
from will.experiment.config import Config

WORDS = ["red", "dark blue", "gr\u00fcn", "a, b", 'say "hi"', "x;y", "it's"]


def random_table(seed):
    """Columns of Python values; None is missing."""
    draw = random.Random(seed)
    makers = {
        "count": lambda: draw.randrange(-50, 50_000),
        "price in \u20ac": lambda: round(draw.uniform(-10, 5000), 2),
        "ratio": lambda: round(draw.uniform(1, 9), 3),
        "colour": lambda: draw.choice(WORDS),
        "sold": lambda: draw.random() < 0.5,
        "day": lambda: datetime.date(2020, 1, 1) + datetime.timedelta(draw.randrange(900)),
    }
    rows = draw.randrange(25, 40)
    columns = {
        name: [None if draw.random() < 0.05 else makers[name]() for _ in range(rows)]
        for name in draw.sample(list(makers), len(makers))
    }
    return columns | {"label": [draw.choice(["cat", "dog"]) for _ in range(rows)]}


def rows_of(columns):
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def as_text(columns, draw):
    mark, groups = draw.choice([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\u00a0")])
    missing, delimiter = draw.choice(["", "NA", "?", "null"]), draw.choice(",;\t|")

    def spelt(value):
        if type(value) in (int, float):
            return f"{value:,}".translate({ord(","): groups, ord("."): mark})
        return missing if value is None else str(value)

    out = io.StringIO(draw.choice(["", "", "Sales of May\n\n", "# exported\n"]))
    out.seek(0, io.SEEK_END)
    quoting, end = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), draw.choice(["\n", "\r\n"])
    writer = csv.writer(out, delimiter=delimiter, quoting=quoting, lineterminator=end)
    padding = [""] * draw.randrange(2)
    writer.writerows([*map(spelt, row), *padding] for row in rows_of(columns))
    content = out.getvalue().encode(draw.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return save("t.txt", gzip.compress(content) if draw.random() < 0.2 else content)


def as_arff(columns):
    def spelt(value):
        return "?" if value is None else repr(str(value) if type(value) is not float else value)

    head = "".join(f"@attribute '{name}' string\n" for name in columns)
    rows = "".join(f"{', '.join(map(spelt, row))}\n" for row in rows_of(columns)[1:])
    return save("t.arff", f"% toy\n@RELATION toy\n{head}\n@DATA\n{rows}")


def as_xlsx(columns, name="t.xlsx", **others):
    book = openpyxl.Workbook()
    for title, rows in (others | {"Data": [["Sales"], [], *rows_of(columns)]}).items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)
    return name


def read(source, schema=None, keys=""):
    """As a net with typed columns reads a file or a frame."""
    is_file = isinstance(source, str)
    common = f"missing_values = fill; {keys}" + f"; train_data_file = {source if is_file else ''}"
    layers = (
        "node = auto",
        "type = column_embedding; layout = auto; node = 2",
        "type = fc; node = auto; active = auto",
    )
    config = replace(Config.blank(), notices=Notices(lambda _: None))
    config = config.with_stack(
        config.stack.with_file(Path(write("net.ini", chain_ini(*layers, common=common))))
    )
    [(*_, samples)] = config.survey_data(schema, Handed(None if is_file else Given(source))).read
    schema = Schema(samples.features, dialect=samples.table.dialect())
    return SimpleNamespace(
        x=samples.inputs["layer_in"], y=samples.y, schema=schema, samples=samples
    )


def assert_same(source, columns, first):
    """Both as the training table, and as a later one."""
    for found in (read(source), read(source, first.schema)):
        np.testing.assert_array_equal(found.x, first.x)
        assert found.y.tolist() == columns["label"]
        assert found.schema.features == first.schema.features


@pytest.mark.parametrize("seed", range(6))
def test_every_dialect_gives_the_same_arrays(seed):
    columns, draw = random_table(seed), random.Random(seed)
    records = [dict(zip(columns, row, strict=True)) for row in rows_of(columns)[1:]]
    first = read(as_text(columns, draw))
    types = {each.column: each.name for each in first.schema.features}
    assert [types[name] for name in ("ratio", "colour", "day")] == ["number", "category", "date"]
    for _ in range(8):
        assert_same(as_text(columns, draw), columns, first)
    for source in (as_arff(columns), columns, records):
        assert_same(source, columns, first)


@pytest.mark.parametrize("kind", ["xlsx", "ods", "parquet", "pandas", "nullable", "arrow"])
def test_sheets_parquet_and_frames_give_the_arrays_of_the_csv(kind):
    columns = random_table(7)
    source = frame = require("pandas").DataFrame(columns)
    if kind == "xlsx":
        source = as_xlsx(columns, Notes=[["Do not edit"]])
    elif kind == "ods":
        require("odf")
        frame.to_excel(source := "t.ods", index=False)
    elif kind == "parquet":
        require("pyarrow")
        frame.set_axis(frame.index[::-1] * 3).to_parquet(source := "t.parquet")
    elif kind == "nullable":
        source = frame.convert_dtypes().astype({"colour": "category", "day": "datetime64[ns]"})
        source["ratio"] = frame["ratio"].astype("float32")
    elif kind == "arrow":
        source = require("pyarrow").table(columns)
    assert_same(source, columns, read(as_text(columns, random.Random(0))))


def test_a_sheets_numbers_need_no_decimal_mark_though_its_texts_do():
    save("t.csv", "km;age;label\n1.250,5;1,5;x\n3;2;y\n")
    as_xlsx({"km": [24.125, "24.000"], "age": [1, 2], "label": ["x", "y"]})
    test = sources_of("train_data_file = t.csv; test_data_file = t.xlsx").load().test
    assert test.x[:, 0, 0, 0].tolist() == [24.125, 24000]


def test_two_sheets_with_tables_need_the_key():
    as_xlsx({"a": [1, 2], "b": [3, 4], "y": ["p", "q"]}, Old=[["c", "d", "e"], [5, 6, "p"]])
    assert "'Old', 'Data'; choose one, as in sheet =" in refusal("t.xlsx")
    for keys in ("sheet = data", "sheet = 2", "label_column = y"):
        assert loaded("t.xlsx", more=keys).x[:, 0, 0].tolist() == [[1, 3], [2, 4]]
    assert "its sheets are" in refusal("t.xlsx", more="sheet = New")


def test_a_stray_cell_far_out_is_refused_before_room_is_made_for_it():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save("t.xlsx")
    assert "row 1,000,000" in refusal("t.xlsx")


ARFF = "@relation r\n@attribute a real\n@attribute 'b c' integer\n@attribute class {p, q}\n@data\n"


def test_sparse_arff_omits_zeros_and_first_values():
    train = loaded(save("t.arff", ARFF + "{0 1.500, 2 q}\n{1 7} % none\n3 4 'q'\n"))
    assert train.x[:, 0, 0].tolist() == [[1.5, 0], [0, 7], [3, 4]]
    assert train.labels.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (ARFF + "1,2\n", "t:6: this row has 2 values"),
        (ARFF + "1,2,p,{5}\n", "instance weights"),
        (ARFF + "{7 1}\n", "an index below 3"),
        (ARFF, "no samples"),
        (ARFF.replace("real", "relational"), "relational"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "cannot be read as a workbook"),
        (b"PAR1\x15" + bytes(60), "Parquet"),
    ],
)
def test_a_faulty_file_names_the_cause(content, words):
    assert words in refusal(save("t", content))
