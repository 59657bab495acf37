"""Photos and other image files, fitted to an input's shape."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from will.base.arrays import Array
from will.base.shape import Shape
from will.data.features.base import Encoded, SampleFeature, Source
from will.data.features.tiles import Cutter, in_tiles
from will.data.media.files import Files
from will.data.media.images.fit import ImageFit
from will.data.media.images.pixels import Background, ImageRange
from will.data.media.images.tiles import Box
from will.data.storage import MOST_IN_MEMORY, allocate
from will.data.store import Store, Stored
from will.errors import InputError
from will.ops.registry import register

_DECODER_VERSION = 4
_LARGE_IMAGE = 64 << 10  # bytes; beside what a net does with one, reading it costs nothing


@register("image")
@dataclass(frozen=True)
class Image(SampleFeature):
    fit: ImageFit = field(default_factory=ImageFit)
    range: ImageRange | None = None
    background: Background | None = None
    scale: float = 1.0
    """The factor that resizes an image before it is cut into tiles, if the net gives masks."""

    def fitted(self, source: Source, is_training: bool) -> Self:
        """Sets the range and background by the keys, else as stored, else by these images."""
        from will.data.media.images.survey import chosen_pixels

        assert source.files is not None
        by_keys = source.options.pixels()
        chosen = chosen_pixels(source.files, _shape_for(source)) if is_training else (None, None)
        return replace(
            self,
            range=by_keys[0] or self.range or chosen[0],
            background=by_keys[1] or self.background or chosen[1],
            scale=source.options.image_scale or self.scale,
        )

    def encode(self, source: Source) -> Encoded:
        from PIL import __version__ as pillow

        from will.data.media.images.decoding import decode_image
        from will.data.media.images.survey import remark_on

        files, shape = source.files, _shape_for(source)
        assert files is not None
        remark_on(files, shape, self.range, self.background)
        pixels = self.fit, self.range, self.background

        def decode(path: str) -> Array:
            return decode_image(path, shape, *pixels)

        example = np.zeros(shape.hwc, np.float32 if self.range else np.uint8)
        store = Store("images", f"{_DECODER_VERSION} {pillow} {shape} {pixels}", files.notices)
        if source.context.ports.output.pixel_classes:
            return self._in_tiles(source, store, example)
        is_large = example.nbytes >= min(_LARGE_IMAGE, MOST_IN_MEMORY / len(files.paths))
        if files.are_kept and is_large:
            lacking = store.lacks(files.keys)
            if not len(lacking) or store.is_writable():
                for places, images in files.read(decode, lacking):
                    store.add(files.keys[places], images)
                again = partial(_again, files, decode, example)
                return Encoded(Stored(store, files.keys, example, again))
        x = allocate((len(files.paths), *shape.hwc), example.dtype)
        files.fill(x, decode, store)
        return Encoded(x)

    def _in_tiles(self, source: Source, store: Store, example: Array) -> Encoded:
        from will.data.media.images.decoding import whole_image

        shape = source.port.shape
        if self.fit.method != "stretch":
            raise InputError(f"image_fit = {self.fit.method} is not for masks; remove it")

        def decode(path: str) -> Cutter:
            images = whole_image(path, shape.channels, self.range, self.background)

            def cut(box: Box) -> Array:
                pixels = self.fit.part(images, box, shape)
                return pixels / 255 if pixels.dtype != example.dtype else pixels

            return cut

        return in_tiles(source, self.scale, decode, store, example)

    def metadata(self) -> dict[str, Any]:
        facts = {
            "image_range": self.range and asdict(self.range),
            "image_background": self.background and list(self.background.rgb),
        }
        return {key: value for key, value in facts.items() if value}


def _shape_for(source: Source) -> Shape:
    from will.data.media.images.decoding import image_shape

    port = source.port
    if port.is_open:
        raise InputError(
            f"{source.table.name}: images are resized to fit {port.name}, so its node cannot be "
            "auto; set image_width, image_height and channel there"
        )
    return image_shape(port.shape, port.name)


def _again(files: Files, decode: Callable[[str], Array], blank: Array, places: Array) -> Array:
    images: dict[int, Any] = {}
    for some in files.read(decode, np.unique(places), progress=False):
        images.update(zip(*some, strict=True))
    for at in filter(files.faults.__contains__, places.tolist()):
        why = files.faults[at]
        raise InputError(f"{files.paths[at]}: it changed while will was running, and now {why}")
    return np.array([images.get(at, blank) for at in places.tolist()])
