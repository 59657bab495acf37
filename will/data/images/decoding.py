"""Decodes one image file to what a viewer shows, at the size of a net's input."""

import io
import math

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.limits import MOST_PIXELS
from will.data.transforms.image_fit import ImageFit
from will.errors import InputError

# Only these formats are allowed, since some of Pillow's other readers run outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF")
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_TOO_LARGE = f"it has more than the limit of {MOST_PIXELS:,} pixels"


class BadImage(Exception):
    """A file cannot be decoded as an image. The message says why."""


def image_shape(inputs: Shape) -> Shape:
    """A flat input takes a square image, grey or in colour."""
    if not inputs.is_flat and inputs.channels in _MODES:
        return inputs
    for channels in (1, 3) if inputs.is_flat else ():
        side = math.isqrt(inputs.size // channels)
        if side * side * channels == inputs.size:
            return Shape(side, side, channels)
    raise InputError(
        f"layer_in is {inputs}, which no image fits; give it an image_width, an image_height "
        "and channel = 1 for grey or 3 for colour"
    )


def decode_image(path: str, shape: Shape, fit: ImageFit) -> Array:
    """(H, W, C) bytes."""
    try:
        with _open(path) as file:
            if file.width * file.height > MOST_PIXELS:
                raise BadImage(_TOO_LARGE)
            side = round(2 * max(shape.width, shape.height) / fit.crop)
            file.draft(None, (side, side))  # a large JPEG decodes faster at a fraction of its size
            file.load()
            ImageOps.exif_transpose(file, in_place=True)
            image = fit.apply(_as_shown(file, _MODES[shape.channels]), shape)
            return np.frombuffer(image.tobytes(), np.uint8).reshape(shape.hwc)
    except Image.DecompressionBombError as error:
        raise BadImage(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise BadImage("it is empty, damaged, or in no format that will reads") from error
    except BadImage:
        raise
    except Exception as error:  # Pillow's decoders raise all kinds
        raise BadImage(getattr(error, "strerror", None) or f"it is damaged: {error}") from error


def _open(path: str) -> Image.Image:
    Image.preinit()
    try:
        return Image.open(path, formats=_FORMATS[:5])
    except UnidentifiedImageError:
        Image.init()
        return Image.open(path, formats=[name for name in _FORMATS[5:] if name in Image.OPEN])


def _as_shown(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _to_bytes(image)
    elif image.mode in ("CMYK", "LAB"):
        image = _to_rgb(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if not mode.endswith("A"):
            image = _on_a_background(image)
    return image if image.mode == mode else image.convert(mode)


def _to_bytes(image: Image.Image) -> Image.Image:
    """Pillow's `convert` would clip deep greys at 255."""
    values = np.nan_to_num(np.asarray(image, np.float32))
    white = 65535.0 if image.mode != "F" else 1.0 if values.max() <= 1 else 255.0
    black, white = min(0.0, values.min()), max(white, values.max())
    grey = Image.fromarray(np.rint((values - black) * (255 / (white - black))).astype(np.uint8))
    if (clear := image.info.get("transparency")) is not None:
        grey.putalpha(Image.fromarray(values != clear).convert("L"))
    return grey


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


def _on_a_background(image: Image.Image) -> Image.Image:
    """Transparent parts become white, or black if the image would then be all white."""
    for colour in ("white", "black"):
        shown = Image.alpha_composite(Image.new("RGBA", image.size, colour), image).convert("RGB")
        if ImageOps.invert(shown).getbbox() or not image.getchannel("A").getbbox():
            break
    return shown
