"""Which samples are learnt and which are scored."""

import datetime
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import require
from support.data import refusal, save, schema_of, sources_of
from support.photos import photo
from support.sounds import write_sound

from will.data import fingerprints
from will.data.seen import HELD_OUT, LEARNT, NEW, Seen

AUTO = ("node = auto", "node = auto; active = auto")
SPLITS = ["validation_split = 0.3", "folds = 3", "early_stop = 2"]
RANDOM = np.random.default_rng(0)


def table(name="t.csv", **columns):
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    return save(name, "\n".join([",".join(columns), *rows]))


def noise(rows, seed=0):
    random = np.random.default_rng(seed)
    columns = {name: random.normal(size=rows).round(3) for name in "abc"}
    return columns | {"y": random.choice(["no", "yes"], rows)}


def load(keys, schema=None, file="t.csv", ends=AUTO, said=None):
    return sources_of(f"train_data_file = {file}; {keys}", *ends, said=said).load(schema)


def sides(data):
    """By each sample's name: its fold, or whether it is held out."""
    scored = data.validation
    found = {data.train.sample_name(at): "learnt" for at in range(len(data.train))}
    for at in range(len(scored) if scored else 0):
        found[scored.sample_name(at)] = "held" if scored.folds is None else int(scored.folds[at])
    return found


def by_row(data):
    return [side for _, side in sorted(sides(data).items(), key=lambda item: int(item[0]))]


@pytest.mark.parametrize("keys", SPLITS)
def test_copies_of_a_row_stay_together_whatever_their_ids_and_spellings(keys):
    columns = {name: np.tile(values, 3) for name, values in noise(60).items()}
    columns["a"] = [f"{value:.{3 + at // 60}f}" for at, value in enumerate(columns["a"])]
    table(id=range(180), town=np.repeat(["Oslo", "oslo", "OSLO "], 60), **columns)
    data = load(keys)
    first, second, third = np.reshape(np.array(by_row(data), object), (3, 60)).tolist()
    assert first == second == third
    assert len(set(first)) > 1
    assert data.copies == 120


@pytest.mark.parametrize("keys", SPLITS)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int64])
def test_copies_in_an_array_stay_together(keys, dtype):
    x, y = RANDOM.integers(0, 256, (40, 7)).astype(dtype), RANDOM.integers(0, 2, 80)
    np.savez("d.npz", x=np.tile(x, (2, 1)), y=y)
    found = by_row(data := load(keys, file="d.npz"))
    assert (found[:40], data.copies) == (found[40:], 40)


def test_a_single_column_of_fine_numbers_can_show_copies():
    table(a=np.tile(RANDOM.normal(size=100).round(4), 3), y=np.tile(noise(100)["y"], 3))
    assert load("folds = 2").copies == 200


@pytest.mark.parametrize(("rows", "values"), [(300, 3), (300, 10), (2000, 2)])
@pytest.mark.parametrize("is_noise", [True, False])
def test_rows_that_are_equal_by_chance_are_no_copies(rows, values, is_noise):
    a, b, c, y = np.random.default_rng(rows).integers(0, values, (4, rows))
    table(a=np.char.add("k", a.astype(str)), b=b, c=c, y=(y if is_noise else a) % 2)
    data = load("folds = 5; test_data_file = t.csv")
    assert data.copies == 0
    assert np.ptp(np.bincount(data.folds)) <= 1
    assert len(data.test) == rows


def test_a_common_input_with_mixed_targets_is_no_copy():
    columns = noise(200)
    for name in "abc":
        columns[name][:60] = 0
    table(**columns)
    assert len(set(by_row(load("folds = 4"))[:60])) == 4


def test_photos_that_were_saved_again_stay_together():
    for at in range(24):
        folder, image = Path("d", "ab"[at % 2]), photo((120, 120, 120), at, side=96)
        folder.mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{at}-first.png")
        image.resize((70, 70)).save(folder / f"{at}-smaller.jpg", quality=80)
        ImageOps.mirror(image).save(folder / f"{at}-mirrored.bmp")
    data = load("folds = 3", file="d", ends=("image_width = 64; channel = 3", AUTO[1]))
    assert len({(name.partition("-")[0], side) for name, side in sides(data).items()}) == 24
    assert data.copies == 48


def test_recordings_that_were_saved_again_stay_together():
    require("soundfile")
    for at in range(16):
        sound = RANDOM.normal(size=2400) * RANDOM.uniform(0, 0.2, 12).repeat(200)
        write_sound(f"d/{'ab'[at % 2]}/{at}-first.wav", sound)
        write_sound(f"d/{'ab'[at % 2]}/{at}-quieter.flac", sound / 2)
    data = load("folds = 3", file="d", ends=("image_width = 16; image_height = 12", AUTO[1]))
    assert len({(name.partition("-")[0], side) for name, side in sides(data).items()}) == 16
    assert data.copies == 16


@pytest.mark.parametrize("keys", SPLITS)
@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("digits", [3, 0])
def test_a_row_keeps_its_side_when_others_come_and_go(keys, coarse, digits):
    """Without digits, most rows are equal to others by chance."""
    columns = {k: v if k == "y" else v.round(digits) + 0 for k, v in noise(260).items()}
    table(**{name: values[:200] for name, values in columns.items()})
    first = load(keys)
    stored = schema_of(first.schema.to_json())
    seen = stored.seen
    order = RANDOM.permutation(np.arange(20, 260)) if digits else np.arange(260)
    table(**{name: values[order] for name, values in columns.items()})
    later = by_row(
        load(f"{keys}; seed = 5", replace(stored, seen=seen.coarse() if coarse else seen))
    )
    pairs = [
        (by_row(first)[row], side) for row, side in zip(order, later, strict=True) if row < 200
    ]
    moved = [now for before, now in pairs if now != before]
    assert set(moved) <= {"learnt"}
    assert len(moved) <= 4 * coarse
    assert {side for row, side in zip(order, later, strict=True) if row >= 200} >= {*by_row(first)}


def test_a_new_visit_joins_its_patient_even_if_the_old_ones_are_gone():
    patients = [f"Pat{at}" for at in range(40)]
    table(patient=patients, **noise(40))
    first = load(keys := "split_by_group = patient")
    table(patient=[name.upper() for name in patients[::-1]], **noise(40, seed=1))
    assert by_row(load(keys, first.schema)) == by_row(first)[::-1]


def test_weights_that_learnt_everything_get_no_validation_data():
    table(**noise(50))
    said = []
    data = load("validation_split = 0.2", load("").schema, said=said)
    assert (len(data.train), data.validation) == (50, None)
    assert "have learnt the samples that would be for validation" in said[-1]


@pytest.mark.parametrize("key", ["test_data_file", "validation_data_file", "extra_test_data_file"])
def test_other_data_is_scored_without_its_copies_of_training_rows(key):
    columns = noise(80)
    table(**{name: values[:50] for name, values in columns.items()})
    table("other.csv", **{name: values[40:] for name, values in columns.items()})
    other = getattr(load(f"{key} = other.csv"), key.removesuffix("_data_file"))
    assert list(other.names) == list(range(11, 41))
    assert other.reading.left_out == {"seen in training": 10}


def test_test_data_never_chooses_the_epoch_under_another_name():
    table(**noise(50))
    table("test.csv", **noise(30, seed=1))
    data = load("early_stop = 2; validation_data_file = test.csv; test_data_file = test.csv")
    assert (len(data.train), len(data.validation), len(data.test)) == (40, 10, 30)


def days(count, step=1):
    return [datetime.date(2020, 1, 1) + datetime.timedelta(step * at) for at in range(count)]


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("when", days(100)),
        ("when", days(100)[::-1]),
        ("when", RANDOM.permutation(days(100, 7))),
        ("when", np.tile(days(25), 4)),
        ("when", np.sort(RANDOM.choice(days(30), 100))),
        ("when", [f"{day:%Y%m%d}" for day in days(100)]),
        ("when", [f"{day:%d/%m/%Y}" for day in days(100)]),
        ("logged", 1_700_000_000 + RANDOM.integers(1, 9999, 100).cumsum()),
        ("day", range(100)),
        ("Year", np.repeat(range(2000, 2010), 10)),
    ],
)
@pytest.mark.parametrize("keys", [*SPLITS, "folds = 2; ignore_columns = 1"])
def test_a_time_series_is_scored_on_its_latest_rows(name, times, keys):
    table(**{name: times}, **noise(100))
    data = load(keys)
    times = np.array(
        [
            str(each)[6:] + str(each)[3:5] + str(each)[:2] if "/" in str(each) else each
            for each in times
        ]
    )
    held = np.array(by_row(data), object) == "held"
    assert data.is_time_series
    assert min(times[held]) > max(times[~held])
    assert 15 <= held.sum() <= 35


@pytest.mark.parametrize(
    ("column", "keys"),
    [
        ({"born": RANDOM.choice(days(9000), 100)}, ""),
        ({"sold": RANDOM.choice(days(28), 100)}, ""),
        ({"year": RANDOM.integers(1950, 2020, 100)}, ""),
        ({"when": days(100)}, "; split_by_time = none"),
    ],
)
def test_other_dates_make_no_time_series(column, keys):
    table(**column, **noise(100))
    assert len(load(f"folds = 2{keys}").validation) == 100


@pytest.mark.parametrize(
    ("column", "is_id"),
    [
        ({"patient_id": np.arange(90) // 2}, True),
        ({"Subject": [f"name{chr(97 + at % 15)}" for at in range(90)]}, True),
        ({"who": [f"P-{at % 30:03}" for at in range(90)]}, True),
        ({"order_id": RANDOM.permutation(900)[:90]}, False),
        ({"shop_id": np.arange(90) % 3}, False),
        ({"town": [f"town{chr(97 + at % 15)}" for at in range(90)]}, False),
    ],
)
def test_a_repeated_id_is_noticed(column, is_id):
    table(**column, **noise(90))
    assert load("folds = 2").repeated_id == "".join(column) * is_id


def test_a_stray_label_is_named_and_learnt_but_never_scored_or_weighted():
    columns, said = noise(100), []
    table(**columns | {"y": [*columns["y"][:7], "yse", *columns["y"][8:]]})
    data = load("folds = 4; class_weights = balanced", said=said)
    assert [row for row, side in enumerate(by_row(data), 1) if side == "learnt"] == [8]
    assert "'yse' (sample 8)" in "".join(said)
    assert data.train.truth.class_weights.max() < 1.5


def test_a_number_that_runs_down_a_sorted_table_is_no_input():
    columns = noise(60)
    table(invoice=RANDOM.integers(1, 900, 60).cumsum(), **columns | {"y": np.sort(columns["y"])})
    assert load("").schema.input.row.names == ["a", "b", "c"]
    assert "'invoice' runs down a table that is sorted" in refusal("t.csv", "node = 4")


def test_too_few_different_samples_are_refused_with_the_cause():
    Path("d/a").mkdir(parents=True)
    for at in range(1):
        Image.new("L", (4, 4), 9).save(f"d/a/{at}.png")
    shutil.copytree("d/a", "d/b")
    shutil.copytree("d/a", "d/c")
    assert "only 1 sample without copies" in refusal(
        "d", "image_width = 4", AUTO[1], more="folds = 2"
    )


def test_fingerprints_never_change():
    rows = np.array([[1, 2, 3], [1, 2, 4]])
    assert fingerprints.of_rows(rows).tolist() == fingerprints.of_rows(rows * 1.0).tolist()
    found = [
        fingerprints.of_rows(rows),
        fingerprints.of_rows(rows.astype(np.uint8)),
        fingerprints.of_numbers(np.array([-0.0, np.nan])),
        fingerprints.of_texts(["é"]),
    ]
    assert [int(each[0]) for each in found] == [
        956940286185635041,
        6066683767714316716,
        16294208416658607535,
        3394012004367669963,
    ]


def test_a_record_knows_its_samples_and_a_coarse_one_many_others():
    keys, others = np.split(fingerprints.mixed(np.arange(101_000)), [1000])
    given = np.resize([LEARNT, HELD_OUT, 0, 99], 1000)
    seen = Seen().adding(keys, given, 0.0)
    assert seen.sides(keys).tolist() == given.tolist()
    assert (seen.sides(others) == NEW).all()
    matches = int((seen.coarse().sides(others) != NEW).sum())
    assert 200 < matches < 500
    assert not seen.coarse().has_copies(matches, len(others))
    assert seen.has_copies(1, len(others))


def test_a_full_record_takes_what_it_cannot_hold_as_learnt(monkeypatch):
    monkeypatch.setattr("will.data.seen._MOST_ENTRIES", 50)
    columns = noise(130)
    table(**{name: values[:100] for name, values in columns.items()})
    first = load(keys := "validation_split = 0.3")
    assert by_row(load(keys, first.schema)) == by_row(first)
    table(**columns)
    pairs = set(zip(by_row(first), by_row(load(keys, first.schema)), strict=False))
    assert pairs == {("learnt", "learnt"), ("held", "held"), ("held", "learnt")}
