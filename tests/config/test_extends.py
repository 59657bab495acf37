from pathlib import Path

import pytest
from support import will, will_json, write

from will.config.stack import Stack
from will.errors import InputError


def values(stack):
    return {entry.key: entry.value for entry in stack.entries if entry.key}


def test_extended_files_go_below_and_included_ones_above():
    write("a.ini", "w = a\nx = a\ny = a\nz = a")
    write("b.ini", "x = b\ny = b\nz = b")
    write("c.ini", "z = c")
    stack = Stack().with_file(
        write("net.ini", "y = net\nz = net\nload_ini = c.ini\nextends = a.ini, b.ini")
    )
    assert values(stack) == {"w": "a", "x": "b", "y": "net", "z": "c"}


def test_a_shared_base_does_not_undo_the_files_in_between():
    write("base.ini", "x = base\ny = base")
    write("a.ini", "extends = base.ini\nx = a")
    write("b.ini", "extends = base.ini\ny = b")
    assert values(Stack().with_file("a.ini").with_file("b.ini")) == {"x": "a", "y": "b"}
    both = write("net.ini", "extends = a.ini, b.ini")
    assert values(Stack().with_file(both)) == {"x": "a", "y": "b"}


def test_extends_from_the_command_line_goes_below_all_files():
    write("base.ini", "x = base\ny = base")
    stack = Stack().with_file(write("net.ini", "x = net")).with_override("extends=base.ini")
    assert values(stack) == {"x": "net", "y": "base"}


def test_a_file_may_extend_the_shipped_one_of_its_own_name():
    own = write("solver-adam.ini", "extends = solver-adam.ini\nclip_norm = 1")
    found = values(Stack().with_file(own))
    assert (found["solver"], found["clip_norm"]) == ("adam", "1")


def test_the_file_beside_it_comes_before_the_working_directorys():
    Path("job").mkdir()
    write("base.ini", "x = here")
    write("job/base.ini", "x = beside")
    assert values(Stack().with_file(write("job/net.ini", "extends = base.ini"))) == {"x": "beside"}


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("net.ini", "includes itself"),
        ("a.ini", "includes itself"),
        ("solver-adma.ini", "solver-adam"),
    ],
)
def test_a_cycle_or_a_missing_file_is_refused(name, words):
    write("a.ini", "extends = net.ini")
    with pytest.raises(InputError, match=f"ini:1: extends: .*{words}"):
        Stack().with_file(write("net.ini", f"extends = {name}"))


def test_a_checkpoint_extends_nothing():
    write("base.ini", "x = base")
    assert values(Stack().on_model("extends = base.ini", Path("model"))) == {}


def test_the_printed_config_runs_alone_and_remarks_only_on_what_was_changed():
    text = "extends = resnet18.ini, resnet20.ini\nbatch = 7\n"
    stack = ("-c", write("net.ini", text), "-s", "vars.width=4", "-s", "kernels=reference")
    printed = will(*stack, "--print-config").stdout
    remarks = [" ".join(line.split()) for line in printed.splitlines() if "#" in line]
    assert remarks == ["batch = 7 # net.ini:2", "kernels = reference # -s", "width = 4 # -s"]
    assert "resnet18" not in printed
    again = will_json("-c", write("again.ini", printed), "--strict", "--summary")
    assert again == will_json(*stack, "--summary")
