"""Which run a command takes: that of its own files, and the one that agrees with its overrides."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import require, will, will_json, write
from support.runs import LAST, TRAIN, brain_for, job, run_until, samples, save_samples

from will import Brain, InputError
from will.checkpoints.format import read_checkpoint

FIRST_RELEASE = Path(__file__).with_name("first-release")
"""Run folders that commit 4e5af63 wrote. They must never be made anew."""
X, Y = samples(50)


def run_used(*arguments):
    return Path(will_json(*arguments, "--test")["checkpoint"]).parent.name


def resumed(*arguments):
    return Path(will_json(*arguments, "--train", "--resume")["run_dir"]).name


def refusal(*arguments):
    result = will(*arguments)
    assert result.exit_code == 2, result.output
    return result.stderr


def two_files_of_one_name():
    for folder in "ab":
        Path(folder).mkdir()
        job(f"save_file = {folder}/saved", f"{folder}/net.ini")


def test_files_of_one_name_keep_to_their_own_runs():
    two_files_of_one_name()
    will_json("-c", "b/net.ini", "--train")
    assert f"no checkpoint of {Path('a/net.ini')}" in refusal("-c", "a/net.ini", "--test")
    assert "nothing to resume" in refusal("-c", "a/net.ini", "--train", "--resume")
    will_json("-c", "a/net.ini", "--train")
    will_json("-c", "b/net.ini", "--train", "-s", "seed=1")
    others = [Path(name).read_bytes() for name in ("runs/net/003/last.safetensors", "b/saved")]
    assert run_used("-c", "a/net.ini") == run_used("-c", Path("b/../a/net.ini").absolute()) == "002"
    assert "002" in will_json("-c", "a/net.ini", "--export", "m.bin")["checkpoint"]
    assert resumed("-c", "a/net.ini", "-s", "train_epoches=6") == "002"
    assert others == [Path(n).read_bytes() for n in ("runs/net/003/last.safetensors", "b/saved")]


def test_runs_keep_their_files_when_the_project_moves(monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    two_files_of_one_name()
    for folder in "ab":
        will_json("-c", Path(folder, "net.ini").absolute(), "--train")
    monkeypatch.chdir("..")
    Path("project").rename("moved")
    monkeypatch.chdir("moved")
    assert (run_used("-c", "a/net.ini"), run_used("-c", "b/net.ini")) == ("001", "002")
    Path("a").rename("c")
    assert run_used("-c", "c/net.ini") == "001"


def test_a_shipped_config_is_not_a_local_file_of_its_name():
    shipped = ("-c", "mnist-mlp.ini", "-s", "train_epoches=1", "-s", "train_data_file=few.npz")
    np.savez("few.npz", x=np.zeros((10, 784), np.float32), y=np.arange(10))
    will_json(*shipped, "--train")
    assert read_checkpoint(Path("runs/mnist-mlp/001", LAST.name)).progress["files"] == [
        "will:mnist-mlp.ini"
    ]
    job(name="mnist-mlp.ini")
    assert "no trained weights" in refusal("-c", "mnist-mlp.ini", "--test")


def test_the_latest_run_that_agrees_with_the_overrides_is_used():
    job()
    for more in (["-ssave_file=A", "-sbatch=10"], ["-ssave_file=B", "-sseed=1"], []):
        will_json(*TRAIN, *more)
    choices = {
        (): "003",
        ("-ssave_file=./A",): "001",
        ("-ssave_file=A", "-sbatch=16", "-sseed=1"): "001",
        ("-sbatch=1e1",): "001",
        ("-sseed=1", "-sthreads=2", "-stest_data_file=train.npz"): "002",
        ("-sseed=0", "-sbatch=7"): "003",
    }
    assert {more: run_used("-c", "net.ini", *more) for more in choices} == choices
    shutil.rmtree("runs/net/001")
    assert will_json("-c", "net.ini", "-ssave_file=A", "--test")["checkpoint"] == "A"


def test_a_run_that_was_trained_differently_gets_a_warning_even_when_quiet():
    will_json("-c", job(), "--train", "-s", "learn_rate_base=0.5")
    test = ("-c", "net.ini", "--test", "--quiet")
    assert "learn_rate_base was 0.5 and is not set" in will(*test).stderr
    assert not will(*test, "-slearn_rate_base=0.50", "-sthreads=2", "-sseed=0").stderr


def test_a_runs_overrides_of_the_net_come_with_its_weights():
    job()
    save_samples("pets.npz", 30, classes=2)
    own = ("-strain_data_file=pets.npz", "-stest_data_file=pets.npz", "-slayer_out.node=2")
    trained = will_json(*TRAIN, *own, "-s", "layer_2.active=relu")
    result = will("-c", "net.ini", "--export", "m.safetensors", "--quiet")
    assert "layer_out.node was 2" in result.stderr
    tested = will_json("-m", "m.safetensors", "-stest_data_file=pets.npz", "--test")
    assert tested["test_loss"] == trained["test_loss"]
    assert will_json("-c", "net.ini", "--test")["test_loss"] == trained["test_loss"]
    assert "do not fit" in refusal("-c", "net.ini", "-slayer_out.node=3", "--test")
    require("onnx")
    assert will("-c", "net.ini", "--export", "m.onnx").exit_code == 0


def test_a_recipe_that_names_no_data_takes_the_runs():
    job("train_data_file =; test_data_file =")
    trained = will_json(*TRAIN, "-strain_data_file=train.npz", "-stest_data_file=test.npz")
    result = will("-c", "net.ini", "--test", "--json", "--quiet")
    assert (json.loads(result.stdout)["test_loss"], result.stderr) == (trained["test_loss"], "")


def test_resuming_prefers_the_run_of_the_same_command():
    job()
    save_samples("other.npz", 50, 7)
    run_until(2, train_epoches=6)
    will_json(*TRAIN)
    will_json(*TRAIN, "-s", "train_data_file=other.npz")
    assert resumed("-c", "net.ini", "-strain_epoches=6") == "001"
    assert resumed("-c", "net.ini", "-strain_epoches=6") == "002"
    assert resumed("-c", "net.ini", "-strain_epoches=4", "-strain_data_file=other.npz") == "003"


def test_damage_to_the_latest_run_is_an_error_and_to_an_older_one_a_warning():
    job()
    for _ in range(3):
        will_json(*TRAIN)
    LAST.write_bytes(LAST.read_bytes()[:100])
    result = will("-c", "net.ini", "--test")
    assert (result.exit_code, "earlier run is left out" in result.stderr) == (0, True)
    Path("runs/net/003", LAST.name).write_bytes(LAST.read_bytes())
    assert "damaged" in refusal("-c", "net.ini", "--test")


def brain_without_a_file(hidden=4):
    brain = Brain(quiet=True)
    brain.set_options("layer_in", node=16, next="layer_a")
    brain.set_options("layer_a", type="full_connect", node=hidden, next="layer_out")
    brain.set_options("layer_out", type="full_connect", node=3, active="softmax")
    brain.set_options(train_epoches=2, batch=25)
    return brain


def test_brains_without_a_file_keep_to_their_own_runs():
    first, second = brain_without_a_file(), brain_without_a_file()
    first.train(X, Y)
    before = first.predict(X)
    second.set_options(batch=10)
    second.train(X, (Y + 1) % 3)
    others = Path("runs/will/002", LAST.name).read_bytes()
    first.set_options(batch=10)
    assert first.restore().parent.name == "001"
    assert np.allclose(first.predict(X), before, atol=1e-6)
    first.set_options(train_epoches=3)
    assert len(first.train(X, Y, resume=True)) == 3
    assert Path("runs/will/002", LAST.name).read_bytes() == others


def test_a_new_brain_without_a_file_resumes_only_its_own_net_and_data():
    brain_without_a_file().train(X, Y)
    with pytest.raises(InputError, match="nothing to resume"):
        brain_without_a_file(hidden=5).train(X, Y, resume=True)
    with pytest.raises(InputError, match="other data"):
        brain_without_a_file().train(X, (Y + 1) % 3, resume=True)
    again = brain_without_a_file()
    again.set_options(train_epoches=4)
    assert len(again.train(X, Y, resume=True)) == 4


def test_a_chain_of_runs_from_one_load_file_ends_in_its_last():
    will_json("-c", job("save_file = base"), "--train")
    brain = brain_for(job("load_net = 1; load_file = base", "next.ini"))
    brain.run()
    brain.run()
    assert run_used("-c", "next.ini") == "002"


def test_the_first_releases_runs_are_found_by_their_config():
    shutil.copytree(FIRST_RELEASE, ".", dirs_exist_ok=True)
    for folder, run in (("a", "001"), ("b", "002")):
        result = will("-c", f"{folder}/net.ini", "--test", "--json", "--quiet")
        facts = json.loads(result.stdout)
        assert (Path(facts["checkpoint"]).parent.name, facts["test_accuracy"]) == (run, 1)
        assert not result.stderr
    assert will("-c", "own.ini", "--predict", "three.csv").stdout.count("mid") > 1
    assert resumed("-c", "a/net.ini", "-strain_epoches=9") == "001"
    assert read_checkpoint(LAST).progress["files"] == ["../../../a/net.ini"]


def test_a_first_release_run_of_other_data_is_not_resumed_unless_it_is_named():
    shutil.copytree(FIRST_RELEASE, ".", dirs_exist_ok=True)
    shutil.rmtree("runs/net/001")
    assert "another config's run" in refusal("-c", "a/net.ini", "--train", "--resume")
    assert "trained differently" in will("-c", "a/net.ini", "--test", "--quiet").stderr
    write("more.ini", "[will]\ntrain_epoches = 9")
    assert resumed("-m", "runs/net/002/last.safetensors", "-c", "more.ini") == "002"
