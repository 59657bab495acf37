"""`freeze_fraction`, `freeze_bn` and `trans = auto`: fine-tuning in stages."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import settings_of, write
from support.runs import LAST, RUN, brain_for, job, run_until, same_bits, samples, tensors, untimed

from will import EpochDone
from will.training.stages import stages_of

FRONT = "layer_1.weight"


def staged(common="", fraction=0.5, front=""):
    """Four epochs of four steps, and layer_1 learns in the last two."""
    keys = "train_epoches = 4; solver = adam; adjust_lr = cosine; kernels = reference"
    text = Path(job(f"{keys}; {common}")).read_text()
    more = "[data_preparer]\ntrans = auto\nrandom_crop = 0.5\nflip = 1\n"
    return write("net.ini", f"{text}{more}[layer_1]\nfreeze_fraction = {fraction}\n{front}\n")


def weights_by_epoch(brain):
    def note(event=None):
        if event is None or isinstance(event, EpochDone):
            brain.save("now.safetensors")
            seen.append(tensors("now.safetensors"))

    seen = []
    note()
    return seen, brain.run(callbacks=[note])


def changes(seen, name):
    return [not np.array_equal(a[name], b[name]) for a, b in itertools.pairwise(seen)]


@pytest.mark.parametrize(
    ("fractions", "epochs", "expected"),
    [
        ((0, 0, 0), 5, [(0, 5, 0)]),
        ((0.9, 0, 0), 30, [(0, 27, 1), (27, 30, 0)]),
        ((0.9, 0, 0), 1, [(0, 1, 0)]),
        ((0.29, 0, 0), 100, [(0, 29, 1), (29, 100, 0)]),
        ((0.8, 0.5, 0), 10, [(0, 5, 2), (5, 8, 1), (8, 10, 0)]),
        ((0.8, 0.5, 0.5), 10, [(0, 8, 1), (8, 10, 0)]),
    ],
)
def test_the_stages_follow_from_the_fractions(fractions, epochs, expected):
    pairs = zip(("layer_1", "layer_2", "layer_out"), fractions, strict=True)
    keys = "".join(f"[{name}]\nfreeze_fraction = {fraction}\n" for name, fraction in pairs)
    stages = stages_of(settings_of(Path(job()).read_text() + keys).net, epochs)
    assert [(stage.start, stage.stop, len(stage.waiting)) for stage in stages] == expected


def test_a_layer_waits_for_its_stage_where_the_schedule_starts_again():
    seen, history = weights_by_epoch(brain_for(staged()))
    assert changes(seen, FRONT) == [False, False, True, True]
    assert all(changes(seen, "layer_out.weight"))
    assert [row["learn_rate"] for row in history] == pytest.approx([1e-3, 5e-4] * 2)
    assert np.array_equal(tensors(LAST)[FRONT], seen[-1][FRONT])


def test_the_first_stage_is_the_frozen_net_without_augmentation():
    seen, _ = weights_by_epoch(brain_for(staged()))
    frozen = brain_for(train_epoches=2, output_dir="frozen")
    frozen.set_options("layer_1", need_train=0)
    frozen.set_options("data_preparer", trans=0)
    expected = weights_by_epoch(frozen)[0][-1]
    assert all(np.array_equal(seen[2][name], expected[name]) for name in expected)
    plain = brain_for(output_dir="plain")
    plain.set_options("data_preparer", trans=0)
    assert not np.array_equal(weights_by_epoch(plain)[0][3][FRONT], seen[3][FRONT])


@pytest.mark.parametrize("step", [3, 8, 9, 12])
def test_a_run_resumes_bit_for_bit_in_and_between_stages(step):
    whole = brain_for(staged()).run()
    shutil.move(RUN, "whole")
    run_until(step)
    assert untimed(brain_for().run(resume=True)) == untimed(whole)
    assert same_bits(LAST, "whole/last.safetensors")


def test_thawing_cannot_spoil_the_result():
    brain = brain_for(staged("validation_split = 0.3"))
    brain.set_options("layer_out", freeze_fraction=0.5, learn_rate_base=30)
    history = brain.run()
    assert history[-1]["best_epoch"] <= 2
    assert brain.restore().name == "best.safetensors"
    brain = brain_for(result="last")
    brain.run()
    assert brain.restore().name == "last.safetensors"


def test_a_stop_in_the_first_stage_leaves_its_weights():
    brain = brain_for(staged())
    brain.run(callbacks=[lambda event: getattr(event, "step", 0) == 6 and brain.stop()])
    x, _ = samples(5)
    restored = brain_for()
    restored.restore()
    assert np.allclose(brain.predict(x), restored.predict(x))


def test_only_the_last_stage_stops_early():
    config = staged("validation_split = 0.3; early_stop = 1; learn_rate_base = 0")
    assert len(brain_for(config).run()) == 3


def test_a_refit_trains_the_head_on_the_tuned_front():
    brain = brain_for(staged("validation_split = 0.3; refit = 1; result = last"))
    brain.run()
    last, refit = tensors(LAST), tensors(RUN / "refit.safetensors")
    assert np.array_equal(last[FRONT], refit[FRONT])
    assert not np.array_equal(last["layer_out.weight"], refit["layer_out.weight"])
    brain.save("now.safetensors")
    assert same_bits("now.safetensors", RUN / "refit.safetensors")


@pytest.mark.parametrize("freeze", [0, 1])
def test_freeze_bn_holds_the_bn_but_not_its_layer(freeze):
    config = staged(fraction=0, front=f"active = bn, relu\nfreeze_bn = {freeze}")
    seen, _ = weights_by_epoch(brain_for(config, train_epoches=1))
    assert changes(seen, FRONT) == [True]
    for name in ("layer_1.bn.weight", "layer_1.bn.running_mean"):
        assert changes(seen, name) == [not freeze]
