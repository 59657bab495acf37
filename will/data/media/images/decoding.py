"""Decodes one image file to what a viewer shows, at the size of a net's input."""

import io
import math

import numpy as np
from PIL import Image

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.media.images.deep import DeepImage, deep_image
from will.data.media.images.fit import ImageFit
from will.data.media.images.opening import decoding_errors, opened_image, upright
from will.data.media.images.pixels import LUMA, Background, ImageRange
from will.errors import InputError

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_ALL_BUT_WHITE = 240
_SPARE_RESOLUTION = 4
FLOAT_OVERSHOOT = 2
"""Floats up to this are meant to end at 1."""


def image_shape(inputs: Shape, layer: str) -> Shape:
    """The image shape for an input. A flat one takes a square image, grey or in colour."""
    if not inputs.is_flat and inputs.channels in _MODES:
        return inputs
    for channels in (1, 3) if inputs.is_flat else ():
        side = math.isqrt(inputs.size // channels)
        if side * side * channels == inputs.size:
            return Shape(side, side, channels)
    raise InputError(
        f"{layer} is {inputs}, which no image fits; give it an image_width, an image_height "
        "and channel = 1 for grey or 3 for colour"
    )


def decode_image(
    path: str,
    shape: Shape,
    fit: ImageFit,
    image_range: ImageRange | None = None,
    background: Background | None = None,
) -> Array:
    """(H, W, C) bytes, or with an `image_range`, floats in which white is 1."""
    if not (deep := deep_image(path)):
        with opened_image(path) as image:
            _reduce(image, max(shape.width, shape.height) / fit.crop)
            pixels = _fitted_bytes(upright(image), shape, fit, background)
        return np.divide(pixels, 255, dtype=np.float32) if image_range else pixels
    with decoding_errors():
        if not image_range:
            return _fitted_bytes(_to_bytes(deep), shape, fit, background)
        planes = _as_floats(deep, shape.channels, image_range, background)
        fitted = (fit.apply(Image.fromarray(each), shape) for each in planes)
        return np.stack([np.asarray(each) for each in fitted], axis=2)


def whole_image(
    path: str,
    channels: int,
    image_range: ImageRange | None = None,
    background: Background | None = None,
) -> list[Image.Image]:
    """An image at its own size: one of bytes, or for a deep file, floats for each channel."""
    if not (deep := deep_image(path)):
        with opened_image(path) as image:
            return [_as_shown(upright(image), _MODES[channels], background)]
    with decoding_errors():
        if not image_range:
            return [_as_shown(_to_bytes(deep), _MODES[channels], background)]
        is_grey = channels == 3 and deep.values.shape[2] == 1 and deep.alpha is None
        planes = _as_floats(deep, 1 if is_grey else channels, image_range, background)
        return list(map(Image.fromarray, planes)) * (3 if is_grey else 1)


def _reduce(image: Image.Image, side: float) -> None:
    """A large JPEG decodes faster at a half, a quarter or an eighth of its size.

    A part of a pixel left over would shift the picture, and so change a net's answer.
    """
    most = min(math.gcd(8, *image.size), int(min(image.size) / (_SPARE_RESOLUTION * side)))
    if most > 1:
        image.draft(None, (image.width // most, image.height // most))


def _fitted_bytes(
    image: Image.Image, shape: Shape, fit: ImageFit, background: Background | None
) -> Array:
    shown = fit.apply(_as_shown(image, _MODES[shape.channels], background), shape)
    return np.frombuffer(shown.tobytes(), np.uint8).reshape(shape.hwc)


def _as_shown(image: Image.Image, mode: str, background: Background | None) -> Image.Image:
    if image.mode in ("CMYK", "LAB"):
        image = _to_rgb(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if not mode.endswith("A"):
            image = _on(image, background) if background else _on_white_or_black(image)
    return image if image.mode == mode else image.convert(mode)


def _as_floats(
    deep: DeepImage, channels: int, image_range: ImageRange, background: Background | None
) -> list[Array]:
    """A plane for each channel."""
    black, white = image_range.ends(deep.full_scale)
    has_all_bands = deep.values.shape[2] == channels and deep.alpha is None
    values = ((deep.values if has_all_bands else deep.colours) - black) / (white - black)
    if has_all_bands:
        return list(values.transpose(2, 0, 1))
    alpha = deep.alpha
    has_alpha = _MODES[channels].endswith("A")
    if alpha is not None and not has_alpha:
        behind = np.divide(background.rgb if background else [255], 255, dtype=np.float32)
        values = values * alpha + behind * (1 - alpha)
    if values.shape[2] > channels - has_alpha:
        values = values @ LUMA
    planes = [values[..., at % values.shape[2]] for at in range(channels - has_alpha)]
    if has_alpha:
        planes.append(np.ones_like(planes[0]) if alpha is None else alpha[..., 0])
    return planes


def _to_bytes(deep: DeepImage) -> Image.Image:
    """A deep image as bytes, for weights that were trained on bytes and know no range."""
    peak = float(deep.values.max())
    black = min(0.0, float(deep.values.min()))
    if deep.full_scale or deep.is_whole:
        white = deep.full_scale or max(65535.0, peak)
    else:
        white = 1.0 if peak <= FLOAT_OVERSHOOT else max(255.0, peak)
    values = np.minimum((deep.colours - black) * (255 / (white - black)), 255)
    values = values if deep.alpha is None else np.dstack([values, deep.alpha * 255])
    pixels = np.rint(values).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        try:
            srgb = ImageCms.createProfile("sRGB")
            shown = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB")
            return shown or image
        except ImageCms.PyCMSError:
            pass  # a viewer ignores a broken profile too
    return image.convert("RGB")


def _on(image: Image.Image, background: Background) -> Image.Image:
    behind = Image.new("RGBA", image.size, background.rgb)
    return Image.alpha_composite(behind, image).convert("RGB")


def _on_white_or_black(image: Image.Image) -> Image.Image:
    """Puts it on white, or on black if it would vanish, for weights that know no background."""
    shown, alpha = _on(image, Background("white")), np.asarray(image.getchannel("A"))
    vanishes = alpha.max() > 255 - _ALL_BUT_WHITE and np.asarray(shown).min() >= _ALL_BUT_WHITE
    return _on(image, Background("black")) if vanishes else shown
