"""The cells of ignored columns are in nothing that a command prints or writes."""

from pathlib import Path

import numpy as np
import pytest
from support import chain_ini, require, will, write
from support.data import save_image

ROWS = 40
NET = chain_ini("node = auto", "type = fc; node = auto; active = auto")


def table(name, order="ssn,town,age,label", header=True, extra=()):
    rows = [
        {
            "ssn": f"SSN-{at}",
            "town": ["Leeds", "York"][at % 2],
            "age": str(20 + at % 7),
            "label": "ab"[at % 3 == 0],
        }
        for at in range(ROWS)
    ]
    lines = [",".join(row[key] for key in order.split(",")) for row in rows]
    write(name, "\n".join([*[order] * header, *lines, *extra]))


def everything(*keys, net=NET, action="--train", status=0):
    """The command's output, and each file that it wrote."""
    write("n.ini", net)
    before = set(Path().rglob("*"))
    keys = ("train_data_file=t.csv", "train_epoches=2", "validation_split=0.3", *keys)
    result = will(
        "-c", "n.ini", *(f"-s{key}" for key in keys), action, "--json", "--export", "m.safetensors"
    )
    assert result.exit_code == status, result.output
    files = [path for path in set(Path().rglob("*")) - before if path.is_file()]
    assert status or any(path.suffix == ".html" for path in files)
    return result.stdout + result.stderr + "".join(path.read_text("latin-1") for path in files)


@pytest.mark.parametrize("name", ["ssn", "SSN ", "1", "-4"])
@pytest.mark.parametrize("keys", [(), ("test_data_file=test.csv",), ("id_column=ssn",)])
def test_a_table_by_name_or_number(name, keys):
    table("t.csv")
    table("test.csv", "age,label,town,ssn")
    text = everything(f"ignore_columns={name}", *keys)
    assert "SSN-" not in text
    assert "<td>Leeds</td>" in text or "<td>York</td>" in text


def test_a_search():
    require("optuna")
    table("t.csv")
    keys = "ignore_columns=ssn", "learn_rate_base=search(0.01, 0.1)", "search.trials=2"
    assert "SSN-" not in everything(*keys, action="--search")


def test_a_last_column_is_not_taken_for_the_target():
    table("t.csv", "age,town,ssn")
    assert "SSN-" not in everything("ignore_columns=3")


def test_a_first_sample_that_is_taken_for_the_header():
    table("t.csv", header=False)
    assert "SSN-" not in everything("ignore_columns=1", "header=yes")


def test_the_error_for_a_damaged_row():
    table("t.csv", extra=["SSN-99,York"])
    text = everything("ignore_columns=ssn", status=2)
    assert f"t.csv:{ROWS + 2}: this row has 2 cells" in text
    assert "SSN-" not in text


@pytest.mark.parametrize(("more", "status"), [("SSN-99,a", 0), ("SSN-5,c", 2)])
def test_ids_that_a_label_file_is_joined_by(more, status):
    table("t.csv", "ssn,town,age")
    table("y.csv", "ssn,label", extra=[more])
    write("y.csv", Path("y.csv").read_text().replace("SSN-7,a\n", ""))
    assert "SSN-" not in everything(
        "ignore_columns=ssn", "train_data_label_file=y.csv", status=status
    )


def test_a_label_file_of_arrays():
    np.save("x.npy", np.random.default_rng(0).normal(size=(ROWS, 3)))
    table("y.csv", "town,ssn")
    keys = "train_data_file=x.npy", "train_data_label_file=y.csv", "ignore_columns=2"
    assert "SSN-" not in everything(*keys)


@pytest.mark.parametrize(("name", "damage"), [("ssn", ""), ("3", ""), ("ssn", ",more")])
def test_a_list_of_photos(name, damage):
    for at in range(10):
        save_image(f"{at}.png", at, size=(4, 4, 3))
    lines = [f"{at}.png,{'ab'[at % 2]},SSN-{at}" for at in range(10)]
    write("t.csv", "\n".join(["file,kind,ssn", *lines]) + damage)
    net = chain_ini("width = 4; channel = 3", "type = fc; node = auto; active = auto")
    assert "SSN-" not in everything(f"ignore_columns={name}", net=net, status=2 * bool(damage))
