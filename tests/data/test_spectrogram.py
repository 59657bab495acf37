"""The spectrogram against its published definition, and the resampling before it."""

import numpy as np
import pytest
from support import require
from support.data import schema_of
from support.sounds import tone

from will.data.media.audio.spectrogram import Spectrogram
from will.data.stored import to_json
from will.errors import InputError

SPECTROGRAMS = [
    Spectrogram(8000, 256, 80, 40, 32),
    Spectrogram(22050, 704, 499, 64, 32),
    Spectrogram(1600, 64, 64, 8, 32),
]


def sound_for(spectrogram):
    noise = np.random.default_rng(0).normal(0, 0.01, spectrogram.sample_rate // 2)
    return (tone(440, 0.5, spectrogram.sample_rate) + noise).astype(np.float32)


def decibels(spectrogram, *blocks):
    return np.concatenate(list(spectrogram.apply(blocks)))


@pytest.mark.parametrize("ours", SPECTROGRAMS)
def test_it_is_the_log_mel_spectrogram_of_librosa_as_transformers_computes_it(ours):
    require("transformers")
    from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

    rate, sound = ours.sample_rate, sound_for(ours)
    filters = mel_filter_bank(
        ours.n_fft // 2 + 1, ours.n_mels, 0, rate / 2, rate, "slaney", "slaney"
    )
    sizes = window_function(ours.n_fft, "hann"), ours.n_fft, ours.hop_length
    expected = spectrogram(
        sound, *sizes, power=2, pad_mode="constant", mel_filters=filters, log_mel="dB"
    )
    np.testing.assert_allclose(decibels(ours, sound), expected.T, atol=2e-3)
    assert ours.frames_in(len(sound)) == expected.shape[1]


def test_it_does_not_depend_on_how_the_sound_is_cut_into_blocks():
    ours = SPECTROGRAMS[0]
    sound = sound_for(ours)
    pieces = np.split(sound, [0, 1, 100, 101, 1500])
    np.testing.assert_allclose(decibels(ours, *pieces), decibels(ours, sound), atol=1e-3)


@pytest.mark.parametrize("rate", [1000, 8000, 44100])
@pytest.mark.parametrize(("seconds", "bands"), [(0.1, 128), (1, 32), (30, 32)])
def test_no_band_and_no_moment_is_left_out(rate, seconds, bands):
    ours = Spectrogram.fit(rate, seconds, bands, 32)
    noise = np.random.default_rng(0).normal(size=3 * ours.n_fft).astype(np.float32)
    assert decibels(ours, noise).min() > -60
    click = np.zeros(4 * ours.hop_length, np.float32)
    click[3 * ours.hop_length // 2] = 1
    between = decibels(ours, click).max()
    assert between > decibels(ours, np.roll(click, ours.hop_length // 2)).max() - 15


@pytest.mark.parametrize("rate", [11025, 44100, 48000])
def test_resampling_keeps_what_fits_and_folds_nothing_back(rate):
    require("soxr"), require("soundfile")
    from will.data.media.audio.decoding import resampled

    def at_8000(hertz):
        blocks = np.array_split(tone(hertz, 0.4, rate).astype(np.float32), 3)
        return np.concatenate(list(resampled(iter(blocks), rate, 8000)))

    np.testing.assert_allclose(at_8000(3000), tone(3000, 0.4), atol=1e-3)
    assert np.abs(at_8000(4500)).max() < 1e-4


@pytest.mark.parametrize(
    "damage",
    [{"n_fft": 2**40}, {"hop_length": 0}, {"hop_length": 999}, {"sample_rate": 1}, {"frames": 1.5}],
)
def test_a_stored_spectrogram_is_checked(damage):
    stored = {"spectrogram": to_json(SPECTROGRAMS[0])}
    assert schema_of(stored).input.spectrogram == SPECTROGRAMS[0]
    stored["spectrogram"] |= damage
    with pytest.raises(InputError, match="damaged"):
        schema_of(stored)
