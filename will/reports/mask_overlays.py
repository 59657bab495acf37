"""The report's pictures of true and predicted masks, drawn over their images."""

import numpy as np

from will.base.arrays import Array
from will.data.dataset import Dataset
from will.data.features.mask import Mask
from will.data.media.images.masks import COLOUR, rgb_of
from will.reports.markup import escape
from will.reports.thumbnails import grey_of, thumbnail
from will.runtime.score import Score

_OPACITY = 0.55
_GOLDEN_TURN = 0.381966  # hues this far apart stay distinct for any number of classes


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
    """Each class's colour: the masks' own, unless those are greys."""
    own = [mask.palette[at] for at in mask.values] if mask.palette else mask.values
    if max(own) >= COLOUR:
        return rgb_of(own)
    turns = np.arange(len(own))[:, None] * _GOLDEN_TURN - (0, 1 / 3, 2 / 3)
    return (127.5 + 200 * np.cos(2 * np.pi * turns)).clip(0, 255).astype(int)


def _grey(image: Array, sides: tuple[int, ...]) -> Array:
    """The image in grey, (H, W, 1), so that all colour is the mask's."""
    from PIL import Image

    grey = grey_of(image)
    if image.dtype != np.uint8:
        grey = (grey - grey.min()) * (255 / (np.ptp(grey) or 1))
    resized = Image.fromarray(grey).resize((sides[1], sides[0]), Image.Resampling.BILINEAR)
    return np.asarray(resized)[..., None]
