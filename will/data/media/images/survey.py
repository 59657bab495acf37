"""Looks at all of a set's images, to choose one scale and one background for them."""

import math

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.media.files import Files
from will.data.media.images.decoding import FLOAT_OVERSHOOT
from will.data.media.images.deep import deep_image
from will.data.media.images.opening import has_more_pages, opened_image
from will.data.media.images.pixels import Background, ImageRange
from will.data.wording import counted

_FACTS = np.dtype(
    [(name, "<f4") for name in ("full_scale", "lowest", "highest")]
    + [(name, "?") for name in ("read", "deep", "gaps", "clear", "pale", "dark", "pages")]
)
"""`clear`: it has transparent parts. `pale`, `dark`: it would hardly show on white, on black.
`pages`: it has several pages or frames."""
_FAINT = 0.25
_LEAST_COUNTS = 32
"""Floats that reach this are taken as counts, like integers."""
_DIM = 1 / 16


def chosen_pixels(files: Files, shape: Shape) -> tuple[ImageRange | None, Background | None]:
    """The range and the background that suit these training images."""
    facts, deep, clear = _facts(files, shape)
    return _range_for(facts) if len(deep) else None, _background_for(clear) if len(clear) else None


def remark_on(
    files: Files, shape: Shape, image_range: ImageRange | None, background: Background | None
) -> None:
    """Says what these images lose, or how they differ from those of training."""
    (facts, deep, clear), source = _facts(files, shape), files.name
    notices = files.notices
    if gaps := int(deep["gaps"].sum()):
        notices.notice(f"{source}: absent or NaN pixels in {counted(gaps, 'image')} count as 0")
    if stacks := int(facts["pages"].sum()):
        notices.notice(
            f"{source}: using only the first page or frame of {counted(stacks, 'image')}"
        )
    if not image_range and (lost := int(_is_spoilt_by_bytes(deep).sum())):
        notices.warn(
            f"{source}: the weights know only 8-bit images, so will guessed the scale of "
            f"{counted(lost, 'deeper image')}; set image_range to the values of black and white"
        )
    if image_range and len(beyond := _beyond(deep, image_range)):
        notices.warn(
            f"{source}: the values of {counted(len(beyond), 'image')} run from "
            f"{beyond['lowest'].min():g} to {beyond['highest'].max():g}, which goes beyond "
            f"{image_range.account()}. They are not clipped; set that key if they are on another "
            "scale"
        )
    if not background and len(clear):
        notices.notice(
            f"{source}: transparent parts become white, or black behind a white drawing; "
            "image_background sets one colour"
        )


def _range_for(facts: Array) -> ImageRange:
    deep = facts[facts["deep"]]
    declared = set(facts["full_scale"].tolist()) - {0}
    undeclared = deep[deep["full_scale"] == 0]
    fractions = len(undeclared) > 0 and undeclared["highest"].max() < _LEAST_COUNTS
    by_depth = len(declared) > 1 or fractions
    if by_depth and not len(undeclared):
        return ImageRange(0, max(declared), by_depth)
    judged = undeclared if by_depth else deep
    black, peak = min(0.0, float(judged["lowest"].min())), float(judged["highest"].max())
    if not fractions:  # a 12-bit camera's images often come in 16-bit files
        white = 2.0 ** max(8, math.ceil(math.log2(peak + 1))) - 1
    else:
        white = peak if peak > FLOAT_OVERSHOOT or 0 < peak < _DIM else 1.0
    return ImageRange(black, white, bool(by_depth or declared == {white}))


def _background_for(clear: Array) -> Background:
    pale, dark = (clear["pale"] & ~clear["dark"]).any(), (clear["dark"] & ~clear["pale"]).any()
    return Background("gray" if pale and dark else "black" if pale else "white")


def _is_spoilt_by_bytes(deep: Array) -> Array:
    dim = (deep["highest"] > 0) & (deep["highest"] < _DIM * deep["full_scale"])
    return dim | ((deep["full_scale"] == 0) & ((deep["highest"] > 1) | (deep["lowest"] < 0)))


def _beyond(deep: Array, image_range: ImageRange) -> Array:
    """The images that are lighter than white, or darker than black."""
    ranged = deep[deep["full_scale"] == 0] if image_range.by_depth else deep
    black, white = np.float32(image_range.black), np.float32(image_range.white)
    return ranged[(ranged["highest"] > white) | (ranged["lowest"] < black)]


def _facts(files: Files, shape: Shape) -> tuple[Array, Array, Array]:
    """The facts of all good images, of the deep ones, and of those whose background shows."""
    facts = files.facts("surveys", _FACTS, _facts_of)
    facts = facts[facts["read"]]
    return facts, facts[facts["deep"]], facts[facts["clear"] & (shape.channels in (1, 3))]


def _facts_of(path: str) -> Array:
    """One image's facts. For an opaque one with 8 bits, only the header is read."""
    facts = np.zeros(1, _FACTS)[0]
    if deep := deep_image(path):
        facts["deep"], facts["gaps"], facts["full_scale"] = True, deep.has_gaps, deep.full_scale
        facts["lowest"], facts["highest"] = deep.values.min(), deep.values.max()
        if deep.alpha is not None:
            _note_transparency(deep.colours, deep.alpha, deep.full_scale or 1, facts)
    else:
        facts["full_scale"] = 255
        with opened_image(path) as image:
            if image.has_transparency_data:
                pixels = np.asarray(image.convert("RGBA"))
                alpha = np.divide(pixels[..., 3:], 255, dtype=np.float32)
                _note_transparency(pixels[..., :3], alpha, 255, facts)
    facts["read"], facts["pages"] = True, has_more_pages(path)
    return facts


def _note_transparency(colours: Array, alpha: Array, white: float, facts: Array) -> None:
    if alpha.min() < 1:
        facts["clear"] = True
        facts["pale"] = ((white - colours) * alpha).max() < _FAINT * white
        facts["dark"] = (colours * alpha).max() < _FAINT * white
