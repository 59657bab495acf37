"""Resuming, divergence and full disks, within one process."""

import csv
import errno
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import chain_ini, runs, will, will_json, write
from support.runs import (
    BEST,
    LAST,
    RUN,
    TRAIN,
    brain_for,
    run_until,
    same_bits,
    samples,
    save_samples,
    tensors,
    untimed,
)

from will import WillError
from will.backends.base import Backend
from will.backends.cpu import tasks
from will.base.files import require_writable, write_atomically
from will.checkpoints.format import read_checkpoint
from will.training.events import StepsDone

SECOND = Path("runs/net/002")
EVERYTHING = "solver = adam; adjust_lr = cosine; warmup_epoches = 1; validation_split = 0.1"


def job(common="", *arguments, **options):
    """On the compiled kernels, which so small a net would not get by default."""
    return runs.job(f"kernels = fast; {common}", *arguments, **options)


def logged(folder):
    with (folder / "log.csv").open(encoding="utf-8-sig", newline="") as file:
        return untimed(csv.DictReader(file))


@pytest.mark.parametrize(
    ("stops", "looks", "kernels", "threads"),
    [
        ([1], 1, "fast", 1),
        ([3], 1, "fast", 2),
        ([2, 5, 7], 1, "fast", 3),
        ([4, 8], 2, "fast", 1),
        ([2, 5], 1, "reference", 1),
    ],
)
def test_a_resumed_run_has_the_bits_of_an_unbroken_one(stops, looks, kernels, threads, monkeypatch):
    monkeypatch.setattr(Backend, "steps_between_looks", looks)
    monkeypatch.setattr(tasks, "_LEAST_WORK", 1)  # so that every thread gets a share
    common = f"{EVERYTHING}; kernels = {kernels}; threads = {threads}"
    job(common, hidden="node = 6; active = bn, relu, dropout")
    layers = will_json("-c", "net.ini", "--summary")["layers"]
    compiled = {"reference" not in kernel for layer in layers for kernel in layer["kernels"]}
    assert compiled == {kernels == "fast"}
    files = ("net.ini", write("aug.ini", "[data_preparer]\ntrans = 1\nflip = 1\nd_noise = 0.1"))
    options = {"output_dir": "runs/net"}
    unbroken = brain_for(*files, **options).run()
    for at, step in enumerate(stops):
        run_until(step, *files, resume=bool(at), **options)
        assert read_checkpoint(SECOND / LAST.name).progress["step"] == step
    assert untimed(brain_for(*files, **options).run(resume=True)) == untimed(unbroken)
    assert any(name.startswith("solver.") for name in tensors(LAST))
    assert same_bits(LAST, SECOND / LAST.name)
    assert BEST.read_bytes() == (SECOND / BEST.name).read_bytes()
    assert logged(RUN) == logged(SECOND)
    assert len(logged(SECOND)) == 3


def test_a_long_epoch_is_saved_as_it_goes():
    job("save_minutes = 1e-12; train_epoches = 1")
    saved = []

    def watch(event):
        if isinstance(event, StepsDone) and event.step > 1:
            saved.append(read_checkpoint(LAST).progress["samples"])

    brain_for().run(callbacks=[watch])
    assert saved == [16, 32, 48]


def test_a_finished_run_says_how_to_train_further():
    first = will_json("-c", job(), "--train")
    result = will(*TRAIN, "--resume")
    assert result.exit_code == 0
    assert "already finished" in result.stdout
    assert "-s train_epoches=6" in result.stdout
    further = will_json(*TRAIN, "--resume", "-s", "train_epoches=6")
    assert (further["epochs"][:3], Path(further["run_dir"])) == (first["epochs"], RUN)
    will_json(*TRAIN, "-s", "train_epoches=6")
    assert same_bits(LAST, SECOND / LAST.name)


def test_resuming_says_what_has_changed():
    job()
    run_until(6)
    assert "changed" not in will(*TRAIN, "--resume").stderr
    save_samples("train.npz", 50, seed=9)
    said = will(*TRAIN, "--resume", "-s", "train_epoches=4", "-s", "solver=adam").stderr
    assert "train_epoches was 3 and is 4" in said
    assert "solver was not set and is adam" in said
    assert "was saved: train\n" in said
    assert "state starts from zero" in said
    save_samples("other.npz", 20, seed=10)
    more = ("-s", "train_epoches=5", "-s", "validation_data_file=other.npz")
    assert "chosen anew" in will(*TRAIN, "--resume", *more).stderr
    assert read_checkpoint(BEST).progress["epoch"] == 5
    result = will(*TRAIN, "--resume", "-s", "layer_2.node=7")
    assert (result.exit_code, "do not fit" in result.stderr) == (2, True)


def test_the_schedule_keeps_its_place_when_the_batch_changes():
    job("adjust_lr = exp; gamma = 0.5; learn_rate_base = 0.08")
    run_until(6)
    rows = will_json(*TRAIN, "--resume", "-s", "batch=5")["epochs"]
    assert [row["learn_rate"] for row in rows] == [0.08, 0.04, 0.02]


def test_an_epoch_is_closed_if_the_data_has_shrunk_below_its_place():
    job()
    run_until(7)
    save_samples("train.npz", 20)
    assert len(will_json(*TRAIN, "--resume")["epochs"]) == 3


def test_which_run_is_resumed():
    result = will("-c", job(), "--train", "--resume")
    assert (result.exit_code, "nothing to resume" in result.stderr) == (2, True)
    RUN.mkdir(parents=True)
    assert "starting it again" in will(*TRAIN, "--resume").stderr
    run_until(2)
    Path("runs/net/004").mkdir()
    assert "is unfinished" in will("-c", "net.ini", "--test").stderr
    shutil.copytree("runs/net/003", "moved")
    assert Path(will_json(*TRAIN, "--resume")["run_dir"]).name == "003"
    assert will_json("-m", "moved/last.safetensors", "--train", "--resume")["run_dir"] == "moved"
    assert same_bits("moved/last.safetensors", SECOND / LAST.name)


def test_frozen_layers_stay_frozen_when_resumed():
    will_json("-c", job("save_file = base"), "--train")
    job("load_net = 1; load_file = base; fine_tune = 1; freeze_loaded = 1", "new.ini")
    brain_for("new.ini").run()
    run_until(6, "new.ini")
    Path("base").unlink()
    brain_for("new.ini").run(resume=True)
    assert same_bits("runs/new/001/last.safetensors", "runs/new/002/last.safetensors")


def test_a_run_that_is_going_cannot_be_resumed_beside_itself():
    job()
    results = []

    def watch(event):
        if isinstance(event, StepsDone) and event.step == 6:
            results.extend([will(*TRAIN, "--resume"), will(*TRAIN)])

    brain_for().run(callbacks=[watch])
    assert (results[0].exit_code, "still training" in results[0].stderr) == (2, True)
    assert same_bits(LAST, SECOND / LAST.name)


def test_a_full_disk_at_any_write_loses_nothing(monkeypatch):
    job("train_epoches = 2; save_file = result; save_epoch = 1")
    unbroken = will_json(*TRAIN, "-s", "output_dir=whole", "-s", "save_file=expected")
    for room in itertools.count():
        writes = itertools.count()

        def fsync(descriptor, room=room, writes=writes):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            result = will(*TRAIN)
        if not result.exit_code:
            break
        assert (result.exit_code, "No space left" in result.stderr) == (1, True)
        assert not list(Path().rglob("*.part"))
        assert untimed(will_json(*TRAIN, "--resume")["epochs"]) == untimed(unbroken["epochs"])
        assert same_bits("result", "expected")
        Path("result").unlink()
    assert room >= 7


@pytest.mark.skipif(os.name == "nt", reason="links and named pipes as POSIX has them")
def test_links_and_pipes_are_written_through():
    Path("link").symlink_to("target")
    write_atomically(Path("link"), b"new")
    assert Path("target").read_bytes() == b"new"
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    require_writable(Path("pipe"))
    write_atomically(Path("pipe"), b"new")
    assert os.read(reader, 9) == b"new"
    os.close(reader)


def overflowing_job(common=""):
    """Sample 40 overflows in layer_2, which lies behind a layer with weights."""
    job()
    x, y = samples(50)
    x[40] = 1e30
    np.savez("huge.npz", x=x, y=y)
    layers = ["type = null; image_width = 4", "type = full_connect; node = 4"]
    layers += ["type = direct; active = scale; scale = 1e15"]
    text = chain_ini(*layers, "type = full_connect; node = 3; active = softmax", common=common)
    return write(
        "net.ini",
        f"{text}[will]\nbatch = 16\nlearn_rate_base = 1e-40\nkernels = fast\n"
        "[data_preparer]\nshuffle = 0\n",
    )


@pytest.mark.parametrize(("looks", "mp"), [(1, 1), (8, 1), (1, 2)])
def test_nan_names_the_step_and_the_first_layer_and_overwrites_nothing(looks, mp, monkeypatch):
    monkeypatch.setattr(Backend, "steps_between_looks", looks)
    overflowing_job(f"train_data_file = train.npz; train_epoches = 1; save_file = w; mp = {mp}")
    monkeypatch.setattr("will.training.runs._BLOWN_UP", 1e30)  # its loss is huge from the start
    will_json(*TRAIN)
    before = [path.read_bytes() for path in (LAST, BEST, Path("w"))]
    more = ("-s", "train_data_file=huge.npz", "-s", "train_epoches=2", "--resume")
    result = will(*TRAIN, *more)
    assert result.exit_code == 1
    assert "at step 7, in epoch 2, first in the output of layer_2 (scale)" in result.stderr
    assert "clip_norm" in result.stderr
    assert [path.read_bytes() for path in (LAST, BEST, Path("w"))] == before


def test_an_update_that_overflows_at_the_end_of_an_epoch_is_not_saved():
    job("batch = 50; learn_rate_base = 1e39")
    brain = brain_for()
    with pytest.raises(WillError, match=r"at step 1, .* the update of layer_1\.weight"):
        brain.run()
    assert not list(RUN.glob("*.safetensors"))
    assert np.isfinite(brain.predict(samples(2)[0])).all()


def test_a_test_loss_that_is_not_finite_stops_the_run():
    overflowing_job("train_data_file = train.npz; test_data_file = huge.npz")
    result = will(*TRAIN)
    assert result.exit_code == 1
    assert "test loss is NaN or infinite after step 4" in result.stderr
    assert "layer_2 (scale)" in result.stderr
    assert not LAST.exists()
