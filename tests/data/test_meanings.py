"""What rows and cells mean: totals, merged cells, headers, units, durations and dates."""

import io
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import soundfile
from PIL import Image
from support import require, will
from support.data import loaded, read_table, refusal, save, sources_of, to_predict

from will import Brain
from will.data.dates import all_seconds, first_year_of, seconds_in
from will.errors import InputError

RANDOM = np.random.default_rng(0)
SIZES = RANDOM.integers(20, 900, 60)
QUICK = {"folds": 1, "train_epoches": 1, "kernels": "reference"}


def columns_of(file, keys=""):
    table = read_table(file, keys)
    return {each.name: each.cells(with_gaps=True).tolist() for each in table.columns}


def fitted(frame, target="y"):
    frame.to_csv("t.csv", index=False)
    keys = (f"-s{k}={v}" for k, v in {**QUICK, "label_column": target}.items())
    result = will("-c", "table.ini", "-s", "train_data_file=t.csv", *keys, "--train", "--json")
    assert result.exit_code == 0, result.output
    brain = Brain(quiet=True)
    brain.load_model(json.loads(result.stdout)["checkpoint"])
    return brain


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", "Москва Новосибирск Екатеринбург Казань Челябинск"),
        ("shift_jis", "東京都千代田区 大阪府おおさか市 ほっかいどう札幌 カナガワ県横浜"),
        ("cp1252", "München Düsseldorf Gießen Saarbrücken Köln"),
        ("gb18030", "北京市朝阳区 上海市浦东新区 广州市天河区 深圳市南山区"),
    ],
)
def test_a_national_encoding_is_recognised(encoding, words):
    towns = words.split() * 8
    save("t.csv", "town,label\n" + "".join(f"{town},a\n" for town in towns), encoding)
    assert columns_of("t.csv")["town"] == towns


@pytest.mark.parametrize("name", ["Total", "Gesamt", "", "Grand total"])
def test_a_row_of_sums_is_left_out_and_counted(name):
    rows = "".join(f"shop {at},{size},{size * 3 + 1}\n" for at, size in enumerate(SIZES))
    save("t.csv", f"shop,area,sales\n{rows}{name},{SIZES.sum()},{SIZES.sum() * 3 + 60}\n")
    table = read_table("t.csv")
    assert table.columns[1].numbers().tolist() == SIZES.tolist()
    assert table.reading.left_out == {"with totals": 1}


def test_subtotals_go_but_a_firm_called_total_and_a_large_row_stay():
    groups = ([*(f"s,{n}" for n in part), f"Subtotal,{part.sum()}"] for part in np.split(SIZES, 3))
    save("t.csv", "\n".join(["shop,area", *(row for rows in groups for row in rows)]))
    assert read_table("t.csv").columns[1].numbers().tolist() == SIZES.tolist()
    save("t.csv", "\n".join(["firm,area", *(f"s,{n}" for n in SIZES), "Total,77", "big,99999"]))
    assert len(read_table("t.csv")) == len(SIZES) + 2


@pytest.mark.parametrize("file", ["t.xlsx", "t.ods"])
def test_a_merged_cell_holds_for_all_its_rows(file):
    require("odf" if file == "t.ods" else "openpyxl")
    regions, shops = ["north"] * 3 + ["south"] * 2, list("abcde")
    frame = pd.DataFrame({"region": regions, "shop": shops, "sales": [3, 1, 4, 15, 9]})
    frame.set_index(["region", "shop"]).to_excel(file)  # pandas merges the repeats
    assert columns_of(file)["region"] == regions
    assert file == "t.ods" or openpyxl.load_workbook(file).active.merged_cells.ranges


@pytest.mark.parametrize(
    ("top", "names"),
    [
        ("country,2019,2020", ["country", "2019", "2020"]),
        ("Source:,the office,2021\nUnit:,tonnes,net\n\ncountry,a,y", ["country", "a", "y"]),
        ("country,a,y\n,kg,EUR", ["country", "a", "y"]),
        ("country,a,y\n,$,-", ["country", "a", "y"]),
        ("country,size,\n,low,high", ["country", "size low", "size high"]),
    ],
)
def test_headers(top, names):
    save("t.csv", top + "".join(f"\nc{at},{size},{size % 7}.5" for at, size in enumerate(SIZES)))
    columns = columns_of("t.csv", "label_column = y" * (names[-1] == "y"))
    assert list(columns) == names and columns[names[1]] == list(map(str, SIZES))


def test_rows_may_start_with_a_hash_or_lack_their_last_cells():
    save("t.csv", "tag,a,b\n#sun,1,2\n#sea,3,\nsky,4\n# a note\nair,5,6\n")
    expected = {"tag": ["#sun", "#sea", "sky", "air"], "a": list("1345"), "b": ["2", "", "", "6"]}
    assert columns_of("t.csv") == expected


def test_each_row_to_predict_keeps_its_place():
    save("t.csv", "a,b,y\n1,2,p\n3,8,q\n")
    sources = sources_of("train_data_file = t.csv; missing_values = fill")
    later = to_predict(sources, save("new.csv", "a,b\n5,6\n,\n7,8\n,\n"), sources.load().schema)
    assert later.x[:].reshape(-1, 2).tolist() == [[5, 6], [2, 5], [7, 8]]


@pytest.mark.parametrize(
    ("cells", "values", "forms"),
    [
        (["12 kg", "7.5kg", ""], [12, 7.5, np.nan], {"# kg", ""}),
        (["R$ 1,200.50", "R$ 3"], [1200.5, 3], {"r$ #"}),
        (["<5", ">100", "50"], [5, 100, 50], {"< #", "> #", ""}),
        (["V58", "250"], [58, 250], {"v #", ""}),
        (["37:12", "41:05:09", "1:23.5"], [2232, 147909, 83.5], {""}),
        (
            ["1 days 03:00:00", "-1 days +23:00:00", "1h 30m", "PT5M"],
            [97200, -3600, 5400, 300],
            {""},
        ),
    ],
)
def test_a_number_and_what_surrounds_it(cells, values, forms):
    pd.DataFrame({"c": cells, "label": "a"}).to_csv("t.csv", index=False)
    found, found_forms, _ = read_table("t.csv").columns[0].quantities()
    np.testing.assert_array_equal(found, values)
    assert set(found_forms) == forms


def test_bounds_are_opposite_extremes_and_another_unit_is_no_amount():
    level = ["<100" if n < 100 else ">800" if n > 800 else f"{n}" for n in SIZES]
    brain = fitted(
        pd.DataFrame({"level": level, "w": [f"{n} kg" for n in SIZES[::-1]], "y": SIZES})
    )
    rows = pd.DataFrame({"level": ["<100", ">800", "", "400", "400", "400"]})
    rows["w"] = ["50 kg"] * 3 + ["50 lb", "", "50"]
    low, high, gap, pounds, absent, bare = brain.predict(rows).ravel()
    assert len({low, high, gap}) == 3 and pounds == absent != bare


@pytest.mark.parametrize(
    ("form", "factor"), [("{} kg", 1), ("$ {} net", 1), ("{}:00", 60), ("{}h 0m", 3600)]
)
def test_a_target_with_a_unit_is_an_amount(form, factor):
    save("t.csv", "a,y\n" + "".join(f"{n % 9},{form.format(n)}\n" for n in SIZES))
    train = loaded("t.csv", "node = 1", "node = 1; active = none")
    assert train.targets.ravel().tolist() == (SIZES * factor).tolist()


def test_targets_in_two_units_or_with_a_class_for_each_row_are_refused():
    rows = "".join(f"{n % 9},{n} kg\n" for n in SIZES)
    ini, later = ("node = 1", "node = 1; active = none"), "test_data_file = u.csv"
    assert "'3 lb' is not like # kg" in refusal(save("t.csv", f"a,y\n{rows}1,3 lb\n"), *ini)
    save("u.csv", "a,y\n1,3 lb\n")
    assert "u.csv:2" in refusal(save("t.csv", f"a,y\n{rows}"), *ini, more=later)
    save("t.csv", "a,y\n" + "".join(f"{at % 9},word{'x' * at}\n" for at in range(60)))
    result = will("-c", "table.ini", "-s", "train_data_file=t.csv", "--train")
    assert result.exit_code == 2 and "neither classes nor amounts" in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        *("2021-03-04T05:06:07Z", "Thu Mar  4 05:06:07 UTC 2021", "04/Mar/2021:06:06:07 +0100"),
        *("Thu, 04 Mar 2021 05:06:07 GMT", "March 4th, 2021 at 5:06:07 am", "20210304T050607"),
        *("2021:03:04 05:06:07", "2021\u5e743\u67084\u65e5 05:06:07", "04MAR2021:05:06:07"),
    ],
)
def test_one_moment_in_many_forms(text):
    assert seconds_in(text, None) == 1614834367


@pytest.mark.parametrize("years", [range(1935, 2005), range(1995, 2030), range(1950, 1968)])
def test_two_digit_years_stay_together_and_out_of_the_far_future(years):
    texts = [f"15/06/{year % 100:02}" for year in years]
    seconds = all_seconds(texts, "dmy", first_year_of(texts, "dmy"))
    assert (
        seconds.astype("datetime64[s]").astype("datetime64[Y]").astype(int) + 1970
    ).tolist() == [*years]


def test_vectors_and_records_become_columns():
    frame = pd.DataFrame(
        {"v": [[1.5, 2.0], [3.0, 4.5]], "r": [{"a": 1}, {"a": 2}], "y": ["p", "q"]}
    )
    frame.to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True)
    expected = {"v[0]": ["1.5", "3"], "v[1]": ["2", "4.5"], "r.a": ["1", "2"], "y": ["p", "q"]}
    assert columns_of("t.parquet") == columns_of("t.jsonl") == expected
    frame.assign(v=[[1.5], [3.0, 4.5]]).to_parquet("t.parquet")
    with pytest.raises(InputError, match="from 1 to 2 numbers"):
        read_table("t.parquet")


def test_a_hub_data_set_has_image_bytes_named_classes_and_its_own_splits():
    pixels, images = RANDOM.integers(0, 256, (6, 4, 4), np.uint8), []
    for each in pixels:
        Image.fromarray(each).save(file := io.BytesIO(), "PNG")
        images.append({"bytes": file.getvalue(), "path": None})
    info = {"info": {"features": {"label": {"names": ["dog", "cat"]}}}}
    table = pa.table(
        {"image": images, "label": [0, 1] * 3}, metadata={"huggingface": json.dumps(info)}
    )
    Path("set/data").mkdir(parents=True)
    pyarrow.parquet.write_table(table[:4], "set/data/train-00000-of-00001.parquet")
    pyarrow.parquet.write_table(table[4:], "set/data/test-00000-of-00001.parquet")
    data = sources_of("train_data_file = set", "data = 4, 4, 1").load()
    assert np.array_equal(np.concatenate([data.train.x[:], data.test.x[:]])[..., 0], pixels)
    assert [data.schema.output.classes[at] for at in data.train.labels] == ["dog", "cat"] * 2


def test_a_list_takes_stretches_of_a_recording():
    times = np.arange(8000) / 8000
    tones = [0.5 * np.sin(2 * np.pi * pitch * times) for pitch in (300, 2000)]
    for name, sound in zip(("low", "high", "both"), [*tones, np.concatenate(tones)], strict=True):
        soundfile.write(f"{name}.wav", sound, 8000)
    save("parts.csv", "file,start,end,label\nboth.wav,0,1,a\nboth.wav,0:01,0:02,b\n")
    save("files.csv", "file,label\nlow.wav,a\nhigh.wav,b\n")
    parts, files = (loaded(each, "data = 32, 16, 1").x[:] for each in ("parts.csv", "files.csv"))
    assert np.array_equal(parts, files) and not np.array_equal(*files)


def test_the_stretches_of_one_recording_stay_on_one_side():
    for at in range(12):
        soundfile.write(f"{at}.wav", RANDOM.uniform(-0.5, 0.5, 8000), 8000)
    rows = (
        f"{at}.wav,{n / 4},{n / 4 + 0.25},{'ab'[n % 2]}\n" for at in range(12) for n in range(4)
    )
    save("t.csv", "file,start,end,label\n" + "".join(rows))
    data = sources_of("train_data_file = t.csv; validation_split = 0.3", "data = 32, 16, 1").load()
    learnt, held = (
        {name.partition("#")[0] for name in each.names} for each in (data.train, data.validation)
    )
    assert held and learnt.isdisjoint(held)


def test_a_name_may_hold_a_comma():
    brain = fitted(
        pd.DataFrame({"a": SIZES, "price, net": SIZES * 2.5, "z": SIZES % 7}), "price, net"
    )
    assert brain.predict({"a": [5], "z": [1]}).shape == (1, 1)


def test_a_full_stop_makes_no_new_class():
    save("t.csv", "a,b,y\n1,2,low\n3,5,high\n4,1,high.\n6,1,high\n")
    assert loaded("t.csv").labels.tolist() == [1, 0, 0, 0]
