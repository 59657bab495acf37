import base64
import csv
import io
import math
import re
import struct
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import chain_ini, model_of, require, settings_of, will_json, write
from support.data import schema_of

from will.base.log import Notices
from will.data.dataset import Data, Dataset
from will.errors import InputError
from will.reports import run_files
from will.reports.chart import chart
from will.runtime.evaluation import evaluate
from will.training.events import EpochDone, TrainingDone

HOSTILE = "<script>alert(1)</script>\"'&"
IMAGE = "image_width = 4; image_height = 3; channel = 3"


class Parsed(HTMLParser):
    def __init__(self, path="report.html"):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def images(self):
        sources = [keys["src"].split(",")[1] for tag, keys in self.tags if tag == "img"]
        return [np.asarray(Image.open(io.BytesIO(base64.b64decode(each)))) for each in sources]


class Run:
    """The listeners of a run in the present folder, told of epochs by hand."""

    def __init__(self, first=IMAGE, last="node = 3", classes="abc", common="", earlier=()):
        text = chain_ini(first, f"type = fc; {last}", common=common)
        model, random = model_of(text), np.random.default_rng(0)
        self.x = random.integers(0, 256, (30, *model.net.input.shape.hwc), np.uint8)
        schema = schema_of({"classes": classes and list(classes)})
        labels, targets = (np.arange(30) % len(classes), None) if classes else (None, self.x)
        names = [f"{HOSTILE}{at}\udcff" for at in range(30)]
        dataset = Dataset.of("d", self.x, labels, targets, schema=schema, names=names)
        self.score, self.rows, self.said = evaluate(model, dataset), list(earlier), []
        settings = replace(settings_of(text), text=f"[will]\n# {HOSTILE}")
        data, notices = Data(schema, dataset, test=dataset), Notices(self.said.append)
        self.listeners = run_files.run_listeners(Path(), settings, model, data, notices)

    def epoch(self, *judged):
        number, scores = len(self.rows) + 1, dict.fromkeys(judged, self.score)
        event = EpochDone(number, 9, 0.1, 30, 1 / number, 0.5, scores, tuple(self.rows), 1, "test")
        self.rows.append(event.to_json())
        self.emit(event)

    def finish(self):
        self.epoch("test")
        self.emit(TrainingDone(self.rows, {"test": self.score}, Path(), None))
        return Parsed()

    def emit(self, event):
        for listener in self.listeners:
            listener(event)


def logged(column, path="log.csv"):
    with Path(path).open(newline="") as file:
        return [row[column] for row in csv.DictReader(file)]


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(run_files, "monotonic", lambda: now[0])
    return now


def test_a_real_run_leaves_its_log_and_report():
    np.savez("d.npz", x=np.eye(4)[np.arange(12) % 4], y=np.arange(12) % 2)
    common = "train_data_file = d.npz; test_data_file = d.npz; train_epoches = 3"
    ini = chain_ini("node = 4", "type = fc; node = 2; active = softmax", common=common)
    facts = will_json("-c", write("n.ini", ini), "--train")
    folder = Path(facts["run_dir"])
    losses = logged("test_loss", folder / "log.csv")
    assert list(map(float, losses)) == [row["test_loss"] for row in facts["epochs"]]
    texts = Parsed(folder / "report.html").texts
    assert {"finished", f"{facts['test_accuracy']:.2%}", "layer_out", "Loss"} <= set(texts)


def test_the_log_is_whole_after_each_epoch_and_gains_columns():
    run = Run()
    run.epoch()
    run.epoch()
    assert logged("train_loss") == ["1.0", "0.5"]
    run.epoch("validation")
    run.epoch()
    assert logged("validation_loss") == ["", "", str(run.score.loss), ""]


def test_a_resumed_run_loses_and_doubles_no_row():
    first = Run()
    for _ in range(3):
        first.epoch()
    resumed = Run(earlier=first.rows[:2])
    resumed.epoch()
    resumed.epoch()
    assert logged("epoch") == ["1", "2", "3", "4"]
    Path("log.csv").unlink()
    resumed.epoch()
    assert logged("epoch") == ["1", "2", "3", "4", "5"]


def test_files_that_cannot_be_written_cost_a_warning_each_and_catch_up(clock):
    run, paths = Run(), [Path("log.csv"), Path("report.html")]
    run.epoch()
    paths[0].unlink()
    for path in paths:
        path.mkdir()
    for _ in range(2):
        clock[0] += 2
        run.epoch()
    assert [line.split(":")[1].strip() for line in run.said] == ["log.csv", "report.html"]
    for path in paths:
        path.rmdir()
    assert "finished" in run.finish().texts
    assert logged("epoch") == ["1", "2", "3", "4"]


def test_the_report_is_renewed_as_training_goes_but_not_for_every_short_epoch(clock):
    run = Run()
    run.epoch("test")
    assert not Path("report.html").exists()
    clock[0] += 2
    run.epoch()
    run.epoch()
    texts = Parsed().texts
    assert {"training", "test data, epoch 1"} <= set(texts)
    assert any(text.startswith("epoch 2 of") for text in texts)
    for listener in run.listeners:
        listener.close()
    page = Parsed()
    assert "interrupted" in page.texts
    assert any(text.startswith("epoch 3 of") for text in page.texts)
    assert all(keys.get("http-equiv") != "refresh" for _, keys in page.tags)


@pytest.mark.parametrize("first", [IMAGE, "node = 5"])
def test_users_text_is_escaped_and_nothing_is_fetched(first):
    page = Run(first, classes=[HOSTILE, "b", "c"]).finish()
    assert not {"script", "link"} & {tag for tag, _ in page.tags}
    assert {HOSTILE, f"# {HOSTILE}"} <= set(page.texts)
    addresses = [keys[key] for _, keys in page.tags for key in ("src", "href") if key in keys]
    assert all(address.startswith("data:") for address in addresses)
    shown = [keys["alt"] for tag, keys in page.tags if tag == "img"] + page.texts
    assert any(re.fullmatch(re.escape(HOSTILE) + "[0-9]+\ufffd", text) for text in shown)


def test_mistakes_are_shown_as_their_own_pixels():
    run = Run()
    images = run.finish().images()[:-10]  # the last are training samples
    assert len(images) > 5
    np.testing.assert_equal(images, [run.x[mistake.at] for mistake in run.score.mistakes])


def test_an_autoencoder_shows_each_output_beside_its_input():
    run = Run(last=IMAGE, classes=None)
    page, worst = run.finish(), run.score.mistakes[0]
    shown, made = page.images()[:2]
    np.testing.assert_equal(shown, run.x[worst.at])
    np.testing.assert_allclose(made, 255 * worst.prediction.clip(0, 1).transpose(1, 2, 0), atol=0.5)
    assert "test RMSE" in page.texts


def test_a_classifier_gets_its_curves_and_its_baseline():
    run = Run("node = 5", "node = 2; active = softmax", [HOSTILE + "2", HOSTILE])
    page = run.finish()
    assert {"ROC", f"AUC {run.score.auc:.4f}", "Precision-recall", "Calibration"} <= {*page.texts}
    assert any(text.startswith("always guessing") for text in page.texts)
    assert "script" not in {tag for tag, _ in page.tags}


def test_a_regression_plots_predicted_against_true_values():
    run = Run("node = 2", "node = 2", classes=None)
    assert run.finish().texts.count("Predicted and true") == 2
    np.testing.assert_allclose(run.score.pairs[..., 0], run.x.reshape(30, 2) / 255)
    errors = np.diff(run.score.pairs)
    assert run.score.mae == pytest.approx(abs(errors).mean())


def test_a_hundred_classes_get_a_heat_map():
    run = Run("node = 5", "node = 100", [f"class {at}" for at in range(100)])
    (heat,) = run.finish().images()
    np.testing.assert_equal(heat[..., 3] > 0, run.score.confusion > 0)


@given(
    st.lists(st.floats(-1e99, 1e99) | st.floats(1e-3, 9), min_size=1, max_size=5),
    st.sampled_from(["", "log", "percent"]),
)
def test_any_curve_stays_inside_its_chart(values, style):
    svg = chart({"test": list(enumerate(values, 1))}, len(values), 1, style)
    heights = list(map(float, re.findall('cy="(.*?)"', svg)))
    assert len(heights) == len(values)
    assert all(0 <= height <= 200 for height in heights)
    assert heights[np.argmax(values)] == min(heights)


def test_a_long_curve_is_thinned_but_keeps_its_spike():
    curve = [(epoch, 1 + 9 * (epoch == 7777)) for epoch in range(1, 20001)]
    (path,) = re.findall('<path d="M(.*?)"', chart({"test": curve}, 20000, None))
    assert len(path.split("L")) < 500
    assert len({point.split()[1] for point in path.split("L")}) == 2


def test_tensorboard_gets_each_epoch_once_across_a_resume():
    require("tensorboardX")
    from tensorboardX.proto.event_pb2 import Event

    first = Run(common="tensorboard = 1")
    first.finish()
    Run(common="tensorboard = 1", earlier=first.rows).finish()
    found = {}
    for path in Path("tensorboard").iterdir():
        file = io.BytesIO(path.read_bytes())
        while header := file.read(12):
            event = Event.FromString(file.read(struct.unpack("<QI", header)[0] + 4)[:-4])
            for value in event.summary.value:
                found.setdefault(value.tag, []).append((event.step, value.simple_value))
    assert "balanced_accuracy/test" in found
    assert found["loss/train"] == [(1, 1.0), (2, 0.5)]
    assert math.isclose(found["accuracy/test"][1][1], first.score.accuracy, rel_tol=1e-6)


def test_tensorboard_without_its_library_is_refused_before_training(monkeypatch):
    monkeypatch.setattr(run_files, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="pip install tensorboardX"):
        Run(common="tensorboard = 1")
