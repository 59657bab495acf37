import math
import pickle

import numpy as np
import pytest
from support import chain_ini, model_of
from support.data import schema_of

from will.data.dataset import Dataset
from will.errors import InputError
from will.reports.scores import brief, detailed
from will.runtime.evaluation import MOST_MISTAKES, evaluate


def score_of(inputs, last="", batch=3, labels=None, targets=None, **stored):
    """Of a net whose last layer takes the samples as they are."""
    x = np.array(inputs, float).reshape(len(inputs), 1, 1, -1)
    model = model_of(chain_ini(f"node = {x.shape[-1]}", f"type = direct; {last}"), batch)
    labels = None if labels is None else np.array(labels)
    targets = None if targets is None else np.array(targets).reshape(x.shape)
    return evaluate(model, Dataset.of("d", x, labels, targets, schema=schema_of(stored)))


CHANCES = [[0.8, 0.1, 0.1], [0.6, 0.3, 0.1], [0.2, 0.7, 0.1], [0.9, 0.05, 0.05], [0.1, 0.5, 0.4]]
LABELS = [0, 1, 1, 2, 1]


@pytest.mark.parametrize("batch", [1, 2, 5, 8])
def test_every_sample_counts_once(batch):
    score = score_of(np.log(CHANCES), "active = softmax", batch, LABELS, classes=["a", "b", "猫"])
    assert score.loss == pytest.approx(-np.log([0.8, 0.3, 0.7, 0.05, 0.5]).mean())
    assert (score.samples, score.accuracy) == (5, 0.6)
    assert score.confusion.tolist() == [[1, 0, 0], [1, 2, 0], [1, 0, 0]]
    np.testing.assert_equal(score.precision, [1 / 3, 1, math.nan])
    np.testing.assert_equal(score.recall, [1, 2 / 3, 0])
    found = [(m.sample, m.truth, m.prediction, round(m.confidence, 6)) for m in score.mistakes]
    assert found == [("4", "猫", "a", 0.9), ("2", "b", "a", 0.6)]
    assert pickle.loads(pickle.dumps(score)).to_json()["test_accuracy"] == 0.6


def test_the_text_has_each_class_the_matrix_and_the_mistakes():
    score = score_of(np.log(CHANCES), "active = softmax", 2, LABELS, classes=["a", "b", "猫"])
    assert brief("test", score) == "test loss 1.0945  accuracy 60.00%"
    lines = detailed("test", score).splitlines()
    for line in (
        "class  samples  precision   recall      F1     AUC",
        "b            3    100.00%   66.67%  0.8000  1.0000",
        "猫           1          -    0.00%  0.0000  0.0000",
        "b   1  2   .",
        "4       猫    a (90%)    2.9957",
    ):
        assert line in lines


@pytest.mark.parametrize("last", ["active = softmax", "cost = mse"])
def test_nan_is_never_right(last):
    score = score_of([[math.nan, 0], [1, math.nan], [1, 0], [1, 0]], last, labels=[0, 1, 0, 1])
    assert (score.accuracy, score.confusion.sum()) == (0.25, 2)
    assert (score.support.tolist(), score.recall.tolist()) == ([2, 2], [0.5, 0])
    assert [(each.at, each.prediction) for each in score.mistakes] == [
        (0, None),
        (1, None),
        (3, "0"),
    ]
    assert "2 of them gave NaN" in detailed("test", score)


@pytest.mark.parametrize(
    ("last", "outputs"),
    [
        ("active = sigmoid", [-2, 0.2, 0.3, -1, math.nan]),
        ("cost = cross_entropy", [-2, 0.2, 0.3, -1, math.nan]),
        ("cost = mse", [0.1, 0.5, 0.9, 0.4, math.nan]),
    ],
)
def test_one_output_decides_between_two_classes(last, outputs):
    score = score_of(outputs, last, labels=[0, 0, 1, 1, 0], classes=["no", "yes"])
    assert (score.confusion.tolist(), score.accuracy) == ([[1, 1], [1, 1]], 0.4)
    if "sigmoid" in last:
        assert score.mistakes[1].confidence == pytest.approx(1 / (1 + math.exp(-1)))


def test_regression_is_judged_in_the_targets_own_units():
    random = np.random.default_rng(0)
    scaling = {"mean": [1e9, -3.0], "deviation": [2.0, 0.01]}
    outputs = random.normal(size=(50, 2))
    predicted = outputs * scaling["deviation"] + scaling["mean"]
    truth = predicted + random.normal(size=(50, 2)) * (1, 0.02)
    score = score_of(outputs, targets=truth, target_scaling=scaling, target_names=["t", "u"])
    error = predicted - truth
    r2 = 1 - (error**2).mean(0) / truth.var(0)
    expected = np.stack([abs(error).mean(0), np.sqrt((error**2).mean(0)), r2], axis=1)
    np.testing.assert_allclose([score.errors["t"], score.errors["u"]], expected, 1e-6)
    np.testing.assert_allclose([score.mae, score.rmse, score.r2], expected.mean(0), 1e-6)
    assert score.accuracy is None
    assert [each["name"] for each in score.to_json()["targets"]] == ["t", "u"]
    worst = score.mistakes[0]
    np.testing.assert_equal(worst.prediction.ravel(), predicted[worst.at])
    np.testing.assert_equal(worst.truth.ravel(), truth[worst.at])
    rows = [line.split() for line in detailed("test", score).splitlines()]
    assert ["u", *map("{:.4g}".format, expected[1, :2]), f"{r2[1]:.4f}"] in rows


def test_a_constant_target_has_no_r2():
    score = score_of([1, 2, 3], targets=[0.1, 0.1, 0.1])
    assert brief("test", score).endswith("MAE 1.9  RMSE 2.068  R2 -")


def test_many_unnamed_outputs_are_judged_as_one():
    truth = np.random.default_rng(0).integers(0, 256, (9, 30), np.uint8)
    score = score_of(truth / 255 + 0.1, targets=truth)
    expected = (0.1, 0.1, 1 - 0.01 / (truth / 255).var(axis=0).mean())
    assert score.errors == {"all outputs": pytest.approx(expected)}


@pytest.mark.parametrize("batch", [7, 500])
def test_the_worst_of_many_mistakes_are_kept_in_order(batch):
    errors = np.random.default_rng(0).normal(size=500)
    score = score_of(errors, batch=batch, targets=np.zeros(500))
    assert [m.at for m in score.mistakes] == np.argsort(-abs(errors))[:MOST_MISTAKES].tolist()


@pytest.mark.parametrize(("count", "heading"), [(12, "#12"), (100, "commonest confusions")])
def test_many_classes_stay_readable(count, heading):
    labels, guesses = [*range(count), 7, 7, 3], [*range(count), 9, 9, 2]
    classes = [f"a long name {number}" for number in range(count)]
    score = score_of(np.eye(count)[guesses], "active = softmax", 64, labels, classes=classes)
    text = detailed("test", score)
    assert heading in text
    assert max(map(len, text.splitlines())) <= 120
    assert count < 100 or "a long name 7  a long name 9        2         66.7%" in text


def test_data_without_answers_is_refused():
    with pytest.raises(InputError, match="--predict"):
        score_of([1, 2])
