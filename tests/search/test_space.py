"""What `search(...)` may hold, and what the other actions make of it."""

from pathlib import Path

import pytest
from support import will, will_json, write
from support.runs import job

from will import Brain
from will.builder.builtins import Vocabularies, built_in_registry
from will.config.stack import Stack
from will.errors import InputError
from will.search.space import Range, Space

VOCABULARY = Vocabularies(built_in_registry())


def space_of(*overrides, stack=None):
    stack = stack or Stack()
    for override in overrides:
        stack = stack.with_override(override)
    return Space(stack, VOCABULARY)


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("batch=search(8,16, 8)", ("8", "16")),
        ('a.active=Search ("bn, relu", tanh, "")', ("bn, relu", "tanh", "")),
        ("a.formula=search(max(x, 0), x)", ("max(x, 0)", "x")),
        ("a.node=search(${min(a, b)}, 4)", ("${min(a, b)}", "4")),
        ("load_file=search(../a.bin, ../b.bin)", ("../a.bin", "../b.bin")),
        ("batch=search(8..1e3, LOG)", Range(8, 1000, log=True, whole=True)),
        ("momentum=search(0 .. 1)", Range(0, 1, log=False, whole=False)),
        ("vars.width=search(-2 ... 3)", Range(-2, 3, log=False, whole=True)),
        ("vars.width=search(.5..2.)", Range(0.5, 2, log=False, whole=False)),
    ],
)
def test_spellings(override, expected):
    (parameter,) = space_of(override).parameters
    assert (parameter.range or parameter.choices) == expected


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("batch=search(8)", "write search(a, b, c)"),
        ("batch=search(8 to 16)", "write search(a, b, c)"),
        ("batch=search(8, 16", "write search(a, b, c)"),
        ("batch=search[8, 16]", "write search(a, b, c)"),
        ("batch=search(8,, 16)", "an empty choice"),
        ("batch=search(8 .. )", "ends are numbers"),
        ("batch=search(4, 8 .. 16)", "write search(a, b, c)"),
        ("batch=search(8 .. 16, 2)", "only log"),
        ("batch=search(16 .. 8)", "lower number to a higher"),
        ("batch=search(1 .. 1e999)", "lower number to a higher"),
        ("batch=search(8 .. 16x)", "must be numbers"),
        ("batch=search(0.5 .. 8)", "whole"),
        ("momentum=search(0 .. 1, log)", "above 0"),
        ("a.window=search(1, 3), search(1, 3)", "one search"),
        ("a.node=search(1, search(2, 3))", "cannot hold another"),
        ("output_dir=search(a, b)", "same for all trials"),
        ("trials=5", "write search.trials"),
        ("label_column=search(x)", "nothing to search"),
    ],
)
def test_mistakes(override, words):
    with pytest.raises(InputError) as caught:
        space_of(override)
    assert words in str(caught.value)


def test_a_drawn_number_is_short_and_stays_in_its_range():
    assert Range(1e-5, 1, True, False).spell(0.0000123456) == "1.23e-5"
    assert Range(0.999, 0.9999, False, False).spell(0.99912345) == "0.999123"
    assert Range(0.12345, 9, False, False).spell(0.12346) == "0.12345"


def test_best_ini_means_what_the_trial_had():
    Path("sub").mkdir()
    write("sub/b.csv", "")
    text = (
        "train_data_file = search(a.csv, b.csv)\n[vars]\nwidth = search(1, 2)\n"
        "[a]\nwindow = search(3, 5)\nwindow_width = 1\nnode = 4\nactive = bn, search(relu, gelu)\n"
    )
    space = space_of(stack=Stack().with_file(write("sub/net.ini", text)))
    values = {"train_data_file": "b.csv", "vars.width": "2", "a.window": "5", "a.active": "gelu"}
    assert space.ini_with(values) == (
        "[will]\ntrain_data_file = sub/b.csv\n\n[vars]\nwidth = 2\n\n"
        "[a]\nwindow = 5\nwindow_width = 1\nactive = bn, gelu\n"
    )


@pytest.mark.parametrize(
    "action",
    [
        *("--train", "--test", "--summary", "--profile", "--check", "--print-config", "--runs"),
        *("--graph=a.dot", "--export=a.safetensors", "--predict=test.npz"),
    ],
)
def test_other_actions_refuse_an_open_search(action):
    result = will("-c", job(hidden="node = search(4, 8)"), action)
    assert result.exit_code == 2
    assert "[layer_2] node = search(4, 8) is still open" in result.stderr
    assert not Path("runs").exists()


def test_python_refuses_an_open_search():
    brain = Brain(quiet=True)
    brain.load(job("batch = search(4 .. 8)"))
    with pytest.raises(InputError, match="still open"):
        brain.run()


def test_an_overridden_search_and_its_section_leave_no_trace():
    job("solver = ada_delta; momentum = search(0.5, 0.9)")
    write("more.ini", "momentum = 0.5\n[search]\ntrials = 4\n")
    facts = will_json("-c", "net.ini,more.ini", "--strict", "--train")
    assert "search" not in Path(facts["run_dir"], "config.ini").read_text()
