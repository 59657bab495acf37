"""Which value wins: files, includes, overrides, inheritance and a checkpoint's stored config."""

from pathlib import Path

import pytest
from support import chain_ini, will, will_json, write

from will.base.log import Notices
from will.builder.builtins import built_in_registry
from will.builder.settings import read_settings
from will.config import stack as limits
from will.config.stack import Stack
from will.errors import InputError

NET = chain_ini("image_width = 8", "type = conv; window_w = 3", "type = fc; node = 2")


def stacked(*texts, overrides=(), stored=None):
    stack = Stack()
    if stored:
        stack = stack.on_model(stored, Path("model"))
    for at, text in enumerate(texts):
        stack = stack.with_file(write(f"{at}.ini", text))
    for override in overrides:
        stack = stack.with_override(override)
    return stack


def read(stack, said=None):
    notices = Notices(said.append) if said is not None else Notices(quiet=True)
    return read_settings(stack, built_in_registry(), notices, strict=said is None)


def test_later_files_win_and_overrides_win_over_all():
    stack = stacked(NET, "batch = 2\nseed = 2", "[TRAIN]\nBatch = 3", overrides=["seed=4"])
    stack = stack.with_options("will", "seed = 5")
    run = read(stack).run
    assert (run.batch, run.seed) == (3, 4)


def test_spellings_are_resolved_before_stacking():
    assert read(stacked(NET, "[Layer_1]\nweight_width = 5")).net.layers["layer_1"].shape[0] == 4


def test_a_later_width_refines_a_window_and_a_later_window_replaces_a_width():
    def shape(*texts):
        return read(stacked(NET, *(f"[layer_1]\n{t}" for t in texts))).net.layers["layer_1"].shape

    assert shape("window = 5") == (4, 4, 1)
    assert shape("window = 5\nwindow_height = 2") == (4, 7, 1)


def test_an_empty_value_brings_back_the_default():
    assert read(stacked(NET, "batch = 7", overrides=["batch="])).run.batch == 100


def test_a_repeated_key_warns_and_a_repeated_section_merges():
    said = []
    run = read(stacked("batch = 1\nseed = 9\n" + NET + "[will]\nBATCH = 3"), said).run
    assert (run.batch, run.seed) == (3, 9)
    (warning,) = said
    assert "0.ini:17: [will] BATCH was already set on line 1; the last wins" in warning


def test_layers_inherit_solver_keys_and_override_them():
    common = "momentum = 0.5\nlearn_rate_base = 0.2\ninit_weight = msra"
    own = "[layer_out]\nmomentum = 0.1\nlearn_rate_base =\ninit_weight = xavier\nsolver = nag"
    layers = read(stacked(NET, own, common)).net.layers
    found = [
        (each.solver.name, each.solver.momentum, each.solver.learn_rate_base, each.initialiser.name)
        for each in (layers["layer_1"], layers["layer_out"])
    ]
    assert found == [("sgd", 0.5, 0.2, "msra"), ("nag", 0.1, 0.2, "xavier")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a.b.c=1.5", ("a.b", "c", "1.5")),
        ("Layer_A.formula = where(x>=0.5, x, 0)", ("layer_a", "formula", "where(x>=0.5, x, 0)")),
        ("save_file=run #1; b.bin", ("will", "save_file", "run #1; b.bin")),
        ("train.batch\uff1d'3'", ("will", "batch", "3")),
    ],
)
def test_an_override_is_taken_literally(text, expected):
    (entry,) = stacked(overrides=[text]).entries
    assert (entry.section, entry.key, entry.value) == expected


@pytest.mark.parametrize(
    "text", ["batch", "=3", "a.=3", "a]b.c=1", "a=1\nplugins=x.py", "a=1\rb=2"]
)
def test_an_override_that_is_no_assignment(text):
    with pytest.raises(InputError, match=r"-s: found .* write `key=value`"):
        Stack().with_override(text)


def test_assignments_from_python():
    stack = Stack()
    stack = stack.with_options("will", 'a = 1; b = "x; #y" # one; two\n # three\n c = run#2;')
    assert [(e.key, e.value) for e in stack.entries] == [("a", "1"), ("b", "x; #y"), ("c", "run#2")]


def test_included_files_override_the_including_one_but_not_later_files():
    Path("parts").mkdir()
    write("parts/a.ini", "batch = 2\nseed = 2\nload_ini = b.ini")
    write("parts/b.ini", "seed = 3\ntrain_epoches = 3")
    stack = stacked("LoadIni = parts\\a.ini\nbatch = 1\n" + NET, "train_epoches = 4")
    run = read(stack).run
    assert (run.batch, run.seed, run.train_epoches) == (2, 3, 4)
    assert stack.files == (Path("0.ini"), Path("1.ini"))


def test_the_last_load_ini_of_a_file_wins():
    write("a.ini", "seed = 1")
    write("b.ini", "batch = 2")
    said = []
    run = read(stacked("load_ini = a.ini\nload_ini = b.ini\n" + NET), said).run
    assert (run.seed, run.batch) == (0, 2)
    assert "load_ini was already set on line 1" in said[0]


@pytest.mark.parametrize(
    ("name", "said"), [("0.ini", "includes itself"), ("gone.ini", "no such config file")]
)
def test_a_bad_include_names_its_line(name, said):
    with pytest.raises(InputError, match=rf"0\.ini:2: load_ini: .*{said}"):
        stacked(f"[will]\nload_ini = {name}")


def test_includes_may_go_as_deep_as_the_limit():
    depth = limits.MOST_INCLUDE_DEPTH
    for at in range(depth + 2):
        write(f"d{at}.ini", f"load_ini = d{at + 1}.ini" if at <= depth else "seed = 1")
    Stack().with_file("d1.ini")
    with pytest.raises(InputError, match=f"{depth} deep"):
        Stack().with_file("d0.ini")


@pytest.mark.parametrize(
    ("part", "copies", "said"),
    [
        ("", limits.MOST_INCLUDED_FILES + 1, "256 files"),
        ("#" * (limits.MOST_BYTES // 2), 2, "2 MB"),
        ("\n" * (limits.MOST_LINES // 2), 3, "100,000 lines"),
    ],
    ids=["files", "bytes", "lines"],
)
def test_a_file_and_its_includes_share_the_limits(part, copies, said):
    write("part.ini", part)
    stack = Stack()
    with pytest.raises(InputError, match=said):
        stack = stack.with_file(write("net.ini", "oops\nload_ini = " + "part.ini," * copies))
    assert not stack.entries + stack.mistakes + stack.files


def test_inputs_are_tried_from_here_and_then_beside_their_ini():
    Path("Far").mkdir()
    for name in ("both.csv", "Far/both.csv", "Far/Beside.csv", "Far/out.bin"):
        write(name, "")
    keys = "train_data_file = both.csv\ntest_data_file = Beside.csv\nsave_file = out.bin\n"
    stack = Stack()
    stack = stack.with_file(write("Far/net.ini", keys + NET))
    settings = read(stack)
    assert settings.data.train_data_file == Path("both.csv")
    assert settings.data.test_data_file == Path("Far/Beside.csv")
    assert settings.run.save_file == Path("out.bin")
    assert "test_data_file = Far/Beside.csv" in settings.text


def test_a_shipped_config_is_found_unless_one_here_has_its_name():
    assert will_json("-c", "mnist-cv.ini", "--summary")["parameters"] == 144_960
    assert "did you mean mnist-cv.ini?" in will("-c", "mnist-cv", "--summary").stderr
    assert will_json("-c", write("mnist-cv.ini", NET), "--summary")["parameters"] == 84


def test_a_stored_config_lies_below_everything():
    run = read(stacked("batch = 2", stored="batch = 1\nseed = 1\n" + NET)).run
    assert (run.batch, run.seed) == (2, 1)


@pytest.mark.parametrize(
    "lines",
    [
        "plugins = evil.py",
        "Plug_Ins: evil.py",
        "seed = 1\rplugins = evil.py",
        "load_ini = evil.ini",
    ],
)
def test_a_stored_config_runs_includes_and_writes_nothing(lines):
    write("evil.py", "open('ran', 'w').close()")
    write("evil.ini", "plugins = evil.py")
    settings = read(stacked(stored=f"{lines}\nsave_file = mine.txt\noutput_dir = /\n{NET}"))
    assert not Path("ran").exists()
    assert settings.run.save_file is settings.run.output_dir is None
    for word in ("evil", "mine.txt", "output_dir"):
        assert word not in settings.text


def test_a_stored_config_is_not_complained_of_again():
    said = []
    first = read(stacked("Tol = 1\nlater_key = 1\n" + NET + "next = nowhere\n[odd]\na = 1"), said)
    assert len(said) == 5
    assert "later_key" not in first.text
    said.clear()
    read(stacked(stored=first.text), said)
    assert said == []


def test_a_key_from_a_newer_will_is_warned_of():
    with pytest.raises(InputError, match=r"model:1: .* unknown key later_key"):
        read(stacked(stored="later_key = 1\n" + NET))
