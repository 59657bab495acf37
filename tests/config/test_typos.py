"""A mistyped key stops the command, and what was never meant for will does not."""

from dataclasses import replace
from pathlib import Path

import pytest
from support import chain_ini, will, will_json, write
from support.runs import LAST, job
from support.search import search_job, searched

from will import Brain, InputError
from will.checkpoints.format import read_checkpoint, write_checkpoint

NET = chain_ini(
    "node = 4",
    "type = fc; node = ${width}; active = relu",
    "type = pair",
    "type = fc; node = 2",
    common="batch = 2",
) + (
    "[vars]\nwidth = 3\n[block.pair]\nfactor = 2\n[block.pair.out]\ntype = fc\nnode = ${factor}\n"
    "[block.spare.out]\ntype = direct\n[layer_spare]\ntype = direct\n"
)


def summary(more, *overrides):
    files = write("net.ini", NET), write("more.ini", more.replace("; ", "\n"))
    return will("-c", ",".join(files), *(f"-s{each}" for each in overrides), "--summary")


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("lable_column = a", "did you mean label_column?"),
        ("learn_rate_bsae = 1", "did you mean learn_rate_base?"),
        ("learning_rate = 1", "did you mean learn_rate_base?"),
        ("batch_size = 1", "did you mean batch?"),
        ("epochs = 1", "unknown key epochs"),
        ("shuffle = 0", "belongs in [data_preparer]"),
        ("active = relu", "belongs in a layer's section"),
        ("trials = 3", "belongs in [search]"),
        ("width = 3", "the variable is vars.width"),
        ("[layer_1]; batch = 1", "belongs in [will]"),
        ("[layer_1]; ndoe = 1", "did you mean node?"),
        ("[layer_2]; facter = 1", "did you mean factor?"),
        ("[layer_2]; need_trian = 0", "has no parameter need_trian"),
        ("[layer_2.otu]; node = 1", "did you mean layer_2.out?"),
        ("[data_preparer]; flpi = 1", "did you mean flip?"),
        ("[search]; trails = 3", "did you mean trials?"),
        ("[vars]; widht = 3", "did you mean width?"),
        ("[block.pair]; facter = 3", "nothing in the block uses ${facter}"),
        ("[block.piar]; factor = 3", "did you mean pair?"),
        ("[wil]; batch = 1", "did you mean will?"),
        ("[DataPreparer]; flip = 1", "did you mean data_preparer?"),
        ("[serach]; trials = 1", "did you mean search?"),
        ("[var]; width = 1", "did you mean vars?"),
        ("[layer_ot]; node = 1", "did you mean layer_out?"),
    ],
)
def test_a_near_miss_in_a_file_is_an_error(lines, words):
    result = summary(lines)
    assert result.exit_code == 2
    (error,) = result.stderr.splitlines()
    assert error.startswith("error: more.ini:") and words in error


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("author=me", "unknown key author"),
        ("LearnSpeed=1", "use learn_rate_base"),
        ("dropout_rate=0.1", "belongs in a layer's section"),
        ("notes.author=me", "[notes] is an unknown section"),
        ("layer_7.node=1", "[layer_7] is an unknown section"),
        ("layer_7.type=fc", "[layer_7] is an unknown section"),
        ("layer_1.window=3", "this layer (full_connect, relu) has no key window"),
        ("layer_1.dropout_rate=0.1", "has no key dropout_rate"),
        ("layer_2.colour=red", "has no parameter colour"),
        ("layer_spare.colour=red", "unknown key colour"),
        ("block.spare.colour=red", "unknown key colour"),
        ("search.colour=red", "unknown key colour"),
        ("vars.colour=red", "nothing uses ${colour}"),
    ],
)
def test_any_key_that_nothing_reads_is_an_error_in_an_override_but_not_in_a_file(override, words):
    result = summary("", override)
    assert result.exit_code == 2
    assert result.stderr.startswith("error: -s: ") and words in result.stderr

    name, value = override.split("=")
    section, _, key = name.rpartition(".")
    brain = Brain(quiet=True)
    brain.load("net.ini")
    brain.set_options(section or "will", **{key: value})
    with pytest.raises(InputError) as refusal:
        brain.init()
    assert words in str(refusal.value)
    brain.set_options(section or "will", **{key: None})
    assert brain.net.parameters == 29

    assert summary(f"[{section or 'will'}]; {key} = {value}").exit_code == 0


def test_what_the_original_read_still_runs():
    lines = (
        "dropout_rate = 0.3; bn_epsilon = 1e-3; Tol = 1; test_train_origin = 0; lr_steps = 3; "
        "[data_preparer]; type = 1; path = mnist; format = mnist; [data_preparer_test]; trans = 0; "
        "[layer_out2]; type = fc; nodes = 3; [layer_output]; next = layer_missing"
    )
    assert summary(lines).exit_code == 0
    brain = Brain(quiet=True)
    brain.load("net.ini")
    brain.setOptions("layer_1", "output=784; window_w=5; remark=ours")
    assert brain.net.parameters == 29


def test_a_key_that_suits_another_choice_is_no_error():
    assert summary("", "solver=adam", "momentum=0.5", "layer_spare.node=3").exit_code == 0
    brain = Brain(quiet=True)
    brain.load("net.ini")
    brain.set_options("layer_1", active="dropout", dropout_rate=0.1)
    brain.set_options("layer_1", active="tanh")
    assert brain.net["layer_1"].active == ["tanh"]


def test_a_search_may_choose_an_activation_that_lacks_a_key():
    search_job("")
    facts = searched("layer_2.active=search(tanh, elu)", "layer_2.elu_alpha=0.5", trials=2)
    assert [trial["state"] for trial in facts["trials"]] == ["complete"] * 2
    result = will("-c", "net.ini", "-sbatch=search(4, 8)", "-slable_column=a", "--search")
    assert (result.exit_code, "unknown key lable_column" in result.stderr) == (2, True)


def test_a_stored_typo_does_not_keep_a_run_from_resuming():
    will_json("-c", job("train_epoches = 1"), "--train")
    stored = read_checkpoint(LAST)
    typos = "[will]\nlable_column = a\nshuffle = 1\n[wil]\na = 1\n[layer_ot]\nnode = 1\n"
    write_checkpoint(LAST, replace(stored, config=stored.config + typos))
    facts = will_json("-m", LAST, "-s", "train_epoches=2", "--train", "--resume")
    assert (facts["run_dir"], len(facts["epochs"])) == (str(LAST.parent), 2)


def test_only_a_checkpoint_may_have_a_layer_called_search():
    trained = will_json("-c", job(), "--train")
    stored = read_checkpoint(LAST)
    tensors = {name.replace("layer_2", "search"): each for name, each in stored.tensors.items()}
    config = stored.config.replace("layer_2", "search")
    write_checkpoint(Path("old"), replace(stored, config=config, tensors=tensors))
    assert will_json("-m", "old", "--test")["test_loss"] == trained["test_loss"]
    assert (
        "[search]" in read_checkpoint(Path(will_json("-m", "old", "--train")["checkpoint"])).config
    )
    assert will("-c", write("old.ini", config), "--train").exit_code == 2
