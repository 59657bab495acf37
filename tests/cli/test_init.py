import os
from pathlib import Path

import pytest
from support import will, will_json, write
from support.photos import write_photos

from will import Brain


def data_options(ini):
    brain = Brain(strict=True, quiet=True)
    brain.load(ini)
    return brain._config.outline.data


@pytest.mark.parametrize("name", ["pets", "photos", "my pets #2; v1.5", "猫と犬", "it's ${x}"])
def test_a_folder_of_photos_gets_a_short_ini_and_the_next_command(name):
    write_photos(f"data/{name}", each=2)
    result = will("--init", f"data/{name}/")
    assert "6 photos in 3 classes: blue (2), green (2), red (2)" in result.stdout
    assert result.stdout.rstrip().endswith(" --train")
    assert len(Path(f"{name}.ini").read_text(encoding="utf-8").splitlines()) < 10
    options = data_options(f"{name}.ini")
    assert options.train_data_file == Path("data", name)
    assert options.validation_split == 0.2


def test_a_folders_own_split_is_kept():
    for part in ("Train", "valid", "test"):
        write_photos(f"pets/{part}", each=1)
    options = data_options(will_json("--init", "pets")["ini"])
    assert options.train_data_file == Path("pets/Train")
    assert options.validation_data_file == Path("pets/valid")
    assert options.test_data_file == Path("pets/test")


def test_the_present_folder_gives_its_name(monkeypatch):
    write_photos("pets", each=1)
    monkeypatch.chdir("pets")
    assert will_json("--init", ".")["command"] == "will -c pets.ini --train"


def test_no_file_is_overwritten():
    write_photos("pets", each=1)
    write("pets.ini", "mine")
    result = will("--init", "pets")
    assert (result.exit_code, Path("pets.ini").read_text()) == (2, "mine")
    assert "pets.ini exists" in result.stderr


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("pets/red", "not sorted into classes"),
        ("pets/red/000.png", "no recipe for this"),
        ("empty", "no recipe for this"),
        ("missing", "does not exist"),
    ],
)
def test_other_data_is_refused_with_the_way_on(data, message):
    write_photos("pets", each=1)
    Path("empty").mkdir()
    result = will("--init", data)
    assert result.exit_code == 2
    assert message in result.stderr and "subfolder" in result.stderr
    assert not list(Path().glob("*.ini"))


def test_a_table_gets_its_target_and_types_and_any_keys_that_were_given():
    rows = [f"{at},0{at % 9 + 1}/02/2021,{'ab'[at % 2]},{at % 7 / 2},{at % 5}" for at in range(40)]
    write("my sales.csv", "\n".join(["nr,day,shop,price,size", *rows]))
    refused = will("--init", "my sales.csv")
    assert refused.exit_code == 2 and "Set date_order" in refused.stderr
    result = will("--init", "my sales.csv", "-s", "date_order=dmy", "-s", "label_column=price")
    assert "40 rows, to predict price" in result.stdout
    assert "left out: nr (it only numbers the rows)" in result.stdout
    options = data_options("my sales.ini")
    assert (options.label_column, options.date_order) == (("price",), "dmy")
    assert options.types_of_columns() == [("day", "date"), ("shop", "category")]


def test_paths_may_be_written_as_on_windows():
    for folder in ("data/my pets", "data/new"):
        write_photos(folder, each=1)
    facts = will_json("--init", Path("data/my pets"), "-s", r"test_data_file=data\new")
    options = data_options(facts["ini"])
    assert options.train_data_file == Path("data/my pets")
    assert options.test_data_file == Path("data/new")
    mark = '"' if os.name == "nt" else "'"
    assert facts["command"] == f"will -c {mark}my pets.ini{mark} --train"
