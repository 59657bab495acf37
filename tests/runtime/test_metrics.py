"""The metrics of classes and labels, against scikit-learn. The scores are coarse, so they tie."""

import math
import tracemalloc

import numpy as np
import pytest
from support import chain_ini, model_of, require
from support.data import schema_of

from will.data.dataset import Dataset
from will.data.ports import Ports
from will.errors import InputError
from will.reports.scores import detailed, headline
from will.runtime import evaluation, ranking
from will.runtime.evaluation import best_thresholds, evaluate
from will.runtime.ranking import RECALLS


@pytest.fixture
def sklearn():
    require("sklearn")
    from sklearn import metrics

    return metrics


@pytest.fixture(params=["held", "in two passes"])
def any_size(request, monkeypatch):
    if request.param != "held":
        monkeypatch.setattr(ranking, "MOST_HELD", 100)
        monkeypatch.setattr(evaluation, "_TALLIED_AT_ONCE", 50)


def task(inputs, truth, last, **stored):
    """A net whose last layer takes the samples as they are, and its data."""
    x, truth = np.array(inputs, float).reshape(len(inputs), 1, 1, -1), np.array(truth)
    model = model_of(chain_ini(f"node = {x.shape[-1]}", f"type = direct; {last}"), 64)
    labels, targets = (truth, None) if truth.ndim == 1 else (None, truth.reshape(x.shape) * 1.0)
    return model, Dataset.of("d", x, labels, targets, schema=schema_of(stored))


def logits_for(truth):
    return np.random.default_rng(1).normal(1.5 * truth - 1).round()


def chances_of(model, dataset):
    return model.predict(dataset).reshape(len(dataset), -1)


@pytest.mark.parametrize(
    ("last", "outputs"),
    [
        ("active = sigmoid", 1),
        ("cost = cross_entropy", 1),
        ("cost = mse", 1),
        ("active = softmax", 2),
        ("active = softmax_log", 2),
        ("cost = cross_entropy", 2),
    ],
)
def test_two_classes(sklearn, any_size, last, outputs):
    truth = (np.random.default_rng(0).random(300) < 0.2).astype(int)
    z = logits_for(truth) + 0.25
    score = evaluate(*task(z if outputs == 1 else np.stack([0 * z, z], 1), truth, last))
    said = z >= (0.5 if "mse" in last else 0)
    assert score.auc == pytest.approx(sklearn.roc_auc_score(truth, z))
    assert score.average_precision == pytest.approx(sklearn.average_precision_score(truth, z))
    assert score.f1 == pytest.approx(sklearn.f1_score(truth, said))
    assert score.balanced_accuracy == pytest.approx(sklearn.balanced_accuracy_score(truth, said))
    assert score.baseline == {"accuracy": pytest.approx(1 - truth.mean())}
    assert (score.calibration is None) == ("mse" in last)


def test_several_classes_are_averaged_without_one_that_is_absent(sklearn, any_size):
    truth = np.random.default_rng(0).choice(4, 300, p=[0.6, 0.25, 0.1, 0.05])
    model, dataset = task(logits_for(np.eye(5)[truth]), truth, "active = softmax")
    score, chances = evaluate(model, dataset), chances_of(model, dataset)
    present, said = (np.eye(4)[truth], chances[:, :4]), chances.argmax(axis=1)
    assert score.auc == pytest.approx(sklearn.roc_auc_score(*present))
    assert score.average_precision == pytest.approx(sklearn.average_precision_score(*present))
    assert score.f1 == pytest.approx(sklearn.f1_score(truth, said, average="macro"))
    recall = sklearn.recall_score(truth, said, labels=range(4), average="macro")
    assert score.balanced_accuracy == pytest.approx(recall)
    stated, true, cases = score.calibration.T
    assert stated @ cases == pytest.approx(chances.max(axis=1).sum())
    assert true @ cases == pytest.approx((said == truth).sum())


def test_multi_label(sklearn, any_size):
    truth = (np.random.default_rng(0).random((300, 3)) < [0.7, 0.3, 0.05]).astype(int)
    z = logits_for(truth)
    score, said = evaluate(*task(z, truth, "active = sigmoid")), z >= 0
    assert score.auc == pytest.approx(sklearn.roc_auc_score(truth, z))
    assert score.average_precision == pytest.approx(sklearn.average_precision_score(truth, z))
    assert score.f1 == pytest.approx(sklearn.f1_score(truth, said, average="macro"))
    assert score.accuracy == pytest.approx(1 - sklearn.hamming_loss(truth, said))
    balanced = list(map(sklearn.balanced_accuracy_score, truth.T, said.T))
    assert score.balanced_accuracy == pytest.approx(np.mean(balanced))
    commonest = np.tile([1, 0, 0], (300, 1))
    assert score.baseline["accuracy"] == pytest.approx((truth == commonest).mean())
    assert {"test_rmse", "targets", "labels", "recall"} <= score.to_json().keys()


def test_the_curves_are_those_of_scikit_learn(sklearn):
    from sklearn.calibration import calibration_curve

    truth = (np.random.default_rng(0).random(300) < 0.3).astype(int)
    model, dataset = task(logits_for(truth) + 0.1, truth, "active = sigmoid")
    score, chances = evaluate(model, dataset), chances_of(model, dataset)[:, 0]
    rates, recalls, _ = sklearn.roc_curve(truth, chances)
    inner = slice(1, -1)
    expected = np.interp(RECALLS, recalls, rates)
    np.testing.assert_allclose(score.ranking.false_positive_rates[0, inner], expected[inner])
    precisions, recalls, _ = (a[::-1] for a in sklearn.precision_recall_curve(truth, chances))
    expected = precisions[recalls.searchsorted(RECALLS)]
    np.testing.assert_allclose(score.ranking.precisions[0, inner], expected[inner])
    true, stated = calibration_curve(truth, chances, n_bins=10)
    np.testing.assert_allclose(score.calibration[:, :2].T, [stated, true])


@pytest.mark.parametrize("shape", [(300,), (300, 3)])
def test_no_threshold_has_a_better_f1_than_the_chosen_one(sklearn, any_size, shape):
    truth = (np.random.default_rng(0).random(shape) < 0.15).astype(int)
    z = logits_for(truth) - 2
    model, dataset = task(z, truth, "active = sigmoid")
    dataset.schema = dataset.schema.with_thresholds(best_thresholds(model, dataset))
    best = [
        max(sklearn.f1_score(y, column >= level) for level in np.unique(column))
        for y, column in zip(truth.reshape(300, -1).T, z.reshape(300, -1).T, strict=True)
    ]
    assert evaluate(model, dataset).f1 == pytest.approx(np.mean(best))
    chances = chances_of(model, dataset)
    assert abs(chances - [*dataset.schema.output.thresholds.values()]).min() > 1e-3


@pytest.mark.parametrize(
    ("classes", "firsts", "positive"),
    [
        (["fraud", "ok"], 2, "fraud"),
        (["cat", "dog"], 4, "dog"),
        (["ham", "spam"], 8, "spam"),
        (["No", "Yes"], 2, "Yes"),
        (["0", "1"], 2, "1"),
    ],
)
def test_f1_is_of_the_class_that_is_looked_for(sklearn, classes, firsts, positive):
    truth, z = (np.arange(10) >= firsts).astype(int), np.array([-2, 1, 3, -1, 2, 2, -3, 1, 4, 1])
    score = evaluate(*task(z, truth, "active = sigmoid", classes=classes))
    at = classes.index(positive)
    assert score.to_json()["test_positive_class"] == positive
    assert score.f1 == pytest.approx(sklearn.f1_score(truth, z > 0, pos_label=at))
    expected = sklearn.average_precision_score(truth == at, z if at else -z)
    assert score.average_precision == pytest.approx(expected)


def test_the_headline_does_not_hide_a_low_recall():
    truth, z = [0] * 88 + [1] * 12, [-1] * 98 + [1] * 2
    text = headline("test", evaluate(*task(z, truth, "active = sigmoid", classes=["no", "yes"])))
    assert "accuracy 90.00%" in text
    assert "always guessing 'no' gives accuracy 88.00%" in text
    assert "recall of 'yes' is only 16.67% (2 of 12)" in text


@pytest.mark.parametrize(
    ("z", "truth"),
    [([1, 2], [1, 1]), ([1, math.nan], [0, 1]), ([[1, math.nan], [0, 2]], [[1, 0], [1, 1]])],
)
def test_one_class_or_a_nan_leaves_the_auc_undefined(z, truth):
    score = evaluate(*task(z, truth, "active = sigmoid"))
    assert score.to_json()["test_auc"] is None
    assert "AUC -" in detailed("test", score)


def test_soft_targets_stay_a_regression_with_the_mean_as_baseline():
    truth = np.array([[0, 0.5], [1, 1], [1, 0]])
    facts = evaluate(*task(np.zeros((3, 2)), truth, "active = sigmoid")).to_json()
    assert "test_auc" not in facts
    assert facts["test_baseline_rmse"] == pytest.approx(truth.std(axis=0).mean())


def test_many_outputs_are_never_all_in_memory(monkeypatch):
    monkeypatch.setattr(ranking, "MOST_HELD", 20_000)
    monkeypatch.setattr(evaluation, "_TALLIED_AT_ONCE", 1)
    truth = np.arange(10_000) % 50
    model, dataset = task(logits_for(np.eye(50)[truth]), truth, "active = softmax")
    assert math.isnan(evaluate(model, dataset, second_pass=False).auc)
    tracemalloc.start()
    try:
        assert evaluate(model, dataset).auc > 0.8
        assert tracemalloc.get_traced_memory()[1] < 0.6 * dataset.x.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("stored", [[0.5], {"a": "0.5"}, {"a": math.nan}, {"c": 0.5}])
def test_a_damaged_threshold_is_refused(stored):
    ports = Ports.of(task([1], [1], "active = sigmoid")[0].net)
    with pytest.raises(InputError, match=r"damaged|threshold"):
        schema_of({"classes": ["a", "b"], "thresholds": stored}).require_fit(ports)
