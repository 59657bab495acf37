"""Whatever the usual libraries write comes back cell for cell."""

import csv
import json
import random
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from support.data import read_table

from will.data.read import streams

PARTS = [
    *[
        "plain",
        "word",
        "it's",
        "5",
        "-1.5",
        "1,5",
        "NA",
        "null",
        "#1",
        "#",
        "=",
        "\\",
        "'",
        "''",
        '"',
        '""',
        ",",
        ";",
        "|",
        ":",
        "sep=;",
        "{}",
        "[x]",
        "---",
        "total",
    ],
    *("two words", "\t", "\n", "\n\n", "a\nb,c", "\x07", "\u00e9", "\u4e2d\u6587", "\U0001f600"),
    *("\u2028", "\x85", "\x0c", "\x1a"),
]
DIALECTS = [
    {"delimiter": delimiter, "quoting": quoting, "lineterminator": end}
    for delimiter in ",;\t|"
    for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC)
    for end in ("\n", "\r\n")
]


def hostile(seed, parts=PARTS):
    """A header and rows. Blanks around a cell mean nothing to will, so there are none."""
    draw = random.Random(seed)

    def cell():
        return "".join(draw.choices(parts, k=draw.choice([0, 1, 1, 2, 3, 6]))).strip()

    width, count = draw.randint(1, 5), draw.choice([3, 8, 30, 260])
    rows = [[*(cell() for _ in range(width)), draw.choice(["yes", "no"])] for _ in range(count)]
    return [*(f"c{at}" for at in range(width)), "label"], rows


def cells_of(file):
    table = read_table(file, "label_column = label")
    columns = (each.cells(with_gaps=True).tolist() for each in table.columns)
    return [each.name for each in table.columns], list(map(list, zip(*columns, strict=True)))


@pytest.mark.parametrize("at", range(len(DIALECTS)))
def test_the_csv_module(at, monkeypatch):
    monkeypatch.setattr(streams, "_BLOCK", 512)
    for seed in range(12 * at, 12 * at + 12):
        header, rows = hostile(seed)
        encoding = ("utf-8", "utf-8-sig", "utf-16")[seed % 3]
        with Path("t.csv").open("w", newline="", encoding=encoding) as file:
            csv.writer(file, **DIALECTS[at]).writerows([header, *rows])
        assert cells_of("t.csv") == (header, rows), seed


def by_openpyxl(frame, file):
    book = openpyxl.Workbook()
    for row in [list(frame), *frame.values.tolist()]:
        book.active.append(row)
    for cell in (cell for row in book.active for cell in row):
        cell.data_type = "s"  # or one that starts with = is a formula
    book.save(file)


def as_json_lines(frame, file):
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in frame.to_dict("records"))
    Path(file).write_text("".join(lines), "utf-8")


def as_parts(frame, folder):
    Path(folder).mkdir(exist_ok=True)
    for at, part in enumerate([frame[:2], frame[2:]]):
        part.to_parquet(f"{folder}/part-{at}.parquet")


WRITERS = {
    "pandas.csv": lambda frame, file: frame.to_csv(file, index=False),
    "pandas.tsv.gz": lambda frame, file: frame.to_csv(file, sep="\t", index=False),
    "pandas.json": lambda frame, file: frame.to_json(file, orient="records"),
    "pandas.jsonl": lambda frame, file: frame.to_json(file, orient="records", lines=True),
    "arrow.csv": lambda frame, file: pyarrow.csv.write_csv(pa.table(frame), file),
    "arrow.parquet": lambda frame, file: pyarrow.parquet.write_table(pa.table(frame), file),
    "parts": as_parts,
    "plain.jsonl": as_json_lines,
    "book.xlsx": by_openpyxl,
}


@pytest.mark.parametrize("file", WRITERS)
def test_other_writers(file):
    parts = [each for each in PARTS if "xlsx" not in file or each not in "\x07 \x0c \x1a"]
    for seed in range(15):
        header, rows = hostile(1000 + seed, parts)
        WRITERS[file](pd.DataFrame(rows, columns=header), file)
        assert cells_of(file) == (header, rows), seed


@pytest.mark.parametrize("file", [each for each in WRITERS if "xlsx" not in each])
def test_numbers_and_long_ids(file):
    random = np.random.default_rng(0)
    ids, sizes = 2**60 + random.permutation(40), random.normal(size=40).round(6)
    WRITERS[file](pd.DataFrame({"user": ids, "size": sizes, "label": ["a", "b"] * 20}), file)
    user, size, _ = read_table(file).columns
    assert user.cells().tolist() == list(map(str, ids))
    assert size.numbers().tolist() == sizes.tolist()
