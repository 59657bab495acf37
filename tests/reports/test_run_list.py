"""`will --runs`."""

import re
from pathlib import Path

from support import will, will_json, write
from support.runs import TRAIN, job, run_until
from support.search import search_job, searched


def train(*settings):
    return will_json(*TRAIN, *(word for each in settings for word in ("-s", each)))


def test_runs_are_listed_with_their_scores_and_only_the_keys_that_differ():
    job("learn_rate_base = 0.1")
    trained = [
        train(),
        train("learn_rate_base=0.10", "seed=0", "batch=8"),  # the first two change nothing
        train("layer_2.node=4"),
    ]
    runs = will_json("--runs")["runs"]
    assert [run["differences"] for run in runs] == [
        {"batch": "16", "layer_2.node": "6"},
        {"batch": "8", "layer_2.node": "6"},
        {"batch": "16", "layer_2.node": "4"},
    ]
    for key in ("run_dir", "checkpoint", "test_loss", "test_accuracy"):
        assert [run[key] for run in runs] == [each[key] for each in trained]
    head, _, second, *_ = will("--runs").stdout.splitlines()
    assert re.split(" {2,}", head) == [
        *("run", "epochs", "test loss", "test accuracy", "batch", "layer_2.node")
    ]
    loss, accuracy = f"{trained[1]['test_loss']:.4f}", f"{trained[1]['test_accuracy']:.2%}"
    assert second.split() == ["net/002", "3", loss, accuracy, "8", "6"]
    page = Path("runs/runs.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 3 and page.count("<title>net/002</title>") == 3
    assert 'href="./net/002/report.html"' in page


def test_scores_are_those_of_the_result():
    job("validation_split = 0.3; result = best; learn_rate_base = 3; train_epoches = 6")
    trained = train()
    assert trained["best_epoch"] < 6
    (run,) = will_json("-c", "net.ini", "--runs")["runs"]
    assert run["validation_loss"] == trained["validation_loss"]


def test_other_nets_unfinished_and_damaged_runs_and_searches():
    search_job("")
    searched("batch=search(5, 6)")
    run_until(4)
    train()
    write("runs/net/002/last.safetensors", "cut")
    write("b&b.ini", Path("net.ini").read_text().replace("layer_2", "layer_x"))
    will_json("-c", "b&b.ini", "--train")
    result = will("--runs", "runs")
    assert "a run is left out" in result.stderr and "002" in result.stderr
    names = [line.split()[0] for line in result.stdout.splitlines()[1:-1] if line[0] != " "]
    assert names == ["b&b/001", "net/001", "net/search-001/best"]
    assert "1 of 2" in result.stdout
    differences = will_json("--runs")["runs"][0]["differences"]
    assert differences == {"batch": "16", "layer_1.next": "layer_x", "other sections": "layer_x"}
    assert "b&b/" not in Path("runs/runs.html").read_text(encoding="utf-8")


def test_a_folder_without_runs_is_refused():
    assert "there is no such folder" in will("--runs").stderr
    result = will("--runs", ".")
    assert result.exit_code == 2 and "holds no run" in result.stderr
    assert not list(Path().iterdir())
