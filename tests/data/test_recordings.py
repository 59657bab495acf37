"""From sound files to the windows that a net sees."""

import random
import struct
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support import require
from support.data import batch_of, loaded, refusal, save, save_image, sources_of, to_predict
from support.sounds import tone, write_sound, write_tones

from will.data.account import account_of
from will.data.feed import Feed
from will.data.preparer import OF_SOUND, ImagePreparer
from will.errors import InputError

INPUT = "image_width = 16; image_height = 12"
THREE = "node = 3; active = softmax"
KEYS = "sample_rate = 8000; clip_seconds = 0.4"


def chord(rate=8000, seconds=0.3):
    return tone(500, seconds, rate, 0.4) + tone(2500, seconds, rate, 0.1)


def heard(name, said=None, keys=KEYS):
    return to_predict(sources_of(keys, INPUT, said=said), name, None)


def complaint(name):
    with pytest.raises(InputError) as error:
        heard(name)
    assert name in str(error.value)
    return str(error.value)


def assert_sounds_like_the_chord(name, tolerance, said=None):
    """Below the loudest 35 dB lies the noise of each format."""
    expected, actual = heard(write_sound("chord.wav", chord())).x[0], heard(name, said).x[0]
    assert np.abs(actual.clip(0.36) - expected.clip(0.36)).max() < tolerance


def patched(name, at, content):
    data = bytearray(Path(name).read_bytes())
    data[at : at + len(content)] = content
    return save(name, bytes(data))


def flac_claiming(samples, sound):
    data = Path(write_sound("a.flac", sound)).read_bytes()
    packed = int.from_bytes(data[18:26]) >> 36 << 36 | samples
    return patched("a.flac", 18, packed.to_bytes(8))


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels", "tolerance"),
    [
        ("a.wav", "PCM_U8", 11025, 1, 0.08),
        ("a.WAV", "PCM_24", 96000, 6, 0.005),
        ("a.wav", "DOUBLE", 16000, 2, 0.005),
        ("a.wav", "ULAW", 8000, 1, 0.08),
        ("a.flac", "PCM_16", 44100, 2, 0.005),
        ("a.aiff", "PCM_16", 22050, 1, 0.005),
        ("a.ogg", "VORBIS", 44100, 2, 0.08),
        ("a.ogg", "OPUS", 48000, 1, 0.08),
        ("a.mp3", "MPEG_LAYER_III", 44100, 2, 0.08),
    ],
)
def test_every_format_gives_the_same_spectrogram(name, subtype, rate, channels, tolerance):
    write_sound(name, np.tile(chord(rate)[:, None], channels), rate, subtype=subtype)
    assert_sounds_like_the_chord(name, tolerance)
    assert_sounds_like_the_chord(Path(name).rename("no suffix"), tolerance)


@pytest.mark.parametrize("changed", [lambda x: x / 100, lambda x: x * 32767, lambda x: x + 0.3])
def test_level_and_offset_make_no_difference(changed):
    assert_sounds_like_the_chord(write_sound("a.wav", changed(chord()), subtype="FLOAT"), 0.005)


def test_channels_that_cancel_are_not_taken_for_silence():
    said, name = [], write_sound("a.wav", np.stack([chord(), -chord()], axis=1))
    assert_sounds_like_the_chord(name, 0.005, said)
    assert "cancel each other" in said[0]


def test_a_window_has_its_lowest_band_first_and_a_short_sound_in_its_middle():
    x = heard(write_sound("a.wav", tone(250, 0.1))).x[0][..., 0]
    assert np.unravel_index(x.argmax(), x.shape) in [(0, 7), (0, 8)] and x.max() == 1
    assert not x[:, :5].any() and not x[:, -5:].any()


def test_a_sequence_has_the_bands_as_its_channels():
    name = write_sound("a.wav", chord())
    sources = sources_of(KEYS, "image_width = 16; image_height = 1; channel = 12")
    steps = to_predict(sources, name, None).x[0]
    np.testing.assert_array_equal(steps[0], heard(name).x[0][..., 0].T)


def test_a_flac_file_that_was_written_to_a_pipe_is_read_whole():
    assert_sounds_like_the_chord(flac_claiming(0, chord()), 0.005)


@pytest.mark.parametrize(
    "size", [0x7FFFF000, 0x7FFFEFFC, 0x7FFF0000, 0x7FFFFFFF, 0x80000000, 0xFFFFFF9B, 0xFFFFFFFF]
)
def test_a_wav_file_that_was_written_to_a_pipe_is_read_whole(size):
    said, wav = [], patched(write_sound("a.wav", chord()), 40, struct.pack("<I", size))
    patched(wav, 4, struct.pack("<I", min(size + 36, 0xFFFFFFFF)))
    assert_sounds_like_the_chord(wav, 0.005, said)
    assert "states no length" in said[0]


@pytest.mark.parametrize("whole", [0, 36, 0xFFFFFFFF])
def test_a_wav_file_whose_sizes_were_never_filled_in_is_read_whole(whole):
    said, wav = [], patched(write_sound("a.wav", chord()), 40, bytes(4))
    assert_sounds_like_the_chord(patched(wav, 4, struct.pack("<I", whole)), 0.005, said)
    assert "states no length" in said[0]


def test_the_tags_of_an_empty_wav_file_are_no_sound():
    content = Path(write_sound("a.wav", np.zeros(0))).read_bytes() + b"LIST\4\0\0\0INFO"
    wav = patched(save("a.wav", content), 4, struct.pack("<I", len(content) - 8))
    assert "it is empty" in complaint(wav)


def test_an_aiff_file_that_was_written_to_a_pipe_is_read_whole():
    at = Path(write_sound("a.aiff", chord())).read_bytes().index(b"SSND") + 4
    assert_sounds_like_the_chord(patched("a.aiff", at, struct.pack(">I", 0x7F000008)), 0.005)


@pytest.mark.parametrize("tag", [b"", b"ID3\x03\0\0\0\0\x01\0" + bytes(128)])
def test_an_mp3_that_states_no_length_is_not_cut_at_a_guess(tag):
    """libsndfile guesses from the first frame, which is much larger than the rest here."""
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 4410)
    sound = np.concatenate([noise, np.zeros(88200), tone(900, 0.3, 44100)])
    data = Path(write_sound("a.mp3", sound, 44100)).read_bytes()
    save("a.mp3", tag + data[data.index(b"\xff\xfb", data.index(b"Xing") + 200) :])
    assert require("soundfile").info("a.mp3").duration < 2
    assert heard("a.mp3").x.source.windows["stop"].max() * 0.025 == pytest.approx(2.4, abs=0.1)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "aiff", "rf64", "w64", "au"])
def test_a_file_that_is_cut_short_is_named(suffix):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 32000)
    data = Path(write_sound(f"a.{suffix}", noise, 16000)).read_bytes()
    assert "cut short" in complaint(save(f"a.{suffix}", data[: len(data) * 2 // 3]))


@pytest.mark.parametrize("suffix", ["ogg", "mp3"])
def test_files_that_were_joined_are_not_read_in_part(suffix):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 32000)
    parts = [Path(write_sound(f"a.{suffix}", noise, 16000)).read_bytes() for _ in range(2)]
    assert "several files joined" in complaint(save(f"a.{suffix}", b"".join(parts)))


def test_tags_and_padding_around_an_mp3_make_no_difference():
    data = Path(write_sound("a.mp3", chord(44100), 44100)).read_bytes()
    tagged = b"ID3\x03\0\0\0\0\0\x20" + bytes(32 + 99) + data + b"TAG" + bytes(125)
    np.testing.assert_array_equal(heard("a.mp3").x[:], heard(save("b.mp3", tagged)).x[:])


def test_each_kind_of_bad_file_is_named_with_its_reason():
    write_tones("tones", each=2)
    dither = np.random.default_rng(0).integers(-1, 2, 900).astype(np.int16)
    save_image("tones/low/photo.wav")
    bad = {
        "tones/low/photo.wav": "it is an image",
        save("tones/low/nothing.wav", b""): "it is empty",
        save("tones/low/text.mp3", "<html>404</html>"): "it is not a WAV",
        save("tones/low/start.wav", b"RIFF\0\0\0\0WAVE" + bytes(9)): "it is damaged",
        write_sound("tones/low/header.wav", np.zeros(0)): "it is empty",
        write_sound("tones/low/zeros.flac", np.zeros(900)): "it is silent",
        write_sound("tones/low/dither.wav", dither): "it is silent",
        write_sound("tones/low/offset.wav", np.full(900, 0.2)): "it is silent",
        write_sound("tones/low/nan.wav", [0.1, np.nan], subtype="FLOAT"): "it is damaged",
    }
    for _ in ("new", "cached"):
        message, said = refusal("tones", INPUT, THREE), []
        assert "9 of 15 recordings" in message and "skip_bad_files = 1" in message
        train = loaded("tones", INPUT, THREE, more="skip_bad_files = 1", said=said)
        assert len(train) == 6 and train.reading.left_out == {"unreadable": 9}
        for name, reason in bad.items():
            assert all(f"{Path(name)}: {reason}" in text for text in (message, said[0]))
    for at, name in enumerate(train.names):
        alone = to_predict(sources_of("", INPUT, THREE), name, train.schema)
        np.testing.assert_array_equal(train.x[at], alone.x[0])


@pytest.mark.parametrize(
    "lying",
    [
        lambda: patched(write_sound("a.wav", chord()), 40, struct.pack("<I", 2_000_000_000)),
        lambda: patched(write_sound("a.wav", chord(seconds=2)), 24, struct.pack("<II", 1, 2)),
        lambda: flac_claiming(2**36 - 1, chord()),
        lambda: flac_claiming(8000 * 3600 * 5, chord()),
        lambda: flac_claiming(8000 * 7300, np.random.default_rng(0).uniform(-1, 1, 400_000)),
    ],
)
def test_a_header_that_claims_hours_is_refused_before_memory_is_taken(lying):
    heard(write_sound("imports.wav", chord()))
    name = lying()
    tracemalloc.start()
    try:
        message, peak = complaint(name), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "header claims" in message and "hours" in message
    assert peak < 4 << 20


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_a_mangled_file_is_read_or_refused(suffix):
    data, chance = Path(write_sound(f"a.{suffix}", chord())).read_bytes(), random.Random(0)
    sources, outcomes = sources_of(KEYS, INPUT), set()
    for _ in range(25):
        mangled = bytearray(data)
        for _ in range(3):
            mangled[chance.randrange(chance.choice([64, len(data)]))] = chance.randrange(256)
        try:
            x = to_predict(sources, save(f"a.{suffix}", bytes(mangled)), None).x[:]
            outcomes.add(bool(0 <= x.min() <= x.max() <= 1))
        except InputError:
            outcomes.add("refused")
    assert "refused" in outcomes and False not in outcomes


def test_a_missing_package_is_named(monkeypatch):
    write_tones("tones", each=1)
    monkeypatch.setitem(sys.modules, "soundfile", None)
    assert "will-nn[audio]; run: pip install soundfile" in refusal("tones", INPUT, THREE)


def test_only_new_and_changed_files_are_decoded(monkeypatch):
    write_tones("tones", each=2)
    from will.data.media.audio import decoding

    decoded, decode = [], decoding.decode_recording
    monkeypatch.setattr(
        decoding,
        "decode_recording",
        lambda path, *rest: decoded.append(path) or decode(path, *rest),
    )
    first = loaded("tones", INPUT, THREE, more=KEYS).x[:]
    np.testing.assert_array_equal(loaded("tones", INPUT, THREE, more=KEYS).x[:], first)
    assert len(decoded) == 6
    changed = write_sound("tones/high/0.wav", chord(seconds=0.1))
    later = loaded("tones", INPUT, THREE, more=KEYS).x[:]
    assert decoded[6:] == [str(Path(changed))]
    np.testing.assert_array_equal(later, [heard(changed).x[0], *first[1:]])
    loaded("tones", INPUT, THREE, more="sample_rate = 4000; clip_seconds = 0.4")
    assert len(decoded) == 14


def test_lists_label_files_and_split_folders_give_what_class_folders_do():
    expected = loaded(write_tones("all/train", each=2), INPUT, THREE)
    pairs = [(name, Path(name).parent.name) for name in expected.names]
    save("list.txt", "".join(f"{name} {label}\n" for name, label in pairs))
    save("list.csv", "label,fold,file\n" + "".join(f"{b},1,{a}\n" for a, b in pairs))
    save("labels.csv", "id,label\n" + "".join(f"{a[10:-4]},{b}\n" for a, b in pairs[::-1]))
    write_tones("all/test", each=1)
    for file, more in [
        ("list.txt", ""),
        ("list.csv", ""),
        ("all/train", "train_data_label_file = labels.csv"),
        ("all", ""),
    ]:
        found = loaded(file, INPUT, THREE, more=more)
        np.testing.assert_array_equal(found.x[:], expected.x[:])
        np.testing.assert_array_equal(found.labels, expected.labels)
    assert sources_of("train_data_file = all", INPUT, THREE).load().test.reading.found == 3


def test_images_beside_recordings_are_meant_unless_the_net_is_for_sound():
    write_tones("mixed", each=2)
    for name in ("high", "low", "middle"):
        save_image(f"mixed/{name}/cover.png")
    said = []
    assert len(loaded("mixed", INPUT, THREE, said=said)) == 3
    assert len(loaded("mixed", INPUT, THREE, more=KEYS, said=said)) == 6
    assert "ignoring 6 recordings" in said[0] and "ignoring 3 images" in said[1]


def test_a_table_of_features_that_names_its_recordings_stays_a_table():
    save("features.csv", "file,pitch,label\na.wav,1.5,x\nb.wav,2.5,y\n")
    assert loaded("features.csv", "node = 3").schema.input.row.names == ["file", "pitch"]


@pytest.mark.parametrize(
    ("rates", "seconds", "keys", "chosen"),
    [
        ((16000, 16000), 1, "", (16000, 1)),
        ((44100, 8000), 0.01, "", (8000, 0.1)),
        ((48000, 44100), 6, "", (32000, 5)),
        ((48000, 44100), 1, "sample_rate = 44100; clip_seconds = 2", (44100, 2)),
    ],
)
def test_the_rate_and_the_clip_follow_the_data_or_the_keys(rates, seconds, keys, chosen):
    for name, rate in zip("ab", rates, strict=True):
        write_sound(f"set/{name}/0.wav", np.random.default_rng(0).random(int(seconds * rate)), rate)
    data = sources_of(f"train_data_file = set; {keys}", INPUT).load()
    stored = data.schema.input.spectrogram
    assert (stored.sample_rate, stored.seconds) == pytest.approx(chosen, 1e-3)
    assert len(data.train.in_windows()) == (4 if seconds > 5 else 2)
    assert f"sample_rate = {chosen[0]}, clip_seconds = " in "".join(account_of(data).lines())


@pytest.mark.parametrize(
    ("rate", "pitches", "chosen"),
    [
        (256000, (25000, 45000), 256000),
        (96000, (500, 900, 2000, 30000), 96000),
        (48000, (17000, 19000), 48000),
        (256000, (500, 12000), 32000),
    ],
)
def test_ultrasound_keeps_its_rate(rate, pitches, chosen):
    for hertz in pitches:
        write_sound(f"set/{hertz}/0.wav", tone(hertz, 0.2, rate) + 0.4, rate)
    for _ in ("new", "cached"):
        train = loaded("set", INPUT, f"node = {len(pitches)}; active = softmax")
        assert train.schema.input.spectrogram.sample_rate == chosen


def test_later_files_are_read_as_in_training_whatever_the_keys_say():
    trained, said = loaded(write_tones("tones"), INPUT, THREE).schema, []
    sources = sources_of("sample_rate = 16000", INPUT, THREE, said=said)
    dull = to_predict(sources, write_sound("a.wav", tone(300, 1, 4000), 4000), trained)
    assert dull.schema.input.spectrogram.sample_rate == 8000
    assert "sample_rate = 16000 is ignored" in said[0] and "upper bands are empty" in said[1]


def test_windows_cover_all_sound_and_no_pause():
    steady = heard(write_sound("a.wav", np.random.default_rng(0).uniform(-1, 1, 40_000))).x
    covered = {at for start in steady.source.windows["start"] for at in range(start, start + 16)}
    assert covered == set(range(201)) and len(steady.source) <= 2 * 201 / 16
    pause = np.zeros(9000)
    words = [pause, tone(300, 0.2, level=0.1), pause, tone(2000, 0.2), pause]
    x = heard(write_sound("a.wav", np.concatenate(words)))
    peaks = [np.unravel_index(each.argmax(), (12, 16)) for each in x.in_windows().x[:]]
    assert peaks == [(8, 8), (1, 8)]
    assert x.windows.own_weights.sum() == pytest.approx(1) and x.windows.own_weights[0] > 0.7


def test_training_sees_every_window_and_no_split_parts_a_recording():
    write_tones("tones", each=4)
    for at in range(4):
        write_sound(f"tones/low/{at}.wav", np.tile(tone(300 + 150 * at), 6))
    common = f"train_data_file = tones; {KEYS}; class_weights = balanced"
    data = sources_of(f"{common}; validation_split = 0.25", INPUT, THREE).load()
    fed, _ = data.to_learn()
    assert (len(data.train), len(data.validation)) == (9, 3)
    assert np.bincount(fed.labels).tolist() == [3, 18, 3]
    assert np.ptp(np.bincount(fed.labels, fed.truth.sample_weights)) < 1e-9
    assert not set(fed.names) & set(data.validation.names)
    assert "9 samples in 24 windows" in account_of(data).lines()[0]
    fed, folds = sources_of(f"{common}; folds = 2", INPUT, THREE).load().to_learn()
    assert len(set(zip(fed.names, folds, strict=True))) == 12


def preparer_with(**keys):
    preparer = ImagePreparer.__new__(ImagePreparer)
    defaults = {name: each.default for name, each in ImagePreparer.declared.items()}
    vars(preparer).update(defaults, trans=True, **keys)
    return preparer


@pytest.mark.parametrize("key", OF_SOUND)
def test_augmentation_is_a_function_of_the_seed_the_step_and_the_sample(key):
    train = loaded(write_tones("tones"), INPUT, THREE)
    preparer = preparer_with(**{key: 10 if key in ("frequency_gain", "background_noise") else 0.5})

    def batch(seed=0, step=0, indices=None):
        return batch_of(Feed(train, preparer, seed), indices, step=step)[0]

    x = batch()
    assert 0 <= x.min() <= x.max() <= 1
    np.testing.assert_allclose(batch(indices=[7, 2]), x[[7, 2]], atol=1e-6)
    for other in (batch(seed=1), batch(step=1), train.x[:]):
        assert np.abs(other - x).max() > 0.05


def test_slight_augmentation_changes_a_window_slightly():
    train = loaded(write_tones("tones"), INPUT, THREE, more="clip_seconds = 0.1").in_windows()
    slight = preparer_with(**dict.fromkeys(set(OF_SOUND) - {"background_noise"}, 1e-5))
    np.testing.assert_allclose(batch_of(Feed(train, slight))[0], train.x[:], atol=1e-3)


def test_a_shift_moves_the_sound_in_time_only_and_as_far_as_it_says():
    write_tones("tones", each=1)
    train = loaded("tones", INPUT, THREE, more="clip_seconds = 0.8")
    feed = Feed(train, preparer_with(time_shift=0.25))
    batches = (batch_of(feed, [0], step=step)[0] for step in range(60))
    bands, frames = np.array([np.unravel_index(each.argmax(), (12, 16)) for each in batches]).T
    assert np.ptp(bands) == 0 and np.ptp(frames) == 8


def test_what_cannot_take_recordings_says_so():
    write_tones("tones", each=1)
    assert "Use -c audio.ini" in refusal("tones", "node = 192", THREE)
    assert "aem = 1 does not take recordings" in refusal("tones", INPUT, more="aem = 1")
    save_image("photos/a/0.png"), save_image("photos/b/0.png")
    message = refusal("photos", INPUT, preparer="trans = 1; time_shift = 0.1")
    assert "time_shift is for recordings" in message
    with pytest.raises(InputError, match="not trained on recordings"):
        trained = loaded("photos", INPUT).schema
        to_predict(sources_of("", INPUT), "tones", trained)
