"""The `[data_preparer]` section: what happens to samples on their way into the net."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.config.option import option
from will.data.media.images.fit import IMAGE_FILTERS, IMAGE_FITS
from will.data.per_input import PerInput
from will.errors import OptionError
from will.ops.registry import Choice, chosen_by, register

SECTION = "data_preparer"
MOVES = ("random_crop", "flip", "flip_transpose", "shift", "rotate", "zoom")
COLOUR_JITTER = ("d_noise", "d_brightness", "d_contrast")
OF_SOUND: tuple[str, ...] = ("time_shift", "time_stretch", "time_mask", "background_noise")
OF_SOUND += ("frequency_stretch", "frequency_gain", "frequency_mask")
AUGMENTATIONS = (*MOVES, "cutout", *COLOUR_JITTER, *OF_SOUND)
OF_ONE_INPUT = (*AUGMENTATIONS, "trans", "d_channel", "normalize")
OF_ONE_INPUT += ("image_fit", "image_crop", "image_filter")


def _fraction(meaning: str) -> Any:
    return option(0.0, f"Recordings: {meaning}.", minimum=0, maximum=1)


def _decibels(meaning: str) -> Any:
    return option(0.0, f"Recordings: {meaning}.", minimum=0, maximum=80)


def _range(meaning: str) -> Any:
    return option((), f"{meaning}, drawn from `low, high`, or from -d to d.", kind=float, many=True)


class DataPreparer(Choice, PerInput):
    """Derive from this, and define `prepare`, to make or alter the data for every epoch."""

    chooser = chosen_by("mode", option("image", "The preparer: image, or one of your own."))
    shuffle: bool = option(True, "Take the training samples in a new order each epoch.")
    normalize: str | None = option(
        None,
        "standard scales each channel or column to mean 0 and standard deviation 1; "
        "that is the default for tables.",
        kind=str,
        choices=["none", "standard"],
    )
    image_fit: str = option(
        "stretch", "How an image is resized to layer_in's shape.", choices=IMAGE_FITS
    )
    image_crop: float = option(
        1.0,
        "With image_fit = crop, keep only this central fraction of the width and height.",
        above=0,
        maximum=1,
    )
    image_filter: str = option("bilinear", "The filter that resizes images.", choices=IMAGE_FILTERS)
    trans: bool | str | None = option(
        None,
        "Must be 1 for any augmentation to apply. auto augments except while the first layers "
        "are frozen, so that those need to run only once.",
        kind=bool,
        choices=["auto"],
    )
    flip: bool = option(False, "Mirror half of the images left to right.")
    flip_transpose: bool = option(False, "Mirror either way, and transpose square images.")
    random_crop: float = option(
        0.0,
        "Enlarge a random part of each image that has at least this fraction of its area.",
        minimum=0,
        below=1,
    )
    shift: int = option(0, "Move each image by up to this many pixels each way.", minimum=0)
    rotate: float = option(0.0, "Rotate each image by up to n degrees.", minimum=0, maximum=180)
    zoom: float = option(0.0, "Zoom in or out by up to this fraction.", minimum=0, below=1)
    cutout: int = option(0, "Blank a square with sides of this many pixels.", minimum=0)
    d_noise: float = option(0.0, "Add noise from -d to d to each value.", minimum=0)
    d_brightness: tuple[float, ...] = _range("Add one number to a whole sample")
    d_contrast: tuple[float, ...] = _range("Multiply a sample by 1 plus a number")
    d_channel: bool = option(False, "Draw brightness and contrast for each channel separately.")
    time_shift: float = _fraction("move each window by up to this fraction of its length")
    time_stretch: float = _fraction("play faster or slower by a factor of up to 1 plus this")
    time_mask: float = _fraction("silence a stretch of up to this fraction of the frames")
    frequency_stretch: float = _fraction("scale the mel axis by a factor of up to 1 plus this")
    frequency_gain: float = _decibels("add four cosines over the bands, each of up to this many dB")
    frequency_mask: float = _fraction("silence a stretch of up to this fraction of the bands")
    background_noise: float = _decibels("add noise at least this many dB below the loudest value")

    def prepare(
        self, x: Array | None, y: Array | None, epoch: int, random: np.random.Generator
    ) -> tuple[Array, Array | None]:
        """The inputs and targets to train on in this epoch, counted from 1, samples first.

        `x` and `y` are the training data, read-only, or None where the config names none. Draw
        only from `random`, so that resumed runs and replicas get the same data.
        """
        return x, y

    @property
    def prepares(self) -> bool:
        return type(self).prepare is not DataPreparer.prepare

    def varies(self, inputs: Iterable[str]) -> bool:
        """Whether the training samples of these inputs differ from epoch to epoch."""
        return self.prepares or any(self.of_input(name).augmentations() for name in inputs)

    def before_frozen_layers(self, inputs: Iterable[str]) -> DataPreparer:
        """The preparer for a net whose first layers after these inputs are frozen."""
        own = dict(self._of_inputs)
        for name in (name for name in inputs if self.of_input(name).trans == "auto"):
            own[name] = copy.copy(self.of_input(name))
            own[name].trans = False
        return self.with_inputs(own)

    def augmentations(self) -> list[str]:
        """The keys of the augmentations that are in effect."""
        return self._requested() if self.trans else []

    def _requested(self) -> list[str]:
        return [name for name in AUGMENTATIONS if np.any(getattr(self, name))]

    def validate(self) -> None:
        for name in ("d_brightness", "d_contrast"):
            ends = getattr(self, name)
            if len(ends) > 2 or list(ends) != sorted(ends):
                raise OptionError(f"{name} must be one number, or low, high", name)

    def warnings(self) -> Iterator[tuple[str, str]]:
        if self.trans is None and (names := self._requested()):
            yield names[0], f"{', '.join(names)}: no effect without trans = 1"

    def idle_options(self) -> Iterable[str]:
        if not (self.d_brightness or self.d_contrast):
            yield "d_channel"
        if self.image_fit != "crop":
            yield "image_crop"


@register("image")
class ImagePreparer(DataPreparer):
    """Feeds the samples, augmented if trans = 1."""
