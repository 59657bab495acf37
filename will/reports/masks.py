"""Predicted masks: as files, as each class's share of the pixels, and drawn over their images."""

import io
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from will.base.arrays import Array
from will.base.files import write_atomically
from will.base.shape import Shape
from will.data.dataset import Dataset
from will.data.features.mask import Mask
from will.data.media.images.masks import COLOUR, rgb_of
from will.errors import InputError
from will.reports.markup import escape
from will.reports.predictions import Cells, Rows, sample_names
from will.reports.thumbnails import thumbnail
from will.runtime.model import Model
from will.runtime.score import Score
from will.runtime.segmentation import predicted_masks

_OPACITY = 0.55
_GOLDEN_TURN = 0.381966  # hues this far apart stay distinct for any number of classes


class MaskFolder:
    """Names each mask after its image, within the same subfolders of the data to predict."""

    def __init__(
        self, folder: Path, sources: Sequence[Path], protect: Callable[[list[Path]], None]
    ) -> None:
        self._folder, self._sources, self._protect = folder, sources, protect
        self._images: dict[str, str] = {}

    def files_for(self, images: Sequence[str]) -> list[Path]:
        files = [self._folder / self._within(Path(each)).with_suffix(".png") for each in images]
        for file, image in zip(files, images, strict=True):
            if (other := self._images.setdefault(str(file).casefold(), image)) != image:
                raise InputError(f"{other} and {image} would both get the mask {file}; rename one")
        self._protect(files)
        return files

    def _within(self, image: Path) -> Path:
        source = next((each for each in self._sources if each in image.parents), image.parent)
        parts = image.relative_to(source).parts
        return Path(*(part for part in parts if part.lower() != "images" and part != os.pardir))


class Shares(Rows):
    """A row for each sample. With a `folder`, its mask is written there."""

    def __init__(
        self,
        model: Model,
        mask: Mask,
        dataset: Dataset,
        among_others: bool,
        folder: MaskFolder | None,
    ) -> None:
        self._names, self.samples = mask.names, list(sample_names(dataset, among_others))
        self._files = folder.files_for(self.samples) if folder else []
        self.shape = Shape.flat(len(mask.names))
        self.outputs = np.zeros((len(dataset), len(mask.names)), np.float32)
        for at, ids in enumerate(predicted_masks(model, dataset)):
            counts = [np.count_nonzero(ids == number) for number in range(len(mask.names))]
            self.outputs[at] = np.divide(counts, ids.size)
            if folder:
                mask.to_image(ids).save(png := io.BytesIO(), "PNG", compress_level=3)
                write_atomically(self._files[at], png.getvalue())

    def table(self) -> list[tuple[str, Cells]]:
        return [("sample", [*self.samples]), *zip(self._names, self.outputs.T, strict=True)]

    def to_json(self) -> dict[str, Any]:
        files: list[Any] = list(map(str, self._files)) or [None] * len(self.samples)
        rows = zip(self.samples, files, self.outputs.tolist(), strict=True)
        keys = ("sample", "prediction", "outputs")
        predictions = [dict(zip(keys, row, strict=True)) for row in rows]
        return {"columns": self._names, "predictions": predictions, "classes": self._names}


def overlays(score: Score, dataset: Dataset) -> str:
    """The worst images, each under its true mask and under the predicted one."""
    mask = dataset.schema.output.mask
    assert mask is not None
    colours, figures = _colours(mask), []
    is_clear = np.append(np.zeros(len(colours), bool), True)  # the last is for ignored pixels
    is_clear[score.support.argmax()] = len(colours) == 2
    for each in score.mistakes:
        assert isinstance(each.truth, np.ndarray) and isinstance(each.prediction, np.ndarray)
        grey, tags = _grey(dataset.x[each.at], each.truth.shape), ""
        for ids, title in ((each.truth, "true"), (each.prediction, "predicted")):
            opacity = np.where(is_clear[ids], 0, _OPACITY)[..., None]
            pixels = (grey * (1 - opacity) + colours[ids] * opacity).astype(np.uint8)
            tags += f'<img alt="{title}" src="{thumbnail(pixels, max(ids.shape), "JPEG")}">'
        caption = f"<b>true, predicted: IoU {each.confidence:.3f}</b>{escape(each.sample)}"
        figures.append(f"<figure>{tags}<figcaption>{caption}</figcaption></figure>")
    keys = "".join(
        f'<span><i style="background:rgb{tuple(rgb)}"></i>{escape(name)}</span>'
        for name, rgb, clear in zip(mask.names, colours.tolist(), is_clear, strict=False)
        if not clear
    )
    return f'<p class="swatches">{keys}</p><div class="overlays">{"".join(figures)}</div>'


def _colours(mask: Mask) -> Array:
    """The masks' own, unless those are greys."""
    own = [mask.palette[at] for at in mask.values] if mask.palette else mask.values
    if max(own) >= COLOUR:
        return rgb_of(own)
    turns = np.arange(len(own))[:, None] * _GOLDEN_TURN - (0, 1 / 3, 2 / 3)
    return (127.5 + 200 * np.cos(2 * np.pi * turns)).clip(0, 255).astype(int)


def _grey(image: Array, sides: tuple[int, ...]) -> Array:
    """(H, W, 1), so that all colour is the mask's."""
    from PIL import Image

    grey = image[..., : 3 if image.shape[2] >= 3 else 1].mean(axis=2, dtype=np.float32)
    if image.dtype != np.uint8:
        grey = (grey - grey.min()) * (255 / (np.ptp(grey) or 1))
    resized = Image.fromarray(grey).resize((sides[1], sides[0]), Image.Resampling.BILINEAR)
    return np.asarray(resized)[..., None]
