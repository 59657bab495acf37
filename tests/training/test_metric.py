"""`metric` and `result`, from the command line."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import chain_ini, require, will, will_json, write
from support.runs import BEST, LAST, TRAIN, brain_for, run_until, same_bits, untimed

from will.checkpoints.format import read_checkpoint, write_checkpoint
from will.training.state import RunState

TEST = ("-c", "net.ini", "--test")


def job(common="", last="node = 2; active = softmax", y=None, validation=True):
    """A rare first class, and a rate so high that the epochs' scores go up and down."""
    for seed, name in enumerate(["train", "validation", "test"]):
        random = np.random.default_rng(seed)
        x = random.normal(size=(80, 3)).astype(np.float32)
        noisy = x + random.normal(size=x.shape)
        labels = np.where(noisy[:, 0] > 1.2, "fraud", "ok")
        np.savez(name, x=x, y=labels if y is None else y(noisy))
    common += "; validation_data_file = validation.npz" * validation
    common += "; train_data_file = train.npz; test_data_file = test.npz; threads = 1"
    common += "; batch = 20; train_epoches = 8; learn_rate_base = 1; use_cuda = 0"
    layers = "node = 3", "type = fc; node = 8; active = tanh", f"type = fc; {last}"
    return write("net.ini", chain_ini(*layers, common=common))


def best_row(facts, metric):
    sign = 1 if metric in ("loss", "rmse", "mae") else -1
    keys = f"validation_{metric}", "validation_loss"
    return min(facts["epochs"], key=lambda row: (sign * row[keys[0]], row[keys[1]]))


@pytest.mark.parametrize("metric", ["loss", "accuracy", "auc", "f1", "rmse", "mae"])
def test_the_result_is_the_best_epoch_by_the_metric(metric):
    regression = {"last": "node = 1; active = tanh", "y": lambda noisy: np.tanh(noisy[:, 0])}
    common = f"metric = {metric}; result = best; save_file = w; test_epoch = 0"
    job(common, **(regression if metric in ("rmse", "mae") else {}))
    facts = will_json(*TRAIN)
    best, key = best_row(facts, metric), f"validation_{metric}"
    assert facts["result_epoch"] == facts["best_epoch"] == best["epoch"] < 8
    assert (facts["metric"], facts["stopped_early"]) == (metric, False)
    assert will_json("--runs")["runs"][0][key] == facts[key]
    assert same_bits("w", BEST)
    assert not same_bits("w", LAST)
    tested = will_json(*TEST)
    assert Path(tested["checkpoint"]) == BEST
    assert tested[f"test_{metric}"] == facts[f"test_{metric}"]


def test_auto_takes_the_best_auc_from_the_lowest_loss_on():
    job("metric = auto; result = best")
    differs = set()
    for seed in range(6):
        facts = will_json(*TRAIN, "-s", f"seed={seed}")
        lowest = best_row(facts, "loss")["epoch"]
        best = best_row({"epochs": facts["epochs"][lowest - 1 :]}, "auc")["epoch"]
        assert (facts["metric"], facts["result_epoch"]) == ("auc", best)
        differs |= {key for key in ("loss", "auc") if best_row(facts, key)["epoch"] != best}
    assert differs == {"loss", "auc"}


def test_auto_takes_the_loss_where_there_is_no_auc():
    job("metric = auto", "node = 1; active = tanh", y=lambda noisy: np.tanh(noisy[:, 0]))
    assert will_json(*TRAIN)["metric"] == "loss"
    job("metric = auto")
    np.savez("validation", x=np.ones((3, 3), np.float32), y=["ok"] * 3)
    assert will_json(*TRAIN)["metric"] == "loss"


def test_a_tie_goes_to_the_lower_loss_and_then_to_the_earlier_epoch():
    state, chosen = RunState(metric="f1"), []
    offers = [(0.3, 0.7), (0.1 + 0.2, 0.8), (0.3, 0.6), (0.3, 0.6), (0.2, 0.1), (0.4, 0.9)]
    for epoch, (score, loss) in enumerate(offers, 1):
        state.offer_best(epoch, score, loss)
        chosen.append(state.best_epoch)
    assert chosen == [1, 1, 3, 3, 3, 6]


def test_an_early_stop_goes_by_the_metric():
    result = will("-c", job("metric = auc; early_stop = 2"), "--train")
    state = read_checkpoint(LAST).progress
    best = best_row({"epochs": state["history"]}, "auc")
    assert state["epoch"] == best["epoch"] + 2 < 8
    assert f"epoch {best['epoch']}, which had the highest validation AUC" in result.stdout
    assert read_checkpoint(BEST).progress["best_score"] == best["validation_auc"]


def test_the_result_can_be_chosen_after_training():
    def used(*more):
        return Path(will_json(*TEST, *more)["checkpoint"])

    will_json("-c", job(), "--train", "-s", "result=best")
    assert (used(), used("-s", "result=last")) == (BEST, LAST)
    assert "warning" not in will(*TEST).stderr
    will_json(*TRAIN)
    assert used().name == LAST.name
    job("result = best")
    assert used() == Path("runs/net/002/best.safetensors")


def test_a_resumed_run_ends_like_an_unbroken_one():
    unbroken = will_json("-c", job("metric = f1; result = best"), "--train")
    run_until(14)
    resumed = will_json(*TRAIN, "--resume")
    assert untimed(resumed["epochs"]) == untimed(unbroken["epochs"])
    assert BEST.read_bytes() == Path("runs/net/002/best.safetensors").read_bytes()
    assert will_json(*TRAIN, "--resume")["thresholds"] == unbroken["thresholds"]


def test_another_metric_chooses_the_best_anew_and_drops_the_threshold():
    will_json("-c", job("metric = f1; result = best"), "--train")
    result = will(*TRAIN, "--resume", "-s", "metric=auc", "-s", "train_epoches=11", "--json")
    facts = json.loads(result.stdout)
    assert "was the best by f1, not by auc" in result.stderr
    assert facts["best_epoch"] == best_row({"epochs": facts["epochs"][8:]}, "auc")["epoch"]
    assert "thresholds" not in facts
    assert read_checkpoint(BEST).schema.output.thresholds == {}


def test_a_run_of_the_first_release_keeps_its_best_epoch():
    first = will_json("-c", job(), "--train")
    last = read_checkpoint(LAST)
    for key in ("metric", "result", "best_score"):
        del last.progress[key]
    write_checkpoint(LAST, last)
    facts = will_json(*TRAIN, "--resume", "-s", "train_epoches=9", "-s", "result=best")
    assert facts["result_epoch"] == best_row(facts, "loss")["epoch"] == first["best_epoch"]


def test_the_threshold_is_used_wherever_the_model_goes():
    onnx = require("onnx")
    facts = will_json("-c", job("metric = f1"), "--train", "--export", "m.onnx")
    ((name, threshold),) = facts["thresholds"].items()
    assert name == "fraud"
    metadata = {each.key: each.value for each in onnx.load("m.onnx").metadata_props}
    assert json.loads(metadata["thresholds"]) == facts["thresholds"]
    rows = will_json("-m", LAST, "--predict", "validation.npz")["predictions"]
    chances = np.array([row["outputs"][0] for row in rows])
    said = np.array([row["prediction"] == "fraud" for row in rows])
    assert said.tolist() == (chances >= threshold).tolist() != (chances >= 0.5).tolist()
    x, y = np.load("validation.npz").values()
    f1 = 2 * (said & (y == "fraud")).sum() / (said.sum() + (y == "fraud").sum())
    assert facts["validation_f1"] < f1  # which the threshold was chosen for
    brain = brain_for()
    brain.run()
    assert brain.test(x, y)["test_f1"] == pytest.approx(f1)


def test_each_label_gets_its_own_threshold():
    job("metric = f1", "node = 3; active = sigmoid", lambda noisy: (noisy > [0, 1, 1.5]) * 1)
    thresholds = will_json(*TRAIN)["thresholds"]
    assert len(set(thresholds.values())) == 3
    for row in will_json("-c", "net.ini", "--predict", "test.npz")["predictions"]:
        pairs = zip(thresholds.items(), row["outputs"], strict=True)
        assert row["prediction"] == "|".join(name for (name, at), y in pairs if y >= at)


def test_a_threshold_is_never_chosen_on_test_data():
    result = will("-c", job("metric = f1", validation=False), "--train")
    assert "no threshold is chosen" in result.stderr
    assert read_checkpoint(BEST).schema.output.thresholds == {}


def test_with_nothing_to_score_the_training_loss_decides():
    result = will("-c", job("metric = auc; test_test = 0", validation=False), "--train")
    assert "the best epoch goes by the training loss" in result.stderr
    assert "best by train loss" in result.stdout


@pytest.mark.parametrize(
    ("metric", "task", "words"),
    [
        ("rmse", {}, "metric = rmse is for regression"),
        ("auc", {"last": "node = 1", "y": lambda noisy: noisy[:, 0]}, "choose loss, rmse or mae"),
        ("f1", {}, "all 2 validation samples have the class ok"),
    ],
)
def test_a_metric_that_does_not_apply_is_refused_before_training(metric, task, words):
    job(f"metric = {metric}", **task)
    if metric == "f1":
        np.savez("validation", x=np.zeros((2, 3), np.float32), y=["ok", "ok"])
    result = will(*TRAIN)
    assert (result.exit_code, Path("runs").exists()) == (2, False)
    assert "net.ini:2" in result.stderr
    assert words in result.stderr
