"""The two recipes for sound from the first command to the last, with small nets on tones."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from support import require, will, will_json, write
from support.data import loaded, save_image
from support.models import tiny_whisper
from support.sounds import PITCHES, tone, write_sound, write_tones

from will import Brain
from will.errors import InputError

SMALL = ["vars.width=4", "layer_in.image_height=16", "kernels=reference", "threads=1", "batch=8"]


def training(data, *keys):
    keys = [f"train_data_file={data}", *SMALL, *keys]
    return ["-c", "audio-small.ini", *(f"-s{key}" for key in keys), "--train"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audio")
    data = write_tones(folder / "tones", each=6)
    write_tones(test := folder / "test", each=2, seed=1)
    write_sound(test / "high" / "misfiled.wav", tone(300))
    keys = [f"test_data_file={test}", f"output_dir={folder}", "train_epoches=25"]
    return will_json(*training(data, *keys), "--strict")


@pytest.fixture
def brain(run):
    brain = Brain(quiet=True)
    brain.load_model(run["checkpoint"])
    return brain


def joined(*pitches, level=0.5):
    """Tones with pauses between them, each beginning on a frame."""
    pieces = [np.pad(tone(PITCHES[each], 0.24, level=level), (0, 5580)) for each in pitches]
    return np.concatenate([np.zeros(7500), *pieces])


def test_it_learns_and_the_report_shows_the_mistakes_spectrogram(run):
    assert run["test_accuracy"] == pytest.approx(6 / 7)
    report = (Path(run["run_dir"]) / "report.html").read_text(encoding="utf-8")
    mistakes = report.split("Worst mistakes")[1].split("</section>")[0]
    assert "misfiled.wav</small>" in mistakes and "data:image/png" in mistakes
    assert "sample_rate = 8000, clip_seconds = 0.3" in report


def test_paths_lists_and_folders_are_predicted_alike_at_any_rate(run, brain):
    paths = [
        write_sound(f"new/{name}.{suffix}", np.tile(tone(hertz, 0.25, 44100)[:, None], 2), 44100)
        for (name, hertz), suffix in zip(PITCHES.items(), ["mp3", "flac", "ogg"], strict=True)
    ]
    rows = will_json("-m", run["checkpoint"], "--predict", "new")["predictions"]
    assert [row["prediction"] for row in rows] == list(PITCHES)
    expected = [row["outputs"] for row in rows]
    Path("list.txt").write_text("\n".join(paths))
    for given in ("new", paths, list(map(Path, paths)), "list.txt"):
        np.testing.assert_allclose(brain.predict(given), expected, atol=1e-6)
    np.testing.assert_allclose(brain.predict(paths[1]), expected[1:2], atol=1e-6)


def test_a_long_recording_gets_the_mean_of_its_windows(brain):
    low, high = brain.predict([write_sound(f"{n}.wav", joined(n)) for n in ("low", "high")])
    assert brain.classes[low.argmax()] == "low" and brain.classes[high.argmax()] == "high"
    long = write_sound("long.wav", joined("high", "low", "low", "low"))
    mixed, alone = brain.predict([long, "low.wav"])
    share = (mixed - high) @ (low - high) / ((low - high) @ (low - high))
    np.testing.assert_allclose([mixed, alone], [share * low + (1 - share) * high, low], atol=1e-3)
    assert 0.7 < share < 0.9
    facts = brain.test([long, "high.wav"], ["low", "high"])
    smoothed = 0.9 * np.eye(3)[[1, 0]] + 0.1 / 3
    assert facts["test_samples"] == 2 and facts["test_accuracy"] == 1
    assert facts["test_loss"] == pytest.approx(-(smoothed * np.log([mixed, high])).sum() / 2, 1e-4)


def test_what_is_no_recording_is_refused(brain):
    save_image("photo.png")
    Path("table.csv").write_text("a,b\n1,2\n")
    for given in ("photo.png", "table.csv", tone(300), [tone(300)], np.zeros((9, 9), np.uint8)):
        with pytest.raises(InputError, match="recording"):
            brain.predict(given)


def test_the_exported_metadata_is_enough_to_make_the_input(run, brain):
    require("transformers")
    from transformers import audio_utils

    assert will_json("-m", run["checkpoint"], "--export", "a.onnx")["largest_difference"] < 1e-4
    session = require("onnxruntime").InferenceSession("a.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    told = json.loads(metadata["spectrogram"])
    assert "image_fit" not in json.loads(metadata["preprocessing"])
    rate, size = told["sample_rate"], told["n_fft"]
    sound = tone(600, 0.2, rate) + np.random.default_rng(0).normal(0, 0.01, rate // 5)
    bank = size // 2 + 1, told["n_mels"], told["fmin"], told["fmax"], rate, told["norm"], "slaney"
    decibels = audio_utils.spectrogram(
        sound - sound.mean(),
        audio_utils.window_function(size, told["window"]),
        size,
        told["hop_length"],
        power=told["power"],
        pad_mode=told["pad_mode"],
        mel_filters=audio_utils.mel_filter_bank(*bank),
        log_mel="dB",
    )
    x = np.maximum(0, 1 + (decibels - decibels.max()) / told["top_db"])
    room = told["frames"] - x.shape[1]
    x = np.pad(x, [(0, 0), (room // 2, room - room // 2)])
    [actual] = session.run(None, {"input": x[None, None].astype(np.float32)})
    np.testing.assert_allclose(actual, brain.predict(write_sound("a.wav", sound)), atol=2e-3)
    raw = will("-m", run["checkpoint"], "-sonnx_input=raw", "--export", "raw.onnx")
    assert raw.exit_code == 2 and "onnx_input = raw cannot" in raw.stderr


def test_long_recordings_train_in_folds_and_resume():
    for name in PITCHES:
        for at in range(2):
            write_sound(f"long/{name}/{at}.wav", joined(*[name] * (2 + at)))
    keys = ["clip_seconds=0.3", "folds=2", "train_epoches=2"]
    whole = will_json(*training("long", *keys))
    assert whole["train_samples"] == 6 and np.isfinite(whole["validation_loss"])
    brain = Brain(quiet=True)
    brain.load("audio-small.ini")
    for key in [*SMALL, *keys, "output_dir=again"]:
        name, _, value = key.partition("=")
        section, _, name = name.rpartition(".")
        brain.set_options(section or "will", **{name: value})
    with pytest.raises(KeyboardInterrupt):
        brain.train("long", callbacks=[stop_in_the_second_epoch])
    losses = [epoch["train_loss"] for epoch in brain.train("long", resume=True)]
    assert losses == [epoch["train_loss"] for epoch in whole["epochs"]]


def stop_in_the_second_epoch(event):
    if getattr(event, "epoch", 0) == 2:
        raise KeyboardInterrupt


def test_fine_tuning_keeps_the_spectrogram(run):
    for name, hertz in {"a": 500, "b": 1500}.items():
        write_sound(f"other/{name}/0.flac", np.tile(tone(hertz, 0.5, 16000), 3), 16000)
    keys = ["fine_tune=1", "freeze_loaded=1", "train_epoches=1", "data_preparer.trans=0"]
    result = will("-m", run["checkpoint"], *training("other", *keys, "test_data_file=other"))
    assert result.exit_code == 0, result.output
    assert "sample_rate = 8000, clip_seconds = 0.3" in result.stderr
    assert "running the frozen layers once" in result.stderr


def test_init_recognises_recordings_and_their_splits():
    write_tones("calls/train", each=2)
    shutil.copytree("calls/train", "calls/test")
    save_image("calls/train/low/cover.png")
    facts = will_json("--init", "calls")
    assert facts["recipe"] == "audio.ini" and "6 recordings in 3 classes" in facts["found"]
    assert "test_data_file = calls/test" in Path("calls.ini").read_text()
    tiny_whisper("tiny")
    assert (
        "log-mel"
        in will("-c", "calls.ini", "-slayer_backbone.type=./tiny", "--summary", "--strict").output
    )
    assert "its recordings are not sorted" in will("--init", "calls/test/low").stderr


@pytest.mark.parametrize(
    ("seconds", "keys", "frames", "bands"),
    [
        (0.4, [], 32, 32),
        (1, [], 48, 48),
        (9, [], 128, 64),
        (0.4, ["clip_seconds=2"], 96, 64),
        (0.4, ["layer_in.image_width=80"], 80, 32),
        (0.4, ["layer_in.image_height=40"], 32, 40),
    ],
)
def test_the_input_follows_the_length_of_the_recordings(seconds, keys, frames, bands):
    paths = [write_sound(f"{name}.wav", tone(hertz, seconds)) for name, hertz in PITCHES.items()]
    Path("list.txt").write_text("\n".join(paths))
    Path("labels.csv").write_text("id,label\n" + "".join(f"{n},{n[0]}\n" for n in PITCHES))
    keys = ["train_data_file=list.txt", "train_data_label_file=labels.csv", *keys]
    said = will("-c", "audio-small.ini", *(f"-s{key}" for key in keys), "--summary").stdout
    assert f"spectrograms of {frames} frames" in said and f"and {bands} bands" in said


def test_a_brain_trains_on_paths():
    paths = [write_sound(f"{name}.wav", tone(hertz, 1)) for name, hertz in PITCHES.items()]
    brain = Brain(quiet=True)
    brain.load("audio-small.ini")
    brain.set_options("vars", width=2)
    brain.set_options(kernels="reference", train_epoches=1)
    brain.train(paths, list(PITCHES))
    assert brain.classes == list(PITCHES) and brain.predict(paths[0]).shape == (1, 3)


def test_the_recipe_refuses_other_data():
    save_image("photos/a/0.png"), save_image("photos/b/0.png")
    np.savez("arrays.npz", x=np.zeros((2, 16, 128)), y=[0, 1])
    assert "it is an image, not a recording" in will(*training("photos")).stderr
    assert "it holds no recordings" in will(*training("arrays.npz")).stderr


def test_the_pretrained_recipe_learns_and_embeds():
    write_tones("tones", each=6)
    tiny_whisper("tiny")
    recipe = "-c", "audio.ini", "-slayer_backbone.type=./tiny", "-skernels=reference"
    assert will(*recipe, "--embed", "tones", "-o", "vectors.npy").exit_code == 0
    assert np.load("vectors.npy").shape == (18, 2 * 2 * 12)
    keys = "-strain_data_file=tones", "-slearn_rate_base=0.02"
    run = will_json(*recipe, *keys, "--train")
    found = will_json("-m", run["checkpoint"], "--predict", "tones")["predictions"]
    assert [each["prediction"] for each in found] == [
        Path(each["sample"]).parent.name for each in found
    ]


def test_whispers_spectrogram_is_its_publishers_but_for_the_loudness():
    sound = np.random.default_rng(0).normal(0, 0.1, 8000).astype("f4") * np.hanning(8000)
    sound -= sound.mean()
    front = require("transformers").WhisperFeatureExtractor()
    theirs = front(sound, sampling_rate=16000, max_length=8000).input_features[0]
    soundfile.write("a.wav", sound[:-1], 16000, "FLOAT")
    write("list.txt", "a.wav x\na.wav y\n")
    ours = loaded("list.txt", "data = 50, 1, 80", more="spectrogram = whisper").x[0][0].T
    np.testing.assert_allclose(ours[:, 2:-2], (theirs - theirs.max() + 1)[:, 2:-2], atol=0.01)


@pytest.mark.parametrize(
    ("pitches", "status", "said"),
    [
        ((25000, 45000), 2, "error: calls: about 100%"),
        ((500, 900, 12000), 0, "warning: calls: about 33%"),
        ((500, 900), 0, ""),
    ],
)
def test_whisper_is_not_given_what_it_cannot_hear(pitches, status, said):
    for hertz in pitches:
        write_sound(f"calls/{hertz}/0.wav", tone(hertz, 0.2, 96000), 96000)
    tiny_whisper("tiny")
    keys = "train_data_file=calls", "layer_backbone.type=./tiny", "validation_split=0"
    result = will("-c", "audio.ini", *(f"-s{each}" for each in keys), "--summary")
    assert result.exit_code == status and said in result.stderr
    assert ("use -c audio-small.ini" in result.stderr) == bool(said)
