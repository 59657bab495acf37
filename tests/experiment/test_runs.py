"""Training from the command line: its results, its files, and which weights are used later."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support import will, will_json, write
from support.runs import BEST, LAST, RUN, TRAIN, job, run_until, same_bits, samples, save_samples

from will.checkpoints.format import read_checkpoint
from will.cli.request import Answer
from will.training.numbering import numbered_path

OVERFITTING = "validation_data_file = other.npz; train_epoches = 40; learn_rate_base = 0.1"


def weights_used(*arguments):
    return Path(will_json(*arguments, "--test")["checkpoint"])


def overfitting_job(common=""):
    """Its validation labels are wrong, so their loss rises as the net learns."""
    x, y = samples(50)
    np.savez("other.npz", x=x, y=(y + 1) % 3)
    return job(f"{OVERFITTING}; {common}")


def test_training_reports_and_keeps_its_results():
    facts = will_json("-c", job("train_epoches = 30; learn_rate_base = 0.1"), "--train")
    assert (facts["train_samples"], facts["test_samples"], facts["parameters"]) == (50, 20, 95)
    assert (facts["device"], facts["classes"]) == ("cpu", ["0", "1", "2"])
    assert (Path(facts["run_dir"]), Path(facts["checkpoint"])) == (RUN, LAST)
    first, *_, last = facts["epochs"]
    assert (first["epoch"], first["learn_rate"], last["epoch"]) == (1, 0.1, 30)
    assert last["train_loss"] < first["train_loss"] / 2
    assert last["test_accuracy"] == facts["test_accuracy"] == np.trace(facts["confusion"]) / 20
    best = min(facts["epochs"], key=lambda row: row["train_loss"])
    assert (facts["best_epoch"], facts["best_by"]) == (best["epoch"], "train")
    assert will_json("-m", BEST, "--test")["test_loss"] == best["test_loss"]
    assert will_json("-c", RUN / "config.ini", "--train")["test_loss"] == facts["test_loss"]
    assert not [path for path in RUN.iterdir() if path.name.startswith(".")]


def test_progress_goes_to_stderr_without_bars_and_results_to_stdout():
    result = will("-c", job("out_interval = 5; test_max = 1"), "--train")
    assert re.findall(r"step (\d+)", result.stderr) == ["5", "10"]
    assert re.findall(r"epoch (\d)/3 .* samples/s", result.stderr) == ["1", "2", "3"]
    assert "\r" not in result.stderr
    assert re.search(r"^2 +\d+ .*%", result.stdout, re.MULTILINE)
    assert "best by train loss" in result.stdout
    assert not will(*TRAIN, "--quiet").stderr


def test_which_sets_are_evaluated_and_when():
    job("test_epoch = 2; test_train = 1; extra_test_data_file = test.npz")
    facts = will_json(*TRAIN)
    assert [row["test_loss"] is not None for row in facts["epochs"]] == [False, True, True]
    assert ["train_eval_loss" in row for row in facts["epochs"]] == [False, True, True]
    assert facts["extra_test_loss"] == facts["test_loss"]
    assert will_json("-c", "net.ini", "--test")["extra_test_loss"] == facts["test_loss"]
    facts = will_json(*TRAIN, "-s", "test_test=0")
    assert "test_loss" not in facts
    assert facts["best_by"] == "train"


def test_no_epochs_only_evaluates():
    result = will("-c", job("train_epoches = 0; save_file = out/w"), "--train")
    assert "untrained" in result.stderr
    assert "test loss" in result.stdout
    assert not Path("runs").exists()
    assert not Path("out").exists()
    trained = will_json(*TRAIN, "-s", "train_epoches=1")
    facts = will_json(*TRAIN, "-s", "load_net=1", "-s", "load_file=out/w")
    assert (facts["test_loss"], facts["epochs"]) == (trained["test_loss"], [])


def test_numbered_checkpoints():
    will_json("-c", job("save_epoch = 2; train_epoches = 4"), "--train")
    assert sorted(path.name[6] for path in RUN.glob("epoch-*.safetensors")) == ["2", "4"]
    facts = will_json(*TRAIN, "-s", r"save_format=kept\save%d-%4.2f.txt")
    assert same_bits(f"kept/save4-{facts['test_accuracy']:.2f}.txt", LAST)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("s%03d", "s007"),
        ("{epoch}/{epoch}-100%%", "7/7-100%"),
        ("%d_%g_%s_%n_{0.real}_%999999999d", "7_0.5_%s_%n_{0.real}_%999999999d"),
    ],
)
def test_save_formats(pattern, expected):
    assert numbered_path(Path(pattern), 7, 0.5) == Path(expected)


@pytest.mark.parametrize("key", ["save_file", "save_format", "output_dir"])
def test_an_output_that_cannot_be_written_is_refused_before_training(key):
    result = will("-c", job(f"{key} = train.npz/x%d; save_epoch = 1"), "--train")
    assert result.exit_code == 2
    assert "train.npz" in result.stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize("name", ["./net.ini", "train.npz"])
def test_an_input_is_never_saved_over(name):
    result = will("-c", job(f"save_file = {name}"), "--train")
    assert (result.exit_code, "would overwrite" in result.stderr) == (2, True)


def test_an_early_stop_leaves_the_best_weights():
    facts = will_json(
        "-c", overfitting_job("early_stop = 3; test_epoch = 0; save_file = w"), "--train"
    )
    best = min(facts["epochs"], key=lambda row: row["validation_loss"])
    assert facts["stopped_early"]
    assert len(facts["epochs"]) == best["epoch"] + 3
    assert read_checkpoint(BEST).progress == {
        "epoch": best["epoch"],
        "best_by": "validation",
        "best_loss": best["validation_loss"],
    }
    assert facts["validation_loss"] == best["validation_loss"]
    assert same_bits("w", BEST)
    assert not same_bits("w", LAST)
    assert weights_used("-c", "net.ini") == BEST
    assert "larger early_stop" in will(*TRAIN, "--resume").stdout
    assert len(will_json(*TRAIN, "--resume", "-s", "early_stop=5")["epochs"]) == best["epoch"] + 5


def test_an_early_stop_comes_at_the_same_epoch_after_resuming():
    unbroken = will_json("-c", overfitting_job("early_stop = 3"), "--train")
    run_until(4 * len(unbroken["epochs"]) - 6)
    assert len(will_json(*TRAIN, "--resume")["epochs"]) == len(unbroken["epochs"])
    assert same_bits(BEST, "runs/net/002/best.safetensors")


def test_early_stopping_without_validation_data_holds_out_a_fifth():
    facts = will_json("-c", job("early_stop = 2"), "--train")
    assert (facts["best_by"], facts["validation_samples"]) == ("validation", 10)


def test_the_same_file_to_load_and_save_works_on_the_first_run_and_the_second():
    job("LoadNet = 1; LoadFile = save2.txt; SaveFile = ./save2.txt; ExtraTestDataFile = dig.txt")
    assert will("-c", "net.ini", "--test").exit_code == 2
    first = will(*TRAIN, "--json")
    assert "save2.txt does not exist yet" in first.stderr
    losses = [row["train_loss"] for row in json.loads(first.stdout)["epochs"]]
    assert will_json(*TRAIN)["epochs"][0]["train_loss"] < losses[0]
    assert weights_used("-c", "net.ini") == Path("save2.txt")


def test_the_order_in_which_weights_are_looked_for():
    job()
    more = ("-c", "net.ini", "-c", write("more.ini", "[will]\nsave_file = saved\n"))
    result = will(*more, "--test")
    assert (result.exit_code, "no trained weights" in result.stderr) == (2, True)
    will_json(*TRAIN)
    assert weights_used(*more) == LAST
    Path("saved").write_bytes(LAST.read_bytes())
    assert weights_used(*more) == Path("saved")
    will_json(*more, "--train")
    Path("runs/net+more/002").mkdir()
    assert weights_used(*more) == Path("runs/net+more/001/last.safetensors")
    loading = (*more, "-s", "load_net=1", "-s", f"load_file={BEST}")
    assert weights_used(*loading) == BEST
    will_json(*loading, "--train")
    assert weights_used(*loading) == Path("runs/net+more/003/last.safetensors")
    assert weights_used(*loading, "-m", LAST) == LAST
    assert f"using the weights in {LAST}" in will("-c", "net.ini", "--test").stderr


def test_stacks_that_share_an_output_dir_keep_to_their_own_runs():
    will_json("-c", job("output_dir = out"), "--train")
    assert will("-c", job("output_dir = out", "other.ini"), "--test").exit_code == 2
    will_json("-c", "other.ini", "--train")
    assert weights_used("-c", "net.ini") == Path("out/001/last.safetensors")


def test_testing_after_training_uses_the_new_weights():
    before = will_json("-c", job(), "--train")
    facts = will_json("-m", LAST, "--train", "--test")
    assert facts["test_loss"] == facts["epochs"][-1]["test_loss"] != before["test_loss"]


def test_a_model_is_tested_on_other_data_and_a_changed_layer_is_named():
    will_json("-c", job(), "--train")
    save_samples("new.npz", 7, 5)
    Path("train.npz").unlink()
    assert will_json("-m", LAST, "-s", "test_data_file=new.npz", "--test")["test_samples"] == 7
    result = will("-c", "net.ini", "-s", "layer_2.active=relu", "--test")
    assert "layer_2.active was tanh and is relu" in result.stderr


def test_a_net_with_nothing_to_train_is_refused():
    result = will("-c", job(), "-s", "layer_out.need_train=0", "--train")
    assert (result.exit_code, "nothing to train" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "arguments", [("--no-such-flag",), (), ("--resume", "--test"), ("-c", "absent.ini", "--train")]
)
def test_a_refusal_is_json_too(arguments):
    result = will(*arguments, "--json")
    assert result.exit_code == 2
    assert json.loads(result.stdout)["error"].splitlines()[0] in result.stderr


def test_json_holds_no_nan_and_nothing_else(monkeypatch):
    def action(brain, request):
        print("chatter")
        return Answer("", {"a": [np.float32("nan"), float("inf"), np.int64(1)]})

    monkeypatch.setattr("will.cli.train.run", action)
    assert will("--train", "--json").stdout == '{"a": [null, null, 1]}\n'


@pytest.mark.parametrize(
    ("error", "words", "traced"),
    [(MemoryError(), "smaller batch", False), (ZeroDivisionError("oh"), "a bug", True)],
)
def test_a_failure_in_training_ends_with_status_1(monkeypatch, error, words, traced):
    def fail(*_):
        raise error

    monkeypatch.setattr("will.runtime.train_step.Learner.step", fail)
    result = will("-c", job(), "--train", "--json")
    assert result.exit_code == 1
    assert words in json.loads(result.stdout)["error"]
    assert ("Traceback" in result.stderr) == traced
