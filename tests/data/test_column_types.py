"""A table's columns get types from the training rows, and later rows are read by those."""

import csv
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from support import chain_ini, require, will, will_json, write
from support.data import loaded, schema_of, sources_of, to_predict

from will import Brain, InputError
from will.data.account import account_of
from will.data.dates import all_seconds, seconds_in
from will.data.features.date import places_in_cycles
from will.data.features.number import Number
from will.data.features.text import bags_of

ROWS = 240
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=ROWS).round(3)
TARGET = RANDOM.choice(["no", "yes"], ROWS)
TIMES = [datetime(2019, 1, 1) + timedelta(minutes=int(m)) for m in RANDOM.integers(2e6, size=ROWS)]
WORDS = ["good", "bad", "tea", "cup", "very", "not", "cold", "sweet", "old", "box"]
NET = chain_ini(
    "node = auto",
    "type = column_embedding; layout = auto; node = 3",
    "type = fc; node = auto; active = auto",
    common="train_data_file = t.csv; label_column = y; missing_values = fill; kernels = reference",
)


def table(file="t.csv", **columns):
    with Path(file).open("w", newline="", encoding="utf-8") as out:
        csv.writer(out).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return file


def read(keys="", **columns):
    """The data of a table with these columns, the source of later data, and what was said."""
    table(**{"noise": NOISE, "y": TARGET} | columns)
    brain, said = Brain(), []
    brain.load(write("net.ini", NET))
    brain.set_options("will", f"seed = 0; {keys}")
    brain._config.notices.write = said.append
    return brain._config.sources.load(), brain._config.sources, said


def inputs(dataset):
    rows = np.reshape(dataset.x[:], (len(dataset), -1))
    return dict(zip(dataset.schema.input.row.input_names(), rows.T, strict=True))


def later(data, sources, **columns):

    count = len(next(iter(columns.values())))
    file = table("new.csv", noise=NOISE[:count], **columns)
    return inputs(to_predict(sources, file, data.schema))


def cycled(*values):
    return np.resize(np.array(values, object), ROWS)


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("c", RANDOM.integers(90, size=ROWS), "number"),
        ("c", [*NOISE[:-3], "n.d.", "<5", "oops"], "number"),
        ("c", [v if v > 0 else "unknown" for v in NOISE], "number"),
        ("year", range(1780, 1780 + ROWS), "number"),
        ("c", RANDOM.choice(10**7, ROWS, replace=False), "number"),
        ("c", cycled("red", "green", ""), "category"),
        ("c", cycled("1", "2", "3", "4+"), "category"),
        ("c", cycled("agrees with all of it", "agrees with none of it"), "category"),
        ("store_id", cycled(17, 4, 230), "category"),
        ("c", TIMES, "date"),
        ("c", [f"{t:%Y%m%d}" for t in TIMES], "date"),
        ("c", [f"{t:%m/%d/%y %I:%M %p}" for t in TIMES], "date"),
        ("c", [" ".join(RANDOM.choice(WORDS, 8)) for _ in range(ROWS)], "text"),
        ("c", ["".join(RANDOM.choice(list("好坏茶杯很不冷甜"), 12)) for _ in range(ROWS)], "text"),
        ("c", range(5, ROWS + 5), "it only numbers the rows"),
        ("row_no", 1000 + RANDOM.permutation(3 * ROWS)[:ROWS], "it only numbers the rows"),
        ("area", 1000 + np.arange(ROWS) * 77 % (3 * ROWS + 1), "number"),
        ("c", [RANDOM.bytes(8).hex() + "-x" for _ in range(ROWS)], "an id"),
        ("orderId", RANDOM.choice(10**9, ROWS, replace=False), "an id"),
        ("c", cycled(7), "constant"),
        ("c", cycled("Same", "same"), "constant"),
        ("c", cycled("", "NA"), "empty"),
    ],
)
def test_a_type_is_inferred_printed_and_stored(name, cells, expected):
    data, _, said = read(**{name: cells})
    found = {each.column: each.name for each in data.schema.features} | data.schema.left_out
    assert found[name].startswith(expected)
    assert expected in "\n".join([*said, *account_of(data).lines()])
    stored = json.loads(json.dumps(data.schema.to_json()))
    assert schema_of(stored) == data.schema


def test_the_ini_corrects_a_type():
    columns = {"a": range(ROWS), "b": cycled(1, 2, 3), "c": cycled("a b", "b c"), "d": cycled(4, 5)}
    data, _, _ = read("column_types = a: number, B:category, c: Text; text_columns = d", **columns)
    kinds = [each.name for each in data.schema.features]
    assert kinds == ["number", "number", "category", "text", "category"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("column_types = c", "write COLUMN: TYPE"),
        ("column_types = c: colour", "the types are .*category"),
        ("column_types = d: number", "column_types = d, but its columns"),
        ("column_types = c: number", "column 'c' holds no numbers"),
        ("column_types = c: date", "column 'c' holds no dates"),
    ],
)
def test_a_wrong_correction_is_refused(keys, words):
    with pytest.raises(InputError, match=words):
        read(keys, c=cycled("red", "green"))


def test_a_mistyped_column_gets_a_suggestion():
    with pytest.raises(InputError, match="did you mean colour"):
        read("column_types = colur: category", colour=cycled("red", "green"))


def test_the_validation_rows_decide_nothing():
    columns = {"n": NOISE[::-1].astype(object), "c": cycled("a", "b"), "k": cycled(1)}
    first, _, _ = read("validation_split = 0.25", **columns)
    held = np.array(first.validation.names) - 1
    assert len(held) == ROWS // 4
    columns["n"][held], columns["c"][held], columns["k"][held] = 1e9, "only here", NOISE[::-1][held]
    second, _, _ = read("validation_split = 0.25", **columns)
    assert second.schema.input.row == first.schema.input.row
    np.testing.assert_array_equal(second.train.x, first.train.x)
    assert not inputs(second.validation)["c"].any()


def test_an_outlier_hardly_moves_other_numbers_and_a_gap_is_an_input():
    data, _, _ = read(n=[1e30, "", *NOISE[2:]])
    x = inputs(data.train)
    assert x["n"][0] == pytest.approx(3)
    np.testing.assert_allclose(x["n"][2:], x["noise"][2:], atol=0.06)
    np.testing.assert_allclose(x["n rank"][2:], NOISE.argsort().argsort()[2:] / ROWS, atol=0.04)
    assert np.flatnonzero(x["n missing"]).tolist() == [1]


def test_rare_and_unseen_categories_share_an_id_and_columns_do_not():
    data, sources, said = read(a=["rare", *cycled("x", "y", "")[1:]], b=cycled(7, "w", "v"))
    x = later(data, sources, a=["rare", "new", "NA", " X", "y"], b=["7.0", "v", "W", "", "x"])
    assert x["a"].tolist() == [0, 0, 1, 2, 3]
    assert x["b"].tolist() == [5, 6, 7, 4, 4]
    assert "new.csv: column 'a' has values, such as 'rare', that training saw" in said[-1]


@pytest.mark.parametrize(
    ("text", "order", "iso"),
    [
        ("2021-03-04", None, "2021-03-04"),
        ("2021/3/4 5:06", None, "2021-03-04T05:06"),
        ("2021-03-04T05:06:07.5Z", None, "2021-03-04T05:06:07.5"),
        ("2021-03-04 05:06:07+02:00", None, "2021-03-04T03:06:07"),
        ("Thu, 04 Mar 2021 05:06:07 -0130", None, "2021-03-04T06:36:07"),
        ("04/Mar/2021:05:06:07 +0000", None, "2021-03-04T05:06:07"),
        ("March 4th, 2021 at 12:06 a.m.", None, "2021-03-04T00:06"),
        ("4-Mar-69", None, "1969-03-04"),
        ("04MAR2021", None, "2021-03-04"),
        ("Sept 2021", None, "2021-09-01"),
        ("2021-03", None, "2021-03-01"),
        ("2021 Q3", None, "2021-07-01"),
        ("2021年3月4日", None, "2021-03-04"),
        ("5:06 PM", None, "1970-01-01T17:06"),
        ("03.04.2021", "dmy", "2021-04-03"),
        ("3/4/21", "mdy", "2021-03-04"),
        ("21-03-04", "ymd", "2021-03-04"),
        *((no, "dmy", None) for no in ("2021-02-30", "25:00", "1.2", "13/13/2021", "may", "")),
    ],
)
def test_a_date_is_read_in_its_usual_spellings(text, order, iso):
    expected = datetime.fromisoformat(iso).replace(tzinfo=UTC).timestamp() if iso else np.nan
    np.testing.assert_equal([seconds_in(text, order), *all_seconds([text], order)], [expected] * 2)


def test_the_calendar_is_the_standard_librarys():
    times = [datetime(1896, 1, 1, 6, tzinfo=UTC) + timedelta(days) for days in range(0, 80_000, 3)]
    places = places_in_cycles(np.array([time.timestamp() for time in times]))
    assert (places["week"] * 6).round().tolist() == [time.weekday() for time in times]
    assert (places["month"] * 30 + 1).round().tolist() == [time.day for time in times]
    assert (places["year"] * 12 + 1.001).astype(int).tolist() == [time.month for time in times]
    assert set(places["day"]) == {0.25}


def test_day_and_month_are_asked_for_where_ambiguous_and_then_remembered():
    cells = cycled("01/02/2020", "03/04/2021", "05/06/2022")
    with pytest.raises(InputError, match=r"'01/02/2020' have the day or the month.*date_order"):
        read(d=cells)
    for keys, training in (("date_order = dmy", cells), ("", ["13/01/2020", *cells[1:]])):
        data, sources, _ = read(keys, d=training)
        x = later(data, sources, d=["03/04/2021", "2021-04-03"])
        assert all(values[0] == values[1] for name, values in x.items() if name[0] == "d")
    with pytest.raises(
        InputError, match="'04/23/2021', but the model reads its dates with the day"
    ):
        later(data, sources, d=["04/23/2021", "04/03/2021"])


def test_text_is_cut_into_words_pairs_and_letters():
    def terms_of(text, by_letters):
        bags = bags_of(["ok other", text], by_letters)
        return [bags.terms[at] for at in bags.places[bags.owners == 1]]

    assert terms_of("Don't BUY!", False) == ["don't", "buy", "!", "don't buy", "buy !"]
    assert terms_of("不好吃ok", False) == ["不", "好", "吃", "ok", "不 好", "好 吃", "吃 ok"]
    assert terms_of("हिन्दी", False) == ["हिन्दी"]
    assert terms_of("Al", True) == ["al", "_<a", "_al", "_l>", "_<al", "_al>", "_<al>"]


@pytest.mark.parametrize(
    "cells",
    [
        np.where(TARGET == "yes", "paid", "open"),
        np.where(TARGET == "yes", 9, 0) + NOISE,
        np.where(TARGET == "yes", NOISE, np.nan),
    ],
)
def test_a_column_that_gives_the_target_away_gets_a_warning(cells):
    _, _, said = read(leak=cells)
    assert [line.split(" alone")[0] for line in said if "target away" in line] == [
        "warning: t.csv: column 'leak'"
    ]


def test_a_sorted_table_or_a_merely_good_column_gets_no_warning():
    y = np.sort(NOISE)
    _, _, said = read(y=y, good=y + 0.3 * NOISE, flag=cycled("a", "b"))
    assert not any(line.startswith("warning") for line in said)
    assert any("'double' alone" in line for line in read(y=y, double=2 * y)[2])


def test_without_types_a_counter_gets_a_warning_and_one_hot_rows_are_made_when_read():
    table(Nr=range(1, ROWS + 1), word=[f"w{at // 2:03}" for at in range(ROWS)], y=TARGET)
    said = []
    x = loaded("t.csv", f"node = {ROWS // 2 + 1}", said=said).x
    assert "column 'Nr' seems only to number the rows" in "\n".join(said)
    assert x._cells.shape == (ROWS, 2)
    expected = np.column_stack([np.arange(1, ROWS + 1), np.eye(ROWS // 2).repeat(2, axis=0)])
    np.testing.assert_array_equal(x[:].reshape(ROWS, -1), expected)


def run_raw(columns, cells):
    onnx, runtime = require("onnx"), require("onnxruntime")
    from will.export.builder import IR_VERSION, OPSET, GraphBuilder

    add, helper, kinds = (
        GraphBuilder(),
        onnx.helper,
        {f.column: f.raw_dtype for f in columns.features},
    )
    y = columns.to_onnx(add, {name: name for name in kinds})
    types = {np.float64: onnx.TensorProto.DOUBLE, np.str_: onnx.TensorProto.STRING}
    ends = [helper.make_tensor_value_info(name, types[kind], ["N"]) for name, kind in kinds.items()]
    output = helper.make_tensor_value_info(y, types[np.float64], None)
    model = helper.make_model(
        helper.make_graph(add.nodes, "columns", ends, [output], add.constants),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 2)],
        ir_version=IR_VERSION,
    )
    feed = {name: np.array(cells[name], kinds[name]) for name in kinds}
    return runtime.InferenceSession(model.SerializeToString()).run(None, feed)[0]


def test_each_types_onnx_form_gives_the_same_inputs():
    gaps = RANDOM.random(ROWS) < 0.1
    times = [time - timedelta(days=18_500) for time in TIMES]  # on both sides of 1970
    cells = {"n": np.where(gaps, np.nan, np.exp(3 * NOISE)), "c": cycled("a", "B", "b", "NA", "")}
    cells |= {"two": cycled(0, 5), "e": [*cycled("u", "v")[1:], "rare"]}
    data, _, _ = read(**cells, d=np.where(gaps, "", list(map(str, times))))
    seconds = np.where(gaps, np.nan, [time.replace(tzinfo=UTC).timestamp() for time in times])
    raw = run_raw(data.schema.input.row, cells | {"d": seconds, "noise": NOISE})
    np.testing.assert_allclose(raw, data.train.x.reshape(ROWS, -1), atol=1e-6)

    table(n=cells["n"], c=cells["c"], y=TARGET)
    train = sources_of("train_data_file = t.csv; missing_values = fill", "node = 3").load().train
    raw = run_raw(train.schema.input.row, cells)
    np.testing.assert_array_equal(raw, train.x[:].reshape(ROWS, -1))

    data, _, _ = read("column_types = notes: text", notes=cycled("a b", "b c"))
    with pytest.raises(InputError, match="the text column 'notes'"):
        run_raw(data.schema.input.row, {})


@pytest.mark.parametrize(
    "damage",
    [{"type": 7}, {"scale": 0}, {"edges": [2, 1]}, {"has_missing": None}, {"cycles": ["x"]}],
)
def test_a_damaged_column_is_refused(damage):
    stored = read(d=TIMES)[0].schema.to_json()
    stored["columns"][-1] |= damage
    with pytest.raises(InputError, match="damaged"):
        schema_of(stored)


def test_the_recipe_learns_from_every_type_and_predicts_new_rows():
    random, rows = np.random.default_rng(1), 600
    days = np.datetime64("2020-01-06") + random.integers(700, size=rows).astype("m8[D]")
    shop, mood, size = (
        random.integers(6, size=rows),
        random.integers(2, size=rows),
        random.random(rows),
    )
    notes = [f"{WORDS[at]} {' '.join(random.choice(WORDS[2:], 5))}" for at in mood]
    y = np.sin(6 * size) + shop % 2 + mood + np.is_busday(days)
    columns = {"nr": range(rows), "day": days, "shop": [f"s{at}" for at in shop], "notes": notes}
    columns |= {"size": size, "price": y}
    table("sales.csv", **{name: values[:500] for name, values in columns.items()})
    table("new.csv", **{n: columns[n][500:] for n in ("size", "notes", "shop", "day")})
    keys = ["train_data_file=sales.csv", "label_column=price", "train_epoches=15"]
    keys += ["batch=32", "width=32"]
    keys = [word for key in keys for word in ("-s", key.replace("width", "vars.width"))]
    path = will_json("-c", "table.ini", *keys, "--strict", "--train")["checkpoint"]
    assert will("-m", path, "--predict", "new.csv", "-o", "out.csv").exit_code == 0
    predicted = np.loadtxt("out.csv", delimiter=",", skiprows=1)[:, 1]
    assert np.sqrt(np.mean((predicted - y[500:]) ** 2)) < 0.35  # each column is worth 0.45 or more


@pytest.mark.parametrize("key", ["folds=1", "folds=2", "validation_data_file=t.csv"])
def test_the_recipe_validates_with_any_number_of_folds_and_says_nothing_of_idle_keys(key):
    table("t.csv", size=np.arange(40) % 7 / 2, y=np.arange(40) % 2)
    keys = ["train_data_file=t.csv", "train_epoches=1", "kernels=reference", "vars.width=4", key]
    done = will("-c", "table.ini", *(word for key in keys for word in ("-s", key)), "--train")
    assert done.exit_code == 0 and "validation" in done.stdout
    assert "no effect" not in done.stdout + done.stderr
    assert "classes = 2" in Path("runs/table/001/config.ini").read_text()


def test_the_recipe_regresses_a_target_of_many_whole_numbers():
    table("t.csv", size=np.arange(40) % 7 / 2, y=np.arange(40) ** 2)
    keys = ["train_data_file=t.csv", "train_epoches=1", "kernels=reference", "vars.width=4"]
    facts = will_json("-c", "table.ini", *(w for key in keys for w in ("-s", key)), "--train")
    assert facts["metric"] == "loss" and facts["validation_rmse"] > 100
    assert "classes = 0" in Path("runs/table/001/config.ini").read_text()


def test_the_start_of_a_word_suggests_the_word():
    done = will("-c", "table.ini", "-s", "metric=acc", "--summary")
    assert done.exit_code == 2 and "did you mean accuracy?" in done.stderr


@pytest.mark.parametrize("rows", [5, 600, 5000, 30_000, 10**7])
@pytest.mark.parametrize(("columns", "classes"), [(1, 2), (2000, 0)])
def test_the_recipes_settings_suit_any_table(rows, columns, classes):
    brain = Brain(strict=True, quiet=True)
    brain.load("table.ini")
    brain.set_options("vars", rows=rows, columns=columns, classes=classes)
    outline = brain._config.outline
    warmup = outline.net.layers["layer_out"].schedule.warmup_epoches
    assert 3 * warmup < outline.run.train_epoches <= 150


def test_a_number_that_is_mostly_zero_keeps_steps_for_its_other_values():
    gains = np.concatenate([np.zeros(9500), np.repeat(np.arange(1.0, 101), 5)])
    edges = np.array(Number.ranked("gain", gains).edges)
    assert (edges[0], edges[-1]) == (0, 100)
    assert np.diff(edges).max() <= 5
