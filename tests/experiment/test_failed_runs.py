"""A run that has failed never stands in for a good one."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import will, will_json
from support.runs import LAST, RUN, TRAIN, brain_for, job, run_until

from will import EpochDone
from will.checkpoints.format import read_checkpoint, write_checkpoint
from will.errors import Diverged

LINEAR = ("-slayer_1.active=none", "-slayer_2.active=none", "-slayer_out.active=none")
SECOND = Path("runs/net/002", LAST.name)


def scored(*arguments):
    """The file that `--test` takes, its loss, and the warnings."""
    result = will("-c", "net.ini", "--test", "--json", "--quiet", *arguments)
    assert result.exit_code == 0, result.output
    facts = json.loads(result.stdout)
    return Path(facts["checkpoint"]), facts["test_loss"], result.stderr


def fail(error, epoch=1, resume=False, **options):
    def watch(event):
        if isinstance(event, EpochDone) and event.epoch == epoch:
            raise error

    with pytest.raises(error):
        brain_for(**options).run(callbacks=[watch], resume=resume)


def rewrite(path, **progress):
    checkpoint = read_checkpoint(path)
    kept = {k: v for k, v in (checkpoint.progress | progress).items() if v is not None}
    write_checkpoint(path, replace(checkpoint, progress=kept))


def diverge():
    result = will(*TRAIN, *LINEAR, "-slearn_rate_base=3", "-sbatch=50", "-strain_epoches=99")
    assert (result.exit_code, "is whole" in result.stderr) == (1, True)


def blow_up(settings=("-sbatch=50", "-strain_epoches=2")):
    result = will(*TRAIN, *LINEAR, "-slearn_rate_base=3", *settings)
    assert (result.exit_code, "far above an untrained" in result.stderr) == (1, True)


def blow_up_at_once():
    blow_up(("-sbatch=17", "-strain_epoches=1", "-stest_test=0"))


def lose_the_refit():
    rewrite(Path(will_json(*TRAIN)["checkpoint"]), refits=True)


UNFINISHED = [lambda: run_until(6), lambda: fail(RuntimeError), lose_the_refit]
DIVERGED = [diverge, blow_up, blow_up_at_once, lambda: fail(Diverged)]


@pytest.mark.parametrize("failure", UNFINISHED + DIVERGED)
def test_the_last_good_run_is_taken(failure):
    loss = will_json("-c", job(), "--train")["test_loss"]
    failure()
    path, found, said = scored()
    assert (path, found) == (LAST, loss)
    assert f"passing over the run in {SECOND.parent}" in said
    assert brain_for().restore() == LAST


@pytest.mark.parametrize("failure", UNFINISHED)
def test_an_unfinished_run_serves_with_a_warning_if_it_is_the_best_there_is(failure):
    job()
    failure()
    diverge()
    path, _, said = scored()
    assert (path, f"{RUN} is unfinished" in said) == (LAST, True)


@pytest.mark.parametrize("failure", DIVERGED)
def test_a_diverged_run_serves_only_when_it_is_named(failure):
    job()
    failure()
    result = will("-c", "net.ini", "--export", "m.safetensors")
    assert (result.exit_code, "has diverged" in result.stderr) == (2, True)
    assert will_json("-m", LAST, "--export", "m.safetensors")["checkpoint"] == str(LAST)


def test_large_targets_are_no_sign_of_divergence():
    job("learn_rate_base = 1e-6")
    np.savez("train.npz", x=np.ones((20, 1, 4, 4), np.float32), y=np.full((20, 3), 1e4))
    facts = will_json(*TRAIN, *LINEAR, "-stest_data_file=train.npz")
    assert facts["test_loss"] > 1e7
    assert scored("-stest_data_file=train.npz")[0] == LAST


def test_a_run_that_is_still_training_is_passed_over():
    will_json("-c", job(), "--train")
    used = []
    brain_for().run(callbacks=[lambda e: isinstance(e, EpochDone) and used.append(scored()[0])])
    assert used == [LAST, LAST, SECOND]


@pytest.mark.parametrize("error", [KeyboardInterrupt, Diverged])
def test_a_good_run_keeps_its_result_until_its_resumption_is_good(error):
    loss = will_json("-c", job(), "--train")["test_loss"]
    for epoch in (4, 5):
        fail(error, epoch, resume=True, train_epoches=6)
        _, found, said = scored()
        assert (found, "its result from before" in said) == (loss, True)
    longer = will_json(*TRAIN, "--resume", "-strain_epoches=6")["test_loss"]
    assert scored("-strain_epoches=6") == (LAST, longer, "")
    assert not {"previous.safetensors", "diverged"} & {path.name for path in RUN.iterdir()}


def test_resuming_prefers_a_run_whose_refit_is_missing():
    job()
    lose_the_refit()
    will_json(*TRAIN)
    assert Path(will_json(*TRAIN, "--resume", "-strain_epoches=3")["run_dir"]) == RUN


@pytest.mark.parametrize(("frozen", "expected"), [(True, LAST.parent), (False, SECOND.parent)])
def test_the_config_tells_of_a_refit_that_the_run_did_not_record(frozen, expected):
    job("refit = 1; validation_split = 0.2")
    keys = ["-slayer_1.need_train=0", "-slayer_2.need_train=0"] if frozen else []
    for _ in range(2):
        will_json(*TRAIN, *keys)
    SECOND.with_name("refit.safetensors").unlink(missing_ok=True)
    rewrite(SECOND, refits=None)
    assert scored()[0].parent == expected


@pytest.mark.parametrize("error", [RuntimeError, Diverged])
def test_a_brain_whose_training_raised_restores_the_good_run(error):
    job()
    brain, x = brain_for(), np.ones((2, 1, 4, 4))
    brain.run()
    good = brain.predict(x)

    def watch(event):
        if isinstance(event, EpochDone):
            raise error

    with pytest.raises(error):
        brain.run(callbacks=[watch])
    assert (brain.predict(x) == good).all() == (error is Diverged)
    assert brain.restore() == LAST
    assert (brain.predict(x) == good).all()
