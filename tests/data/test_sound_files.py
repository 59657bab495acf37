"""Recordings that need PyAV, and stretches of recordings."""

import math
import sys
from pathlib import Path

import numpy as np
import pytest
from support import require, will
from support.data import loaded, refusal, save, sources_of, to_predict
from support.sounds import deep_flac, encode_sound, tone, write_sound, write_tones

from will import Brain
from will.base.log import Notices
from will.data.features.audio import usual_seconds
from will.data.media.files import Files
from will.data.media.kinds import (
    NAMED_AS_MEDIA,
    RECORDINGS,
    BadFile,
    medium_of,
    seconds_of,
    stretch,
    whole_file,
)

INPUT, THREE = "image_width = 16; image_height = 12", "node = 3; active = softmax"
RATE = 48000
ENCODED = [
    ("a.m4a", "aac", {}),
    ("a.m4a", "alac", {}),
    ("a.mp4", "aac", {"video_seconds": 5}),
    ("a.mp4", "aac", {"piped": True, "movflags": "empty_moov", "frag_duration": "500000"}),
    ("a.mov", "pcm_s16le", {"video_seconds": 1}),
    ("a.3gp", "aac", {}),
    ("a.aac", "aac", {}),
    ("a.webm", "libopus", {}),
    ("a.webm", "libopus", {"piped": True}),
    ("a.mkv", "aac", {"video_seconds": 5}),
    ("a.mka", "pcm_s16le", {"piped": True}),
    ("a.caf", "pcm_s16le", {"piped": True}),
    ("a.avi", "pcm_s16le", {"video_seconds": 5}),
    ("a.wma", "wmav2", {}),
    ("a.oga", "flac", {}),
]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    require("soundfile")
    monkeypatch.setenv("WILL_CACHE_DIR", str(tmp_path / "cache"))


def scale():
    """A second each of 400, 800 and 1,200 Hz."""
    return np.concatenate([tone(hertz, 1, RATE) for hertz in (400, 800, 1200)])


def samples_of(path):
    from will.data.media.audio.opening import header_of
    from will.data.media.audio.reader import Reader

    header = header_of(whole_file(path))
    header = header.stretch(*seconds) if (seconds := seconds_of(path)) else header
    samples = np.concatenate(list(Reader().blocks(path, header)))[:, 0]
    assert len(samples) == pytest.approx(header.length, abs=0.05 * header.rate)
    return samples


def assert_is_tone(samples, hertz):
    """A second of it, with its loudest moment in the middle."""
    assert np.abs(np.fft.rfft(samples, RATE)).argmax() == hertz
    assert samples.std() == pytest.approx(tone(hertz, 1, RATE).std(), rel=0.1)
    assert np.average(np.arange(len(samples)) / RATE, weights=samples**2) == pytest.approx(
        0.5, abs=0.05
    )


def files_of(*paths):
    return Files("list", paths, "recording", Notices(lambda _: None), 1, True)


@pytest.mark.parametrize(("name", "codec", "options"), ENCODED)
def test_other_formats_are_read_whole_and_in_stretches(name, codec, options):
    whole = samples_of(encode_sound(name, scale(), RATE, codec, **options))
    assert len(whole) / RATE == pytest.approx(3, abs=0.1)
    for second, hertz in enumerate((400, 800, 1200)):
        assert_is_tone(whole[second * RATE :][:RATE], hertz)
        assert_is_tone(samples_of(stretch(name, second, second + 1)), hertz)
    assert medium_of(str(Path(name).rename("no suffix"))) is RECORDINGS


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.m4a", "aac", {}),
        ("a.m4a", "aac", {"movflags": "faststart"}),
        ("a.aac", "aac", {}),
        ("a.webm", "libopus", {}),
        ("a.mkv", "aac", {"video_seconds": 3}),
    ],
)
def test_a_file_that_is_cut_short_is_refused(name, codec, options):
    content = Path(encode_sound(name, scale(), RATE, codec, **options)).read_bytes()
    with pytest.raises(BadFile, match="cut short"):
        samples_of(save(name, content[: len(content) * 2 // 3]))


def test_a_recorders_pause_is_silence_and_no_cut():
    sound = np.concatenate([tone(400, 1, RATE), tone(800, 1, RATE)])
    samples = samples_of(encode_sound("a.webm", sound, RATE, "libopus", pause=1))
    assert_is_tone(samples[2 * RATE :], 800)
    assert_is_tone(samples_of("a.webm#t=2"), 800)
    assert not samples_of("a.webm#t=1.4,1.6").any()


def test_a_tag_in_an_old_encoding_does_no_harm():
    content = Path(encode_sound("a.mka", tone(400, 1, RATE), RATE, "pcm_s16le")).read_bytes()
    assert b"Lavf" in content
    assert_is_tone(samples_of(save("b.mka", content.replace(b"Lavf", b"L\xe4vf"))), 400)


@pytest.mark.parametrize("bits", [12, 20, 32])
def test_flac_of_any_depth_is_read(bits):
    require("av")
    sound = tone(500, 0.256, 16000)
    content = deep_flac(sound, bits)
    np.testing.assert_allclose(samples_of(save("a.flac", content)), sound, atol=2**-bits + 1e-7)
    with pytest.raises(BadFile):
        samples_of(save("a.flac", content[:-900]))


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    write_tones("tones", each=1)
    save("tones/low/deep.flac", deep_flac(tone(500, 0.256, 16000), 20))
    save("tones/low/memo.webm", b"\x1aE\xdf\xa3" + bytes(99))
    message = refusal("tones", INPUT, THREE)
    assert message.count("pip install 'will-nn[codecs]'") == 2 and "damaged" not in message


def test_phone_recordings_train_and_are_predicted():
    for hertz in (300, 2000):
        for at, (suffix, codec) in enumerate([("m4a", "aac"), ("webm", "libopus"), ("mp4", "aac")]):
            encode_sound(f"set/{hertz}/a.{suffix}", tone(hertz + at, 0.5, RATE), RATE, codec)
    save("list.txt", "".join(f"{path} {path.parent.name}\n" for path in Path("set").glob("*/*")))
    assert len(loaded("list.txt", INPUT)) == 6
    save(
        "net.ini",
        "[will]\ntrain_data_file = set\ntrain_epoches = 30\nsolver = adam\nlearn_rate_base = 0.02\n"
        "[layer_in]\nimage_width = 16\nnext = layer_out\n"
        "[layer_out]\ntype = full_connect\nnode = auto\nactive = softmax\n",
    )
    assert "6 samples" in (done := will("-c", "net.ini", "--train")).stdout + done.stderr
    row = will("-c", "net.ini", "--predict", "set/2000/a.webm").stdout.splitlines()[-1]
    assert row.split(",")[1] == "2000"
    both = np.concatenate([tone(2000, 0.5, RATE), tone(300, 0.5, RATE)])
    brain, name = Brain(), encode_sound("both.m4a", both, RATE, "aac")
    brain.load_model("runs/net/001/last.safetensors")
    found = brain.predict([stretch(name, 0, 0.5), stretch(name, 0.5, math.nan)]).argmax(axis=1)
    assert [brain.classes[at] for at in found] == ["2000", "300"]


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("a.wav", {}, 0),
        ("a.wav", {"subtype": "GSM610"}, 0),
        ("a.flac", {}, 0),
        ("a.ogg", {}, 1e-4),
        ("a.ogg", {"subtype": "OPUS"}, 0.01),
        ("a.mp3", {}, 1e-4),
    ],
)
def test_a_stretch_is_that_part_of_the_whole(name, options, tolerance):
    whole = samples_of(write_sound(name, scale(), RATE, **options))
    for start, end in [(0, 0.5), (1.25, 1.75), (2.5, math.nan)]:
        expected = whole[round(start * RATE) : None if math.isnan(end) else round(end * RATE)]
        np.testing.assert_allclose(samples_of(stretch(name, start, end)), expected, atol=tolerance)


def test_only_the_stretch_is_decoded(monkeypatch):
    soundfile, counts = require("soundfile"), []
    read = soundfile.SoundFile.read
    monkeypatch.setattr(
        soundfile.SoundFile, "read", lambda *a, **k: counts.append(a[1]) or read(*a, **k)
    )
    samples_of(stretch(write_sound("a.flac", tone(500, 60)), 50, 51))
    assert 8000 <= sum(counts) < 16000


def test_an_mp3_is_gone_through_once_for_stretches_in_any_order(monkeypatch, capfd):
    soundfile, random = require("soundfile"), np.random.default_rng(0)
    write_sound("a.mp3", random.uniform(-0.3, 0.3, 30 * 16000), 16000)
    paths = [stretch("a.mp3", start, start + 2) for start in random.permutation(27) + 1]
    save("list.csv", "file,label\n" + "".join(f'"{x}",{at % 2}\n' for at, x in enumerate(paths)))
    read, blocks = soundfile.SoundFile.read, []
    monkeypatch.setattr(
        soundfile.SoundFile, "read", lambda *a, **k: blocks.append(read(*a, **k)) or blocks[-1]
    )
    train = loaded("list.csv", INPUT)
    assert sum(map(len, blocks)) == 30 * 16000 and not capfd.readouterr().err
    save("one.csv", f'file,label\n"{paths[5]}",0\n')
    alone = to_predict(sources_of("", INPUT), "one.csv", train.schema)
    np.testing.assert_array_equal(alone.x[0], train.x[5])


def test_stretches_in_a_list_are_samples_of_their_own():
    write_sound("a.wav", scale(), RATE, subtype="FLOAT")
    for at, part in enumerate(np.split(scale(), 3)):
        write_sound(f"set/{at}/0.wav", part, RATE, subtype="FLOAT")
    save("list.csv", "file,label\n" + "".join(f'"a.wav#t={at},{at + 1}",{at}\n' for at in range(3)))
    for _ in ("new", "cached"):
        train = sources_of("train_data_file = list.csv", INPUT, THREE).load().train
        assert train.schema.input.spectrogram.seconds == 1
        np.testing.assert_array_equal(train.x[:], loaded("set", INPUT, THREE).x[:])


def test_a_stretchs_key_follows_its_times_and_its_file():
    paths = write_sound("a.wav", tone(500)), "a.wav#t=0,0.1", "a.wav#t=0.1,0.2"
    before = files_of(*paths).keys.tolist()
    assert files_of(*paths).keys.tolist() == before
    write_sound("a.wav", tone(900))
    assert len({*before, *files_of(*paths).keys.tolist()}) == 6


@pytest.mark.parametrize(
    ("start", "end", "why"),
    [
        (0.5, 0.5, "its end, 0.5 s, is not after its start, 0.5 s"),
        (0.7, 0.2, "not after its start"),
        (-0.1, 0.2, "outside the recording, which runs from 0 to 1 s"),
        (1, math.nan, "outside the recording"),
        (0, 500, "outside the recording"),
    ],
)
def test_a_faulty_stretch_is_a_bad_file(start, end, why):
    files = files_of(stretch(write_sound("a.wav", tone(500, 1)), start, end), "a.wav#t=0.5,1.01")
    assert usual_seconds(files) == 0.5
    assert list(files.faults) == [0] and why in files.faults[0]


def test_fragments_are_seen_through_unless_they_are_in_a_files_name():
    assert stretch("a.wav", 10, 3600.125) == "a.wav#t=10,3600.125"
    assert NAMED_AS_MEDIA.search("a.WAV#t=1.5") and not NAMED_AS_MEDIA.search("a.png#t=1")
    for name in ("a#t=1,2.wav", "a.wav#t=1,2", "plain"):
        write_sound(name, tone(500, 1), format="WAV")
        part = stretch(name, 0.25, 0.5)
        assert whole_file(name) == whole_file(part) == name and medium_of(part) is RECORDINGS
        assert (len(samples_of(name)), len(samples_of(part))) == (8000, 2000)
