"""A net with two inputs and two outputs, through every command."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import assert_close, require, will, will_json, write
from support.cuda import gpu  # noqa: F401
from support.exports import session_of
from support.ports import NET, job, pets, rows_of
from support.runs import LAST, brain_for, run_until, same_bits, tensors

from will import InputError
from will.runtime.features import Features

GAPS = {(1, "photo"), (2, "price"), (3, "kind"), (4, "age"), (5, "price"), (5, "kind")}
SHARED = "layer_photo.columns=photo, side"
TWO_PHOTOS = "photo,side,age,weight,price,kind"


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.setenv("WILL_CACHE_DIR", str(tmp_path / "cache"))
    write("net.ini", NET)
    return pets(gaps=GAPS)


def predicted(file="pets.csv", *settings):
    result = will("-c", "net.ini", "--predict", file, *(f"-s{each}" for each in settings))
    assert result.exit_code == 0, result.output
    return rows_of(result.stdout)


def test_both_targets_are_learnt_and_scored_on_the_rows_that_have_them():
    new = pets(12, 1, "new.csv", gaps={(0, "price"), (1, "kind"), (2, "kind")})
    facts = will_json(*job("train_epoches=60", "test_data_file=new.csv"), "--test")
    price, kind = facts["outputs"]["price"], facts["outputs"]["kind"]
    assert (price["test_samples"], kind["test_samples"], kind["test_accuracy"]) == (11, 10, 1)
    said = predicted("new.csv")
    errors = [float(a["price"]) - b["price"] for a, b in zip(said[1:], new[1:], strict=True)]
    assert price["test_rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-6)
    assert price["test_rmse"] < 0.4 * price["test_baseline_rmse"]
    total = (11 * price["test_loss"] + 0.5 * 10 * kind["test_loss"]) / 12
    assert facts["test_loss"] == pytest.approx(total)
    assert (facts["test_price_rmse"], facts["test_kind_accuracy"]) == (price["test_rmse"], 1)


def test_the_account_and_the_report_show_every_port():
    result = will(*job())
    for words in ("left out of 40: 1 with missing", "names no file in 1 row"):
        assert words in result.stderr
    assert "price: loss" in result.stdout and "kind: loss" in result.stdout
    report = LAST.with_name("report.html").read_text()
    for words in ("RMSE of &#x27;price&#x27;", "accuracy of &#x27;kind&#x27;", "Confusion"):
        assert words in report
    importance = report.partition("Column importance")[2].partition("</table>")[0]
    assert all(f">{name}<" in importance for name in ("photo", "age", "weight"))
    assert "validation_kind_accuracy" in LAST.with_name("log.csv").read_text()


def test_predictions_have_a_column_for_each_target_and_class():
    will_json(*job())
    first, *others = predicted()
    assert list(first) == ["sample", "price", "kind", "kind=blue", "kind=green", "kind=red"]
    chances = {name: float(first[f"kind={name}"]) for name in ("blue", "green", "red")}
    assert first["kind"] == max(chances, key=chances.get) and len(others) == 39
    facts = will_json("-c", "net.ini", "--predict", "pets.csv", "-o", "p.npy")
    assert facts["columns"] == ["price", "kind=blue", "kind=green", "kind=red"]
    assert facts["predictions"][0]["prediction"]["kind"] == first["kind"]
    assert_close(np.load("p.npy")[0], [float(first["price"]), *chances.values()], 1e-9)


def test_output_columns_choose_among_targets_and_the_datas_own():
    will_json(*job())
    new = pets(3, 1, "new.csv", "id,weight,age,photo,kind")
    usual = predicted("new.csv")
    chosen = predicted("new.csv", "output_columns=id, kind, kind=red as p, age")
    assert chosen == [
        {"id": row["id"], "kind": said["kind"], "p": said["kind=red"], "age": str(row["age"])}
        for row, said in zip(new, usual, strict=True)
    ]
    wrong = will("-c", "net.ini", "--predict", "new.csv", "-soutput_columns=knid", "-o", "p.csv")
    assert "output_columns" in wrong.stderr and "kind" in wrong.stderr
    assert wrong.exit_code == 2 and not Path("p.csv").exists()


def test_a_brain_takes_a_frame_or_a_dict_and_gives_a_dict():
    frame = require("pandas").read_csv("pets.csv")
    will_json(*job())
    brain = brain_for(train_data_file="", output_dir="frames")
    brain.train(frame)
    assert same_bits(LAST, "frames/001/last.safetensors")
    outputs = brain.predict(frame)
    assert {name: each.shape for name, each in outputs.items()} == {
        "price": (40, 1),
        "kind": (40, 3),
    }
    assert_close(outputs["price"][:, 0], [float(row["price"]) for row in predicted()], 1e-9)
    some = frame.iloc[6:9]
    images = [Image.open(path).copy() for path in some.photo]
    for photos in (list(some.photo), images, list(map(np.asarray, images))):
        x = {"photo": photos, "age": some.age.to_numpy(), "weight": list(some.weight)}
        assert_close(brain.predict(x)["kind"], outputs["kind"][6:9], 1e-9)
    assert brain.classes == ["blue", "green", "red"]
    assert brain.test(frame)["outputs"].keys() == {"price", "kind"}
    with pytest.raises(InputError, match="several inputs"):
        brain.predict(np.zeros((3, 2)))


@pytest.mark.parametrize("keys", [{}, {"folds": 3}, {"result": "best", "metric": "auc"}])
def test_a_resumed_run_has_the_same_bits(keys):
    write("net.ini", NET + "[layer_photo]\ntrans = 1\nflip = 1\nshift = 1\n")
    brain_for(output_dir="whole", **keys).run()
    run_until(6, **keys)
    brain_for(**keys).run(resume=True)
    assert same_bits(LAST, "whole/001/last.safetensors")


def trained(*settings):
    return tensors(will_json(*job(*settings))["checkpoint"])


def assert_alike(actual, expected, tolerance=1e-9):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_close(actual[name], expected[name], tolerance, name)


@pytest.mark.parametrize("frozen", [0, 1])
def test_replicas_agree_with_one(frozen):
    pets(columns=TWO_PHOTOS, gaps=GAPS)
    keys = SHARED, f"layer_backbone.need_train={1 - frozen}"
    assert_alike(trained(*keys, "mp=2"), trained(*keys))


@pytest.mark.parametrize("more", ["layer_backbone.need_train=0", "layer_photo.trans=1", "folds=2"])
def test_a_gpu_agrees_with_the_cpu(gpu, more):  # noqa: F811
    pets(columns=TWO_PHOTOS, gaps=GAPS)
    keys = SHARED, "layer_photo.flip=1", "kernels=reference", more
    assert_alike(trained(*keys, "use_cuda=require"), trained(*keys))


def test_a_search_tunes_a_cost_weight_only_by_a_metric():
    weight = "layer_kind.cost_weight=search(0.1 .. 2)"
    refused = will(*job(weight, action="--search"))
    assert "changes what the loss measures" in refused.stderr
    facts = will_json(*job(weight, "metric=accuracy", "search.trials=2", action="--search"))
    assert len(facts["trials"]) == 2


def test_augmentation_applies_to_the_inputs_that_it_suits():
    shared = trained("data_preparer.trans=1", "data_preparer.flip=1")
    assert_alike(trained("layer_photo.trans=1", "layer_photo.flip=1"), shared, 0)
    assert (trained()["layer_backbone.weight"] != shared["layer_backbone.weight"]).any()
    assert "needs images; give layer_in" in will(*job("layer_in.trans=1", "layer_in.flip=1")).stderr
    assert "belongs in [data_preparer]" in will(*job("layer_join.flip=1")).stderr


def test_an_inputs_own_image_fit_is_stored():
    from will.checkpoints.format import read_checkpoint

    facts = will_json(*job("layer_photo.image_fit=pad", "data_preparer.image_filter=bicubic"))
    fit = read_checkpoint(Path(facts["checkpoint"])).schema.inputs["layer_photo"].image.fit
    assert (fit.method, fit.filter) == ("pad", "bicubic")


def test_a_frozen_backbone_runs_once_for_each_file_and_is_stored_once(monkeypatch):
    pets(columns=TWO_PHOTOS)
    write("pets.csv", Path("pets.csv").read_text().replace("side-0-1", "photo-0-1"))
    counts, computed = [], Features._computed
    monkeypatch.setattr(Features, "_computed", lambda *a: counts.append(len(a[2])) or computed(*a))
    stored = trained(SHARED, "layer_backbone.need_train=0", "folds=5")
    predicted()
    assert counts == [80 - 11]
    assert stored["layer_backbone.weight"].shape == (4, 3, 8, 8)
    assert stored["layer_out.weight"].shape == (5, 1, 12)
    assert not any("@" in name for name in stored)


@pytest.mark.parametrize("folds", [1, 3])
def test_onnx_has_every_port_and_each_frozen_backbone_once(folds):
    rows = pets(columns=TWO_PHOTOS)
    will_json(*job(SHARED, "layer_backbone.need_train=0", f"folds={folds}"), "--export", "m.onnx")
    graph, session = require("onnx").load("m.onnx").graph, session_of("m.onnx")
    assert [each.op_type for each in graph.node].count("Conv") == 2
    assert sum(each.name.endswith("layer_backbone.weight") for each in graph.initializer) == 1
    assert [each.name for each in session.get_inputs()] == ["layer_in", "photo", "side"]
    metadata = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata["outputs"]["kind"]["classes"] == ["blue", "green", "red"]
    assert metadata["inputs"]["layer_in"]["input_names"] == ["age", "weight"]

    will_json("-c", "net.ini", "--export", "raw.onnx", "-s", "onnx_input=raw")
    feed = {name: np.asarray(Image.open(rows[0][name])) for name in ("photo", "side")}
    feed |= {name: np.array([rows[0][name]]) for name in ("age", "weight")}
    price, kind = session_of("raw.onnx").run(["price", "kind"], feed)
    expected = predicted()[0]
    assert price.item() == pytest.approx(float(expected["price"]), rel=1e-3)
    assert kind[0, 2] == pytest.approx(float(expected["kind=red"]), abs=0.01)


def test_pruning_the_summary_and_the_graph():
    stray = "[layer_stray]\ntype = full_connect\nnode = 2\n"
    stray += "[layer_numbers]\nnext = layer_join, layer_stray"
    facts = will_json(*job(net=NET + stray, action="--summary"))
    assert (facts["inputs"], facts["outputs"]) == (
        ["layer_in", "layer_photo"],
        ["layer_out", "layer_kind"],
    )
    assert facts["pruned"] == ["layer_stray"]
    assert will_json(*job("layer_kind.target=", "ignore_columns=kind", action="--summary"))[
        "pruned"
    ] == ["layer_kind"]
    will_json("-c", "net.ini", "--graph", "g.dot")
    for edge in ('"layer_photo" -> "layer_backbone"', '"layer_join" -> "layer_kind"'):
        assert edge in Path("g.dot").read_text()
    assert will_json(*job(action="--check"))["passed"]
    assert "cross_entropy" in will(*job(action="--profile")).stdout


def test_an_output_may_be_a_block_and_may_feed_another():
    block = "[layer_kind]\ntype = head\nnode =\nactive = softmax\nnext = layer_both\n"
    block += "[block.head.in]\nnext = a\n[block.head.a]\ntype = fc\nnode = 5\nnext = out\n"
    block += "[block.head.out]\ntype = fc\nnode = 3\n[layer_join]\nnext = layer_kind, layer_both\n"
    block += "[layer_both]\ntype = combine\ncombine_type = concat\nnext = layer_out\n"
    stored = tensors(will_json(*job(net=NET + block))["checkpoint"])
    assert (stored["layer_kind.weight"].shape, stored["layer_out.weight"].shape) == (
        (3, 5),
        (1, 11),
    )


def test_fine_tuning_resets_only_the_output_whose_target_changed():
    first = will_json(*job())["checkpoint"]
    write("pets.csv", Path("pets.csv").read_text().replace(",red", ",rose"))
    result = will("-m", first, *job("fine_tune=1"))
    assert "reset layer_kind (it was trained for other targets)\n" in result.stderr


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["layer_photo.columns=foto"], ["[layer_photo] columns = foto", "did you mean photo"]),
        (["layer_kind.target=sort"], ["[layer_kind] target = sort"]),
        (["layer_kind.target=price"], ["[layer_kind] target", "'price'", "another"]),
        (["layer_photo.columns=age"], ["layer_photo", "'age'"]),
        (["layer_kind.node=2", "layer_kind.active=softmax"], ["layer_kind", "'kind'", "3 classes"]),
        (["layer_out.node=1", "layer_out.active=sigmoid"], ["layer_out", "'price'", "0 to 1"]),
        (["layer_numbers.next=layer_photo"], ["[layer_photo] is an input"]),
        (["layer_photo.feature=imgae"], ["layer_photo", "imgae", "image"]),
        (
            [SHARED, "layer_backbone.next=layer_kind", "layer_join.next=layer_out"],
            ["[layer_photo] has 2 columns", "combine"],
        ),
    ],
)
def test_a_mistake_names_the_port_and_the_column_before_training(settings, words):
    result = will(*job(*settings))
    message = result.stderr.partition("error: ")[2]
    assert result.exit_code == 2 and all(word in message for word in words), result.stderr
    assert not Path("runs").exists()


def test_later_data_must_have_every_inputs_columns():
    will_json(*job())
    pets(3, 1, "new.csv", "age,weight")
    message = will("-c", "net.ini", "--predict", "new.csv").stderr
    assert "it lacks 'photo', which training used for layer_photo" in message
