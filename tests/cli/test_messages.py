"""What will says of a config's mistakes, and the commands that show a config."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import chain_ini, will, will_json, write

NET = chain_ini("image_width = 6", "type = conv; window = 3", "type = fc; node = 2")


def told(text, *arguments, status=2):
    result = will("-c", write("net.ini", text), "--summary", *arguments)
    assert result.exit_code == status, result.output
    return result.stderr.splitlines()


def line_of(text, words):
    return f"net.ini:{next(at for at, line in enumerate(text.splitlines(), 1) if words in line)}:"


@pytest.mark.parametrize(
    ("section", "line", "words"),
    [
        ("will", "adjust_lr = stpe", ["one of fixed, inv", "did you mean step?"]),
        ("will", "learn_rate_base = 0,01", ["comma"]),
        ("will", "gamma = fast", ["a number"]),
        ("will", "batch = 0", ["at least 1"]),
        ("layer_1", "active = rleu", ["sigmoid", "did you mean relu?"]),
        ("layer_out", "cost = msee", ["cross_entropy", "did you mean mse?"]),
        ("layer_1", "window_width = 7", ["7x3", "layer_in is 6x6x1"]),
        ("layer_1", "channel = 1e15", ["1,000,000,000,000,000", "limit"]),
        ("layer_1", "channel = 2e9", ["4x4x2000000000", "limit"]),
        ("layer_1", "active = " + "relu, " * 33, ["32 activations"]),
    ],
)
def test_a_mistake_is_told_once_with_its_file_and_line(section, line, words):
    text = f"{NET}[{section}]\n{line}\n"
    (error,) = told(text)
    assert error.startswith(f"error: {line_of(text, line)} [{section}] ")
    for each in words:
        assert each in error


@pytest.mark.parametrize(("word", "said"), [("cnov", "did you mean conv?"), ("", "needs a type")])
def test_a_wrong_type_brings_no_complaints_of_its_keys(word, said):
    (error,) = told(NET.replace("conv", f"{word}\nchannel = 2"))
    assert said in error


def test_softmax_on_a_single_node():
    text = chain_ini("node = 3", "type = fc; node = 1; active = softmax")
    (error,) = told(text)
    assert line_of(text, "softmax") in error
    assert "sigmoid, or two nodes" in error


def test_a_combine_of_unequal_maps_shows_its_inputs():
    text = NET.replace("next = layer_1", "next = layer_1, sum").replace("= layer_out", "= sum")
    text = text.replace("window = 3", "window = 2") + "[sum]\ntype = combine\nnext = layer_out"
    (error,) = told(text)
    assert f"{line_of(text, '[sum]')} [sum]" in error
    assert "layer_1 is 5x5x1, layer_in is 6x6x1" in error


def test_all_mistakes_come_at_once_in_order_and_before_the_data():
    text = chain_ini(
        "image_width = 6; active = rleu",
        "type = conv; window = 9",
        "type = pool; window = 2",
        "type = cnov; channel = -1",
        "type = fc; node = 1; active = softmax; cost = l3",
        common="solver = sdg; train_data_file = missing.npz; not a line; batch = x",
    )
    result = will("-c", write("net.ini", text), "--train", "-s", "seed=-1")
    assert result.exit_code == 2
    wrong = ["sdg", "not a", "= x", "rleu", "= 9", "cnov", "= -1", "softmax", "l3"]
    places = [line.split()[1] for line in result.stderr.splitlines()]
    assert places == [*(line_of(text, words) for words in wrong), "-s:"]


def test_a_reference_to_a_broken_layer_adds_no_mistake():
    layers = ("type = conv; window = 9", "type = fc; node = 2", "type = fc; reference = layer_1")
    (error,) = told(chain_ini("image_width = 6", *layers))
    assert "[layer_1] the window" in error


def test_values_are_checked_even_when_the_graph_is_broken():
    text = NET.replace("next = layer_out", "next = layer_ot").replace("node = 2", "node = two")
    warning, *errors = told(text)
    assert "next names layer_ot, but there is no such layer; did you mean layer_out?" in warning
    assert [error.split()[1] for error in errors] == [line_of(text, "_ot"), line_of(text, "two")]
    assert "it ends at layer_1" in errors[0]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("[will]\nauthor = me", "unknown key author"),
        ("[notes]", "is an unknown section"),
        ("[will]\ndropout_rate = 0.1", "belongs in a layer's section"),
        ("[layer_in]\nnode = 35", "node = 35 is ignored"),
    ],
)
def test_a_warning_and_under_strict_an_error(lines, words):
    text = f"{NET}{lines}\n"
    (warning,) = told(text, "--quiet", status=0)
    assert warning.startswith(f"warning: net.ini:{text.count(chr(10))}: ")
    assert words in warning
    assert told(text, "--strict") == [warning.replace("warning", "error", 1)]


def test_idle_keys_share_one_notice_and_pass_strict():
    text = f"WorkType = 0\nsolver = ada_delta\nmomentum = 0.5\n{NET}pool_type = max\nTol = 1\n"
    (notice,) = told(text, "--strict", status=0)
    assert "WorkType, layer_out.Tol (obsolete); momentum, layer_out.pool_type (not used" in notice


def test_a_flood_of_mistakes_is_cut_short_and_cannot_steer_the_terminal():
    errors = told(NET + "\x1b[2J\n" * 100)
    assert (len(errors), errors[-1]) == (41, "error: and 60 more")
    assert "\x1b" not in errors[0]
    assert "?[2J" in errors[0]


def test_under_json_a_refusal_is_one_object():
    result = will("-c", write("net.ini", "batch = x\n" + NET), "--summary", "--json")
    assert result.exit_code == 2
    assert json.loads(result.stdout)["error"].startswith("net.ini:1: [will] batch = x")


def test_the_summary():
    write("net.ini", NET + "[layer_spare]\n[layer_1]\nneed_train = 0\nactive = relu")
    facts = will_json("-c", "net.ini", "--summary")
    found = [(each["shape"], each["parameters"], each["flops"]) for each in facts["layers"]]
    assert found == [([6, 6, 1], 0, 0), ([4, 4, 1], 10, 16 * 18 + 16), ([1, 1, 2], 34, 64)]
    assert (facts["parameters"], facts["pruned"], facts["fits"]) == (44, ["layer_spare"], True)
    text = will("-c", "net.ini", "--summary").stdout
    for words in (
        "4x4x1",
        "frozen 10",
        "conv: reference (",
        "44 parameters",
        "pruned: layer_spare",
    ):
        assert words in text


def test_the_printed_config_says_who_set_what_and_runs():
    write("net.ini", NET)
    write("more.ini", "[Train]\nTrainEpoches = 3\nbatch = 9\n[layer_1]\nweight_width = 2")
    stack = ("-c", "net.ini,more.ini", "-s", "batch=5", "-s", "save_file=a #1.bin")
    text = will(*stack, "--print-config").stdout
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert lines[:4] == [
        "[will]",
        "train_epoches = 3 # more.ini:2",
        "batch = 5 # -s",
        'save_file = "a #1.bin" # -s',
    ]
    again = ("-c", write("again.ini", text), "--strict")
    assert will_json(*again, "--summary") == will_json(*stack, "--summary")
    facts = will_json(*stack, "--print-config")
    assert facts["config"] == text
    assert facts["sections"]["layer_1"]["window_width"] == {"value": "2", "origin": "more.ini:5"}


def test_a_config_with_mistakes_is_printed_and_refused():
    result = will("-c", write("net.ini", "batch = x\nbtach = 1\n" + NET), "--print-config")
    assert result.exit_code == 2
    assert "[layer_out]" in result.stdout
    assert [line[:19] for line in result.stderr.splitlines()] == [
        "error: net.ini:1: [",
        "error: net.ini:2: [",
    ]


def test_a_file_of_solver_keys_can_be_printed_but_not_run():
    assert will("-c", write("net.ini", "momentum = 0.5"), "--print-config").exit_code == 0
    assert "no layers" in told("momentum = 0.5")[0]


def test_a_save_folder_is_created_or_refused_before_training():
    np.savez("data.npz", x=np.eye(2, 36, dtype=np.float32), y=np.arange(2))
    stack = ("-c", write("net.ini", f"train_data_file = data.npz\ntrain_epoches = 1\n{NET}"))
    refusal = will(*stack, "-s", "save_file=net.ini/model", "--train")
    assert refusal.exit_code == 2
    assert "cannot write in net.ini" in refusal.stderr
    assert "epoch" not in refusal.output
    will_json(*stack, "-s", "save_file=new\\deep\\model", "--train")
    assert Path("new/deep/model").is_file()
