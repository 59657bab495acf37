"""The recipes take whatever columns and targets the data has."""

from pathlib import Path

import numpy as np
import pytest
from support import require, will, will_json, write
from support.photos import CLASSES
from support.ports import TABLE, job, pets, rows_of
from support.runs import brain_for, run_until, same_bits
from support.sounds import PITCHES, tone, write_sound

from will import Brain

PHOTOS = """
[will]
extends = photos.ini
train_data_file = pets.csv
threads = 1
kernels = reference
[layer_in]
image_width = 16
[layer_backbone]
type = conv
channel = 24
window = 16
"""
SOUNDS = "[will]\nextends = audio-small.ini\ntrain_data_file = calls.csv\nthreads = 1\n"


def table(*settings, action="--train"):
    return job(*settings, net=TABLE, action=action)


def predicted(file, *settings):
    result = will("-c", "net.ini", "--predict", file, *(f"-s{each}" for each in settings))
    assert result.exit_code == 0, result.output
    return rows_of(result.stdout)


def calls(count=36):
    random, lines = np.random.default_rng(0), ["call,age,hertz,kind,tags"]
    for at in range(count):
        kind = list(PITCHES)[at % 3]
        hertz = PITCHES[kind] * random.uniform(0.9, 1.1)
        path = write_sound(f"calls/{at}.wav", tone(hertz, random.uniform(0.2, 0.3)))
        tags = "loud|" * (kind != "low") + kind
        lines.append(f"{path},{random.uniform(1, 9):.2f},{hertz:.1f},{kind},{tags}")
    return write("calls.csv", "\n".join(lines))


def test_a_table_takes_photos_and_several_targets_with_no_further_key():
    pets(90, columns="photo,side,age,weight,price,kind", gaps={(1, "side"), (2, "price")})
    facts = will_json(*table("label_column=price, kind", "train_epoches=30"))
    assert facts["validation_kind_accuracy"] > 0.9 and facts["validation_price_r2"] > 0.8
    new = pets(6, 1, "new.csv", "weight,age,side,photo")
    assert [row["kind"] for row in predicted("new.csv")] == [*CLASSES] * 2 and len(new) == 6
    will_json("-c", "net.ini", "--export", "m.safetensors")
    assert rows_of(will("-m", "m.safetensors", "--predict", "new.csv").stdout)[0]["kind"] == "blue"


def test_a_table_may_hold_only_photos():
    pets(60, columns="id,photo,kind")
    facts = will_json(*table("label_column=kind"))
    assert facts["validation_accuracy"] > 0.9
    assert will_json(*table("label_column=kind", action="--summary"))["inputs"] == ["layer_photos"]
    assert len(predicted("pets.csv")) == 60


def test_a_plain_table_gets_no_layers_and_no_word_of_photos():
    pets(columns="age,weight,price")
    write("net.ini", "[will]\nextends = table.ini\ntrain_data_file = pets.csv\n")
    result = will("-c", "net.ini", "--summary", "--strict")
    assert result.exit_code == 0 and not any(w in result.output for w in ("photo", "sound", "prun"))


def test_column_types_turns_paths_into_categories_and_ignore_columns_drops_them():
    pets()
    for key in ("column_types=photo: category", "ignore_columns=photo"):
        facts = will_json(*table("label_column=price", key, action="--summary"))
        assert facts["inputs"] == ["layer_in"]


def test_a_run_with_split_outputs_resumes_to_the_bit():
    pets()
    write("net.ini", TABLE)
    keys = {"label_column": "kind, price", "train_epoches": 4}
    brain_for(output_dir="whole", **keys).run()
    run_until(2, **keys)
    brain_for(**keys).run(resume=True)
    assert same_bits("runs/net/001/last.safetensors", "whole/001/last.safetensors")


@pytest.mark.parametrize("gaps", [(), {(3, "price"), (4, "weight")}])
def test_several_amounts_give_one_array_whether_or_not_rows_lack_some(gaps):
    pets(columns="age,kind,weight,price", gaps=gaps)
    facts = will_json(*table("label_column=price, weight"))
    assert facts["train_samples"] == 40
    brain = Brain(quiet=True)
    brain.load_model(facts["checkpoint"])
    outputs = brain.predict("pets.csv")
    assert outputs.shape == (40, 2) and outputs[:, 0].min() > 500 > outputs[:, 1].max()
    assert {"price", "weight"} < predicted("pets.csv")[0].keys()


def test_a_kaggle_submission_needs_no_editing():
    random = np.random.default_rng(0)
    rows = [f"{at},{random.normal():.3f},{'mf'[at % 2]},{at % 2}" for at in range(1, 61)]
    write("pets.csv", "PassengerId,Fare,Sex,Survived\n" + "\n".join(rows))
    write("test.csv", "PassengerId,Fare,Sex\n892,0.1,m\n893,,f\n")
    keys = "label_column=Survived", "output_columns=PassengerId, Survived", "train_epoches=40"
    will_json(*table(*keys), "--predict", "test.csv", "-o", "submission.csv")
    assert Path("submission.csv").read_text() == "PassengerId,Survived\n892,0\n893,1\n"


@pytest.mark.slow
def test_a_table_takes_recordings():
    keys = f"train_data_file={calls(60)}", "label_column=kind", "ignore_columns=hertz, tags"
    facts = will_json(*table(*keys, "kernels=fast", "train_epoches=40"))
    assert facts["validation_accuracy"] > 0.9
    assert predicted("calls.csv")[1]["prediction"] == "low"


@pytest.mark.parametrize(
    ("target", "figure"), [("kind", "accuracy"), ("shade", "r2"), ("tags", "auc")]
)
def test_photos_learn_classes_amounts_and_tags(target, figure):
    lines = ["photo,kind,shade,tags"]
    for at, row in enumerate(pets(90)):
        tags = row["kind"] + ";cool" * (row["kind"] != "red")
        lines.append(
            f"{row['photo']},{row['kind']},{CLASSES[row['kind']][0] * 1000 + at / 7},{tags}"
        )
    write("pets.csv", "\n".join(lines))
    facts = will_json(*job(f"label_column={target}", net=PHOTOS))
    assert facts[f"validation_{figure}"] > 0.85
    assert len(predicted("photos")) == 90


@pytest.mark.slow
@pytest.mark.parametrize(("target", "figure"), [("hertz", "r2"), ("tags", "auc")])
def test_recordings_learn_amounts_and_tags(target, figure):
    require("soundfile")
    calls(60)
    facts = will_json(*job(f"label_column={target}", "train_epoches=40", net=SOUNDS))
    assert facts[f"validation_{figure}"] > 0.8


@pytest.mark.parametrize("key", ["split_by_group=age", "split_by_time=age", "id_column=id"])
def test_a_list_of_photos_takes_a_tables_keys(key):
    rows = pets(columns="id,photo,age,kind")
    write("net.ini", PHOTOS)
    brain = brain_for(label_column="kind")
    brain.set_options(key)
    held = brain._config.sources.load().validation
    if key == "id_column=id":
        assert set(held.names) < {row["id"] for row in rows}
    else:
        ages = {row["age"]: row["photo"] in held.names for row in rows}
        latest = [ages[age] for age in sorted(ages)][-len(held) :]
        assert all(latest) == (key == "split_by_time=age")
