"""`quantiles` in an ordinary regression."""

import io

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_close,
    chain_ini,
    model_of,
    require,
    training_pass,
    will,
    will_json,
    write,
)
from support.exports import session_of

from will import Brain
from will.data.calibration import Calibration, coverage

LEVELS = "quantiles=0.1,0.9"
SMALL = "vars.warmup=2", "vars.width=24", "vars.vector=2", "layer_columns.bins=4"


def table(rows, seed):
    """The noise is ten times as large where `rough` is 1."""
    random = np.random.default_rng(seed)
    x, rough = random.uniform(-1, 1, rows), random.integers(0, 2, rows)
    price = 500 + 100 * x + random.normal(0, 3 + 27 * rough)
    return pd.DataFrame({"x": x, "rough": rough, "price": price})


def train(data, *keys, sizes=SMALL):
    data.to_csv("t.csv", index=False)
    keys = "train_data_file=t.csv", "kernels=reference", "train_epoches=12", *sizes, *keys
    return will_json("-c", "table.ini", *(f"-s{each}" for each in keys), "--train")


def predicted(run, data):
    data.to_csv("new.csv", index=False)
    result = will("-m", run["checkpoint"], "--predict", "new.csv")
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.mark.slow
@pytest.mark.parametrize("keys", [["folds=3"], ["folds=0", "validation_split=0.3", "refit=1"]])
def test_the_interval_holds_its_share_and_narrows_where_the_target_is_easy(keys):
    run, new = train(table(900, 0), LEVELS, "train_epoches=25", *keys, sizes=()), table(3000, 1)
    found = predicted(run, new)
    inside = new["price"].between(found["q0.1"], found["q0.9"]).mean()
    assert 0.74 < inside < 0.87
    widths = (found["q0.9"] - found["q0.1"]).groupby(new["rough"]).mean()
    assert widths[1] > 4 * widths[0]
    tested = will_json("-m", run["checkpoint"], "-stest_data_file=new.csv", "--test")
    assert tested["test_coverage"] == pytest.approx(inside, abs=1e-3)


def drifting(rows, seed):
    """The price rises ever faster, so a model errs far more after its period than within it."""
    data, day = table(rows, seed), np.linspace(0, 1000, rows).round()
    return data.assign(day=day, price=data.pop("price") + 2000 * (day / 1000) ** 6)


@pytest.mark.slow
def test_rows_within_a_time_series_get_narrower_intervals_than_later_ones():
    keys = LEVELS, "split_by_time=day", "folds=3", "train_epoches=25"
    run, within = train(drifting(900, 0), *keys, sizes=()), drifting(3000, 1)
    found = predicted(run, within)
    assert 0.74 < within["price"].between(found["q0.1"], found["q0.9"]).mean() < 0.87
    last, later = (predicted(run, within.assign(day=day)) for day in (995, 1005))
    assert (later["q0.9"] - later["q0.1"] > 2 * (last["q0.9"] - last["q0.1"])).all()


def test_python_and_onnx_give_the_same_quantiles():
    run = train(drifting(300, 0), LEVELS, "folds=2", "split_by_time=day")
    new = drifting(20, 1).drop(columns="price").assign(day=np.linspace(0, 2000, 20))
    expected = predicted(run, new)[["prediction", "q0.1", "q0.9"]].to_numpy()
    brain = Brain()
    brain.load_model(run["checkpoint"])
    assert_close(brain.predict(new), expected, 1e-5)
    require("onnx")
    will_json("-m", run["checkpoint"], "-sonnx_input=raw", "--export", "m.onnx")
    session = session_of("m.onnx")
    kinds = {"tensor(float)": "f", "tensor(double)": "d"}
    feeds = {each.name: new[each.name].to_numpy(kinds[each.type]) for each in session.get_inputs()}
    assert_close(session.run(None, feeds)[0], expected, 1e-5)


def test_each_of_several_targets_gets_its_own():
    data = table(300, 0).assign(weight=lambda t: -t["x"] / 100)
    found = predicted(train(data, LEVELS, "folds=2", "label_column=price,weight"), data)
    assert (found["price_q0.1"] > 200).all() and (found["weight_q0.9"] < 0.1).all()
    for name in ("price", "weight"):
        assert found[name].between(found[f"{name}_q0.1"], found[f"{name}_q0.9"]).all()


def test_a_net_of_ones_own_holds_out_samples_to_calibrate():
    table(400, 0).to_csv("t.csv", index=False)
    common = f"train_data_file = t.csv; train_epoches = 1; {LEVELS}"
    net = write("net.ini", chain_ini("node = 2", "type = full_connect; node = 1", common=common))
    assert 0.65 < will_json("-c", net, "--train")["validation_coverage"] < 0.95


def test_classes_have_no_quantiles():
    table(60, 0).assign(price=["a", "b"] * 30).to_csv("t.csv", index=False)
    result = will("-c", "table.ini", "-strain_data_file=t.csv", f"-s{LEVELS}", "--train")
    assert result.exit_code == 2 and "quantiles" in result.stderr


def test_the_cost_matches_pytorch_and_passes_over_unknown_targets():
    torch, random = require("torch"), np.random.default_rng(0)
    model = model_of(chain_ini("node = 4", "type = full_connect; node = 2", common=LEVELS), 5)
    x, y = random.normal(size=(5, 4, 1, 1)), random.normal(size=(5, 2))
    y[1, 0] = np.nan
    stored = {k: torch.tensor(v, requires_grad=True) for k, v in model.parameters.stored().items()}
    outputs = torch.tensor(x[..., 0, 0]) @ stored["layer_out.weight"].T + stored["layer_out.bias"]
    mean, low, high = (torch.tensor(np.nan_to_num(y)) - each for each in outputs.split(2, 1))
    terms = (
        mean**2 / 2 + torch.maximum(0.1 * low, -0.9 * low) + torch.maximum(0.9 * high, -0.1 * high)
    )
    (expected := terms[~np.isnan(y)].sum() / 5).backward()
    loss, gradients = training_pass(model, x, y)
    assert loss == pytest.approx(expected.item())
    for name, gradient in gradients.items():
        assert_close(gradient, stored[name].grad, 1e-9, name)


@pytest.mark.parametrize("width", [0, 0.1, 10, -1])
def test_calibration_mends_intervals_that_are_closed_narrow_wide_or_crossed(width):
    random, levels = np.random.default_rng(0), (0.1, 0.9)
    held, new = random.standard_t(3, (2, 2000, 1))
    parts = [np.full((2000, 1), each * width) for each in (0.0, -1.0, 1.0)]
    found = Calibration().fitted(levels, parts, held).applied(levels, parts)
    assert coverage(found, new) == pytest.approx(0.8, abs=0.03)
