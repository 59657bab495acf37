"""forecast.ini: its own net alone, or with a tiny random Chronos-Bolt."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import will, will_json
from support.cuda import gpu  # noqa: F401
from support.models import tiny_bolt

from will import Brain
from will.data.given import NOTHING
from will.experiment.sizing import sized_for_training

ALONE = "layer_history.columns="
SMALL = "vars.width=16", "kernels=reference", "horizon=7"
WEEK = np.array([0, 1, 2, 3, 8, 9, 4])


@pytest.fixture(scope="module")
def bolt(tmp_path_factory):
    tiny_bolt(folder := tmp_path_factory.mktemp("bolt"))
    return f"layer_backbone.type={folder}"


def sales(days=140, shops="abc", seed=0):
    random, dates = np.random.default_rng(seed), pd.date_range("2021-01-04", periods=days)
    return pd.concat(
        (
            pd.DataFrame({"shop": shop, "day": dates.strftime("%Y-%m-%d")}).assign(
                units=(at + 1) * (20 + np.resize(WEEK, days) + random.normal(0, 0.5, days)).round(2)
            )
            for at, shop in enumerate(shops)
        ),
        ignore_index=True,
    )


def command(table, *keys):
    table.to_csv("sales.csv", index=False)
    keys = "train_data_file=sales.csv", *SMALL, *(keys or [ALONE])
    return ["-c", "forecast.ini", *(f"-s{each}" for each in keys)]


def train(table, *keys):
    return will_json(*command(table, *keys), "--train")


def forecast(run, table=None):
    if table is not None:
        table.to_csv("new.csv", index=False)
    result = will("-m", run["checkpoint"], "--predict", "sales.csv" if table is None else "new.csv")
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout), dtype={"shop": str, "day": str})


def refusal(table, *keys):
    result = will(*command(table, ALONE, *keys), "--train")
    assert result.exit_code == 2, result.output
    return result.stderr


def test_it_continues_each_series_and_beats_the_simple_forecasts():
    run = train(sales())
    assert run["validation_mase"] < run["validation_seasonal_mase"] < run["validation_naive_mase"]
    assert 0.68 < run["validation_coverage"] < 0.92
    found, truth = forecast(run), sales(147).groupby("shop").tail(7)
    assert list(found) == ["shop", "day", "prediction", "q0.1", "q0.9"]
    assert found[["shop", "day"]].values.tolist() == truth[["shop", "day"]].values.tolist()
    expected = np.outer([1, 2, 3], 20 + WEEK).reshape(-1)
    np.testing.assert_allclose(found["prediction"], expected, rtol=0.05)
    assert (found["q0.1"] < found["prediction"]).all() and (
        found["prediction"] < found["q0.9"]
    ).all()


def test_the_order_of_rows_is_of_no_account():
    run = train(sales())
    shuffled = forecast(run, sales().sample(frac=1, random_state=1))
    pd.testing.assert_frame_equal(
        shuffled.sort_values(["shop", "day"], ignore_index=True), forecast(run)
    )


def test_gaps_and_uneven_ends_keep_the_season_in_place():
    table = sales().drop(index=[*range(20, 30), 135, 136, *range(140, 200), 417, 418, 419])
    table.loc[[50, 250], "units"] = np.nan
    found = forecast(train(table))
    assert found.groupby("shop")["day"].first().tolist() == ["2021-05-24"] * 2 + ["2021-05-21"]
    usual = 20 + WEEK[pd.to_datetime(found["day"]).dt.day_of_week]
    np.testing.assert_allclose(found["prediction"], usual * np.repeat([1, 2, 3], 7), rtol=0.08)


def test_new_series_and_longer_histories_need_no_training():
    later = sales(161, "axy", seed=1).assign(units=lambda t: 100 * t["units"])
    found = forecast(train(sales()), pd.concat([later, later[-2:].assign(shop="short")]))
    assert set(found["day"][::7]) == {"2021-06-14"} and np.isfinite(found["q0.9"]).all()
    expected = 100 * np.outer([1, 2, 3], 20 + WEEK).reshape(-1)
    np.testing.assert_allclose(found["prediction"][:21], expected, rtol=0.05)


def test_counts_get_no_negative_forecast_and_quantiles_never_cross(bolt):
    counts = np.random.default_rng(0).poisson(np.repeat([0, 0.2, 3], 140))
    found = forecast(train(sales().assign(units=counts), bolt, "quantiles=0.02,0.1,0.5,0.9"))
    values = found[["q0.02", "q0.1", "q0.5", "q0.9"]].to_numpy()
    assert values.min() == 0 <= found["prediction"].min() and (np.diff(values) >= 0).all()
    assert not values[:7].any() and values[14:, -1].min() > 2


def test_two_rows_for_one_time_are_refused_with_their_lines():
    said = refusal(pd.concat([sales(), sales()[150:151]]))
    assert "sales.csv:152 and sales.csv:422" in said and "2021-01-14" in said


@pytest.mark.parametrize(
    ("key", "said"),
    [
        ("column_types=promp: category", "column_types = promp"),
        ("text_columns=promp", "text_columns = promp"),
        ("column_types=promo: categry", "names the type 'categry'"),
    ],
)
def test_a_mistyped_column_or_type_is_refused(key, said):
    assert said in refusal(sales().assign(promo=np.arange(420) % 3), key, "label_column=units")


def test_a_time_out_of_step_is_refused_with_its_line():
    table = sales(shops="a").assign(day=np.arange(140) * 10)
    table.loc[60, "day"] = 605
    assert "sales.csv:62" in refusal(table)


@pytest.mark.parametrize("start", ["2021-03-20", "2021-10-23"])
@pytest.mark.parametrize("form", ["%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S%z"])
def test_a_clock_change_keeps_the_hours_in_place(start, form):
    times = pd.date_range(start, periods=24 * 14 + 7, freq="h", tz="Europe/Paris")
    table = pd.DataFrame({"time": times.strftime(form), "load": 5.0 + 9 * (times.hour % 4)})
    found = forecast(train(table[:-7]))
    assert found["time"].tolist() == table["time"][-7:].tolist()
    np.testing.assert_allclose(found["prediction"], table["load"][-7:], atol=1)


def promoted(days):
    table = sales(days)
    table["promotion"] = (np.random.default_rng(3).random(len(table)) < 0.15).astype(int)
    return table.assign(units=table["units"] * (1 + 0.5 * table["promotion"]))


def test_a_planned_promotion_is_learnt():
    table = promoted(147)
    future = table.groupby("shop").tail(7).index
    table.loc[future, "units"], table.loc[future, "promotion"] = np.nan, [0, 1, 0, 0, 0, 1, 0] * 3
    found = forecast(train(table, ALONE, "label_column=units"))
    expected = np.outer([1, 2, 3], (20 + WEEK) * [1, 1.5, 1, 1, 1, 1.5, 1]).reshape(-1)
    np.testing.assert_allclose(found["prediction"], expected, rtol=0.08)


def test_a_column_without_a_future_does_not_flatter_the_backtest():
    table = sales().assign(units=np.random.default_rng(0).normal(50, 5, 420))
    run = train(table.assign(takings=3 * table["units"]), ALONE, "label_column=units")
    assert run["validation_rmse"] > 4.5


def windows(table, *keys):
    """The data of a run that is about to train."""
    brain = Brain()
    brain.load("forecast.ini")
    for each in command(table, *keys)[2:]:
        name, _, value = each[2:].partition("=")
        section, _, key = name.rpartition(".")
        brain.set_options(section or "will", **{key: value})
    return sized_for_training(brain._experiment, False, NOTHING).config.sources.load()


def test_no_value_from_the_future_reaches_an_input_or_a_scale(bolt):
    keys, table = (bolt, "label_column=units"), promoted(140).assign(visits=np.arange(420) % 11)
    table.loc[[90, 97, 104], "units"] = np.nan
    data = windows(table, *keys)
    cuts = data.validation.cuts
    day = int(cuts.origins[0])  # the first of the backtest
    is_future = np.arange(420) % 140 >= day
    table.loc[is_future, ["units", "visits"]] *= -1000
    other = windows(table, *keys)
    first = np.flatnonzero(cuts.origins - cuts.panel.starts[cuts.owners] == day)
    assert len(first) == 3 and day > 80
    for one, two in [
        (data.train.cuts, other.train.cuts),
        (cuts.subset(first), other.validation.cuts.subset(first)),
    ]:
        for made in ("inputs", "scales", "baseline", "effect"):
            np.testing.assert_array_equal(getattr(one, made)(), getattr(two, made)(), made)
        for each, same in zip(one.history(64), two.history(64), strict=True):
            np.testing.assert_array_equal(each, same)
    np.testing.assert_array_equal(data.train.cuts.targets(), other.train.cuts.targets())


def test_a_pretrained_net_that_knows_nothing_gets_little_weight(bolt):
    run = train(sales(), bolt)
    own, pretrained = run["validation_own_mase"], run["validation_pretrained_mase"]
    assert pretrained > 3 * own and run["validation_mase"] < 0.7 * own + 0.3 * pretrained
    page = Path(run["run_dir"], "report.html").read_text("utf-8")
    assert all(each in page for each in ("history", "backtest", "forecast", "typical", "MASE"))


def test_a_test_file_goes_on_from_the_training_data():
    later = sales(154).groupby("shop").tail(14)
    later.to_csv("later.csv", index=False)
    arguments = command(sales(), ALONE, "test_data_file=later.csv")
    will_json(*arguments, "--train")
    score = will_json(*arguments, "--test")
    assert score["test_samples"] == 6 and score["test_mase"] < 1.1


def test_python_takes_a_frame_and_agrees_with_the_command():
    run, brain = train(sales()), Brain()
    brain.load_model(run["checkpoint"])
    found = pd.DataFrame(brain.predict(sales()))
    pd.testing.assert_frame_equal(found, forecast(run), check_dtype=False, rtol=1e-5)
    brain = Brain()
    brain.load("forecast.ini")
    brain.set_options(horizon=7, kernels="reference")
    brain.set_options("vars", width=16)
    brain.set_options("layer_history", columns="")
    brain.train(dated := sales().astype({"day": "M8[s]"}))
    np.testing.assert_allclose(brain.predict(dated)["prediction"], found["prediction"], rtol=0.02)


def test_it_resumes_to_the_bit():
    keys = ALONE, "adjust_lr=fixed", "warmup_epoches=0", "refit=0"
    whole = train(sales(), *keys, "train_epoches=4", "output_dir=whole")
    train(sales(), *keys, "train_epoches=2")
    resumed = will_json(*command(sales(), *keys, "train_epoches=4"), "--train", "--resume")
    pd.testing.assert_frame_equal(forecast(whole), forecast(resumed), check_exact=True)


def test_a_gpu_agrees_with_the_cpu(gpu, bolt):  # noqa: F811
    keys = bolt, "train_epoches=1", "kernels=auto", "vars.history=16"
    cpu, cuda = (train(sales(40), *keys, f"use_cuda={each}") for each in (0, "require"))
    assert cuda["validation_mase"] == pytest.approx(cpu["validation_mase"], rel=0.02)


def test_weights_export_whole_and_onnx_is_refused(bolt):
    run = train(sales(), bolt)
    will_json("-m", run["checkpoint"], "--export", "one.safetensors")
    pd.testing.assert_frame_equal(forecast({"checkpoint": "one.safetensors"}), forecast(run))
    result = will("-m", run["checkpoint"], "--export", "one.onnx")
    assert result.exit_code == 2 and "forecast" in result.stderr and not Path("one.onnx").exists()


def test_init_takes_a_table_with_other_inputs_for_series_only_if_given_a_horizon():
    for name, keys, recipe in (("a", [], "table.ini"), ("b", ["-shorizon=3"], "forecast.ini")):
        promoted(140).to_csv(f"{name}.csv", index=False)
        assert will_json("--init", f"{name}.csv", *keys)["recipe"] == recipe
    assert "horizon = 3" in Path("b.ini").read_text("utf-8")


def test_init_proposes_a_forecast_of_one_season():
    sales().to_csv("sales.csv", index=False)
    assert will_json("--init", "sales.csv")["recipe"] == "forecast.ini"
    keys = [f"-s{each}" for each in (ALONE, *SMALL[:2])]
    assert len(forecast(will_json("-c", "sales.ini", *keys, "--train"))) == 21
