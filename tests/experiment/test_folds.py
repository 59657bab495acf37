"""Cross-validation: out-of-fold scores, and a mean of nets that behaves like any model."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest
from support import assert_close, chain_ini, require, will, will_json, write
from support.runs import BEST, LAST, TRAIN, brain_for, job, run_until, same_bits, samples, tensors

from will import Brain, EpochDone, InputError, WillError
from will.checkpoints.format import Checkpoint, read_checkpoint, write_checkpoint
from will.parallel import folds as side_by_side
from will.runtime.importance import importance

X, Y = samples(50)
ENDINGS = {
    "softmax": ("node = 3; active = softmax", Y),
    "logs": ("node = 3; active = softmax_log", Y),
    "sigmoid": ("node = 1; active = sigmoid", Y % 2),
    "regression": ("node = 1", X.sum(axis=(1, 2, 3))),
}


def member(path, fold):
    """One net of a checkpoint, as a Brain of its own."""
    whole = read_checkpoint(Path(path))
    own = {k: v[fold] for k, v in whole.tensors.items() if not k.startswith("solver.")}
    write_checkpoint(Path("member"), Checkpoint(own, whole.config, whole.schema))
    brain = Brain(quiet=True)
    brain.load_model("member")
    return brain


def data_of(brain):
    return brain._experiment.predictor.data


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_result_is_the_mean_and_the_scores_are_out_of_fold(ending):
    keys, y = ENDINGS[ending]
    layers = ("node = 16", "type = full_connect; node = 4; active = tanh")
    write("net.ini", chain_ini(*layers, f"type = full_connect; {keys}", common="batch = 8"))
    brain = brain_for(folds=3, train_epoches=2, learn_rate_base=0.05)
    row, folds = brain.train(X, y)[-1], data_of(brain).folds
    members = [member(LAST, fold) for fold in range(3)]
    each = np.array([one.predict(X) for one in members], float)
    mean = np.exp(each).mean(axis=0) if ending == "logs" else each.mean(axis=0)
    assert_close(brain.predict(X), np.log(mean) if ending == "logs" else mean, 1e-5)
    if ending == "regression":
        losses = (mean[:, 0] - y) ** 2 / 2
    else:
        losses = -np.log(
            (np.hstack([1 - mean, mean]) if ending == "sigmoid" else mean)[range(50), y]
        )
    assert brain.test(X, y)["test_loss"] == pytest.approx(losses.mean(), 1e-5)
    own = [members[at].test(X[folds == at], y[folds == at])["test_loss"] for at in range(3)]
    assert row["validation_loss"] == pytest.approx(
        np.average(own, weights=np.bincount(folds)), 1e-5
    )
    runtime = require("onnxruntime")
    will_json("-m", LAST, "--export", "m.onnx")
    exported = runtime.InferenceSession("m.onnx").run(None, {"input": X.reshape(50, 16)})[0]
    assert_close(exported, brain.predict(X), 1e-5)


def test_no_net_learns_from_its_own_fold():
    """Each sample has an input of its own, whose weights move only if it is trained on."""
    write("net.ini", chain_ini("node = 31", "type = full_connect; node = 3; active = softmax"))
    brain, y = brain_for(folds=4, batch=7, init_weight="constant", train_epoches=1), Y[:31]
    brain.train(np.eye(31), y)
    folds = data_of(brain).folds
    untouched = ~tensors(LAST)["layer_out.weight"].any(axis=1)
    assert (untouched == (folds == np.arange(4)[:, None])).all()
    shares = np.array([np.bincount(y[folds == at], minlength=3) for at in range(4)])
    assert np.ptp(shares, axis=0).max() == np.ptp(shares.sum(axis=1)) == 1


def test_the_spread_is_told_and_other_actions_need_no_folds_key():
    facts = will_json("-c", job(), "--train", "-sfolds=3", "-sresult=best")
    losses = [each["validation_loss"] for each in facts["folds"]]
    assert facts["fold_mean"]["loss"] == pytest.approx(np.mean(losses))
    assert facts["fold_std"]["loss"] == pytest.approx(np.std(losses, ddof=1))
    assert (facts["best_by"], facts["validation_samples"]) == ("validation", 50)
    assert will_json("-c", "net.ini", "--test")["test_loss"] == facts["test_loss"]
    assert "over the 3 folds: accuracy" in will(*TRAIN, "--resume", "-sfolds=3").stdout
    assert "set folds = 3" in will(*TRAIN, "-m", BEST, "-sfolds=2").stderr
    assert "not folds" in will("-c", "net.ini", "--export", "m.bin").stderr
    assert "only 50 samples" in will(*TRAIN, "-sfolds=51").stderr


@pytest.mark.parametrize("keys", ["threads = 1", "threads = 2; kernels = fast", "mp = 2"])
def test_folds_resume_with_the_same_bits(keys, monkeypatch):
    monkeypatch.setattr(side_by_side, "_MOST_STEPS_BETWEEN_LOOKS", 2)
    monkeypatch.setattr(side_by_side, "_STEPS_IN_A_TURN", 1)
    common = f"folds = 3; solver = adam; weight_average = 0.9; {keys}"
    job(common, hidden="node = 6; active = bn, relu, dropout")
    will_json(*TRAIN)
    run_until(4)
    assert read_checkpoint(Path("runs/net/002", LAST.name)).progress["samples"] == 16
    will_json(*TRAIN, "--resume")
    assert same_bits(LAST, Path("runs/net/002", LAST.name))


def test_a_frozen_front_is_stored_once_and_fine_tuning_starts_every_net():
    will_json("-c", job("save_file = base"), "--train")
    job("fine_tune = 1; freeze_loaded = 1; folds = 2", "new.ini", classes=2)
    facts = will_json("-m", "base", "-c", "new.ini", "--train")
    tuned = tensors(facts["checkpoint"])
    assert (tuned["layer_2.weight"] == tensors("base")["layer_2.weight"]).all()
    assert tuned["layer_2.weight"].shape == (6, 8)
    assert (tuned["layer_out.weight"][0] != tuned["layer_out.weight"][1]).all()
    assert will_json("-m", facts["checkpoint"], "--test")["test_loss"] == facts["test_loss"]


def test_a_layer_may_wait_for_a_later_stage():
    job("folds = 2; save_epoch = 1", hidden="node = 6; freeze_fraction = 0.7")
    will_json(*TRAIN)
    kept = [
        tensors(LAST.with_name(f"epoch-{at}.safetensors"))["layer_2.weight"] for at in (1, 2, 3)
    ]
    assert (kept[0] == kept[1]).all()
    assert (kept[1] != kept[2]).any(axis=(1, 2)).tolist() == [True, True]


def test_callbacks_see_the_mean_and_a_divergence_names_its_fold():
    job("folds = 2")
    brain = brain_for()

    def listen(event):
        if isinstance(event, EpochDone):
            assert brain.test()["test_loss"] == event.scores["test"].loss

    brain.run(callbacks=[listen])
    with pytest.raises(WillError, match=r"at step 1, .* layer_1\.weight, in fold 1"):
        brain_for(learn_rate_base=1e39).run()


def visits(common):
    """Ten patients, with three visits each, in no order."""
    days = np.random.default_rng(0).permutation(30)
    rows = (f"v{at},p{at % 10},2021-03-{days[at] + 1:02},{at}.5,{at % 2}\n" for at in range(30))
    write("visits.csv", "visit,patient,day,dose,label\n" + "".join(rows))
    layers = ("node = auto", "type = full_connect; node = auto; active = auto")
    keys = f"train_data_file = visits.csv; id_column = visit; train_epoches = 1; {common}"
    brain = brain_for(write("net.ini", chain_ini(*layers, common=keys)))
    brain.run()
    return data_of(brain), days


def rows_of(dataset):
    return np.array([int(name[1:]) for name in dataset.names])


def test_validation_and_folds_take_whole_groups():
    data, _ = visits("split_by_group = patient; ignore_columns = day")
    assert data.schema.input.row.names == ["dose"]
    assert len(data.validation) == 6
    assert set(rows_of(data.validation) % 10).isdisjoint(rows_of(data.train) % 10)
    data, _ = visits("split_by_group = patient; ignore_columns = day; folds = 5")
    assert (data.folds.reshape(3, 10) == data.folds[:10]).all()
    assert np.bincount(data.folds).tolist() == 5 * [6]


@pytest.mark.parametrize("more", ["", "; folds = 2"])
def test_validation_takes_the_latest_rows(more):
    data, days = visits(f"split_by_time = day; validation_split = 0.1; refit = 0{more}")
    assert sorted(days[rows_of(data.validation)]) == [27, 28, 29]
    assert len(data.train) == 27


def test_the_id_column_names_the_predictions():
    visits("ignore_columns = day, patient")
    write("new.csv", "dose,visit\n1.5,007\n2.5,a b\n")
    lines = csv.DictReader(io.StringIO(will("-c", "net.ini", "--predict", "new.csv").stdout))
    assert [line["sample"] for line in lines] == ["007", "a b"]
    result = will("-c", "net.ini", "--predict", write("bare.csv", "dose\n1.5\n"))
    assert "numbered instead" in result.stderr


def test_a_split_by_column_needs_a_table_and_that_column():
    job()
    with pytest.raises(InputError, match="not a table"):
        brain_for(split_by_group="patient").run()
    with pytest.raises(InputError, match="split_by_time = when"):
        visits("split_by_time = when")


@pytest.mark.parametrize("folds", [1, 3])
def test_the_report_ranks_the_columns_that_the_model_relies_on(folds):
    values = np.random.default_rng(0).normal(size=(1500, 3))
    rows = (f"{a},{b},{'xy'[int(c > 0)]},{b + 4 * (c > 0)}\n" for a, b, c in values)
    write("table.csv", "noise,weak,<strong>,target\n" + "".join(rows))
    common = "train_data_file = table.csv; validation_split = 0.3; learn_rate_base = 0.1"
    common += "; train_epoches = 4"
    write("net.ini", chain_ini("node = auto", "type = full_connect; node = 1", common=common))
    brain = brain_for(folds=folds)
    brain.run()
    found = importance(brain._experiment.predictor.model, data_of(brain).validation, 0)
    # Shuffling adds twice a column's variance; the loss halves that, and the target's is 5.
    rises = [rise for rise, _ in found.rises.values()]
    assert list(found.rises) == ["<strong>", "weak", "noise"]
    assert rises == pytest.approx([0.8, 0.2, 0], abs=0.12)
    page = LAST.with_name("report.html").read_text(encoding="utf-8")
    assert 0 < page.index("Column importance") < page.rindex("&lt;strong&gt;</td><td>0.")


@pytest.mark.parametrize("keys", ["validation_split = 0.5", "folds = 2"])
def test_the_report_shows_the_worst_rows_with_their_cells(keys):
    rows = "".join(f"<r{at}>,{'' if at == 3 else at},{at * at}\n" for at in range(1, 21))
    write("table.csv", f"note,size,target\n{rows}")
    common = f"train_data_file = table.csv; id_column = note; missing_values = drop; {keys}"
    write("net.ini", chain_ini("node = 1", "type = full_connect; node = 1", common=common))
    brain_for().run()
    page = LAST.with_name("report.html").read_text(encoding="utf-8")
    shown = re.findall(
        r'"text">&lt;r(\d+)&gt;</td><td class="text">(\d+)<.*?&lt;r(\d+)&gt;</td><td>(\d+)<', page
    )
    assert len(shown) >= 9
    assert all(
        int(true) == int(row) ** 2 and row == note == size for row, true, note, size in shown
    )
