"""Noise scores as chance does, and a real signal as it does on fresh data, in every recipe."""

import csv
import datetime
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import chain_ini, require, will, will_json, write
from support.photos import photo
from support.runs import brain_for, same_bits
from support.sounds import write_sound

import will as library

TINY_PHOTOS = """
[will]
extends = photos.ini
kernels = reference
learn_rate_base = 0.05
validation_split = 0.3
[layer_in]
image_width = 64
[layer_backbone]
type = tiny
[block.tiny.out]
type = conv
channel = 6
window = 16
stride = 16
"""
MLP = (
    "node = auto",
    "type = fc; node = 64; active = relu",
    "type = fc; node = auto; active = auto",
)
EAGER = "solver = adam; learn_rate_base = 0.02; batch = 32; train_epoches = 20"


def table(name, **columns):
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return name


def flags(keys):
    return [word for key in keys.split("; ") if key for word in ("-s", key.replace(" = ", "="))]


def table_recipe(keys=""):
    return [
        "-c",
        "table.ini",
        *flags(f"vars.width = 32; folds = 3; train_data_file = t.csv; {keys}"),
    ]


def write_rows(samples, labels):
    rows = np.array([np.random.default_rng(each).normal(size=8).round(3) for each in samples])
    table("t.csv", **dict(zip("abcdefgh", rows.T, strict=True)), label=labels)
    return table_recipe("train_epoches = 25; warmup_epoches = 1")


def write_arrays(samples, labels):
    np.savez("d.npz", x=[np.random.default_rng(each).normal(size=30) for each in samples], y=labels)
    keys = f"train_data_file = d.npz; early_stop = 20; metric = auc; {EAGER}"
    return ["-c", write("net.ini", chain_ini(*MLP, common=keys))]


def write_photos(samples, labels):
    for at, (each, label) in enumerate(zip(samples, labels, strict=True)):
        Path("photos", label).mkdir(parents=True, exist_ok=True)
        photo((120, 120, 120), each).save(f"photos/{label}/{at}.png")
    return ["-c", write("tiny.ini", TINY_PHOTOS), *flags("train_data_file = photos")]


def write_recordings(samples, labels):
    require("soundfile")
    for at, (each, label) in enumerate(zip(samples, labels, strict=True)):
        random = np.random.default_rng(each)
        sound = random.normal(size=2000) * random.uniform(0, 0.2, 20).repeat(100)
        write_sound(f"sounds/{label}/{at}.wav", sound)
    keys = "train_data_file = sounds; validation_split = 0.3; vars.width = 4; train_epoches = 25"
    return ["-c", "audio-small.ini", *flags(f"{keys}; data_preparer.trans = 0")]


def noise_scores(writer, seed, count=60):
    """Every sample has a copy. The run is resumed with more, and then trained on from its files."""
    random = np.random.default_rng(seed)
    samples = 1000 * seed + np.repeat(np.arange(count + 15), 2)
    labels = np.repeat(random.choice(["no", "yes"], count + 15), 2)
    command = writer(samples[: 2 * count], labels[: 2 * count])
    first = will_json(*command, "--train", "--export", "shared.safetensors")
    writer(samples, labels)
    runs = [first, will_json(*command, "--train", "--resume", *flags("train_epoches = 32"))]
    for model in (runs[-1]["checkpoint"], "shared.safetensors"):
        runs.append(will_json(*command, "-m", model, "--train", *flags("train_epoches = 2")))
    return [each["validation_auc"] for each in runs if each.get("validation_samples", 0) > 20]


WRITERS = [write_rows, write_arrays, write_photos, write_recordings]


def test_copies_and_further_training_leave_noise_at_chance():
    scores = noise_scores(write_arrays, 1, count=300)
    assert len(scores) == 4
    assert max(scores) < 0.68


@pytest.mark.slow
@pytest.mark.parametrize("writer", WRITERS)
def test_in_every_recipe_the_mean_score_of_noise_is_chance(writer, tmp_path, monkeypatch):
    scores = []
    for seed in range(8):
        (tmp_path / str(seed)).mkdir()
        monkeypatch.chdir(tmp_path / str(seed))
        scores.append(noise_scores(writer, seed)[:4])
    shortest = min(map(len, scores))
    assert shortest >= 3
    assert np.abs(np.mean([each[:shortest] for each in scores], axis=0) - 0.5).max() < 0.11


@pytest.mark.parametrize("metric", ["auc", "f1"])
def test_choosing_an_epoch_and_a_threshold_earns_nothing_on_noise(metric):
    printed, best, fresh = [], [], []
    for seed in range(12):
        random, done = np.random.default_rng(seed), []
        x, y = random.normal(size=(2100, 10)), random.random(2100) < 0.3
        keys = (
            f"{EAGER}; learn_rate_base = 0.3; metric = {metric}; result = best; train_epoches = 12"
        )
        brain = brain_for(write("net.ini", chain_ini(*MLP, common=keys)))
        history = brain.train(
            x[:40], y[:40], validation=(x[40:100], y[40:100]), callbacks=[done.append]
        )
        printed.append(done[-1].scores["validation"].metrics[metric])
        best.append(brain.test(x[40:100], y[40:100])[f"test_{metric}"])
        fresh.append(brain.test(x[100:], y[100:])[f"test_{metric}"])
        assert history[-1]["best_by"] == "validation"
    assert np.mean(best) > np.mean(fresh) + 0.05
    assert np.mean(printed) < np.mean(fresh) + 0.03


def test_choosing_a_trial_earns_nothing_on_noise(tmp_path):
    require("optuna")
    printed, best = [], []
    for seed in range(5):
        random = np.random.default_rng(seed)
        np.savez("d.npz", x=random.normal(size=(120, 10)), y=random.integers(0, 2, 120))
        keys = f"{EAGER}; train_epoches = 1; train_data_file = d.npz; validation_split = 0.5"
        write("net.ini", chain_ini(*MLP, common=f"{keys}; metric = accuracy"))
        space = "layer_1.node = search(2..40); search.trials = 12"
        facts = will_json("-c", "net.ini", *flags(space), "--search")
        printed.append(facts["best_score"])
        best.append(max(trial["score"] for trial in facts["trials"]))
    assert np.mean(best) > 0.57
    assert np.mean(printed) < 0.55


def test_a_resumed_run_prints_the_score_of_an_unbroken_one():
    write_arrays(range(80), np.resize(["no", "yes", "no"], 80))
    whole = will_json("-c", "net.ini", "--train", *flags("output_dir = whole; metric = f1"))
    will_json("-c", "net.ini", "--train", *flags("train_epoches = 9; metric = f1"))
    resumed = will_json("-c", "net.ini", "--train", "--resume", *flags("metric = f1"))
    assert same_bits("whole/001/last.safetensors", "runs/net/001/last.safetensors")
    assert [resumed[f"validation_{key}"] for key in ("f1", "loss")] == [
        whole[f"validation_{key}"] for key in ("f1", "loss")
    ]


def signal(rows, random):
    a, b, c = random.normal(size=(3, rows)).round(3)
    return {"a": a, "b": b, "c": c, "y": (a + b * c + random.normal(size=rows) > 0) * 1}


def test_a_real_signal_scores_as_on_fresh_rows():
    random = np.random.default_rng(0)
    table("t.csv", **signal(2500, random))
    table("fresh.csv", **signal(3000, random))
    facts = will_json(*table_recipe("test_data_file = fresh.csv; train_epoches = 20"), "--train")
    assert facts["test_auc"] > 0.8
    assert facts["validation_auc"] == pytest.approx(facts["test_auc"], abs=0.035)


def test_a_repeated_id_gets_a_score_for_new_ids_too():
    random = np.random.default_rng(0)
    patients = np.repeat(np.arange(120), 4)
    height, sick = random.normal(170, 9, 120).round(1), random.choice(["no", "yes"], 120)
    pulse = random.normal(70, 9, 480).round(1)
    table("t.csv", patient_id=patients, height=height[patients], pulse=pulse, sick=sick[patients])
    command = [*table_recipe("train_epoches = 25; warmup_epoches = 1"), "--train"]
    facts = will_json(*command)
    assert facts["validation_auc"] > 0.85
    assert facts["new_ids_auc"] == pytest.approx(0.5, abs=0.15)
    assert "\nnew ids loss" in will(*command, *flags("train_epoches = 1")).stdout


@pytest.fixture
def series():
    """The level jumps, and a new shop opens, in the latest tenth of the days."""
    days = [datetime.date(2021, 1, 1) + datetime.timedelta(at) for at in range(200)]
    late, x = np.arange(200) >= 180, np.random.default_rng(0).random(200).round(3)
    table("t.csv", day=days, shop=np.where(late, "new", "old"), x=x, sales=x + 10 * late)
    table("next.csv", day=["2021-07-25"], shop=["new"], x=[0.5])
    return table_recipe("train_epoches = 30; warmup_epoches = 1; weight_average = 0")


def test_a_time_series_is_scored_on_its_future_and_the_result_learns_all_of_it(series):
    facts = will_json(*series, "--train", "--predict", "next.csv")
    assert (facts["validation_samples"], Path(facts["checkpoint"]).name) == (
        40,
        "refit.safetensors",
    )
    assert facts["validation_rmse"] > 5
    assert all(row["validation_rmse"] > 5 for row in facts["epochs"])
    assert facts["predictions"][0]["outputs"][0] == pytest.approx(10.5, abs=1.5)
    later = will_json("-c", "table.ini", "--predict", "next.csv")
    assert later["predictions"] == facts["predictions"]


def test_a_refit_that_was_cut_short_is_made_up_for_by_resuming(series):
    refit = Path(will_json(*series, "--train")["checkpoint"])
    shutil.move(refit, "first.safetensors")
    assert will_json(*series, "--train", "--resume")["checkpoint"] == str(refit)
    assert same_bits(refit, "first.safetensors")


def test_a_brain_trains_on_from_before_its_refit(series):
    brain = library.Brain(quiet=True)
    brain.load("table.ini")
    brain.set_options(folds=1, train_epoches=20, warmup_epoches=1, weight_average=0)
    for _ in range(2):
        assert brain.train("t.csv")[-1]["validation_rmse"] > 5
        assert brain.restore().name == "refit.safetensors"
