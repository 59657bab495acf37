"""text.ini and --embed, on a tiny random BERT."""

import copy
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import require, will, will_json, write
from support.models import WORDS, tiny_bert

from will import Brain

MOODS = {"glad": WORDS[:3], "sad": WORDS[3:6]}
NEW = ["good, very good food", "awful", "", "the food was so dull " * 30, "\U0001f600 \u597d"]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    return folder, *tiny_bert(folder)


@pytest.fixture
def recipe(bert):
    keys = f"layer_backbone.type={bert[0]}", "layer_backbone.precision=float32", "kernels=reference"
    return ["-c", "text.ini", *(f"-s{each}" for each in keys)]


def reviews(count=60, seed=0):
    random, moods = np.random.default_rng(seed), np.resize(list(MOODS), count)
    texts = (
        " ".join(
            random.permutation(
                [*random.choice(MOODS[mood], 3), *random.choice(WORDS[6:], random.integers(2, 20))]
            )
        )
        for mood in moods
    )
    return pd.DataFrame({"review": list(texts), "mood": moods})


def train(recipe, data, *keys):
    if isinstance(data, pd.DataFrame):
        data.to_csv("t.csv", index=False)
    keys = (
        f"train_data_file={data if isinstance(data, str) else 't.csv'}",
        "train_epoches=25",
        *keys,
    )
    return will_json(*recipe, *(f"-s{each}" for each in keys), "--train")


def brain_of(run):
    brain = Brain(quiet=True)
    brain.load_model(run["checkpoint"])
    return brain


def rows(result):
    assert result.exit_code == 0, result.output
    return pd.read_csv(io.StringIO(result.stdout))


def vector(bert, ids):
    return bert[1](require("torch").tensor([ids])).last_hidden_state[0].mean(0).detach().numpy()


def test_a_model_predicts_alike_from_every_source_and_needs_only_its_checkpoint(bert):
    shutil.copytree(bert[0], "own")
    recipe = ["-c", "text.ini", "-slayer_backbone.type=./own", "-skernels=reference"]
    run = train(recipe, reviews())
    shutil.rmtree("own")
    assert run["validation_accuracy"] > 0.9
    expected = brain_of(run).predict(NEW)
    assert expected[:2].argmax(axis=1).tolist() == [0, 1] and expected[3, 1] > 0.5
    alone = np.vstack([brain_of(run).predict([text]) for text in NEW[:2]])
    np.testing.assert_allclose(alone, expected[:2], atol=1e-5)
    frame, lines = pd.DataFrame({"id": range(5), "review": NEW}), "\n".join(NEW) + "\n\n"
    frame.to_csv("new.csv", index=False)
    frame.to_json("new.jsonl", orient="records", lines=True)
    Path("new.txt").write_text(lines, "utf-8")
    for at, text in enumerate(NEW):
        write(f"new/{at}.txt", text)
    model = "-m", run["checkpoint"], "--predict"
    results = [will(*model, each) for each in ("new.csv", "new.jsonl", "new.txt", "new")]
    results += [will(*model, "-", input=each) for each in (lines, frame.to_csv(index=False))]
    for result in results:
        np.testing.assert_allclose(rows(result)[list(MOODS)], expected, atol=1e-5)
    assert rows(results[3])["sample"][1] == str(Path("new/1.txt"))


def test_a_folder_for_each_class(recipe):
    for at, (text, mood) in reviews(40).iterrows():
        write(f"set/{'test' if at > 29 else 'train'}/{mood}/{at}.txt", text)
    assert will_json("--init", "set")["recipe"] == "text.ini"
    run = train(recipe, "set", "train_epoches=100")
    assert run["test_accuracy"] > 0.85
    write("one.txt", "so good.\nvery nice food.\n")
    assert rows(will("-m", run["checkpoint"], "--predict", "one.txt"))["prediction"].tolist() == [
        "glad"
    ]


def test_amounts_and_tags_from_a_list_of_strings(bert):
    texts, brain = reviews(200)["review"].tolist(), Brain(quiet=True)
    brain.load("text.ini")
    brain.set_options("layer_backbone", type=bert[0])
    brain.set_options("layer_columns", learn_rate_base=0.1)  # these texts have no noise
    brain.set_options(kernels="reference", refit=0, train_epoches=40)
    amounts = [100.5 + 10 * text.count("good") - 10 * text.count("bad") for text in texts]
    history = copy.copy(brain).train(texts, amounts)
    assert history[-1]["validation_r2"] > 0.6
    tags = [";".join(word for word in ("good", "fine", "bad") if word in text) for text in texts]
    brain.train(texts, tags)
    assert (brain.predict(["good it was fine", "it was bad"]) > 0.5).tolist() == [
        [0, 1, 1],
        [1, 0, 0],
    ]


def test_embed_gives_the_models_vector_and_the_mean_of_a_long_texts_windows(bert, recipe):
    Path("new.txt").write_text("\n".join(NEW), "utf-8")
    assert will(*recipe, "--embed", "new.txt", "-o", "vectors.npy").exit_code == 0
    expected = []
    for text in NEW:
        ids = bert[2].encode(text, add_special_tokens=False).ids
        windows = [[2, *ids[at : at + 38], 3] for at in range(0, max(len(ids), 1), 38)]
        vectors = [vector(bert, each) for each in windows]
        expected.append(np.average(vectors, axis=0, weights=list(map(len, windows))))
    np.testing.assert_allclose(np.load("vectors.npy"), expected, atol=1e-4)
    reviews().assign(review=NEW[0], stars=1).head(1).to_csv("t.csv", index=False)
    table = rows(will(*recipe, "--embed", "t.csv"))
    np.testing.assert_allclose(table.drop(columns="sample"), expected[:1], atol=1e-4)


def test_two_long_columns_are_both_read_whole(recipe):
    data = reviews().assign(title=reviews(seed=1)["review"][::-1].tolist())[
        ["title", "review", "mood"]
    ]
    keys = (
        "column_types=title: text, review: text",
        "ignore_columns=",
        "layer_columns.init_limit=1e-9",
    )
    brain = brain_of(train(recipe, data, *keys, "layer_columns.learn_rate_base=0"))
    start = "the food " * 19
    cells = {
        "title": [start + "good", start + "bad", start + "good"],
        "review": [start * 2 + end for end in ("good", "good", "bad")],
    }
    assert len(np.unique(brain.predict(cells)[:, 0].round(6))) == 3


def test_a_script_that_the_model_lacks_is_named(recipe):
    write("new.txt", "\u043e\u0447\u0435\u043d\u044c \u0432\u043a\u0443\u0441\u043d\u043e " * 20)
    assert "multilingual" in will(*recipe, "--embed", "new.txt").stderr
    assert "multilingual" not in will(*recipe, "--embed", write("new.txt", NEW[3])).stderr


def test_fine_tuning_learns_and_resumes_to_the_bit(recipe):
    keys = "layer_backbone.need_train=1", "layer_backbone.freeze_fraction=0", "refit=0", "batch=8"
    keys += ("adjust_lr=fixed", "layer_backbone.learn_rate_base=0.01", "result=last")
    whole = train(recipe, reviews(), *keys, "train_epoches=3", "output_dir=whole")
    train(recipe, "t.csv", *keys, "train_epoches=1")
    resumed = train([*recipe, "--resume"], "t.csv", *keys, "train_epoches=3")
    assert np.array_equal(*(brain_of(run).predict(NEW) for run in (whole, resumed)))
    write("new.txt", NEW[0])
    tuned, first = (
        rows(will(*each, "--embed", "new.txt")) for each in (["-m", whole["checkpoint"]], recipe)
    )
    assert np.abs(tuned - first).to_numpy().max() > 0.01


def test_the_report_shows_a_wrong_label_as_text(recipe):
    data = reviews(120)
    data.loc[7] = "good nice fine " * 3 + "<", "sad"
    data.loc[8::2, "review"], data.loc[9::2, "review"] = (
        [f"{w} {w} {w} {n}" for n in range(56)] for w in ("good nice fine", "bad dull awful")
    )
    page = Path(train(recipe, data)["run_dir"], "report.html").read_text("utf-8")
    assert "good nice fine &lt;</td>" in page.partition("Probably mislabelled")[2]


def test_a_table_takes_the_block_with_one_override(bert):
    keys = "layer_texts.columns=auto", f"layer_text_backbone.type={bert[0]}", "folds=2"
    run = train(
        ["-c", "table.ini", "-skernels=reference"],
        reviews().assign(n=np.arange(60) % 7),
        *keys,
        "label_column=mood",
    )
    assert "layer_text_backbone" in json.dumps(will_json("-m", run["checkpoint"], "--summary"))
    assert brain_of(run).predict({"review": NEW[:2], "n": [1, 2]}).argmax(axis=1).tolist() == [0, 1]


def test_onnx_takes_the_tokens_and_carries_the_tokenizer(bert, recipe):
    run = train(recipe, reviews())
    assert will("-m", run["checkpoint"], "--export", "m.onnx").exit_code == 0
    session = require("onnxruntime").InferenceSession("m.onnx")
    assert {each.name: each.type for each in session.get_inputs()}["review"] == "tensor(int64)"
    assert "[UNK]" in str(session.get_modelmeta().custom_metadata_map)


def test_a_server_makes_each_program_and_opens_the_tokenizer_once(recipe, monkeypatch):
    brain = brain_of(train(recipe, reviews(), "train_epoches=1"))
    first = [brain.predict([text]) for text in NEW]
    monkeypatch.delattr("will.runtime.features.Program")
    monkeypatch.delattr("tokenizers.Tokenizer")
    for text, expected in reversed(list(zip(NEW, first, strict=True))):
        np.testing.assert_array_equal(brain.predict([text]), expected)
