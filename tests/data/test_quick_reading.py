"""Plain cells and lines are read in bulk, with just the results of reading them one by one."""

import numpy as np
import pytest

from will.data.read.grids import numbers
from will.data.read.grids.pieces import JOINT, CellStore, EvenRows
from will.data.read.grids.records import Style

ODD = ["", "NA", "-", ".", "-.", "5.", ".5", "-0.0", "1-2", "--1", "1.2.3", "1e-05", "+3", "1_0"]
ODD += ["1,234", "1.234,5", "007", "é", "٣", "nan", "9" * 15, "9" * 16, "-" + "9" * 15]


@pytest.mark.parametrize("mark", ["point", "comma"])
def test_numbers(monkeypatch, mark):
    random = np.random.default_rng(0)
    values = random.normal(size=3000) * 10.0 ** random.integers(-3, 9, 3000)
    cells = [f"{each:.{at % 9}f}" for at, each in enumerate(values)]
    cells = [each.replace(".", ",") for each in cells] if mark == "comma" else cells
    pieces = [JOINT.join([*odd, *cells, *odd]) for odd in ([], ODD, *([each] for each in ODD))]
    assert len(numbers._short_decimals(pieces[0], mark)[1]) < 300
    found = [numbers.numbers_in(piece, mark, ()) for piece in pieces]
    monkeypatch.setattr(numbers, "_WORTH_ARRAYS", np.inf)
    for piece, (values, wrong) in zip(pieces, found, strict=True):
        expected = numbers.numbers_in(piece, mark, ())
        assert (list(map(repr, values)), wrong) == (list(map(repr, expected[0])), expected[1])


@pytest.mark.parametrize(
    ("text", "is_plain"),
    [
        ("a,b\n 1 ,\t2\n,\n", True),
        ("a,b\n1,2,3\n4\n", False),
        ('a,b\n"1",2\n', False),
        ("a,b\n\n1,2\n", False),
    ],
)
def test_lines(text, is_plain):
    style, lines = Style(","), text.splitlines(keepends=True)
    rows, expected = style.rows(lines), list(style.reader(lines))
    assert isinstance(rows, EvenRows) == is_plain
    if is_plain:
        assert CellStore.of_rows(rows[1:]).columns == [[f"1{JOINT}"], [f"2{JOINT}"]]
    rows, expected = ([[c.strip() for c in row] for row in each] for each in (rows, expected))
    assert rows == expected
