"""A run folder holds a large frozen backbone once. The reference is a run of whole checkpoints."""

import itertools
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import will, will_json
from support.photos import photo_job, training
from support.runs import BEST, LAST, RUN, brain_for, same_bits, tensors

from will.checkpoints import format as checkpoints
from will.checkpoints.format import read_checkpoint, write_checkpoint
from will.training import backbone, writer

FROZEN = "layer_a.weight"
ENDINGS = {
    "last": ("refit=0",),
    "best": ("result=best",),
    "refit": ("refit=1",),
}


@pytest.fixture(autouse=True)
def job(tmp_path, monkeypatch):
    monkeypatch.setenv("WILL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("will.reports.page.Page.html", lambda *_: "")
    monkeypatch.setattr(backbone, "LARGE", 10)
    photo_job()


def train(*settings, resume=False):
    return Path(will_json(*training(*settings), *["--resume"] * resume)["checkpoint"])


def train_whole(*settings, resume=False):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backbone, "LARGE", 1 << 20)
        return train("output_dir=whole", *settings, resume=resume)


def holders(folder=RUN):
    return sorted(file.stem for file in folder.glob("*.safetensors") if FROZEN in load_file(file))


def assert_same_files(folder=RUN):
    for file in Path("whole/001").glob("*.safetensors"):
        assert tensors(file).keys() == tensors(folder / file.name).keys()
        assert same_bits(file, folder / file.name)


@pytest.mark.parametrize(
    ("ending", "more"),
    [
        *((name, ()) for name in ENDINGS),
        ("best", ("folds=2",)),
        ("best", ("layer_c.freeze_fraction=0.5",)),
        ("last", ("data_preparer.trans=1", "data_preparer.flip=1")),
    ],
)
def test_only_the_result_holds_the_backbone(ending, more):
    settings = (*ENDINGS[ending], *more, "save_epoch=1")
    for resume, epochs in ((False, "train_epoches=2"), (True, "train_epoches=4")):
        train_whole(*settings, epochs, resume=resume)
        result = train(*settings, epochs, resume=resume)
        assert holders() == [result.stem] == [ending]
        assert_same_files()
    assert same_bits(shutil.copy(result, "alone.safetensors"), result)


def test_files_that_the_user_names_are_whole():
    train("save_file=a/m.safetensors", "save_epoch=1", "save_format=a/{epoch}.safetensors")
    will_json("-m", str(BEST), "--export", "a/best.safetensors")
    assert {"m", "1", "best"} <= set(holders(Path("a")))


@pytest.mark.parametrize("ending", ["last", "refit"])
def test_a_kill_after_any_write_resumes_to_the_bit(ending, monkeypatch):
    first, second = ((*ENDINGS[ending], f"train_epoches={n}") for n in (1, 2))
    train_whole(*first)
    train_whole(*second, resume=True)
    count, write = itertools.count(), checkpoints.write_atomically
    train(*first)

    def write_and_copy(*arguments, **keywords):
        shutil.copytree(RUN, f"killed/{next(count)}/001")
        write(*arguments, **keywords)
        shutil.copytree(RUN, f"killed/{next(count)}/001")

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "write_atomically", write_and_copy)
        train(*second, resume=True)
    assert next(count) >= 4
    for killed in Path("killed").iterdir():
        shutil.rmtree(RUN)
        shutil.copytree(killed / "001", RUN)
        assert all(FROZEN in tensors(file) for file in RUN.glob("*.safetensors"))
        train(*second, resume=True)
        assert_same_files()
        assert holders() == [ending]


@pytest.mark.parametrize("change", ["layer_a.need_train=1", "real=double"])
def test_earlier_checkpoints_keep_their_backbone_when_a_resume_changes_it(change):
    train("train_epoches=1", "save_epoch=1")
    before = tensors(RUN / "epoch-1.safetensors")[FROZEN]
    result = train("train_epoches=2", change, resume=True)
    assert result.stem in holders()
    assert tensors(RUN / "epoch-1.safetensors")[FROZEN].tobytes() == before.tobytes()


def test_a_folder_of_whole_checkpoints_resumes():
    train_whole("train_epoches=1")
    shutil.copytree("whole/001", RUN)
    train_whole("train_epoches=3", resume=True)
    will_json("-m", str(LAST), "-s", "train_epoches=3", "--train", "--resume")
    assert_same_files()


def test_a_checkpoint_away_from_its_run_names_the_file_to_hand_on():
    result = train("refit=1").absolute()
    Path("away").mkdir()
    away = Path(shutil.copy(BEST, "away"))
    shutil.copy(train("seed=1"), "away/other.safetensors")
    refused = will("-m", str(away), "--predict", "photos")
    assert refused.exit_code == 2
    assert "refit.safetensors" in refused.stderr

    # Neither a link nor a name in the file leads out of the folder.
    with suppress(OSError):  # Windows lets few users make links
        Path("away/refit.safetensors").symlink_to(result)
    own = read_checkpoint(away, whole=False)
    write_checkpoint(away, replace(own, loan=replace(own.loan, result=str(result))))
    assert "is not whole" in will("-m", str(away), "--predict", "photos").stderr

    shutil.copy(result, "away/renamed.safetensors")
    assert same_bits(away, BEST)


def test_a_backbone_that_waits_to_learn_is_not_written_after_every_epoch(monkeypatch):
    written, write = [], backbone.write_checkpoint
    monkeypatch.setattr(writer, "LARGE", 10)
    monkeypatch.setattr(backbone, "write_checkpoint", lambda *a: written.append(a[0]) or write(*a))
    train("layer_a.need_train=1", "layer_a.freeze_fraction=0.75", "train_epoches=4")
    assert written.count(LAST) == 2


def test_folds_share_one_backbone_in_memory():
    brain = brain_for(folds=3, train_epoches=1)
    brain.run()
    first, *others = (each.parameters for each in brain._predictor().model.members)
    slot = first.slots[FROZEN]
    for other in others:
        assert other.values.size <= slot.start
        assert np.shares_memory(other.block_of(slot), first.values)
